"""The task as Gymnasium environments."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ddpg_nav.common import Array, UserError
from ddpg_nav.config.settings import Settings
from ddpg_nav.sim.rendering import render, snapshot
from ddpg_nav.task.navigation import Navigation
from ddpg_nav.task.observation import BOUND
from ddpg_nav.task.outcome import Outcome, is_terminal

Info = dict[str, Any]
_OUTCOME_NAMES = np.array([outcome.name.lower() for outcome in Outcome], object)


class NavigateVectorEnv(VectorEnv[Array, Array, Array]):
    """A batch of `NavigateEnv`. A robot that has ended is reset by the next step."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        navigation_for: Callable[[int], Navigation],
        settings: Settings,
        render_mode: str | None,
        on_close: Callable[[], None],
    ) -> None:
        """`navigation_for` gives the task for a seed."""
        self._navigation_for, self._settings, self._on_close = navigation_for, settings, on_close
        self.navigation = navigation_for(settings.seed)
        self._seeded = False
        self.render_mode = render_mode
        self.metadata = self.metadata | {"render_fps": 1 / settings.action.period_s}
        self.num_envs = self.navigation.count
        self.single_observation_space = Box(-BOUND, BOUND, (self.navigation.observer.size,))
        self.single_action_space = Box(-1.0, 1.0, (2,))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        if seed is not None or not self._seeded:
            self.navigation = self._navigation_for(int(self.np_random.integers(2**62)))
            self._seeded = True
        self.navigation.begin()
        return self.navigation.observations, self._info()

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, Info]:
        navigation, actions = self.navigation, np.array(actions, np.float32)
        restart = np.flatnonzero(navigation.outcome)
        if actions.shape != (self.num_envs, 2) or not np.isfinite(actions).all():
            raise UserError("An action is two finite numbers, from -1 to 1.")
        ended_as = navigation.outcome[restart]
        actions[restart] = navigation.standstill
        rewards = navigation.step(actions)
        if len(restart):
            rewards[restart], navigation.outcome[restart] = 0, ended_as
            navigation.begin(restart)
        truncated = (navigation.outcome > 0) & ~is_terminal(navigation.outcome)
        return (
            navigation.observations,
            rewards,
            is_terminal(navigation.outcome),
            truncated,
            self._info(),
        )

    def _info(self) -> Info:
        navigation = self.navigation
        info = {
            "outcome": _OUTCOME_NAMES[navigation.outcome],
            "is_success": navigation.outcome == Outcome.ARRIVAL,
            "goal_distance_m": navigation.standing.goal_distance_m,
        }
        return info | {f"_{key}": np.ones(self.num_envs, bool) for key in info}

    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode != "rgb_array":
            return None
        robot, arrival_m = self.navigation.robot, self._settings.episode.arrival_m
        moments = (snapshot(self.navigation, index) for index in range(self.num_envs))
        return tuple(render(moment, robot, np.zeros((0, 3)), arrival_m) for moment in moments)

    def close_extras(self, **kwargs: Any) -> None:
        self._on_close()


class NavigateEnv(gymnasium.Env[Array, Array]):
    """Drive one robot to a goal from its laser scan and odometry.

    Action: linear and angular velocity, each from -1 to 1 over the robot's range. By default it
    does not reverse, so a linear action of -1 stands still.
    Observation: the nearest return in each sector, the goal's distance and bearing, the velocity
    and the previous action. The `observation` settings lay it out.
    Reward: progress, arrival, collision, time, proximity and steering, by the `reward` settings.
    Start: at rest in free space, with a path to a goal 1 to 10 m away.
    End: terminated by arrival or collision; truncated at the time limit, or when Gazebo fails.
    Info: `outcome` (running, arrival, collision, timeout, or dropped for a step that Gazebo
    failed, which should not be learned from), `is_success`, `goal_distance_m`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, batch: NavigateVectorEnv) -> None:
        self._batch = batch
        self.render_mode = batch.render_mode
        self.metadata = self.metadata | {"render_fps": batch.metadata["render_fps"]}
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        observations, info = self._batch.reset(seed=seed)
        return observations[0].copy(), _first(info)

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Info]:
        observations, rewards, terminated, truncated, info = self._batch.step(
            np.asarray(action)[None]
        )
        ends = bool(terminated[0]), bool(truncated[0])
        return observations[0].copy(), float(rewards[0]), *ends, _first(info)

    def render(self) -> Any:
        frames = self._batch.render()
        return frames and frames[0]

    def close(self) -> None:
        self._batch.close()


def _first(info: Info) -> Info:
    return {key: values.tolist()[0] for key, values in info.items() if not key.startswith("_")}
