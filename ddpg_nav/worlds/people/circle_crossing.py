"""`circle_crossing`: the crowd test of CrowdNav (Chen et al., 2019), with its rules."""

import numpy as np

from ddpg_nav.config.settings import Split
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.people.open_floor import Pool, open_floor
from ddpg_nav.worlds.people.orca import NEVER, OrcaCrowd, OrcaParameters, Rvo
from ddpg_nav.worlds.world import FixedEpisode, World

NAME = "circle_crossing"
START = np.array([0.0, -4.0, np.pi / 2])

_PEOPLE = 5
_CIRCLE_M = 4.0
_RADIUS_M = 0.3
_SPEED_MPS = 1.0
_START_NOISE_M = 0.5  # Either way, in x and in y.
_START_SPACING_M = 0.8  # From every other start and goal: two radii and 0.2 m of comfort.
_TIME_LIMIT_S = 25.0
_TEST_EPISODES = 500
_TEST_RULES = {
    "episode.arrival_m": 0.3,
    "episode.stop_at_goal": False,
    "episode.min_goal_m": 1.0,
    "episode.max_goal_m": 10.0,
}
_ORCA = OrcaParameters(
    step_s=0.25, neighbour_m=10, neighbours=10, horizon_s=5, obstacle_horizon_s=5, margin_m=0.01
)


def circle_crossing(robot_radius_m: float) -> World:
    """Return the world. Training replays a pool of crowds, and other episodes have their own."""
    floor, route = open_floor(robot_radius_m)
    pool = Pool(_crowd)

    def episode(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
        while True:
            people = pool.draw(number, rng, np.zeros(2)) if split == Split.TRAIN else _crowd(rng)
            starts = people.tracks(0.0, 0.0, np.zeros(4)).samples[0, :, :2]
            if split != Split.TRAIN or _are_apart(starts, START[:2]):
                return FixedEpisode(
                    NAME, floor, route, START, people=people, time_limit_s=_TIME_LIMIT_S
                )

    return World(
        NAME,
        lambda _: floor,
        fixed_episode=episode,
        rules_in=lambda split: _TEST_RULES if split == Split.TEST else {},
        episodes=_TEST_EPISODES,
    )


def _are_apart(starts: Array, other: Array) -> bool:
    """Tell whether `other` is clear of these starts, and of their goals, which lie opposite."""
    ends = np.concatenate([starts, -starts])
    return bool(np.hypot(*(ends - other).T).min() >= _START_SPACING_M)


def _crowd(rng: np.random.Generator) -> OrcaCrowd:
    starts = START[None, :2]  # The robot's comes first. Its goal, too, lies opposite.
    while len(starts) <= _PEOPLE:
        angle = rng.uniform(0, 2 * np.pi)
        noise = rng.uniform(-_START_NOISE_M, _START_NOISE_M, 2)
        start = _CIRCLE_M * np.array([np.cos(angle), np.sin(angle)]) + noise
        if _are_apart(starts, start):
            starts = np.vstack([starts, start])
    starts = starts[1:]

    def steer(time_s: float, positions: Array, velocities: Array) -> Array:
        """Head for the goal at full speed, and slow down over the last metre."""
        to_goals = -starts - positions
        return _SPEED_MPS * to_goals / np.maximum(np.hypot(*to_goals.T), 1.0)[:, None]

    bodies, notice_m = np.tile((_RADIUS_M, _SPEED_MPS), (_PEOPLE, 1)), np.full(_PEOPLE, NEVER)
    return OrcaCrowd(starts, np.zeros_like(starts), bodies, notice_m, steer, Rvo(_ORCA))
