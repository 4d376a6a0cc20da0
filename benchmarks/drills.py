"""Seeded drives of the stand-in behind the real guard: with a fault at top speed, or healthy.

The tests run a few of each, and `faults.py` runs many.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scenes import scene_of
from stand_in import FastLink, env_over, play_goal

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.termination import Outcome
from ddpg_nav.perception.footprint import Footprint
from ddpg_nav.planner.stop_check import STANDING_MPS
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.robot.goals import fixed_goal
from ddpg_nav.safety.guard import State
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.sim.stand_in_faults import parse_faults
from ddpg_nav.util.errors import StoppedError
from ddpg_nav.util.frames import to_local
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.episodes import Episodes
from ddpg_nav.worlds.scene import BOTH

RIGS = [
    ("burger", "lds01"),
    ("burger", "lds02"),
    ("waffle_pi", "lds01"),
    ("waffle_pi", "lds02"),
    ("turtlebot4", "rplidar"),
    ("jackal", ""),
]
# Each fault, with the seconds within which zero must reach the base, and words that name its cause.
MID_DRIVE_FAULTS = {
    "frozen-scans": (2, ["repeats the same ranges"]),
    "late-scans=1": (2, ["they come late"]),
    "late-scans=2": (2, ["they come late"]),
    "frozen-odometry": (3, ["odometry is frozen", "odometry is the odd one"]),
    "repeated-odometry": (3, ["odometry keeps sending"]),
    "late-odometry": (3, ["odometry jumped", "odometry is frozen", "odometry is the odd one"]),
    "noisy-odometry=5": (3, ["odometry jump"]),
    "noisy-odometry=0.2": (3, ["odometry jump"]),
    "huge-odometry": (3, ["odometry jump"]),
    "scaled-odometry=2": (3, ["odometry is frozen or wrong", "odometry is the odd one"]),
    "spinning-wheels": (3, ["slip"]),
    "carried": (3, ["carried"]),
    "mux": (3, ["base does not follow"]),
    "dropped-commands": (3, ["base does not follow"]),
}
AT_TOP_SPEED = 0.9  # Of the fastest that the policy may drive.
_TOUCHING_M = 0.1  # A walker this near may touch it before the next tick.
FALSE_ARRIVAL_M = 0.25  # Beyond the radius of arrival, and what healthy drift explains.


class FaultDrill(NamedTuple):
    stopped_after_s: float  # From the fault to the zero after which nothing else was sent.
    contact: bool
    false_arrival: bool
    dropped: bool
    message: str


class HealthyDrill(NamedTuple):
    about: str
    outcome: Outcome
    false_stop: str
    doubt_share: float  # Of the guard's ticks.
    drove_into: bool  # Its own motion made the first contact.
    was_hit: bool  # Something that moves came up to it.


def drive(link, settings, goal, each_tick=lambda: None, limit_s=60):
    """Returns the outcome of one goal in the world's frame, and the last line that was logged."""
    began_s, policy = link.now_s(), link.stand_in.robot.name

    def should_stop():
        each_tick()
        return link.now_s() - began_s > limit_s

    env, _, told = env_over(link, policy, settings, should_stop)
    sent = fixed_goal("the drill", *link.stand_in.in_odometry(goal))
    try:
        return play_goal(read_policy(policy).actor, env, sent).outcome, told[-1]
    except StoppedError:
        return Outcome.TIMEOUT, told[-1]


