"""Reads the masks of Nav2's keep-out filter and speed filter, and tells whether one is idle."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field

from ddpg_nav.config.files import Section, keys_of, read_yaml, validate
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local
from ddpg_nav.worlds.formats.nav2_map import FREE, OCCUPIED, Nav2Map, read_grid

IsFloor = Callable[[Array], Array]  # Tells which points (n, 2), in metres, are floor.

_HOW_TO_PAINT = (
    "Only occupied cells are kept out of, and grey or a colour is too light for that. "
    "Paint the zones opaque black, or check the mask's negate, mode and occupied_thresh."
)
_IN_PERCENT = 1  # The `type` of a speed filter. The other one is in m/s.


class _SpeedFilter(Section):
    """The parameters of Nav2's costmap_filter_info_server, with the values that Nav2 ships."""

    type: int = Field(default=_IN_PERCENT, ge=1, le=2)
    base: float = 100.0
    multiplier: float = -1.0


def read_keep_out(name: str, on: Nav2Map | None) -> Nav2Map:
    """Read a keep-out mask for the map `on`. Its zones are its occupied cells."""
    mask = _read(name, on)
    if not (mask.values == OCCUPIED).any():
        raise UserError(f"The keep-out mask {name} has no occupied cell. {_HOW_TO_PAINT}")
    return mask


def why_idle(mask: Nav2Map, is_floor: IsFloor) -> str:
    """Return why a keep-out mask covers no floor, or nothing if it covers some."""
    zones = mask.centres(mask.values == OCCUPIED)
    if is_floor(zones).any():
        return ""
    (x_min, y_min), (x_max, y_max) = zones.min(axis=0), zones.max(axis=0)
    return (
        f"its occupied cells, at x from {x_min:.1f} to {x_max:.1f} and y from {y_min:.1f} to "
        f"{y_max:.1f} m, cover none of the floor. Check its origin and resolution. {_HOW_TO_PAINT}"
    )


def read_speed_mask(name: str, on: Nav2Map | None, is_floor: IsFloor, top_mps: float) -> Nav2Map:
    """Read a speed mask for the map `on`. Its values are limits in m/s, or infinity for none."""
    mask = _read(name, on)
    keys = read_yaml(Path(name).expanduser())
    keys = {key: keys[key] for key in keys_of(_SpeedFilter) if key in keys}
    info = validate(_SpeedFilter, keys, name)
    if info.type != _IN_PERCENT and not {"base", "multiplier"} <= set(keys):
        raise UserError(f"{name} is in m/s, by its type. So give its base and multiplier too.")
    limits = info.base + info.multiplier * mask.values.astype(np.float32)
    # As in Nav2, a free cell has no limit, and neither has one that comes to zero or less.
    is_zone = (mask.values > FREE) & (limits > 1e-4)
    is_zone[is_zone] = is_floor(mask.centres(is_zone))  # A mask is often a copy of the map.
    if not is_zone.any():
        raise UserError(
            f"The speed mask {name} sets no limit on the floor. Paint the zones grey, since black "
            "and white mean no limit. Give it `mode: scale`, `free_thresh: 0` and "
            "`occupied_thresh: 1`, and check its origin and resolution."
        )
    unit_mps = top_mps / 100 if info.type == _IN_PERCENT else 1.0
    return replace(mask, values=np.where(is_zone, limits * unit_mps, np.inf))


def _read(name: str, on: Nav2Map | None) -> Nav2Map:
    """Read a mask, and place it on the same cells of the map `on` as Nav2 does.

    Nav2's costmaps ignore the yaw of both. So the mask's own is dropped, and it turns with the map.
    """
    mask = read_grid(Path(name).expanduser())
    pivot = on.origin if on else np.zeros(3)
    corner = from_local(pivot, mask.origin[:2] - pivot[:2])
    return replace(mask, origin=np.append(corner, pivot[2]))
