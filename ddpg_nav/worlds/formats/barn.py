"""The BARN benchmark (Perille et al., 2020): its folder, its split of worlds and its rules."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from ddpg_nav.config.settings import Split
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import path_length_m
from ddpg_nav.worlds.floor import Floor
from ddpg_nav.worlds.formats.xml_file import read_xml
from ddpg_nav.worlds.scene import BOTH, Scene
from ddpg_nav.worlds.world import FixedEpisode, World

START = np.array([-2.25, 3.0, np.pi / 2])
GOAL = np.array([-2.25, 13.0])

_WORLDS = 300
_TEST_RUNS = 10  # In each test world.
_SPLITS = {
    Split.TEST: list(range(0, _WORLDS, 6)),
    Split.VALIDATION: list(range(3, _WORLDS, 6)),
    Split.TRAIN: [number for number in range(_WORLDS) if number % 3],
}
_RULES = {
    "episode.arrival_m": 1.0,
    "episode.stop_at_goal": False,
    "episode.min_goal_m": 2.0,
    "episode.max_goal_m": 20.0,
    "episode.time_limit_s": 100.0,
    "episode.max_steps": 0,
}
_TRAINING_RULES = _RULES | {"episode.time_limit_s": 25.0}  # A stuck robot teaches little.
_REFERENCE_MPS = 2.0  # The optimal time is that of the reference path at this speed.
_PATH_CELL_M = 0.15  # Reference paths are stored as cells of this size, from the origin below.
_PATH_ORIGIN = (-4.575, 5.075)
_FIELD_Y_M = (5.1, 9.6)  # Where the loose cylinders stand.
_FARTHEST_CYLINDER_M = 100
# Most of the way to the cylinders teaches nothing, so this share of training starts is shifted,
# in x, y and yaw, as far as their edge.
_SHIFTED_SHARE = 0.8
_SHIFT_LOW = (-1.2, 0, -0.8)
_SHIFT_HIGH = (1.2, 1.5, 0.8)


def is_barn(name: str) -> bool:
    """Tell whether this names a BARN folder."""
    return Path(name, "path_files").expanduser().is_dir()


def barn_world(name: str, half_width_m: float) -> World:
    """Return a BARN folder as one world. A split's fields take turns, mirrored too in training."""
    folder = Path(name).expanduser()
    cylinders = cache(_cylinders)

    @cache
    def field(number: int, mirror: int) -> FixedEpisode:
        circles = cylinders(_in_any_case(folder / f"world_{number}.world")).copy()
        if mirror & 1:  # Left to right.
            circles[:, 0] = 2 * START[0] - circles[:, 0]
        if mirror & 2:  # Front to back.
            loose = circles[:, 1] > _FIELD_Y_M[0]
            circles[loose, 1] = sum(_FIELD_Y_M) - circles[loose, 1]
        # Its gaps are too narrow to turn in, so paths are those of a disc of the robot's width.
        floor = Floor(Scene([], circles), half_width_m, walled=True, covering=GOAL)
        reference_m = _reference_m(_in_any_case(folder / "path_files" / f"path_{number}.npy"))
        route = floor.route_to(GOAL, _RULES["episode.max_goal_m"])
        return FixedEpisode(f"world_{number}", floor, route, START, reference_m / _REFERENCE_MPS)

    def episode(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
        world_number = _SPLITS[split][number % len(_SPLITS[split])]
        if split != Split.TRAIN:
            return field(world_number, 0)
        mirrored = field(world_number, int(rng.integers(4)))
        shift = rng.uniform(_SHIFT_LOW, _SHIFT_HIGH)
        return replace(mirrored, start=START + shift) if rng.random() < _SHIFTED_SHARE else mirrored

    return World(
        name,
        lambda _: field(_SPLITS[Split.TRAIN][0], 0).floor,
        fixed_time_limit=True,
        fixed_episode=episode,
        rules_in=lambda split: _TRAINING_RULES if split == Split.TRAIN else _RULES,
        episodes=_TEST_RUNS * len(_SPLITS[Split.TEST]),
    )


def _in_any_case(path: Path) -> Path:
    if path.exists():
        return path
    return next((file for file in path.parent.iterdir() if file.name.lower() == path.name), path)


def _cylinders(path: Path) -> Array:
    """Much quicker than the reader of any SDF, which counts over hundreds of files."""
    try:
        circles = []
        for model in read_xml(path).findall("world/model"):
            if model.find("link/collision/geometry/plane") is None:
                x, y = model.findtext("pose", "").split()[:2]
                radius = model.findtext("link/collision/geometry/cylinder/radius", "")
                circles.append((float(x), float(y), float(radius), BOTH))
        if not circles or not (np.abs(circles) < _FARTHEST_CYLINDER_M).all():
            raise ValueError("it holds no field of cylinders")
    except ValueError as error:
        raise UserError(f"{path} is not one of BARN's worlds ({error}). Copy it again.") from error
    return np.array(circles)


def _reference_m(path: Path) -> float:
    try:
        cells = np.load(path, allow_pickle=False)
        way = np.vstack([START[:2], _PATH_CELL_M * cells + _PATH_ORIGIN, GOAL])
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"{path} is not one of BARN's paths ({error}). Copy it again.") from error
    return path_length_m(way)
