"""What a score was measured with and among, which goes wherever the score is shown or stored."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import EpisodeSettings, Settings

if TYPE_CHECKING:  # A robot may lack the libraries that worlds need.
    from ddpg_nav.worlds.world import World


def robot_identity(robot: Robot) -> dict[str, str]:
    """Return a robot's name, and a digest that tells two profiles of one name apart."""
    profile = robot.model_dump_json(exclude={"name"}, exclude_defaults=True)
    return {"robot": robot.name, "robot_sha256": hashlib.sha256(profile.encode()).hexdigest()[:16]}


def stages_of(settings: Settings) -> dict[str, bool | str]:
    """Tell which of the navigator's stages a driver has, and which map it plans on."""
    stages = {"planner": settings.observation.memory, "stop_check": settings.action.brake}
    stages["look_ahead"] = settings.looks_ahead
    return {**stages, **({"map": settings.map} if settings.map else {})}


def walkers_in(worlds: Sequence["World"], episode: EpisodeSettings) -> str:
    """Describe the people that the settings add, or return "" if these worlds have none.

    Those of `plaza`, `circle_crossing` and a world that is a recording go by their own rules.
    """
    kinds = [f"{episode.people} walkers"] * bool(episode.people)
    kinds += sorted({world.own_walkers for world in worlds if world.own_walkers})
    found = [f"the people of {Path(episode.people_table).name}"] * bool(episode.people_table)
    late_share = episode.notice_late * (1 - episode.make_way)
    late = f" and {late_share:.0%} notice the robot late" * bool(late_share)
    found += [f"{' and '.join(kinds)}, of whom {episode.make_way:.0%} make way{late}"] * bool(kinds)
    return " and ".join(found)
