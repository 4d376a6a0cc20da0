"""Reads Nav2's keep-out masks, and tells whether one keeps the robot out of anything."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local
from ddpg_nav.worlds.formats.nav2_map import OCCUPIED, Nav2Map, read_grid

_HOW_TO_PAINT = (
    "Only occupied cells are kept out of, and grey or a colour is too light for that. "
    "Paint the zones opaque black, or check the mask's negate, mode and occupied_thresh."
)


def read_mask(name: str, on: Nav2Map | None) -> Nav2Map:
    """Read a mask, and place it on the same cells of the map `on` as Nav2 does.

    Nav2's costmaps ignore the yaw of both. So the mask's own is dropped, and it turns with the map.
    """
    mask = read_grid(Path(name).expanduser())
    if not (mask.values == OCCUPIED).any():
        raise UserError(f"The keep-out mask {name} has no occupied cell. {_HOW_TO_PAINT}")
    pivot = on.origin if on else np.zeros(3)
    corner = from_local(pivot, mask.origin[:2] - pivot[:2])
    return replace(mask, origin=np.append(corner, pivot[2]))


def why_idle(mask: Nav2Map, is_floor: Callable[[Array], Array]) -> str:
    """Return why a mask covers no floor, or nothing if it covers some. `is_floor` takes (n, 2)."""
    zones = mask.centres(mask.values == OCCUPIED)
    if is_floor(zones).any():
        return ""
    (x_min, y_min), (x_max, y_max) = zones.min(axis=0), zones.max(axis=0)
    return (
        f"its occupied cells, at x from {x_min:.1f} to {x_max:.1f} and y from {y_min:.1f} to "
        f"{y_max:.1f} m, cover none of the floor. Check its origin and resolution. {_HOW_TO_PAINT}"
    )
