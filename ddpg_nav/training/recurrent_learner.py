"""The learner for a user's recurrent actor, whose state it appends to each observation."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from ddpg_nav.agent.own_networks import check_device, own_actor, own_critic, state_size_of
from ddpg_nav.agent.recurrent import RecurrentDdpg, SequenceReplay
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.navigation_env import NavigationEnv, StepResult
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.training.learner import Learner, TrainingEpisode
from ddpg_nav.util.arrays import Array


def is_recurrent(settings: Settings, robot: Robot) -> bool:
    """Tell whether `parts.actor` takes a state."""
    return state_size_of(settings.parts.actor, Navigator(robot, settings).size) > 0


class _EnvWithState:
    """Wraps an environment, so that its observations end in the actor's state."""

    def __init__(self, env: NavigationEnv, agent: RecurrentDdpg) -> None:
        self._env = env
        self._agent = agent
        self._state = np.zeros((env.count, agent.state_size), np.float32)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    @property
    def next_number(self) -> int:
        return self._env.next_number

    @next_number.setter
    def next_number(self, number: int) -> None:
        self._env.next_number = number

    @property
    def observations(self) -> Array:
        self._state[self._env.navigator.steps == 1] = 0  # As in driving, a new goal clears it.
        return np.hstack([self._env.observations, self._state])

    def step(self, actions: Array) -> StepResult:
        self._state = self._agent.next_state(self.observations)
        return self._env.step(actions)._replace(observations=self.observations)


class RecurrentLearner(Learner):
    """A `Learner` for a recurrent actor. It mirrors no steps, since a state has no sides."""

    agent: RecurrentDdpg

    def _make_agent(self) -> RecurrentDdpg:
        settings, size = self._settings, self.layout.observation_size
        check_device(settings.device)
        actor = own_actor(settings.parts.actor, size)
        assert actor is not None
        critic = own_critic(settings.parts.critic, size + actor.state_size)
        switched = settings.agent.with_td3_switches()
        return RecurrentDdpg(size, switched, settings.seed, settings.device, actor, critic)

    def _make_replay(self) -> SequenceReplay:
        size = self.layout.observation_size + self.agent.state_size
        return SequenceReplay(size, self._settings.agent, calm_of=self._calm_of)

    def experience(self, env: NavigationEnv) -> Iterator[list[TrainingEpisode]]:
        """Step every robot once for each `next`, and yield the episodes that ended."""
        return super().experience(cast(NavigationEnv, _EnvWithState(env, self.agent)))
