"""Which code made a result: ours, the libraries', and the user's own."""

import hashlib
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

import ddpg_nav
from ddpg_nav.config.settings import PartsSettings


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def _commit(file: Path) -> str | None:
    """Of the repository that tracks this file, with `-dirty` if it has changes."""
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


def versions(parts: PartsSettings) -> dict[str, Any]:
    """The digests tell code apart where there is no commit, as in an installed package."""
    ours, own = Path(ddpg_nav.__file__), {}
    for kind, name in parts:
        if file := getattr(sys.modules.get(name.partition(":")[0]), "__file__", None):
            own[kind] = {"name": name, "sha256": _digest([Path(file)])}
            own[kind]["commit"] = _commit(Path(file))
    return {
        "ddpg_nav": ddpg_nav.__version__,
        "commit": _commit(ours),
        "source_sha256": _digest(sorted(ours.parent.rglob("*.py"))),
        "parts": own,
        "python": platform.python_version(),
        "platform": platform.platform(),
    } | {name: metadata.version(name) for name in ("torch", "numpy", "numba")}
