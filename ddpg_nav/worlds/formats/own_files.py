"""Tells the files that `ddpg-nav world` wrote, which it may replace, from the user's.

Each carries a stamp with a checksum, so a file that the user has since edited is theirs.
"""

import hashlib
import os
import re
from collections.abc import Collection
from pathlib import Path

from ddpg_nav.util.files import atomic_write

_DIGITS = 32
BLANK_STAMP = b"ddpg-nav world " + b"0" * _DIGITS

_STAMP = re.compile(rb"ddpg-nav world [0-9a-f]{%d}" % _DIGITS)


def write_stamped(path: Path, content: bytes) -> None:
    """Write content that holds `BLANK_STAMP`, with the checksum filled in."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(_stamped(content))


def may_write(path: Path, inputs: Collection[Path]) -> bool:
    """Tell whether the path is free, or holds our own unedited output that is not an input."""
    if not os.path.lexists(path):
        return True
    if not path.is_file() or any(map(path.samefile, inputs)):
        return False
    content = path.read_bytes()
    if stamp := _STAMP.search(content):
        return content == _stamped(content.replace(stamp[0], BLANK_STAMP, 1))
    return not content


def _stamped(content: bytes) -> bytes:
    checksum = hashlib.sha256(content).hexdigest()[:_DIGITS].encode()
    return content.replace(BLANK_STAMP, BLANK_STAMP[:-_DIGITS] + checksum, 1)
