"""The tracker on real scans: whether it finds people's legs, and whether it moves what is fixed.

Usage: python benchmarks/real_scans.py DATA
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rosbags.highlevel import AnyReader

from ddpg_nav.bags.episodes import Episode
from ddpg_nav.bags.recording import Recording
from ddpg_nav.bags.steps import steps_of
from ddpg_nav.bags.tf_buffer import stamp_s
from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.config.settings import DEFAULT_PERIOD_S, Settings
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.perception.scan import Scan, SensorReadings, returns
from ddpg_nav.util.frames import from_local

LEG_BAGS = [f"legs/positive_{number}_extracted.bag" for number in (1, 2, 3)]
ROBOT_BAGS = ["bags/tb3_lds02_lab07", "bags/tb4_rplidar_point1", "bags/tb3_gazebo_classic_walker"]
_FOUND_WITHIN_M = 0.5
_MOVING_MPS = 0.2
_CELL_M = 0.1
_FIXED_SHARE = 0.2  # A cell that this share of all the scans hit holds something fixed.


def tracked(robot: Robot, steps: list[tuple[float, SensorReadings]]) -> Iterator[np.ndarray]:
    """Yield the rows that `policy.tracks()` would give after each of these times and readings."""
    navigator = Navigator(robot, Settings().changed({"observation.memory": False}))
    for (time_s, readings), (before_s, _) in zip(steps, steps[:1] + steps, strict=False):
        navigator.observe(readings, Goals.at((1e3, 0)), elapsed_s=time_s - before_s)
        yield navigator.tracks_of(0)


def leg_steps(path: Path) -> tuple[list[tuple[float, SensorReadings]], list[np.ndarray]]:
    """Return the newest scan once a period, from a lidar that stands, and its marked legs."""
    with AnyReader([path]) as reader:
        scans, marks = (
            [reader.deserialize(data, kind.msgtype) for kind, _, data in reader.messages(topic)]
            for topic in (
                reader.topics[name].connections
                for name in ("/training_scan", "/leg_cluster_positions")
            )
        )
    stamps_s = np.array([stamp_s(scan) for scan in scans])
    times_s = np.arange(stamps_s[0], stamps_s[-1], DEFAULT_PERIOD_S)
    steps, legs = [], []
    for time_s, index in zip(times_s, stamps_s.searchsorted(times_s, "right") - 1, strict=True):
        if time_s - stamps_s[index] < DEFAULT_PERIOD_S:  # The bags leave out scans with no legs.
            each = scans[index]
            header = each.angle_min, each.angle_increment, each.range_min, each.range_max
            scan = Scan(each.ranges, *header, mount=(0.0, 0.0, 0.0))
            steps.append((time_s, SensorReadings.of_one(scan, np.zeros(3), np.zeros(2))))
            legs.append(np.array([(at.position.x, at.position.y) for at in marks[index].poses]))
    return steps, legs


def legs_found(path: Path) -> np.ndarray:
    """Tell for each step whether there is a track near its marked legs."""
    steps, legs = leg_steps(path)
    apart_m = [
        np.linalg.norm(tracks[:, None, :2] - marked, axis=2).min(initial=np.inf)
        for tracks, marked in zip(tracked(load_robot("courier"), steps), legs, strict=True)
    ]
    return np.array(apart_m) < _FOUND_WITHIN_M


def fixed_things_moved(path: Path) -> np.ndarray:
    """Tell for each step of a robot's bag whether a track moves where something is fixed."""
    recording = Recording(path, {}, None)
    whole = Episode("", 0.0, recording.end_s, np.zeros(2), 0.0)
    steps = [(step.time_s, step.readings) for step in steps_of(recording, whole, DEFAULT_PERIOD_S)]
    hits: Counter[tuple[int, int]] = Counter()
    for scan, time_s in zip(recording.scans.filtered, recording.scans.times_s, strict=True):
        points = returns(scan, recording.robot.lidar)
        hits.update(_cells(from_local(recording.track.pose_at(time_s), points)))
    fixed = {cell for cell in hits if hits[cell] >= _FIXED_SHARE * len(recording.scans.raw)}
    return np.array(
        [
            bool(fixed & _cells(tracks[np.hypot(*tracks[:, 2:4].T) > _MOVING_MPS, :2]))
            for tracks in tracked(recording.robot, steps)
        ]
    )


def _cells(points: np.ndarray) -> set[tuple[int, int]]:
    return set(map(tuple, np.floor(points / _CELL_M).astype(int).tolist()))


if __name__ == "__main__":
    data = Path(sys.argv[1])
    for names, measure in ((LEG_BAGS, legs_found), (ROBOT_BAGS, fixed_things_moved)):
        for name in names:
            steps = measure(data / name)
            print(f"{measure.__name__}, {name}: {steps.mean():.1%} of {len(steps)} steps")
