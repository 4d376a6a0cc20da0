"""What a score was measured with and among, which goes wherever the score is shown or stored."""

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import EpisodeSettings

if TYPE_CHECKING:  # A robot may lack the libraries that worlds need.
    from ddpg_nav.worlds.world import World


def robot_identity(robot: Robot) -> dict[str, str]:
    """Return a robot's name, and a digest that tells two profiles of one name apart."""
    profile = robot.model_dump_json(exclude={"name"}, exclude_defaults=True)
    return {"robot": robot.name, "robot_sha256": hashlib.sha256(profile.encode()).hexdigest()[:16]}


def walkers_in(worlds: Sequence["World"], episode: EpisodeSettings) -> str:
    """Describe the walkers that the settings govern, or return "" if these worlds have none.

    The people of `plaza`, `circle_crossing` and recordings go by their world's own rules.
    """
    is_busy = any(part.walkers_per_m2 for world in worlds for part in world.mixture or [world])
    kinds = [f"{episode.people} walkers"] * bool(episode.people) + ["busy's walkers"] * is_busy
    return f"{' and '.join(kinds)}, of whom {episode.make_way:.0%} make way" if kinds else ""
