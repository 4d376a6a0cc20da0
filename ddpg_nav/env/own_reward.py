"""A user's own reward. The fields of `Step` are public, and have a row for each robot."""

from dataclasses import dataclass

import numpy as np

from ddpg_nav.env.termination import GroundTruth
from ddpg_nav.perception.footprint import Footprint
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local
from ddpg_nav.util.user_code import SAMPLE_ROBOTS, call_on_batch, find

_NEAREST_PEOPLE = 8
_NOBODY_M = 100.0  # The gap in a column that holds nobody. Infinity would turn products into NaN.


@dataclass(frozen=True)
class Step:
    """What `parts.reward` is given. Arrays have shape (robots,) unless they say otherwise."""

    default: Array  # Our own reward.
    progress_m: Array  # Gained on the goal in this step.
    goal_distance_m: Array  # In a straight line.
    clearance_m: Array  # The least gap between the body and an obstacle.
    sectors_m: Array  # Shape (robots, sectors): the nearest return in each.
    bearings_rad: Array  # Shape (sectors,).
    velocity: Array  # Shape (robots, 2): m/s and rad/s, from odometry.
    action: Array  # Shape (robots, 2), from -1 to 1.
    previous_action: Array
    arrived: Array
    collided: Array
    period_s: float
    person_gaps_m: Array  # Shape (robots, 8): from the body to each person's edge, nearest first.
    closing_mps: Array  # Likewise: how fast each of those people and the robot near each other.
    drove_into: Array  # Whether it touched a person by its own doing,
    walked_into: Array  # or by theirs.


def nearest_people(
    before: GroundTruth, after: GroundTruth, footprint: Footprint, period_s: float
) -> tuple[Array, Array]:
    """Return `Step.person_gaps_m` and `Step.closing_mps`, at the end of a step."""
    people, pose = np.pad(after.people, [(0, 0), (0, _NEAREST_PEOPLE), (0, 0)]), after.pose[:, None]
    is_there = people[..., 4] > 0
    gaps_m = (footprint.gaps(to_local(pose, people)) - people[..., 4]).clip(min=0)
    gaps_m = np.where(is_there, gaps_m, _NOBODY_M)
    towards = people[..., :2] - pose[..., :2]
    relative_mps = (pose - before.pose[:, None])[..., :2] / period_s - people[..., 2:4]
    closing_mps = (relative_mps * towards).sum(axis=2) / np.linalg.norm(towards, axis=2).clip(1e-9)
    nearest = np.arange(len(pose))[:, None], gaps_m.argsort(axis=1)[:, :_NEAREST_PEOPLE]
    return gaps_m[nearest], (closing_mps * is_there)[nearest]


class OwnReward:
    """Calls the function that `parts.reward` names. It is tried at once, to show mistakes early."""

    def __init__(self, name: str, bearings_rad: Array, period_s: float) -> None:
        self._what = f"parts.reward = {name}"
        self._function = find(name, "parts.reward")
        values = np.linspace(0.1, 0.3, SAMPLE_ROBOTS)
        pairs = np.full((SAMPLE_ROBOTS, 2), 0.1)
        sample = Step(
            default=values,
            progress_m=values,
            goal_distance_m=values,
            clearance_m=values,
            sectors_m=np.ones((SAMPLE_ROBOTS, len(bearings_rad))),
            bearings_rad=bearings_rad,
            velocity=pairs,
            action=pairs,
            previous_action=pairs,
            arrived=np.array([False, False, True]),
            collided=np.array([True, False, False]),
            period_s=period_s,
            person_gaps_m=np.ones((SAMPLE_ROBOTS, _NEAREST_PEOPLE)),
            closing_mps=np.ones((SAMPLE_ROBOTS, _NEAREST_PEOPLE)),
            drove_into=np.array([True, False, False]),
            walked_into=np.array([False, False, False]),
        )
        self(sample)

    def __call__(self, step: Step) -> Array:
        """Return rewards of shape (robots,)."""
        return call_on_batch(self._what, self._function, step, ndim=1)
