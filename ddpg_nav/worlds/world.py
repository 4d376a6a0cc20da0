"""A world: where episodes take place, and perhaps their starts, goals and rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ddpg_nav.config.settings import EpisodeSettings, Split
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.floor import Floor, Route
from ddpg_nav.worlds.people.tracks import People


@dataclass(frozen=True, eq=False)
class FixedEpisode:
    """The place, the start and the goal of an episode, for a world that gives them itself."""

    name: str  # Empty if the episode was sampled.
    floor: Floor
    route: Route
    start: Array  # x and y in metres, and yaw in radians.
    optimal_s: float = 0.0  # BARN's yardstick for the time.
    timed_path_m: float | None = None  # What its time limit goes by, if not the shortest path.
    people: People | None = None
    time_limit_s: float = 0.0  # The world's own, which no setting changes; 0 for none.
    via: Route | None = None  # To a goal that the robot must reach first.
    path: Array | None = None  # Shape (n, 2): one that the robot is given, and must keep to.
    # Draws walkers of its own, who behave as the settings say.
    walkers: Callable[[EpisodeSettings, np.random.Generator], People] | None = None


@dataclass
class ReadLog:
    """What the readers note while they read one world."""

    warnings: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # The warnings about missing obstacles.
    files: set[Path] = field(default_factory=set)  # Includes, meshes and images.
    idle_masks: dict[str, str] = field(default_factory=dict)  # Why each covers none of the floor.

    def leave_out(self, obstacle: str, reason_and_fix: str) -> None:
        """Note an obstacle that the world will lack."""
        self.left_out.append(f"{obstacle} is left out: {reason_and_fix}.")
        self.warnings.append(self.left_out[-1])


@dataclass(frozen=True, eq=False)
class World:
    """One fixed scene, or a family that draws a new one each time."""

    name: str
    floor: Callable[[np.random.Generator], Floor]
    warnings: list[str] = field(default_factory=list)
    fixed_time_limit: bool = False  # Otherwise the limit grows with the length of the path.
    # Gives the episode of a split and number, in a world that does not sample them.
    fixed_episode: Callable[[Split, int, np.random.Generator], FixedEpisode] | None = None
    rules_in: Callable[[Split], Mapping[str, float]] = lambda _: {}  # Settings that it imposes.
    incomplete: str = ""  # If obstacles had to be left out: which, and how to get them.
    episodes: int = 0  # In a whole evaluation, if it says.
    files: frozenset[Path] = frozenset()  # The SDF files, meshes and images that it was read from.
    # Why each keep-out mask that covers none of its floor does not. None if it takes no masks.
    idle_masks: Mapping[str, str] | None = None
    plays_paths: bool = True  # False where a simulator moves the scene's actors by itself.
    walkers_per_m2: tuple[float, float] | None = None  # Each episode draws from this range.
    own_walkers: str = ""  # What results call them, if it has any that go by `episode.make_way`.
    scale: float = 1.0  # It has been enlarged by this, and so are the distances to its goals.
    recorded: tuple[Array, ...] = ()  # The way (n, 2) of each recorded person, if it has any.
    mixture: tuple["World", ...] = ()  # If it has any, its episodes come from these in turn.
