"""Gives `--policy mppi` the deliveries that Nav2's own MPPI made in `nav2_mppi.py`.

python benchmarks/mppi_trips.py DATA [--period SECONDS] [--maps NAME...]

It needs no ROS. As there, the stand-in is a TurtleBot 4 with the true pose and no guard, and drives
on after a contact. MPPI takes it for Nav2's stock body, and itself drives it to the goal and turns
it along x, until Nav2's goal checker is content. The global plan and the recovery are ours.
"""

import argparse
import math
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import yaml
from deliveries import MAPS
from threadpoolctl import threadpool_limits

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.maps import load_map
from ddpg_nav.navigator.action import to_commands
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.navigator.kernels import COMPILED_KERNELS
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.peers.mppi import Mppi
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.policy.drivers import OtherPolicy
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.util.frames import frame_origin, from_local, wrap
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.episodes import Episode, Episodes

ROBOT = "turtlebot4"
PEOPLE = (0, 12)
SAMPLE_S = 0.05
ARRIVED_M = 0.5  # The controller must report success, and the true pose be this near.
_TRIPS = {"episode.min_goal_m": 20, "episode.max_goal_m": 50}
_TRIALS = {"depot": 7, "Willow": 2, "MIT basement": 2}  # As many as the real one has made.
_PERIOD_S = 0.2  # Smoothness is taken at this spacing, as in every other result.
_APART_S = 1.0  # Touches that are this far apart count as two contacts.
_TOLERANCE_M, _TOLERANCE_RAD = 0.25, 0.25  # Those of Nav2's stock goal checker.
_STOCK_BODY = {"radius_m": 0.22}
_UNAIDED_M = 1.0  # This near to the goal, the navigator's final approach is bypassed.


def trip(map_file: Path, people: int, number: int, split=Split.TEST) -> tuple[Episode, StandIn]:
    """Return one delivery, and the stand-in at its start."""
    robot = load_robot(ROBOT)
    settings = load_settings("", _TRIPS | {"episode.people": people})
    episode = Episodes([load_world(str(map_file), robot)], settings.episode, split, 0)[number]
    start = episode.floor.scene, episode.start, episode.seed
    return episode, StandIn(robot, "", *start, people=episode.people, people_wait=True)


def manners(commands: list, touched_s: list[float]) -> dict:
    """Measure a trip by the base's commands, `SAMPLE_S` apart, and the times of its touches."""
    changes = np.abs(np.diff(commands[:: round(_PERIOD_S / SAMPLE_S)], axis=0))
    return {
        "contacts": int((np.diff([-math.inf, *touched_s]) > _APART_S).sum()),
        "accelerations": (changes.mean(axis=0) / _PERIOD_S).tolist(),
    }


def spread(values: list[float], digits: int) -> str:
    low, middle, high = np.percentile(values or [math.nan], [0, 50, 100])
    return f"{middle:.{digits}f} ({low:.{digits}f}-{high:.{digits}f})"


def play(map_file: Path, people: int, number: int, period_s: float, split=Split.TEST) -> dict:
    """Make one delivery, and return its measures. Contact is judged by the true pose."""
    episode, stand_in = trip(map_file, people, number, split)
    for lidar in stand_in.lidars:
        lidar.model = lidar.model._replace(stamp="capture")
    driver = OtherPolicy(
        "mppi", lambda body: Mppi(body.model_copy(update=_STOCK_BODY), period_s), 1
    )
    settings, robot = driver.adopt(load_settings("", {"robot": ROBOT, "map": str(map_file)}))
    navigator = Navigator(robot, settings, kernels=COMPILED_KERNELS)
    navigator.routes.plan_on(static_map := load_map(settings, robot), keep_costmap=False)
    act, monitor = driver.acting_on(navigator), SensorMonitor(robot, settings.guard)
    commands, touched_s = [], []

    def wait(seconds: float) -> None:
        for _ in range(round(seconds / SAMPLE_S)):
            until_s = stand_in.time_s + SAMPLE_S - 1e-6
            while stand_in.time_s < until_s:
                odometry, scan = stand_in.step()
                if odometry:
                    monitor.on_odometry(*odometry, stand_in.time_s)
                if scan:
                    monitor.on_scan(scan, stand_in.time_s)
            commands.append(stand_in.command)
            if stand_in.least_clearance_m <= 0:
                touched_s.append(stand_in.time_s)
                stand_in.least_clearance_m = math.inf

    wait(2)
    commands.clear()
    limit_s = 3 * episode.shortest_m / robot.max_linear_mps
    was_near = is_done = False
    while not is_done and SAMPLE_S * len(commands) < limit_s:
        origin = frame_origin(stand_in.odometry, stand_in.true_pose)
        goals = Goals.at([*from_local(origin, episode.route.goal), origin[2]])
        on_map = {"static_map": static_map, "map_origins": origin[None]}
        goals = replace(goals, docks=np.array([False]), **on_map)
        actions = act(navigator.observe(monitor.readings(), goals))
        stand_in.command = navigator.command(actions)[0]
        if navigator.left_m[0] < _UNAIDED_M:
            stand_in.command = to_commands(navigator.limits, actions[0])
        wait(settings.action.period_s)
        off_m = math.dist(stand_in.true_pose[:2], episode.route.goal)
        was_near |= off_m < _TOLERANCE_M
        is_done = was_near and abs(wrap(stand_in.true_pose[2])) < _TOLERANCE_RAD
    arrived = bool(is_done and off_m < ARRIVED_M)
    return {"arrived": arrived, "time_s": SAMPLE_S * len(commands)} | manners(commands, touched_s)


def as_nav2_reads(file: Path, folder: Path) -> Path:
    """Write a map's YAML file anew, with no yaw, and with grey as floor if its threshold is so."""
    keys = yaml.safe_load(file.read_text())
    keys["image"], keys["origin"][2] = str(file.resolve().parent / keys["image"]), 0
    keys["unknown_is_free"] = keys["free_thresh"] > 0.2
    (folder / file.name).write_text(yaml.dump(keys))
    return folder / file.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder with the maps of deliveries.py.")
    parser.add_argument("--period", type=float, default=0.0, help="The real one's is 0.05.")
    parser.add_argument("--maps", nargs="+", choices=_TRIALS, default=list(_TRIALS))
    options = parser.parse_args()
    threadpool_limits(1)
    print("| Map | People | Arrived | With no contact | Contacts | Time, s | Steering, rad/s² "
          "| Acceleration, m/s² |")  # fmt: skip
    for name, people in product(options.maps, PEOPLE):
        with tempfile.TemporaryDirectory() as folder:
            file = as_nav2_reads(options.data / MAPS[name], Path(folder))
            found = [play(file, people, number, options.period) for number in range(_TRIALS[name])]
        arrivals = [result for result in found if result["arrived"]]
        cells = [
            name,
            people,
            f"{len(arrivals)} of {len(found)}",
            sum(not result["contacts"] for result in arrivals),
            sum(result["contacts"] for result in found),
            spread([result["time_s"] for result in arrivals], 0),
            *(spread([result["accelerations"][axis] for result in found], 2) for axis in (1, 0)),
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
