"""`NavigationEnv` behind Gymnasium's interfaces, as the id `ddpg_nav/Navigate-v0`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ddpg_nav.config.files import flatten
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.factory import choose_backend
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.task import training_task, training_worlds
from ddpg_nav.env.termination import Outcome
from ddpg_nav.navigator.observation import BOUND
from ddpg_nav.sim.rendering import render, snapshot
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.catalogue import checked_worlds

Info = dict[str, Any]
Name = str | os.PathLike[str]
_OUTCOME_NAMES = np.array([outcome.name.lower() for outcome in Outcome], object)


class NavigateVectorEnv(VectorEnv[Array, Array, Array]):
    """A batch of `NavigateEnv`. A robot that has ended is reset by the next step."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        *,
        world: Name | Sequence[Name] | None = None,
        robot: Name | None = None,
        sim: str | None = None,
        config: Name = "",
        settings: Mapping[str, Any] | None = None,
        split: str = "train",
        render_mode: str | None = None,
    ) -> None:
        """`config` is a preset or a file, and `settings` overrides it. `split` picks episodes."""
        if split.upper() not in Split.__members__:
            raise UserError(f"split is '{split}'. Give train, validation or test.")
        if render_mode not in (None, "rgb_array"):
            raise UserError(f"render_mode is '{render_mode}'. Give rgb_array or None.")
        if num_envs < 1:
            raise UserError(f"num_envs is {num_envs}. Give 1 or more.")
        overrides = flatten(settings or {})
        if world:
            worlds = [world] if isinstance(world, str | os.PathLike) else world
            overrides["world"] = [str(name) for name in worlds]
        overrides |= {key: str(name) for key, name in (("robot", robot), ("sim", sim)) if name}
        chosen = load_settings(str(config), overrides)
        if chosen.on_running_topics:
            raise UserError("A real robot is driven by `ddpg-nav eval --real` or `train --real`.")
        profile = load_robot(chosen.robot)
        factory = choose_backend(chosen)
        chosen = training_task(chosen, profile)
        loaded = training_worlds(checked_worlds(chosen, profile), factory)
        if not factory.batched:  # Each robot has a simulator of its own.
            chosen = chosen.changed({"ros.instances": num_envs})

        self._stack = ExitStack()
        self._make_env = self._stack.enter_context(factory.open(EnvConfig(chosen, profile, loaded)))
        self._split = Split[split.upper()]
        self._arrival_m = chosen.episode.arrival_m
        self._seeded = False
        self.navigation_env = self._make_env(self._split, num_envs, chosen.seed)
        self.num_envs = num_envs
        self.render_mode = render_mode
        self.metadata = self.metadata | {"render_fps": 1 / chosen.action.period_s}
        self.single_observation_space = Box(-BOUND, BOUND, (self.navigation_env.navigator.size,))
        self.single_action_space = Box(-1.0, 1.0, (2,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        """Start a new episode on every robot. A seed picks a new series of episodes."""
        super().reset(seed=seed)
        if seed is not None or not self._seeded:
            episodes_seed = int(self.np_random.integers(2**62))
            self.navigation_env = self._make_env(self._split, self.num_envs, episodes_seed)
            self._seeded = True
        return self.navigation_env.reset(), self._info()

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        """Take actions of shape (num_envs, 2), and reset the robots that ended in the last step."""
        env = self.navigation_env
        actions = np.array(actions, np.float32)
        if actions.shape != (self.num_envs, 2) or not np.isfinite(actions).all():
            raise UserError("An action is two finite numbers, from -1 to 1.")
        ended = np.flatnonzero(env.outcome)
        actions[ended] = env.standstill
        _, rewards, terminated, truncated = env.step(actions)
        if len(ended):
            rewards[ended] = terminated[ended] = truncated[ended] = 0
            env.reset(ended)
        return env.observations, rewards, terminated, truncated, self._info()

    def _info(self) -> Info:
        info = {
            "outcome": _OUTCOME_NAMES[self.navigation_env.outcome],
            "is_success": self.navigation_env.outcome == Outcome.ARRIVAL,
            "at_via": self.navigation_env.at_via,
            "goal_distance_m": self.navigation_env.ground_truth.goal_distance_m,
        }
        return info | {f"_{key}": np.ones(self.num_envs, bool) for key in info}

    def render(self) -> tuple[Any, ...] | None:
        """Return an RGB image for each robot, if `render_mode` is `rgb_array`."""
        if self.render_mode != "rgb_array":
            return None
        no_trail = np.zeros((0, 3))
        return tuple(
            render(
                snapshot(self.navigation_env, index),
                self.navigation_env.robot,
                no_trail,
                self._arrival_m,
            )
            for index in range(self.num_envs)
        )

    def close_extras(self, **kwargs: Any) -> None:
        """End any simulators that were started."""
        self._stack.close()


class NavigateEnv(gymnasium.Env[Array, Array]):
    """Drives one robot to a goal from its laser scan and odometry.

    It takes the keyword arguments of `NavigateVectorEnv`. `NavigationEnv` states the action, the
    observation, the reward, the start and the end. `info` holds `is_success`, `goal_distance_m`
    and `outcome`: running, arrival, collision, timeout, or dropped for a step that Gazebo failed,
    which should not be learned from. Its `at_via` tells where a learner should end the return.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, **options: Any) -> None:
        self._batch = batch = NavigateVectorEnv(1, **options)
        self.render_mode = batch.render_mode
        self.metadata = self.metadata | {"render_fps": batch.metadata["render_fps"]}
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        """Start a new episode. A seed picks a new series of episodes."""
        super().reset(seed=seed)
        observations, info = self._batch.reset(seed=seed)
        return observations[0].copy(), _first(info)

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Info]:
        """Hold an action of shape (2,) for one control period."""
        actions = np.asarray(action)[None]
        observations, rewards, terminated, truncated, info = self._batch.step(actions)
        return (
            observations[0].copy(),
            float(rewards[0]),
            bool(terminated[0]),
            bool(truncated[0]),
            _first(info),
        )

    def render(self) -> Any:
        """Return an RGB image, if `render_mode` is `rgb_array`."""
        frames = self._batch.render()
        return frames and frames[0]

    def close(self) -> None:
        """End any simulator that was started."""
        self._batch.close()


def _first(info: Info) -> Info:
    return {key: values.tolist()[0] for key, values in info.items() if not key.startswith("_")}
