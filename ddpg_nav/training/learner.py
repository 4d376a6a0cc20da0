"""The learner, which acts with exploration noise, fills the replay buffer and updates the agent."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.agent.agent import Agent, Batch, Weights
from ddpg_nav.agent.compiled_ddpg import CompiledDdpg
from ddpg_nav.agent.exploration import Exploration, noise_level
from ddpg_nav.agent.replay import Replay
from ddpg_nav.config.any_robot import INPUTS, RANGES
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.own_reward import OwnReward
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.navigator.observation import calm_of, mirror_of
from ddpg_nav.policy.policy import Actor, Layout
from ddpg_nav.training.workers import Workers
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import RunError, UserError
from ddpg_nav.util.log import logger

_ROWS_AT_ONCE = 8192  # Batches are sampled together up to this size, which is quicker.
# Noise of this standard deviation blurs the inputs that describe a robot, so that the networks
# cannot learn the few hundred robots of the replay buffer by heart.
_BODY_NOISE = 0.25


class TrainingEpisode(NamedTuple):
    """A finished training episode, with what it shows of the exploration and the critic."""

    result: EpisodeResult
    noise: float = math.nan
    q_start: float = math.nan  # The critic's value of its first step.
    discounted_return: float = math.nan  # What that value should have been.

    def as_row(self) -> dict[str, Any]:
        """Return its row of a run's `episodes.csv`."""
        row = self._asdict()
        return row.pop("result").as_row() | row


def refuse_with(what: str, settings: Settings, *keys: str) -> None:
    """Raise a `UserError` if any of these settings is given, since `what` cannot learn with it."""
    given = settings.given()
    if found := [key for key in keys if given.get(key)]:
        raise UserError(f"{what} cannot learn with {' or '.join(found)}. Drop one of them.")


class BaseLearner(ABC):
    """What the training loop needs of an algorithm."""

    def __init__(self, settings: Settings, robot: Robot) -> None:
        parts = settings.parts
        navigator = Navigator(robot, settings)
        if parts.reward:  # It is tried now, before a folder or a simulator is made for it.
            OwnReward(parts.reward, navigator.bearings_rad, settings.action.period_s)
        self.layout = Layout(
            robot=robot,
            observation=settings.observation,
            action=settings.action,
            own_observation=parts.observation,
            own_observation_size=navigator.size if parts.observation else 0,
        )
        self.steps = 0
        self.next_episode = 0
        self.progress = 0.0  # How far the step sizes have fallen, from 0 to 1.
        self.acts_at_random = True  # During the warm-up, unless its actor can already drive.
        # An actor that is to be kept unless a later one beats it, and where that came from.
        self.first_actor: tuple[Actor, str] | None = None
        self.needs_experience = True  # Behaviour cloning alone does not.
        self._settings = settings

    def actor(self) -> Actor:
        """Return a copy of the actor as it is now, which runs with NumPy alone."""
        weights = self._actor_weights()
        if not all(np.isfinite(value).all() for value in weights.values()):
            raise RunError("Learning diverged. Lower agent.reward_scale or the step sizes.")
        return Actor(weights)

    def pretrain(self) -> None:  # noqa: B027
        """Learn whatever can be learned before a new run's first step, which is usually nothing."""

    def learn(self, updates: int) -> None:  # noqa: B027
        """Make this many gradient updates, unless `experience` makes them as it steps."""

    def report(self, kept: Actor) -> dict[str, Any]:
        """Return any entries of its own for `summary.json`, given the actor that the run kept."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """Return all that a checkpoint needs to go on from here."""
        return {
            "steps": self.steps,
            "next_episode": self.next_episode,
            "acts_at_random": self.acts_at_random,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go back to a state that `state_dict` gave."""
        self.steps = state["steps"]
        self.next_episode = state["next_episode"]
        self.acts_at_random = state["acts_at_random"]

    @abstractmethod
    def experience(self, env: NavigationEnv | Workers) -> Iterator[list[TrainingEpisode]]:
        """Step every robot for each `next`, and yield the episodes that ended."""

    @abstractmethod
    def status(self) -> dict[str, float]:
        """Return `updates`, `critic_loss`, `actor_loss` and `noise`, for `learning.csv`."""

    @abstractmethod
    def _actor_weights(self) -> Weights: ...


