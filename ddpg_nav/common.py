"""Private. The few things that every part shares: errors, shipped files and safe writes."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import numpy.typing as npt

Array = npt.NDArray[Any]


class UserError(ValueError):
    """A mistake that the user can fix. Commands show its message and exit with status 2."""


class RunError(RuntimeError):
    """A simulator or robot let the run down. Commands show its message and exit with status 1."""


class StoppedError(Exception):
    """Unwinds a run that was asked to stop."""


def require_ros() -> None:
    if not find_spec("rclpy"):
        raise UserError("This needs ROS 2, and rclpy is not found. Source ROS's setup.bash first.")


def shipped(folder: str) -> Path:
    """The package's `config`, `worlds` or `policies` folder, in a checkout or an installation."""
    package = Path(__file__).resolve().parent
    for root in (package.parent, *(parent / "share" / "ddpg_nav" for parent in package.parents)):
        if (root / "config" / "burger.yaml").is_file():
            return root / folder
    raise UserError(f"share/ddpg_nav is missing above {package}. Install ddpg_nav again.")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that a crash leaves either the old contents or the new."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_format_version(found: object, newest: int, source: object) -> None:
    """Refuse a stored file that this release cannot know how to read."""
    if not isinstance(found, int | float) or found < 1 or found % 1:
        raise UserError(f"{source}: format_version = {found!r} must be a whole number, unquoted.")
    if found > newest:
        raise UserError(
            f"{source} has format version {found}, and this ddpg_nav reads up to {newest}. "
            "Upgrade ddpg_nav."
        )


def say(text: str) -> None:
    """Tell the user how things are going, leaving standard output to the results."""
    print(text, file=sys.stderr, flush=True)


def python_module(module: str, *arguments: str) -> list[str]:
    """The command that runs one of our modules, from this very copy of the package."""
    root = str(Path(__file__).resolve().parent.parent)
    run = (
        f"import runpy, sys; sys.path[0] = {root!r}; runpy.run_module({module!r}, {{}}, '__main__')"
    )
    return [sys.executable, "-c", run, *arguments]
