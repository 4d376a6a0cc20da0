"""A training run's folder: settings, versions, logs, curves and the checkpoint."""

import fcntl
import pickle
import platform
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

import ddpg_nav
from ddpg_nav.common import UserError, atomic_write, check_format_version, python_module
from ddpg_nav.config.robot import Robot, save_robot
from ddpg_nav.config.settings import Settings, save_settings
from ddpg_nav.reporting import CsvLog, write_json

FORMAT_VERSION = 1  # Of the folder, its logs and its checkpoint.
LOGS = ("episodes", "learning", "validation")


def read_checkpoint(folder: Path) -> dict[str, Any]:
    path = folder / "checkpoint.pt"
    if not path.is_file():
        raise UserError(f"{folder} has no checkpoint.pt. Give the folder of a training run.")
    try:
        with zipfile.ZipFile(path) as archive:
            if member := archive.testzip():  # torch does not check the sums that it wrote.
                raise zipfile.BadZipFile(f"{member} fails its checksum")
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        check_format_version(checkpoint["format_version"], FORMAT_VERSION, path)
    except (
        OSError,
        RuntimeError,
        LookupError,
        TypeError,
        pickle.PickleError,
        zipfile.error,
    ) as error:
        raise UserError(
            f"{path} is damaged, or is not a ddpg_nav checkpoint. "
            f"Start a new run from the best policy with --policy {folder / 'policy.npz'}"
        ) from error
    return checkpoint


class RunFolder:
    """Held by one process at a time."""

    def __init__(self, path: Path, *, tensorboard: bool) -> None:
        self.path = path
        self._lock = (path / ".lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            self._lock.close()
            raise UserError(
                f"Another run is using {path}. Stop it, or choose another folder."
            ) from error
        self._logs = {name: CsvLog(path / f"{name}.csv") for name in LOGS}
        self._drawing: subprocess.Popen[bytes] | None = None
        self._board: Any = None
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(str(path / "tensorboard"))

    def describe(self, settings: Settings, robot: Robot) -> None:
        save_settings(settings, self.path / "settings.yaml")
        save_robot(robot, self.path / "robot.yaml")
        versions = {
            "format_version": FORMAT_VERSION,
            "ddpg_nav": ddpg_nav.__version__,
            "python": platform.python_version(),
            "platform": platform.platform(),
        } | {name: metadata.version(name) for name in ("torch", "numpy", "numba")}
        write_json(self.path / "versions.json", versions)

    def next_bag(self) -> Path:
        """Each command that records into this run gets a bag of its own."""
        earlier = len(list(self.path.glob("bag*")))
        return self.path / (f"bag-{earlier + 1}" if earlier else "bag")

    def log(self, name: str, row: dict[str, Any]) -> None:
        self._logs[name].write(row)
        if self._board and name != "episodes":
            for key, value in row.items():
                if isinstance(value, float):
                    self._board.add_scalar(f"{name}/{key}", value, row["steps"])

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        sizes = {name: log.flush() for name, log in self._logs.items()}
        with atomic_write(self.path / "checkpoint.pt") as file:
            torch.save(state | {"format_version": FORMAT_VERSION, "log_sizes": sizes}, file)

    def rewind_logs(self, checkpoint: dict[str, Any]) -> None:
        """Drop the rows after a checkpoint, since that learning was lost."""
        for name, size in checkpoint["log_sizes"].items():
            self._logs[name].cut_back(size)

    def redraw_curves(self) -> None:
        """In another process, so that learning does not wait for it."""
        for log in self._logs.values():
            log.flush()
        if self._drawing is None or self._drawing.poll() is not None:
            command = python_module("ddpg_nav.training.curves", str(self.path))
            self._drawing = subprocess.Popen(command, stdout=sys.__stderr__, start_new_session=True)

    def close(self) -> None:
        if self._drawing:
            self._drawing.wait()
        self.redraw_curves()
        if self._drawing:
            self._drawing.wait()
        for log in self._logs.values():
            log.close()
        if self._board:
            self._board.close()
        self._lock.close()
