"""Shipped files, output folders, and writes that a crash cannot spoil."""

import csv
import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from pydantic import TypeAdapter, ValidationError

from ddpg_nav.util.errors import UserError


def shipped(folder: str) -> Path:
    """Return a folder of ours, such as `config` or `policies`, in a checkout or an installation."""
    package = Path(__file__).resolve().parents[1]
    for root in (package.parent, *(parent / "share" / "ddpg_nav" for parent in package.parents)):
        if (root / "config" / "burger.yaml").is_file():
            return root / folder
    raise UserError(f"share/ddpg_nav is missing above {package}. Install ddpg_nav again.")


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """Put this path in any error of the system's. A failed write, as on a full disk, has none."""
    try:
        yield
    except OSError as error:
        if error.errno:
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that a crash leaves either the old contents or the new."""
    partial = path.with_name(f".{path.name}.partial")
    with naming_errors(path):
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
        raise UserError(f"{source}: format_version = {found!r} must be a whole number.")
    if found > newest:
        raise UserError(
            f"{source} has format version {found}, and this ddpg_nav reads up to {newest}. "
            "Upgrade ddpg_nav."
        )


def new_folder(out: str, prefix: str = "") -> Path:
    """Make the folder `out`, which must be new or empty, or else the next `runs/<prefix>NNN`."""
    try:
        if out:
            folder = Path(out).expanduser()
            folder.mkdir(parents=True, exist_ok=True)
            if any(folder.iterdir()):
                raise UserError(
                    f"{folder} is not empty, and results are never overwritten. "
                    "Choose another --out, or go on training with --resume."
                )
            return folder
        Path("runs").mkdir(exist_ok=True)
        endings = [path.name.removeprefix(prefix) for path in Path("runs").glob(f"{prefix}*")]
        number = max((int(ending) for ending in endings if ending.isdecimal()), default=0)
        while True:
            number += 1
            with suppress(FileExistsError):  # Another run took it just now.
                (folder := Path("runs", f"{prefix}{number:03d}")).mkdir()
                return folder
    except OSError as error:
        raise UserError(f"Cannot make the folder {out or 'runs'}: {error.strerror}.") from error


def folder_lock(folder: Path) -> TextIO:
    """Lock a folder against other runs, until the file that is returned is closed."""
    lock = (folder / ".lock").open("w")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        lock.close()
        raise UserError(
            f"Another run is using {folder}. Stop it, or choose another folder."
        ) from error
    return lock


def next_bag(folder: Path) -> Path:
    """Return a new bag's path. Each command that records into a folder gets its own."""
    earlier = len(list(folder.glob("bag*")))
    return folder / (f"bag-{earlier + 1}" if earlier else "bag")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a result file's contents into one message that names it."""
    try:
        yield
    except (ValueError, LookupError, TypeError, RecursionError, csv.Error) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            reason = f"{'.'.join(map(str, first['loc'])) or 'its top level'}: {first['msg']}"
        raise UserError(f"{path} is damaged ({reason}). Restore it, or move it away.") from error


def read_json(path: Path, kind: Any = dict[str, Any]) -> Any:
    """Read a JSON file as this type, or raise a `UserError` that says it is damaged."""
    with reading(path):
        return TypeAdapter(kind).validate_python(json.loads(path.read_bytes()))


def write_json(path: Path, value: object) -> str:
    """Write a JSON file atomically, and return its text."""
    text = json.dumps(value, indent=2, allow_nan=False)
    with atomic_write(path) as file:
        file.write(text.encode() + b"\n")
    return text


def absolute_files(names: str | list[str]) -> str | list[str]:
    """Return a setting's file or files by names that hold in any working folder."""
    if isinstance(names, list):
        return [str(absolute_files(name)) for name in names]
    return names and str(Path(names).expanduser().absolute())
