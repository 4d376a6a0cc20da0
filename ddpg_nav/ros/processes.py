"""Child processes that never outlive us, even after `kill -9`."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence

# The shell leads a process group of its own, and waits on a pipe that only we hold open. The end
# of the pipe, or of the program, takes down the whole group with any grandchildren.
_WATCHDOG_SCRIPT = """
trap : {signal}
(trap : {signal}; "$@"; kill -KILL 0) &
read _; kill -{signal} 0; sleep 2; kill -KILL 0
"""
_TAIL_BYTES = 2000  # Of a log: enough for the last three lines, which an error message quotes.


class ChildProcess:
    """A program that runs until `close`, or until this process ends. Its output goes to a log.

    It then gets `signal`, on which it must close any ROS node. A node that just dies may hold a
    lock in Fast DDS's shared memory, and any other node of this host may then hang or crash.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str],
        signal: str = "TERM",
    ) -> None:
        self.name = name
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the child)
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG_SCRIPT.format(signal=signal), name, *command],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,
        )

    def last_output(self) -> str:
        """Return the program's last three lines as one line, without colour codes."""
        size = self._log.seek(0, os.SEEK_END)
        self._log.seek(max(size - _TAIL_BYTES, 0))
        uncoloured = re.sub(r"\x1b\[[\d;]*m", "", self._log.read().decode(errors="replace"))
        lines = [line for line in uncoloured.splitlines() if line.strip()]
        return " | ".join(lines[-3:]) or "nothing"

    @property
    def has_stopped(self) -> bool:
        """Whether the program has ended."""
        return self._shell.poll() is not None

    def stop(self) -> None:
        """Ask the program to end, without waiting."""
        assert self._shell.stdin is not None
        self._shell.stdin.close()

    def close(self) -> None:
        """End the program and wait for it, which takes up to two seconds."""
        self.stop()
        self._shell.wait()
        self._log.close()


def output_of(command: Sequence[str], environment: Mapping[str, str], limit_s: float) -> str | None:
    """Return what a short command prints, or None if it is missing, fails or takes too long."""
    try:
        return subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=limit_s,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
