"""`plaza`: an open floor where people cross and stream, and the robot's trip leads through them."""

import cmath
import math

import numpy as np

from ddpg_nav.config.settings import Split
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_xy
from ddpg_nav.worlds.people.open_floor import GOAL, Pool, open_floor
from ddpg_nav.worlds.people.orca import ALWAYS, NEVER, OrcaCrowd, Rvo
from ddpg_nav.worlds.people.steering import ORCA, PAIR_SPACING_M, RADII_M, Plans, walking_crowd
from ddpg_nav.worlds.people.tracks import People, too_near
from ddpg_nav.worlds.world import FixedEpisode, World

NAME = "plaza"

# A pair is the range that a value is drawn from. Points are complex numbers here.
_PEOPLE = (3, 12)
_SPEEDS_MPS = (0.4, 1.8)
_TRIP_M = (4.0, 9.0)
_TRIP_SPREAD_RAD = 0.4  # The trip runs up the y axis, give or take this.
_CENTRE_SHARE = (0.35, 0.65)  # How far along the trip the crowd's centre lies.
_FACING_SHARE = 0.5  # Of robots, which start facing about towards the goal.
_PATTERNS = ("centre", "crossing", "stream")
_CENTRE_MISS_M = 0.4  # In `centre`, everyone passes about this near to it,
_CENTRE_AT_S = (3.0, 6.0)  # at about one time.
_LANES_M = {"crossing": 3.0, "stream": 2.0}  # People pass up to this far from the centre,
_PASSING_AT_S = (-1.0, 8.0)  # each at a time of their own.
_STREAM_SPREAD_RAD = 0.1
_TURNING_M = (5.0, 8.0)  # This far past the centre, people turn back.
_STANDING_CHANCE = 0.1
_PAIR_CHANCE = 0.2
_REACTING_SHARE = 0.05  # Of episodes, which cannot be replayed. In them, half make way.
_LATEST_REPLAY_S = 1.5


def plaza(robot_radius_m: float) -> World:
    """Return the world. Training mostly replays a pool of crowds, and other episodes never do."""
    floor, route = open_floor(robot_radius_m)
    pool = Pool(lambda rng: _crowd(rng, 0j, 0.0, robot_radius_m))
    goal = complex(*GOAL)

    def episode(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
        make_way = 0.5 if rng.random() < _REACTING_SHARE else 0.0
        while True:
            bearing = math.pi / 2 + rng.uniform(-_TRIP_SPREAD_RAD, _TRIP_SPREAD_RAD)
            trip = cmath.rect(rng.uniform(*_TRIP_M), bearing)
            centre = goal - rng.uniform(*_CENTRE_SHARE) * trip
            people: People
            if split == Split.TRAIN and not make_way:
                people = pool.draw(number, rng, to_xy(centre), rng.uniform(0, _LATEST_REPLAY_S))
            else:
                people = _crowd(rng, centre, make_way, robot_radius_m)
            turn = rng.normal(0, 0.3) if rng.random() < _FACING_SHARE else rng.uniform(0, math.tau)
            start = np.append(to_xy(goal - trip), math.remainder(bearing + turn, math.tau))
            if _leave_room(people, start, robot_radius_m):
                return FixedEpisode(NAME, floor, route, start, people=people)

    return World(NAME, lambda _: floor, fixed_time_limit=True, fixed_episode=episode)


def _leave_room(people: People, start: Array, robot_radius_m: float) -> bool:
    """Tell whether nobody starts next to the robot, and nobody stands on its goal."""
    states = people.tracks(0.0, 0.0, np.append(start[:2], (0, 0))).at(0.0)
    standing = states[np.hypot(states[:, 2], states[:, 3]) < _SPEEDS_MPS[0] / 2]
    is_on_start = too_near(states, start[:2], robot_radius_m).any()
    return not (is_on_start or too_near(standing, GOAL, robot_radius_m).any())


def _crowd(
    rng: np.random.Generator, centre: complex, make_way: float, robot_radius_m: float
) -> OrcaCrowd:
    """Return people who each walk up and down a straight lane past `centre`."""
    count = int(rng.integers(_PEOPLE[0], _PEOPLE[1] + 1))
    pattern = _PATTERNS[rng.integers(len(_PATTERNS))]
    stream_rad = rng.uniform(0, math.tau)
    oncoming_share = rng.choice([0.0, 0.5])
    meeting_s = rng.uniform(*_CENTRE_AT_S)
    starts: list[complex] = []
    ends: list[complex] = []
    speeds_mps: list[float] = []
    leaders: list[int] = []
    while (walker := len(starts)) < count:
        speed_mps, leader = rng.uniform(*_SPEEDS_MPS), walker
        heading = rng.uniform(0, math.tau)
        if pattern == "stream":
            heading = stream_rad + math.pi * (rng.random() < oncoming_share)
            heading += rng.normal(0, _STREAM_SPREAD_RAD)
        if pattern == "centre":
            aside_m, passing_s = rng.normal(0, _CENTRE_MISS_M), rng.normal(meeting_s, 0.5)
        else:
            aside_m, passing_s = rng.uniform(-1, 1) * _LANES_M[pattern], rng.uniform(*_PASSING_AT_S)
        along = cmath.rect(1, heading)
        middle = centre + 1j * along * aside_m
        start = middle - along * speed_mps * passing_s
        reach = along * rng.uniform(*_TURNING_M)
        if walker and leaders[-1] == walker - 1 and rng.random() < _PAIR_CHANCE:
            speed_mps, leader = speeds_mps[-1], walker - 1
            start = starts[-1] + 1j * cmath.rect(PAIR_SPACING_M, cmath.phase(ends[-2] - ends[-1]))
        elif rng.random() < _STANDING_CHANCE:
            speed_mps, start = 0.0, centre + complex(*rng.normal(0, _LANES_M["stream"], 2))
        if all(abs(start - other) > 2 * RADII_M[1] for other in starts):
            starts.append(start)
            ends += [middle + reach, middle - reach]
            speeds_mps.append(speed_mps)
            leaders.append(leader)

    itineraries = np.arange(2 * count).reshape(count, 2)
    plans = Plans(np.array(speeds_mps), itineraries, np.array(leaders), to_xy(np.array(ends)))
    notice_m = np.where(rng.random(count) < make_way, ALWAYS, NEVER)
    return walking_crowd(plans, to_xy(np.array(starts)), notice_m, rng, robot_radius_m, Rvo(ORCA))
