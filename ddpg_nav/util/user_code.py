"""Finds the code that a user names as `module:name`, and shows its faults as theirs."""

import importlib
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import RunError, UserError

# A user's code is tried on this many rows before a run. It is not 2, so that swapped axes show.
SAMPLE_ROBOTS = 3
_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*")
_LIBRARIES = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
_OURS_OR_FROZEN = (str(Path(__file__).parents[1]) + os.sep, "<")
_LINES_SHOWN = 3  # The innermost ones of the user's.


def names_code(text: str) -> bool:
    """Return whether a text has the form `module:name`."""
    return bool(_NAME.fullmatch(text))


@contextmanager
def their_faults(what: str) -> Iterator[None]:
    """Turn an exception into a `UserError` that shows the user's lines that led to it."""
    try:
        yield
    except RunError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        outside = [frame for frame in frames if not frame.filename.startswith(_OURS_OR_FROZEN)]
        theirs = [
            frame
            for frame in outside
            if not frame.filename.startswith(_LIBRARIES) and "-packages" not in frame.filename
        ]
        if not theirs and not isinstance(error, SyntaxError):  # Their module may be installed.
            module = what.rpartition(" ")[2].partition(":")[0].replace(".", os.sep)
            theirs = [frame for frame in outside if module in frame.filename]
        places = [(frame.filename, frame.lineno, frame.line) for frame in theirs[-_LINES_SHOWN:]]
        reason = str(error)
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno, (error.text or "").strip()))
            reason = error.msg
        lines = "".join(f"\n  {file}, line {number}: {line}" for file, number, line in places)
        raise UserError(f"{what} raised {type(error).__name__}: {reason}{lines}") from error


def find(name: str, key: str) -> Any:
    """Import `module:name` from Python's path or the current folder. `key` is its setting."""
    if not names_code(name):
        raise UserError(f"{key} is '{name}'. Give module:name, such as my_file:my_name.")
    module_name, _, attribute = name.partition(":")
    top = module_name.partition(".")[0]
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # Last, so that a stray file hides no library.
    importlib.invalidate_caches()
    with their_faults(f"{key} = {name}"):
        try:
            module = importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            if not f"{module_name}.".startswith(f"{error.name}."):
                raise
            module = None
    if module is None:
        raise UserError(f"{key} = {name}: no module {module_name} in {os.getcwd()} or on the path.")
    found = getattr(module, "__file__", None) or module_name
    beside = Path(f"{top}.py")
    if top == module_name and beside.is_file() and Path(found).resolve() != beside.resolve():
        raise UserError(f"{key} = {name}: Python already has a module {top}. Rename {beside}.")
    if not hasattr(module, attribute):
        raise UserError(f"{key} = {name}: {found} defines no '{attribute}'.")
    return getattr(module, attribute)


def call_on_batch(what: str, function: Callable, given: Any, ndim: int) -> Array:
    """Call a user's function on a dataclass of batches, and check the array that it returns."""
    # It gets a copy of each field, so that arithmetic in place changes nothing else.
    copied = type(given)(**{name: copy(value) for name, value in vars(given).items()})
    with their_faults(what):
        returned = function(copied)
        values = np.asarray(returned, np.float32)
    robots = len(given.default)
    if values.ndim != ndim or len(values) != robots or not values.size:
        found = "None" if returned is None else f"shape {values.shape}"
        wanted = f"({robots},)" if ndim == 1 else f"({robots}, any size)"
        raise UserError(f"{what} returned {found} for {robots} robots. It must be {wanted}.")
    if not np.isfinite(values).all():
        raise UserError(f"{what} returned NaN or infinity.")
    return values
