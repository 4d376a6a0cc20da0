"""Compares built-in scans with modern Gazebo's, at episode starts in two stock worlds.

python benchmarks/scans.py [FOLDER] [--poses 100]

FOLDER holds the `worlds` and `models` of turtlebot3_gazebo. Gazebo gets each world twice: as
ddpg_nav hands it over, and from the stock model file, which none of our code has placed. Exits
with 1 if fewer than 95% of beams agree within 3 cm.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.config.settings import NO_FAULTS, Split, load_settings
from ddpg_nav.env.factory import choose_backend
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.ros.gazebo.models import WORLD
from ddpg_nav.ros.gazebo.services import CommandLine
from ddpg_nav.ros.isolation import local_environment
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.catalogue import checked_worlds
from ddpg_nav.worlds.episodes import Episodes
from ddpg_nav.worlds.scene import Scene

CLOSE_M, TARGET = 0.03, 0.95
EMPTY = Scene([], np.zeros((0, 4)))


def scans_in(simulator: Any, scene: Scene, poses: list[Array]) -> Iterator[Array]:
    for pose in poses:
        simulator.place(0, scene, pose, 0.0, 0)
        yield simulator.readings().scan.ranges[0].copy()


def scans_of_file(gazebo: Any, model: Path, poses: list[Array]) -> Iterator[Array]:
    """It teleports directly, since `place` would refuse a scan that shows more than its scene."""
    control = gazebo.simulators[0].control
    gazebo.place(0, EMPTY, poses[0], 0.0, 0)
    tool = CommandLine(local_environment() | {"GZ_PARTITION": control.server.partition})
    if not tool.request(WORLD, "create", {"sdf_filename": str(model)}, 30):
        sys.exit(f"Gazebo did not take {model}.")
    for pose in poses:
        control.teleport(EMPTY, pose, 0.0, 0)
        for _ in range(2):
            gazebo.drive(np.zeros((1, 2)))
        yield gazebo.readings().scan.ranges[0].copy()


def report(label: str, ours: Array, theirs: Array, robot: Robot) -> bool:
    """Beams that hit nothing in either are left out, since they would agree for free."""
    span_m = robot.lidar.range_min_m, robot.lidar.range_max_m
    hit = np.isfinite(ours) | np.isfinite(theirs)
    errors_m = abs(ours.clip(*span_m) - theirs.clip(*span_m))[hit]
    share = np.mean(errors_m <= CLOSE_M)
    print(
        f"{label}: {share:.2%} of {hit.sum():,} beams within {100 * CLOSE_M:g} cm, "
        f"median error {1000 * np.median(errors_m):.1f} mm",
        flush=True,
    )
    return bool(share >= TARGET)


def compare(folder: Path, name: str, count: int) -> bool:
    changes = {"sim": "gazebo", "world": str(folder / "worlds" / f"{name}.world")}
    settings, robot = load_settings("", changes), load_robot("burger")
    worlds = checked_worlds(settings, robot)
    episodes = Episodes(worlds, settings.episode, Split.TEST, 0)
    scene, poses = episodes[0].floor.scene, [episodes[number].start for number in range(count)]
    exact = BuiltinSimulator(robot, NO_FAULTS, settings.action.period_s, 1)
    ours = np.array([*scans_in(exact, scene, poses)])
    with choose_backend(settings).open(EnvConfig(settings, robot, worlds)) as make_env:
        gazebo = make_env(Split.TEST, 1, 0).backend._simulator
        handed_over = np.array([*scans_in(gazebo, scene, poses)])
        stock = np.array([*scans_of_file(gazebo, folder / "models" / name / "model.sdf", poses)])
    met = report(f"{name}, handed over", ours, handed_over, robot)
    return report(f"{name}, stock file", ours, stock, robot) and met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--poses", type=int, default=100)
    options = parser.parse_args()
    if not (options.folder or os.getenv("DDPG_NAV_TEST_DATA")):
        parser.error("give a folder, or set DDPG_NAV_TEST_DATA")
    folder = options.folder or Path(os.environ["DDPG_NAV_TEST_DATA"], "worlds/turtlebot3_jazzy")
    folder = folder.absolute()
    os.environ["GZ_SIM_RESOURCE_PATH"] = str(folder / "models")
    names = "turtlebot3_world", "turtlebot3_house"
    met = [compare(folder, name, options.poses) for name in names]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
