"""Acts, remembers and learns: one step of experience at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ddpg_nav.agent.agent import Agent
from ddpg_nav.agent.compiled_ddpg import CompiledDdpg
from ddpg_nav.agent.exploration import Exploration, noise_level
from ddpg_nav.agent.replay import Replay
from ddpg_nav.common import Array, RunError
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.policy.policy import Actor, Layout
from ddpg_nav.task.navigation import Navigation
from ddpg_nav.task.observation import Observer
from ddpg_nav.task.outcome import is_terminal
from ddpg_nav.task.own_parts import OwnReward, own_observation
from ddpg_nav.task.scores import episode_row

_ROWS_AT_ONCE = 8192


def _agent(settings: Settings, size: int) -> Agent:
    parts = settings.parts
    if settings.device == "cpu" and not (parts.actor or parts.critic):
        return CompiledDdpg(size, settings.agent, settings.seed)
    from ddpg_nav.agent.torch_ddpg import TorchDdpg  # torch takes seconds to load.
    from ddpg_nav.training.own_networks import check_device, own_network

    check_device(settings.device)
    own = own_network("actor", parts.actor, size), own_network("critic", parts.critic, size)
    return TorchDdpg(size, settings.agent, settings.seed, settings.device, *own)


class Learner:
    def __init__(self, settings: Settings, robot: Robot) -> None:
        self._settings = settings
        observer = Observer(
            settings.observation, robot, own=own_observation(settings.parts.observation)
        )
        if settings.parts.reward:  # Tried now, before a folder or a simulator is made for it.
            OwnReward(settings.parts.reward, observer.bearings_rad, settings.action.period_s)
        self.layout = Layout(
            robot=robot,
            observation=settings.observation,
            action=settings.action,
            own_observation=settings.parts.observation,
            own_observation_size=observer.size * bool(settings.parts.observation),
        )
        self.agent = _agent(settings, observer.size)
        self.replay = Replay(observer.size, settings.agent, self.agent.store)
        self._rng = np.random.default_rng(settings.seed)
        self.steps = 0
        self.next_episode = 0
        self.acts_at_random = True  # During the warm-up, unless it starts from a policy.

    @property
    def noise_level(self) -> float:
        return noise_level(self._settings.noise, self.steps)

    def actor(self) -> Actor:
        weights = self.agent.actor_weights()
        if not all(np.isfinite(value).all() for value in weights.values()):
            raise RunError("Learning diverged. Lower agent.reward_scale or the step sizes.")
        return Actor(weights)

    def experience(self, navigation: Navigation) -> Iterator[list[dict[str, Any]]]:
        """Each `next` steps every robot once, and gives a log row for each episode that ended."""
        settings, count = self._settings, navigation.count
        exploration = Exploration(settings.noise, count, self._rng)
        q_start, discounted = np.zeros(count), np.zeros(count)
        self.replay.break_episodes()
        fresh: Array = np.arange(count)
        while True:
            if len(fresh):
                navigation.next_number = self.next_episode
                navigation.begin(fresh)
                self.next_episode = navigation.next_number
                exploration.reset(fresh)
            observations = navigation.observations
            if self.acts_at_random and self.steps < settings.noise.warmup_steps:
                actions = exploration.random_actions()
            else:
                actions = exploration.perturb(self.agent.act(observations), self.steps)
            if len(fresh):
                q_start[fresh] = self.agent.value(observations[fresh], actions[fresh])
                discounted[fresh] = 0

            rewards = navigation.step(actions)
            ended, terminal = navigation.outcome > 0, is_terminal(navigation.outcome)
            self.replay.add(
                observations,
                actions,
                rewards,
                navigation.observations,
                terminal,
                ended,
                navigation.broken,
            )
            self.steps += count
            discounted += settings.agent.gamma ** (navigation.steps - 1) * rewards
            fresh = np.flatnonzero(ended)
            yield [
                episode_row(navigation.result(index))
                | {
                    "noise": self.noise_level * exploration.shares[index],
                    "q_start": q_start[index],
                    "discounted_return": discounted[index],
                }
                for index in fresh.tolist()
            ]

    def learn(self, updates: int) -> None:
        settings = self._settings
        enough = settings.noise.warmup_steps if self.acts_at_random else settings.agent.batch_size
        if len(self.replay) >= min(max(enough, 1), settings.agent.replay_size):
            together = max(_ROWS_AT_ONCE // settings.agent.batch_size, 1)
            for done in range(0, updates, together):
                self.agent.update(self.replay.sample(self._rng, min(together, updates - done)))

    def state_dict(self) -> dict[str, Any]:
        return {
            "agent": self.agent.state_dict(),
            "replay": self.replay.state_dict(),
            "rng": self._rng.bit_generator.state,
            "steps": self.steps,
            "next_episode": self.next_episode,
            "acts_at_random": self.acts_at_random,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state["agent"])
        self.replay.load_state_dict(state["replay"])
        self._rng.bit_generator.state = state["rng"]
        self.steps, self.next_episode = state["steps"], state["next_episode"]
        self.acts_at_random = state["acts_at_random"]