class Learner(BaseLearner):
    """A DDPG agent with its replay buffer and its exploration."""

    def __init__(self, settings: Settings, robot: Robot) -> None:
        super().__init__(settings, robot)
        if settings.agent.mirror and settings.parts.observation:
            raise UserError("agent.mirror cannot swap the sides of your own observation.")
        self._mirror = mirror_of(settings.observation) if settings.agent.mirror else None
        ours = settings.observation.model_copy(
            update={"tracks": False} if settings.parts.observation else {}
        )
        self._calm_of = partial(calm_of, ours)
        self._rng = np.random.default_rng(settings.seed)
        self.agent = self._make_agent()
        # These two work on their samples in NumPy, so their steps do not go to a GPU.
        self._store = np.asarray if settings.agent.priority or settings.demo else self.agent.store
        self.replay = self._make_replay()

    def _make_agent(self) -> Agent:
        settings, size = self._settings, self.layout.observation_size
        parts, switched = settings.parts, settings.agent.with_td3_switches()
        # The imports are here since torch is slow to load.
        if parts.actor or parts.critic:
            from ddpg_nav.agent.torch_ddpg import TorchDdpg

            own = parts.actor, parts.critic
            return TorchDdpg(size, switched, settings.seed, settings.device, *own)
        if settings.device != "cpu":
            from ddpg_nav.agent.cuda_ddpg import CudaDdpg

            return CudaDdpg(size, switched, settings.seed, settings.device)
        return CompiledDdpg(size, switched, settings.seed)

    def _make_replay(self) -> Replay:
        settings, agent = self._settings, self.agent
        size = self.layout.observation_size + agent.state_size
        if agent.state_size:
            from ddpg_nav.agent.recurrent import SequenceReplay

            refuse_with("A recurrent actor", settings, "demo", "agent.priority")
            if self._mirror:
                logger.info("No steps are mirrored, since a recurrent actor's state has no sides.")
            return SequenceReplay(size, settings.agent, calm_of=self._calm_of)
        arguments = size, settings.agent, self._store, self._mirror, self._calm_of
        if not settings.agent.priority:
            return Replay(*arguments)
        from ddpg_nav.agent.prioritised_replay import PrioritisedReplay

        return PrioritisedReplay(agent, *arguments)

    @property
    def noise_level(self) -> float:
        """The standard deviation of the exploration noise now, in actions from -1 to 1."""
        return noise_level(self._settings.noise, self.steps)

    @property
    def steps_before_updates(self) -> int:
        """How many steps the replay buffer must hold before the first update."""
        settings = self._settings
        steps = settings.noise.warmup_steps if self.acts_at_random else settings.agent.batch_size
        return min(max(steps, 1), settings.agent.replay_size)

    def status(self) -> dict[str, float]:
        """Return `updates`, `critic_loss`, `actor_loss` and `noise`, for `learning.csv`."""
        critic_loss, actor_loss = self.agent.losses()
        losses = {"critic_loss": critic_loss, "actor_loss": actor_loss}
        return {"updates": self.agent.updates} | losses | {"noise": self.noise_level}

    def _actor_weights(self) -> Weights:
        return self.agent.actor_weights()

    def experience(self, env: NavigationEnv | Workers) -> Iterator[list[TrainingEpisode]]:
        """Step every robot once for each `next`, and yield the episodes that ended."""
        settings, agent = self._settings, self.agent
        exploration = Exploration(settings.noise, env.count, self._rng)
        q_start, returns, discounts = np.zeros((3, env.count))
        states = np.zeros((env.count, agent.state_size), np.float32)  # Of a recurrent actor.

        def observe() -> Array:
            states[env.has_new_goal] = 0  # As in driving, a new goal clears it.
            return np.hstack([env.observations, states])

        self.replay.break_episodes(id(env))
        ended: Array = np.arange(env.count)  # The robots that need a new episode.
        while True:
            if len(ended):
                env.next_number = self.next_episode
                env.reset(ended)
                self.next_episode = env.next_number
                exploration.reset(ended)
            observations = observe()
            if self.acts_at_random and self.steps < settings.noise.warmup_steps:
                actions = exploration.random_actions()
            else:
                actions = exploration.perturb(agent.act(observations), self.steps)
            if agent.state_size:
                states[:] = agent.next_state(observations)
            if (first := env.steps == 0).any():
                q_start[first] = agent.value(observations[first], actions[first])
                returns[first], discounts[first] = 0, 1

            _, rewards, terminated, truncated = env.step(actions)
            done, at_via = terminated | truncated, env.at_via
            step = observations, actions, rewards, observe(), terminated | at_via, done | at_via
            self.replay.add(*step, broken=env.void, env=id(env))
            self.steps += int(np.count_nonzero(env.broken | ~env.void))
            returns += discounts * rewards
            discounts *= settings.agent.gamma * ~at_via
            ended = np.flatnonzero(done)
            noise = self.noise_level * exploration.shares
            yield [
                TrainingEpisode(env.result(index), noise[index], q_start[index], returns[index])
                for index in ended.tolist()
            ]

    def learn(self, updates: int) -> None:
        """Make this many gradient updates, once the replay buffer holds enough steps."""
        if len(self.replay) < self.steps_before_updates:
            return
        self.agent.progress = self.progress
        together = max(_ROWS_AT_ONCE // self._settings.agent.batch_size, 1)
        for done in range(0, updates, together):
            self.agent.update(self._sample(min(together, updates - done)))

    def _sample(self, batches: int) -> Batch:
        batch = self.replay.sample(self._rng, batches)
        if self._settings.observation.body:
            shape = len(batch.returns), len(RANGES)
            noise = self._store(_BODY_NOISE * self._rng.standard_normal(shape, np.float32))
            for seen in (batch.observations, batch.next_observations, batch.following_observations):
                seen[:, -INPUTS:-1] += noise[: len(seen)]
        return batch

    def state_dict(self) -> dict[str, Any]:
        """Return all that a checkpoint needs to go on from here."""
        return super().state_dict() | {
            "agent": self.agent.state_dict(),
            "replay": self.replay.state_dict(),
            "rng": self._rng.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go back to a state that `state_dict` gave."""
        super().load_state_dict(state)
        self.agent.load_state_dict(state["agent"])
        self.replay.load_state_dict(state["replay"])
        self._rng.bit_generator.state = state["rng"]
