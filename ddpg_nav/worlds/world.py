"""A world: where episodes take place, and perhaps their starts, goals and rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.worlds.floor import Floor, Route


class Split(IntEnum):
    """Part of every seed, so the three never share a generated world or a draw of episodes."""

    TRAIN = 1
    VALIDATION = 2
    TEST = 3


@dataclass(frozen=True, eq=False)
class Fixture:
    """An episode whose start and goal are laid down, rather than drawn."""

    name: str
    floor: Floor
    route: Route
    start: Array
    optimal_s: float = 0.0  # BARN's yardstick for the time.


@dataclass(frozen=True, eq=False)
class World:
    """One fixed scene, or a family that draws a new one each time."""

    name: str
    floor: Callable[[np.random.Generator], Floor]
    warnings: list[str] = field(default_factory=list)
    fixed_time_limit: bool = False
    fixture: Callable[[Split, int, np.random.Generator], Fixture] | None = None
    rules_in: Callable[[Split], Mapping[str, float]] = lambda _: {}  # Settings that it imposes.
    episodes: int = 0  # In a whole evaluation, if it says.
