"""The reward, as a sum of named terms."""

import numpy as np

from ddpg_nav.config.settings import RewardSettings
from ddpg_nav.env.termination import PERSONAL_SPACE_M, GroundTruth
from ddpg_nav.perception.footprint import FARTHEST_CLEARANCE_M
from ddpg_nav.util.arrays import Array

TERMS = (
    *("progress", "arrival", "collision", "time", "proximity", "steering"),
    *("personal_space", "reverse", "braking", "off_path", "own"),
)
CAUTION_TERMS = [TERMS.index(name) for name in ("collision", "proximity", "personal_space")]


def progress_m(settings: RewardSettings, before: GroundTruth, after: GroundTruth) -> Array:
    """Return the metres that each robot gained on its goal in one step."""
    if settings.progress_along == "line":
        return before.goal_distance_m - after.goal_distance_m
    # The path's length jumps inside a gap that was judged too narrow; driving cannot.
    moved_m = np.hypot(*(after.pose - before.pose)[:, :2].T)
    return np.clip(before.path_left_m - after.path_left_m, -moved_m, moved_m)


def reward_terms(
    settings: RewardSettings,
    gained_m: Array,
    before: GroundTruth,
    after: GroundTruth,
    arrived: Array,
    collided: Array,
    action_change: Array,
    commands: Array,
    braked_mps: Array,
    period_s: float,
) -> Array:
    """Return one step's reward, of shape (robots, terms), in the order of `TERMS`.

    `gained_m` is from `progress_m`. `action_change` has shape (robots, 2): this step's action
    less the one before. `commands` has that shape too, in m/s and rad/s. `braked_mps` is
    that of `Navigator`.
    """
    clearance_m = after.clearance_m.clip(max=FARTHEST_CLEARANCE_M)
    closing_mps = (before.clearance_m.clip(max=FARTHEST_CLEARANCE_M) - clearance_m) / period_s
    clearance_m = clearance_m - settings.proximity_s * np.maximum(closing_mps, 0)
    nearness = np.clip(1 - clearance_m / settings.proximity_m, 0, 1)
    intrusion = np.clip(1 - after.person_gap_m / PERSONAL_SPACE_M, 0, 1)
    drove_into = (after.person_gap_m <= 0) & after.drove_into
    return np.column_stack(
        [
            settings.progress * gained_m,
            settings.arrival * arrived,
            collided * (settings.collision + settings.drove_into * drove_into),
            np.full(len(arrived), settings.time * period_s),
            settings.proximity * period_s * nearness**2,
            settings.steering * action_change[:, 1] ** 2,
            np.broadcast_to(settings.personal_space * period_s * intrusion**2, len(arrived)),
            settings.reverse * period_s * np.maximum(-commands[:, 0], 0),
            settings.braking * period_s * braked_mps,
            np.broadcast_to(settings.off_path * period_s * after.off_path_m, len(arrived)),
            np.zeros(len(arrived)),  # A user's own reward takes the place of all the others.
        ]
    )
