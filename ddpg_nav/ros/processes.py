"""Child processes that never outlive us, even after `kill -9`."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence

from ddpg_nav.common import RunError

# The shell leads a process group of its own, and waits on a pipe that only we hold open. The end
# of the pipe, or of the program, takes down the whole group with any grandchildren.
_LIFELINE = """
trap : TERM
(trap : TERM; "$@"; kill -KILL 0) &
read _; kill -TERM 0; sleep 2; kill -KILL 0
"""


class Child:
    def __init__(self, name: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._name = name
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the child)
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _LIFELINE, name, *command],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,
        )

    def last_words(self) -> str:
        self._log.seek(max(self._log.seek(0, 2) - 2000, 0))
        lines = [
            line for line in self._log.read().decode(errors="replace").splitlines() if line.strip()
        ]
        return " | ".join(lines[-3:]) or "nothing"

    def check(self) -> None:
        if self._shell.poll() is not None:
            raise RunError(f"{self._name} has stopped. Its last output: {self.last_words()}")

    def close(self) -> None:
        self._shell.communicate()
        self._log.close()
