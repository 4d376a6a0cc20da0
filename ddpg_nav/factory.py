"""Private. Picks a simulator by name, and builds the Gymnasium environments on it."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from ddpg_nav.common import UserError, require_ros
from ddpg_nav.config.files import flatten
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Settings, load_settings
from ddpg_nav.sim.gym_env import NavigateEnv, NavigateVectorEnv
from ddpg_nav.training.venue import BUILTIN, Booking, Venue, checked_worlds
from ddpg_nav.worlds.world import Split

Name = str | os.PathLike[str]


def choose_venue(settings: Settings, through_ros: bool) -> Venue:
    """The built-in simulator runs in this process unless `through_ros`; Gazebo never does."""
    if settings.on_running_topics:
        raise UserError("A real robot is driven by `ddpg-nav eval --real` or `train --real`.")
    if settings.sim in ("auto", "builtin") and not through_ros and not settings.record:
        return BUILTIN
    require_ros()
    from ddpg_nav.ros.venues import ros_venue

    return ros_venue(
        settings if through_ros or settings.sim != "auto" else settings.changed({"sim": "builtin"})
    )


def make_vector_env(
    num_envs: int = 1,
    *,
    world: Name | Sequence[Name] | None = None,
    robot: Name | None = None,
    sim: str | None = None,
    config: Name = "",
    settings: Mapping[str, Any] | None = None,
    split: str = "train",
    render_mode: str | None = None,
) -> NavigateVectorEnv:
    """`config` is a preset or file, and `settings` overrides it. `split` picks the episodes."""
    worlds = [world] if isinstance(world, str | os.PathLike) else world
    named = {"world": worlds and list(map(str, worlds)), "robot": robot and str(robot), "sim": sim}
    overrides = flatten(settings or {}) | {key: value for key, value in named.items() if value}
    chosen = load_settings(str(config), overrides)
    chosen = chosen.changed(
        {"train.margin_m": 0.0} | chosen.given()
    )  # The true body, unless asked.
    if split.upper() not in Split.__members__:
        raise UserError(f"split is '{split}'. Give train, validation or test.")
    if render_mode not in (None, "rgb_array"):
        raise UserError(f"render_mode is '{render_mode}'. Give rgb_array or None.")
    profile = load_robot(chosen.robot or "burger")
    loaded = checked_worlds(chosen, profile)
    if num_envs < 1:
        raise UserError(f"num_envs is {num_envs}. Give 1 or more.")
    venue = choose_venue(chosen, False)
    if venue.through_ros:  # Each robot has a simulator of its own.
        chosen = chosen.changed({"ros.instances": num_envs})
    stack = ExitStack()
    stage = stack.enter_context(venue.open(Booking(chosen, profile, loaded)))
    navigation_for = partial(stage, Split[split.upper()], num_envs)
    return NavigateVectorEnv(navigation_for, chosen, render_mode, stack.close)


def make_env(**options: Any) -> NavigateEnv:
    return NavigateEnv(make_vector_env(1, **options))


make_env.metadata = NavigateEnv.metadata  # type: ignore[attr-defined]  # gymnasium.make reads it.
