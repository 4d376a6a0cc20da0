"""Private. Picks a simulator by name, and builds the Gymnasium environments on it."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any

from ddpg_nav.common import UserError
from ddpg_nav.config.files import flatten
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Settings, load_settings
from ddpg_nav.sim.gym_env import NavigateEnv, NavigateVectorEnv
from ddpg_nav.task.navigation import Navigation
from ddpg_nav.training.venue import BUILTIN, Venue, checked_worlds, navigation_in
from ddpg_nav.worlds.episodes import Split

Name = str | os.PathLike[str]


def choose_venue(settings: Settings, through_ros: bool) -> Venue:
    """The built-in simulator runs in this process unless `through_ros`; Gazebo never does."""
    if settings.sim != "gazebo" and not through_ros:
        return BUILTIN
    if not find_spec("rclpy"):
        raise UserError("This needs ROS 2, and rclpy is not found. Source ROS's setup.bash first.")
    from ddpg_nav.ros.venues import ros_venue

    return ros_venue(settings)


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
    if split.upper() not in Split.__members__:
        raise UserError(f"split is '{split}'. Give train, validation or test.")
    if render_mode not in (None, "rgb_array"):
        raise UserError(f"render_mode is '{render_mode}'. Give rgb_array or None.")
    profile = load_robot(chosen.robot or "burger")
    loaded = checked_worlds(chosen, profile)
    venue = choose_venue(chosen, False)
    if num_envs < 1 or (venue.through_ros and num_envs > 1):
        raise UserError(
            f"num_envs is {num_envs}. Gazebo has one robot; the built-in simulator, any."
        )
    stack = ExitStack()
    simulators = stack.enter_context(venue.open(chosen, profile))

    def navigation_for(seed: int) -> Navigation:
        seeded = chosen.changed({"seed": seed})
        return navigation_in(simulators, loaded, seeded, profile, Split[split.upper()], num_envs)

    return NavigateVectorEnv(navigation_for, chosen, render_mode, stack.close)


def make_env(**options: Any) -> NavigateEnv:
    return NavigateEnv(make_vector_env(1, **options))


make_env.metadata = NavigateEnv.metadata  # type: ignore[attr-defined]  # gymnasium.make reads it.
