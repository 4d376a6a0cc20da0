"""How an episode stands, and when it ends."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.config.settings import EpisodeSettings

FARTHEST_CLEARANCE_M = 3.0


class Outcome(IntEnum):
    RUNNING = 0
    ARRIVAL = 1
    COLLISION = 2
    TIMEOUT = 3
    DROPPED = 4  # The simulator failed, or a robot's goal was cancelled, replaced or unsafe.


@dataclass(frozen=True)
class Standing:
    """What judges each robot: a simulator's truth, or the best estimate where there is none."""

    pose: Array
    goal_distance_m: Array
    path_left_m: Array
    clearance_m: Array  # The least during the step; zero or less is contact.
    cut_short: Outcome = Outcome.RUNNING  # The course's own reason to end the episode.


def judge(standing: Standing, steps: Array, step_limit: Array, settings: EpisodeSettings) -> Array:
    """Each robot's outcome. Contact outranks arrival, and arrival the clock."""
    outcome = np.where(steps >= step_limit, int(Outcome.TIMEOUT), int(standing.cut_short))
    outcome[standing.goal_distance_m <= settings.arrival_m] = Outcome.ARRIVAL
    outcome[standing.clearance_m <= 0] = Outcome.COLLISION
    return outcome


def is_terminal(outcome: Array) -> Array:
    """Whether nothing follows. A timeout only cuts the episode short, so it still bootstraps."""
    return (outcome == int(Outcome.ARRIVAL)) | (outcome == int(Outcome.COLLISION))
