"""The shipped policies and two bad ones behind the guard, on the stand-in robot.

Usage: python benchmarks/guard.py goals|people|bad [EPISODES] [test|validation] [ROBOT]...
"""

import sys
from collections import Counter
from collections.abc import Iterable

import numpy as np
from stand_in import BAD_POLICIES, bad_episodes, guarded_goals
from threadpoolctl import threadpool_limits

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Split
from ddpg_nav.env.episode import DROVE_INTO
from ddpg_nav.safety.guard import State

RIGS = (
    ("burger", "lds01"),
    ("burger", "lds02"),
    ("waffle_pi", "lds01"),
    ("waffle_pi", "lds02"),
    ("turtlebot4", "rplidar"),
)


def _tally(drives: Iterable[tuple]) -> dict[str, int]:
    tally: Counter[str] = Counter()
    for result, link, _ in drives:
        tally[result.outcome.name.lower()] += 1
        tally["true contact"] += bool(link.stand_in.least_clearance_m == 0)
        tally["drove into"] += result.person_contact == DROVE_INTO
        tally["slowed or blocked"] += bool(link.states & {State.SLOWED, State.BLOCKED})
        tally["blocked"] += State.BLOCKED in link.states
    return dict(tally)


def goals(count: int, split: Split, robots: list[str]) -> None:
    for robot, lidar in (rig for rig in RIGS if rig[0] in robots):
        print(robot, lidar, _tally(guarded_goals(robot, lidar, range(count), split)), flush=True)


def people(count: int, split: Split, _: list[str]) -> None:
    """The courier's trips are so long that its goals are localised, or they would drift away."""
    for world in ("encounters", "circle_crossing"):
        drives = guarded_goals("courier", "", range(count), split, world, localised=True)
        print(world, _tally(drives), flush=True)


def bad(count: int, split: Split, robots: list[str]) -> None:
    """`count` episodes of 20 s for each policy, shared among the rigs."""
    for policy in BAD_POLICIES:
        for index, (robot, lidar) in enumerate(RIGS):
            if robot not in robots:
                continue
            numbers = range(index, count, len(RIGS))
            runs = bad_episodes(load_robot(robot), lidar, policy, numbers, split, seconds=20)
            clearance_m, travelled_m = np.transpose(
                [(r.least_clearance_m, r.travelled_m) for r in runs]
            )
            print(
                f"{policy}, {robot} {lidar}: {len(numbers)} episodes, "
                f"contact in {np.array(numbers)[clearance_m == 0].tolist()}, "
                f"nearest {clearance_m.min():.3f} m, median travel {np.median(travelled_m):.2f} m",
                flush=True,
            )


if __name__ == "__main__":
    threadpool_limits(1)
    run, default_count = {"goals": (goals, 40), "people": (people, 540), "bad": (bad, 500)}[
        sys.argv[1]
    ]
    episodes = int(sys.argv[2]) if len(sys.argv) > 2 else default_count
    split = Split[sys.argv[3].upper()] if len(sys.argv) > 3 else Split.TEST
    run(episodes, split, sys.argv[4:] or [robot for robot, _ in RIGS])
