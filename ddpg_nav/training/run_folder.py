"""A training run's folder: settings, versions, logs, curves and the checkpoint."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ddpg_nav.config.robot import Robot, save_robot
from ddpg_nav.config.settings import Settings, TrainSettings, save_settings
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.training.checkpoint import NAME, write_checkpoint
from ddpg_nav.training.resuming import ROBOT, SETTINGS, edited_settings
from ddpg_nav.util.files import folder_lock
from ddpg_nav.util.log import logger
from ddpg_nav.util.processes import python_module
from ddpg_nav.util.provenance import write_versions
from ddpg_nav.util.tables import CsvLog

if TYPE_CHECKING:
    from ddpg_nav.training.live import LiveView

LOGS = ("episodes", "learning", "validation")


class RunFolder:
    """Writes the files of a run, inside a `with`. One process at a time can hold a folder.

    Nothing in the folder changes until a first checkpoint is written, so a start that fails, on a
    full disk for instance, loses nothing.
    """

    def __init__(self, path: Path, settings: TrainSettings) -> None:
        self.path = path
        self._lock = folder_lock(path)
        self._logs: dict[str, CsvLog] = {}
        self._settings = settings
        self._live: LiveView | None = None
        self._board: Any = None
        self._drawing: subprocess.Popen[bytes] | None = None
        self._prepared: subprocess.Popen[bytes] | None = None

    def begin(
        self, state: dict[str, Any], settings: Settings, robot: Robot, log_sizes: dict[str, int]
    ) -> None:
        """Write the first checkpoint and the settings, and open the logs.

        `log_sizes` are those of a resumed checkpoint, in bytes. The rows after them are dropped,
        since that learning was lost.
        """
        sizes = dict.fromkeys(LOGS, 0) | log_sizes
        write_checkpoint(self.path, state | {"log_sizes": sizes})
        # A file that already says the same is left alone, with any notes that a user made in it.
        if not (self.path / SETTINGS).is_file() or edited_settings(self.path, settings):
            save_settings(settings, self.path / SETTINGS)
        if not (self.path / ROBOT).is_file():
            save_robot(robot, self.path / ROBOT)
        write_versions(self.path, settings)
        for name in LOGS:
            self._logs[name] = CsvLog(self.path / f"{name}.csv")
            self._logs[name].cut_back(sizes[name])
        if self._settings.live:
            from ddpg_nav.training.live import LiveView

            self._live = LiveView(self.path)
        if self._settings.tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(str(self.path / "tensorboard"))

    def log(self, name: str, row: dict[str, Any]) -> None:
        """Append a row to one of `LOGS`. Episodes reach the disk with the next other row."""
        self._logs[name].write(row)
        if name == "episodes":
            return
        self._flush()
        if self._live:
            self._live.log(name, row)
        if self._board:
            for key, value in row.items():
                if isinstance(value, float):
                    self._board.add_scalar(f"{name}/{key}", value, row["steps"])

    def show(self, env: NavigationEnv, steps: int) -> None:
        """Give the live view, if there is one, the robots as they are after this many steps."""
        if self._live:
            self._live.show(env, steps)

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        """Replace the checkpoint, which also notes how long each log is."""
        write_checkpoint(self.path, state | {"log_sizes": self._flush()})

    def prepare_curves(self) -> subprocess.Popen[bytes]:
        """Start the process that will draw the curves, so that nothing waits for its imports."""
        if self._prepared is None:
            command = python_module("ddpg_nav.training.curves", str(self.path))
            self._prepared = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=sys.__stderr__, start_new_session=True
            )
        return self._prepared

    def redraw_curves(self) -> subprocess.Popen[bytes]:
        """Have `curves.png` drawn, unless that is under way, and return the drawing process."""
        if self._drawing is None or self._drawing.poll() is not None:
            self._drawing = self.prepare_curves()
            self._prepared = None
            assert self._drawing.stdin is not None
            self._drawing.stdin.close()
        return self._drawing

    def _flush(self) -> dict[str, int]:
        return {name: log.flush() for name, log in self._logs.items()}

    def __enter__(self) -> "RunFolder":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        for log in filter(None, [*self._logs.values(), self._board, self._live]):
            with suppress(OSError):  # Each checkpoint flushes them, and reports a full disk.
                log.close()
        if self._logs:
            if self._drawing:
                self._drawing.wait()
            if self.redraw_curves().wait() and not failure:
                logger.warning(f"Could not draw {self.path / 'curves.png'}. Is the disk full?")
        if not (self.path / NAME).exists():  # Left empty, the folder can be given to --out again.
            Path(self._lock.name).unlink(missing_ok=True)
        self._lock.close()
