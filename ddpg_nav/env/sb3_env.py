"""The batched environment as a Stable-Baselines3 `VecEnv`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from stable_baselines3.common.vec_env import VecEnv

from ddpg_nav.env.gymnasium_env import NavigateVectorEnv
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.termination import Outcome
from ddpg_nav.navigator.observation import BOUND
from ddpg_nav.util.arrays import Array


class Sb3Env(VecEnv):
    """Steps all robots at once, and resets each in the step that ends its episode.

    That step's `info` has `is_success`, and the episode's measures as `result`. A step that
    reaches a via counts as done too, but has no such `info`.
    """

    render_mode = None

    def __init__(
        self,
        count: int,
        observation_size: int,
        start: Callable[[int | None], NavigationEnv],
        close: Callable[[], None] = lambda: None,
    ) -> None:
        """`start` takes a seed or None, and returns an environment that it has reset."""
        self._start = start
        self._close = close
        super().__init__(count, Box(-BOUND, BOUND, (observation_size,)), Box(-1.0, 1.0, (2,)))

    def reset(self) -> Array:
        """Start a new episode on every robot."""
        self._env = self._start(self._seeds[0])
        self._reset_seeds()
        return self._env.observations

    def step_async(self, actions: Array) -> None:
        """Take the actions, of shape (robots, 2), for `step_wait`."""
        self._actions = actions

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        """Return the observations, the rewards, which returns ended, and the infos."""
        env = self._env
        observations, rewards, terminated, truncated = env.step(self._actions)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        ended = np.flatnonzero(terminated | truncated)
        for index in ended.tolist():
            result = env.result(index)
            infos[index] = {
                "terminal_observation": observations[index],
                "TimeLimit.truncated": bool(truncated[index]),
                "episode": {"r": sum(result.terms.values()), "l": int(env.steps[index])},
                "is_success": result.outcome == Outcome.ARRIVAL,
                "result": result,
            }
        done = terminated | truncated | env.at_via
        if len(ended):
            env.reset(ended)
        return env.observations, rewards.astype(np.float32), done, infos

    def close(self) -> None:
        """End any simulators that were started."""
        self._close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """Return an attribute, which all robots share."""
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Set an attribute, which all robots share."""
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *arguments: Any, **options: Any) -> list[Any]:
        """Refuse, since the robots are no environments of their own."""
        raise NotImplementedError("The robots are one batch, with no methods of their own.")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        """Tell that no robot has a Gymnasium wrapper."""
        return [False for _ in self._get_indices(indices)]


def make_sb3_env(num_envs: int = 32, **options: Any) -> VecEnv:
    """Return `num_envs` robots for Stable-Baselines3. `options` are those of `gymnasium.make`."""
    envs = NavigateVectorEnv(num_envs, **options)

    def start(seed: int | None) -> NavigationEnv:
        envs.reset(seed=seed)
        return envs.navigation_env

    return Sb3Env(num_envs, envs.navigation_env.navigator.size, start, envs.close)
