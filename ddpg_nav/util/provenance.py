"""What made a result: the settings, and our code, the libraries' and the user's own."""

import hashlib
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterable
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import ddpg_nav
from ddpg_nav.util.files import write_json
from ddpg_nav.util.user_code import names_code

if TYPE_CHECKING:
    from ddpg_nav.config.settings import Settings

FOLDER_FORMAT_VERSION = 1  # Of a results folder: its logs and its checkpoint.


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def _commit(file: Path) -> str | None:
    """Return the commit of the repository that tracks a file, with `-dirty` if it has changes."""
    if not shutil.which("git"):
        return None
    for arguments in (
        ("ls-files", "--error-unmatch", file.name),
        ("describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"),
    ):
        done = subprocess.run(["git", *arguments], cwd=file.parent, capture_output=True, text=True)
        if done.returncode:
            return None
    return done.stdout.strip()


def write_versions(folder: Path, settings: "Settings") -> None:
    """Write `versions.json`. Its digests tell code apart where there is no commit to name."""
    ours = Path(ddpg_nav.__file__)
    own = {}
    for name in filter(names_code, [*dict(settings.parts).values(), *settings.policy]):
        if file := getattr(sys.modules.get(name.partition(":")[0]), "__file__", None):
            own[name] = {"sha256": _digest([Path(file)]), "commit": _commit(Path(file))}
    installed = [name for name in ("torch", "numpy", "numba") if find_spec(name)]
    versions = {
        "format_version": FOLDER_FORMAT_VERSION,
        "ddpg_nav": ddpg_nav.__version__,
        "commit": _commit(ours),
        "source_sha256": _digest(sorted(ours.parent.rglob("*.py"))),
        "own_code": own,
        "settings": settings.given(),
        "python": platform.python_version(),
        "platform": platform.platform(),
    } | {name: metadata.version(name) for name in installed}
    write_json(folder / "versions.json", versions)