def fault_drill(fault, number, split=Split.TEST):
    """The fault strikes at top speed, after at least 0.6 m, on the way through clutter or rooms."""
    name, lidar = RIGS[number % len(RIGS)]
    robot, settings = load_robot(name), load_settings("", {"mode": "eval", "episode.min_goal_m": 3})
    world = load_world(("clutter", "rooms")[number // len(RIGS) % 2], robot)
    episodes = Episodes([world], settings.episode, split, 0)
    top_mps = read_policy(name).layout.action.max_linear_mps or robot.max_linear_mps
    for attempt in range(20):  # Some ways are too tight for top speed.
        episode = episodes[1000 * attempt + number]
        stand_in = StandIn(robot, lidar, episode.floor.scene, episode.start, episode.seed)
        link, moved_s = FastLink(stand_in, robot, settings), []
        link.hold((0, 0), 2.5)  # It waits for its goal, so late sensors have a past to send.

        def each_tick(stand_in=stand_in, moved_s=moved_s, goal=episode.route.goal):
            if stand_in.command.any():
                moved_s.append(stand_in.time_s)
            fast = stand_in.velocity[0] > AT_TOP_SPEED * top_mps
            far = np.hypot(*(stand_in.true_pose[:2] - goal)) > 1
            if fast and far and stand_in.travelled_m > 0.6 and not stand_in.faults:
                stand_in.strike(*parse_faults([fault]).popitem())

        outcome, message = drive(link, settings, episode.route.goal, each_tick)
        if stand_in.faults:
            link.hold((0, 0), 1)  # It may still roll into something.
            left_m = np.hypot(*(stand_in.true_pose[:2] - episode.route.goal))
            arrived = outcome == Outcome.ARRIVAL
            return FaultDrill(
                moved_s[-1] + 0.05 - stand_in.fault_s,
                bool(stand_in.least_clearance_m == 0),
                bool(arrived and left_m > settings.episode.arrival_m + FALSE_ARRIVAL_M),
                outcome == Outcome.DROPPED,
                message,
            )
    raise AssertionError("it never reached top speed")


def _walkers(rng, count, spread_m):
    """People of 0.15 to 0.3 m radius, on circles so wide that they walk almost straight."""
    places = rng.uniform((1, -spread_m), (7, spread_m), (count, 2))
    places[:, 1] += np.copysign(0.8, places[:, 1])  # None walks into the robot.
    # They walk along the robot's way in one stream, some at just its pace.
    speeds = rng.choice([-1.3, 0.2, 0.3, 0.8, 1.3]) + rng.normal(0, 0.03, count)
    radius_m = 1000.0
    return [
        (x - 3, y, rng.uniform(0.15, 0.3), BOTH, x - 3, y + radius_m, speed / radius_m)
        for (x, y), speed in zip(places, speeds, strict=True)
    ]


def _made_scene(kind, rng):
    width_m = {"corridor": rng.uniform(1.2, 3), "people in a corridor": 5}.get(kind)
    walls = [(0, side * width_m / 2, 0, 200, 0.1) for side in (-1, 1)] if width_m else []
    if kind == "hall":  # It sets out from the only wall, and leaves that behind.
        return scene_of([(-1, 0, 0, 0.1, 30)])
    if kind == "people in a hall":
        return scene_of([(-1, 0, 0, 0.1, 30)], movers=_walkers(rng, 20, 3))
    return scene_of(walls, movers=_walkers(rng, 10, 1.2) if "people" in kind else ())


PLACES = [
    "clutter",
    "rooms",
    "crowd",
    "corridor",
    "hall",
    "people in a corridor",
    "people in a hall",
]
QUIRKS = [[], ["skewed-scans"], ["lidar-clock=1"], ["lidar-clock=-2", "dead-band"], ["posts"]]
_HEALTHY = list(itertools.product(PLACES, RIGS))


def healthy_drill(number, split=Split.TEST):
    """Goes through every place with every robot and lidar, and through quirks that are no fault."""
    place, (name, lidar) = _HEALTHY[number % len(_HEALTHY)]
    quirks = QUIRKS[number % len(QUIRKS)]
    robot, settings = load_robot(name), load_settings("", {"mode": "eval"})
    if place in ("clutter", "rooms", "crowd"):
        episode = Episodes([load_world(place, robot)], settings.episode, split, 0)[number]
        scene, start, goal = episode.floor.scene, episode.start, episode.route.goal
    else:
        scene = _made_scene(place, np.random.default_rng([split, number]))
        start, goal = np.zeros(3), np.array([4 + 5 * robot.max_linear_mps, 0])
    stand_in = StandIn(robot, lidar, scene, start, number, parse_faults(quirks))
    link, doubts, reasons = FastLink(stand_in, robot, settings), [], set()

    nearest = []  # The gap to the nearest moving thing, and how fast the robot closes on it.

    def each_tick():
        if len(scene.movers) and stand_in.least_clearance_m > 0:
            nearest.append(_nearest_mover(stand_in, scene))
        doubts.append(link.guard.monitor.check.in_doubt)
        state, reason, _ = link.verdict()
        # A robot that has been walked into is held fast, and its base really does not follow.
        started = stand_in.travelled_m > 0 and stand_in.least_clearance_m > 0
        if started and state in (State.DISAGREEMENT, State.WAITING):
            reasons.add(reason)

    outcome, message = drive(link, settings, goal, each_tick)
    if outcome == Outcome.DROPPED and stand_in.least_clearance_m > 0:
        reasons.add(message)
    about = f"{name} {lidar} in {place} {' '.join(quirks)}"
    if stand_in.least_clearance_m == 0:
        about += " (contact)"
    gap_m, closing_mps = min(nearest, default=(np.inf, 0))
    was_hit = gap_m < _TOUCHING_M and closing_mps < STANDING_MPS
    drove_into = stand_in.least_clearance_m == 0 and not was_hit
    return HealthyDrill(
        about, outcome, "; ".join(reasons), float(np.mean(doubts)), drove_into, was_hit
    )


def _nearest_mover(stand_in, scene):
    """Returns the gap to the nearest moving obstacle, and the robot's own speed towards it."""
    movers = scene.movers_at(stand_in.elapsed_s)
    local = to_local(stand_in.true_pose, movers[:, :2])
    gaps_m = Footprint(stand_in.robot).gaps(local) - movers[:, 2]
    x, y = local[gaps_m.argmin()]
    return gaps_m.min(), stand_in.velocity[0] * x / np.hypot(x, y)
