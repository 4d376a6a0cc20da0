"""A user's own world generator: a function from a random generator to boxes and circles."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.user_code import find, their_faults
from ddpg_nav.worlds.scene import BOTH, Scene, rectangle

MAX_SHAPES = 5000  # Of each kind.
FARTHEST_M = 50.0  # From the origin. Each episode works out a grid over the whole world.
_COLUMNS = {"boxes": ("x", "y", "yaw", "length", "width"), "circles": ("x", "y", "radius")}


def own_generator(name: str) -> Callable[[np.random.Generator], Scene]:
    """Return the function that makes a scene with the generator `module:name`."""
    what, theirs = f"parts.world = {name}", find(name, "parts.world")

    def generate(rng: np.random.Generator) -> Scene:
        with their_faults(what):
            shapes = theirs(rng)
        if not isinstance(shapes, Mapping) or not shapes or set(shapes) - set(_COLUMNS):
            raise UserError(f"{what} must return a dict with only 'boxes', 'circles' or both.")
        boxes, circles = (_rows(what, kind, shapes.get(kind, ())) for kind in _COLUMNS)
        polygons = [(rectangle(*box), BOTH) for box in boxes.tolist()]
        return Scene(polygons, np.column_stack([circles, np.full(len(circles), BOTH)]))

    return generate


def _rows(what: str, kind: str, given: Any) -> Array:
    columns = _COLUMNS[kind]
    advice = f"{what} must give {kind} as rows of {', '.join(columns)}"
    try:
        rows = np.asarray_chkfinite(given, float)
    except (TypeError, ValueError) as error:
        raise UserError(f"{advice}, which are finite numbers.") from error
    if not rows.size:
        return np.zeros((0, len(columns)))
    if rows.shape[1:] != (len(columns),) or len(rows) > MAX_SHAPES:
        raise UserError(f"{advice}, up to {MAX_SHAPES:,} of them. Their shape is {rows.shape}.")
    sizes_m = rows[:, 3:] if kind == "boxes" else rows[:, 2:]
    if sizes_m.min() <= 0 or max(np.abs(rows[:, :2]).max(), sizes_m.max() / 2) > FARTHEST_M:
        raise UserError(
            f"{advice}, in metres, with sizes above 0 and within {FARTHEST_M:.0f} m of the origin."
        )
    return rows
