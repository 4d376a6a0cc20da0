"""Reads a Nav2 map, a YAML file and its image, as map_server and the costmaps do since Jazzy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image
from pydantic import Field, model_validator

from ddpg_nav.config.files import Section, keys_of, read_yaml, validate
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local, to_local

MAX_PIXELS = 85_000_000
# The values of a nav_msgs/OccupancyGrid.
FREE = 0
OCCUPIED = 100
UNKNOWN = -1
_UNKNOWN_GREYS = [204, 205]  # map_saver writes 205 for unknown space, and some editors make it 204.


class _MapFile(Section):
    """The keys of a map's YAML file."""

    image: str
    resolution: float = Field(gt=0)
    origin: list[float] = Field(min_length=3, max_length=3)
    negate: bool
    occupied_thresh: float = Field(ge=0, le=1)
    free_thresh: float = Field(ge=0, le=1)
    mode: Literal["trinary", "scale", "raw"] = "trinary"
    unknown_is_free: bool = False  # A key of ours, which map_server ignores.

    @model_validator(mode="after")
    def _thresholds_rise(self) -> "_MapFile":
        if self.free_thresh > self.occupied_thresh:
            raise ValueError("free_thresh must not be above occupied_thresh")
        return self

    def values_by_grey(self) -> Array:
        """Return the cell value for each of the 256 greys."""
        grey = np.arange(256)
        if self.mode == "raw":
            return np.where(grey <= OCCUPIED, grey, UNKNOWN)
        chance = grey / 255 if self.negate else 1 - grey / 255
        if self.mode == "scale":
            span = max(self.occupied_thresh - self.free_thresh, 1e-9)
            return np.rint(OCCUPIED * (chance - self.free_thresh) / span).clip(FREE, OCCUPIED)
        is_free = chance <= self.free_thresh
        # Humble's map_saver writes a free_thresh of 0.25, by which its own unknown grey is free.
        is_free[_UNKNOWN_GREYS] = self.unknown_is_free and not self.negate
        return np.select([is_free, chance >= self.occupied_thresh], [FREE, OCCUPIED], UNKNOWN)


@dataclass(frozen=True, eq=False)
class Nav2Map:
    """An occupancy grid and its place in the world."""

    values: Array  # [x, y], each FREE, OCCUPIED or UNKNOWN. A mask may have others.
    resolution_m: float
    origin: Array  # The pose of the lower left corner.
    image: Path

    def counts(self) -> dict[str, int]:
        """Count the free, occupied and unknown cells."""
        kinds = {"free": FREE, "occupied": OCCUPIED, "unknown": UNKNOWN}
        return {name: int(np.count_nonzero(self.values == kind)) for name, kind in kinds.items()}

    def centres(self, cells: Array) -> Array:
        """Return the points (n, 2), in metres, of the cells that are true in an array [x, y]."""
        return from_local(self.origin, self.resolution_m * (np.argwhere(cells) + 0.5))

    def is_free(self, points: Array) -> Array:
        """Tell which points (n, 2), in metres, lie in free cells."""
        cells = np.floor(to_local(self.origin, points) / self.resolution_m)
        i, j = cells.clip(0, np.subtract(self.values.shape, 1)).astype(int).T
        return (cells[:, 0] == i) & (cells[:, 1] == j) & (self.values[i, j] == FREE)


def read_map(path: Path) -> Nav2Map:
    """Read a map that has room for a robot."""
    grid = read_grid(path)
    grid.values[(grid.values > FREE) & (grid.values < OCCUPIED)] = FREE  # As in the static layer.
    if not (grid.values == FREE).any():
        raise UserError(
            f"{path} has no free cell. Check its negate, mode and thresholds. If its floor is the "
            "light grey of unknown space, add the line `unknown_is_free: true`."
        )
    return grid


def read_grid(path: Path) -> Nav2Map:
    """Read a map or a mask from its YAML file. As in map_server, unknown keys are ignored."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(f"{path} is not a Nav2 map. Give the YAML file that names the image.")
    keys = {key: value for key, value in read_yaml(path).items() if key in keys_of(_MapFile)}
    if "image" not in keys:
        raise UserError(f"{path} names no `image`, so it is not a Nav2 map.")
    if isinstance(keys.get("mode"), str):
        keys["mode"] = keys["mode"].lower()
    file = validate(_MapFile, keys, path)
    image = path.parent / Path(file.image).expanduser()
    grey, opaque = _read_image(image, path)
    values = file.values_by_grey().astype(np.int8)[grey]
    if opaque is not None and file.mode != "raw":
        values[~opaque] = UNKNOWN
    return Nav2Map(values[::-1].T, file.resolution, np.array(file.origin), image)


def _read_image(path: Path, named_in: Path) -> tuple[Array, Array | None]:
    """Each pixel's grey, and whether it is opaque if the image can say otherwise."""
    too_large = UserError(f"{path} has over {MAX_PIXELS // 10**6} megapixels. Crop or scale it.")
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip.
                return (np.asarray(image) // 257).astype(np.uint8), None
            if not image.has_transparency_data:
                return np.asarray(image.convert("L")), None
            grey, alpha = image.convert("RGBA").convert("LA").split()
            return np.asarray(grey), np.asarray(alpha) == 255
    except Image.DecompressionBombError as error:
        raise too_large from error
    except UserError:
        raise
    except (OSError, ValueError, SyntaxError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(
            f"Cannot read {path}, the image that {named_in} names: {reason}."
        ) from error
