"""Finds a world by its name, file or folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ddpg_nav.common import UserError, shipped
from ddpg_nav.config.robot import Robot
from ddpg_nav.worlds.clutter import clutter
from ddpg_nav.worlds.floor import Floor

STAGES = ("stage1", "stage2", "stage3", "stage4")
FAMILIES = {"clutter": clutter}
MAX_SIDE_M = 300.0


@dataclass(frozen=True, eq=False)
class World:
    """One fixed scene, or a family that draws a new one each time."""

    name: str
    floor: Callable[[np.random.Generator], Floor]
    warnings: list[str] = field(default_factory=list)
    fixed_time_limit: bool = False


def load_world(name: str, robot: Robot) -> World:
    radius_m = robot.enclosing_radius_m
    if name in FAMILIES:
        generate = FAMILIES[name]
        return World(
            name, lambda rng: Floor(generate(rng), radius_m, walled=True), fixed_time_limit=True
        )
    path = shipped("worlds") / f"{name}.sdf" if name in STAGES else Path(name).expanduser()
    if not path.is_file():
        raise UserError(
            f"No world '{name}'. Give an SDF file, or one of: {', '.join([*STAGES, *FAMILIES])}."
        )
    # Imported here because Shapely is slow to load, and generated worlds do without it.
    from ddpg_nav.worlds.sdf_file import read_world
    from ddpg_nav.worlds.sdf_shapes import slice_world

    warnings: list[str] = []
    sdf = read_world(path, warnings)
    scene = slice_world(sdf, robot, path, warnings)
    x_min, y_min, x_max, y_max = scene.bounds
    if max(x_max - x_min, y_max - y_min) > MAX_SIDE_M:
        raise UserError(f"{path} is over {MAX_SIDE_M:.0f} m across. SDF lengths are in metres.")
    floor = Floor(scene, radius_m)
    return World(name, lambda _: floor, list(dict.fromkeys(warnings)))


def load_worlds(names: Sequence[str], robot: Robot, keep_out: Sequence[str] = ()) -> list[World]:
    """The worlds named, with a folder standing for each SDF file in it."""
    files: list[str] = []
    for name in names:
        folder = Path(name).expanduser()
        if name in (*STAGES, *FAMILIES) or not folder.is_dir():
            files.append(name)
        elif found := sorted(str(f) for f in folder.iterdir() if f.suffix in (".sdf", ".world")):
            files += found
        else:
            raise UserError(f"The folder {folder} holds no .sdf or .world file.")
    return [load_world(file, robot) for file in files]


def absolute(name: str) -> str:
    """A name for the same world that holds in any working folder."""
    return name if name in (*STAGES, *FAMILIES) else str(Path(name).expanduser().absolute())
