"""Stable-Baselines3's SAC and PPO as learners, so that they get our runs and policy files."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.logger import Logger
from torch import nn

from ddpg_nav.agent.agent import Weights, lr_share
from ddpg_nav.agent.networks import Parts, arrays_of, load_arrays, set_up_torch
from ddpg_nav.agent.replay import check_replay_size
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.sb3_env import Sb3Env
from ddpg_nav.training.learner import BaseLearner, TrainingEpisode
from ddpg_nav.training.workers import Workers

# These suit many robots and short runs. All else is our setting, or the library's default.
_SAC: dict[str, Any] = {"ent_coef": "auto_0.1"}
_PPO: dict[str, Any] = {"n_steps": 16, "n_epochs": 5}
_PPO_LOG_STD = -0.7
_REPLAY_COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


class Sb3Learner(BaseLearner):
    """SAC or PPO with ReLU layers and tanh on its mean action, which is the form of our actor."""

    def __init__(self, settings: Settings, robot: Robot) -> None:
        super().__init__(settings, robot)
        seed = settings.seed % 2**32
        set_up_torch(settings.device, seed)
        agent, size = settings.agent, self.layout.observation_size
        self._is_sac = agent.algorithm == "sac"
        self._episodes: list[TrainingEpisode] = []
        shared: dict[str, Any] = {
            "policy": "MlpPolicy",
            "env": Sb3Env(settings.train.robots, size, self._start),
            "learning_rate": lambda _: agent.actor_lr * lr_share(agent, self.progress),
            "gamma": agent.gamma,
            "batch_size": agent.batch_size,
            "seed": seed,
            "device": settings.device,
        }
        network = {"net_arch": agent.hidden, "activation_fn": nn.ReLU}
        if self._is_sac:
            check_replay_size(agent.replay_size, size)
            model: Any = SAC(
                policy_kwargs=network,
                buffer_size=agent.replay_size,
                learning_starts=settings.noise.warmup_steps,
                tau=agent.tau,
                n_steps=agent.n_step,
                gradient_steps=settings.train.updates_per_step,
                **shared | _SAC,
            )
            self._parts: Parts = {
                "actor_adam.": model.actor.optimizer,
                "critic_adam.": model.critic.optimizer,
                "entropy_adam.": model.ent_coef_optimizer,
            }
        else:
            network["log_std_init"] = _PPO_LOG_STD
            model = PPO(policy_kwargs=network, **shared | _PPO)
            model.policy.action_net = nn.Sequential(model.policy.action_net, nn.Tanh())
            self._parts = {"adam.": model.policy.optimizer}
        self._parts["policy."] = model.policy
        model.set_logger(Logger(None, []))
        self._model = model

    def _start(self, seed: int | None) -> NavigationEnv:
        self._env.next_number = self.next_episode
        self._env.reset()
        return self._env

    def experience(self, env: NavigationEnv | Workers) -> Iterator[list[TrainingEpisode]]:
        """For each `next`, step and update once. Yield the episodes that ended."""
        assert isinstance(env, NavigationEnv)  # Its phases have no workers.
        model, self._env = self._model, env
        model.set_env(model.env, force_reset=True)
        if self._is_sac:  # No return may be summed across the break.
            buffer = model.replay_buffer
            buffer.timeouts[buffer.pos - 1] += 1 - buffer.dones[buffer.pos - 1]
            buffer.dones[buffer.pos - 1] = 1
        while True:
            self._episodes = []
            model.learn(env.count, self._on_step, log_interval=None, reset_num_timesteps=False)
            self.steps, self.next_episode = model.num_timesteps, env.next_number
            yield self._episodes

    def _on_step(self, variables: dict[str, Any], _: object) -> bool:
        results = [info["result"] for info in variables["infos"] if info]
        self._episodes += map(TrainingEpisode, results)
        return True

    def status(self) -> dict[str, float]:
        """Return `updates`, `critic_loss`, `actor_loss` and `noise`, for `learning.csv`."""
        logged = self._model.logger.name_to_value
        critic, actor = ("critic", "actor") if self._is_sac else ("value", "policy_gradient")
        return {
            "updates": logged.get("train/n_updates", 0),
            "critic_loss": float(logged.get(f"train/{critic}_loss", math.nan)),
            "actor_loss": float(logged.get(f"train/{actor}_loss", math.nan)),
            "noise": float(logged.get("train/std", math.nan)),
        }

    def _actor_weights(self) -> Weights:
        policy = self._model.policy
        if self._is_sac:
            modules = [*policy.actor.latent_pi, policy.actor.mu]
        else:
            modules = [*policy.mlp_extractor.policy_net, *policy.action_net]
        layers = [module for module in modules if isinstance(module, nn.Linear)]
        return {
            f"{name}{index}": value.cpu().numpy().copy()
            for index, layer in enumerate(layers)
            for name, value in layer.state_dict().items()
        }

    def state_dict(self) -> dict[str, Any]:
        """Return all that a checkpoint needs, as arrays. The library's own files are pickles."""
        model, arrays = self._model, arrays_of(self._parts)
        state: dict[str, Any] = {"arrays": arrays}
        if self._is_sac:
            buffer = model.replay_buffer
            arrays["log_entropy_weight"] = model.log_ent_coef.detach().cpu().numpy()
            arrays |= {name: getattr(buffer, name)[: buffer.size()] for name in _REPLAY_COLUMNS}
            state |= {"position": buffer.pos, "is_full": buffer.full}
        return super().state_dict() | state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go back to a state that `state_dict` gave."""
        super().load_state_dict(state)
        model, arrays = self._model, state["arrays"]
        model.num_timesteps = self.steps
        model.set_random_seed(int(np.random.default_rng([model.seed, self.steps]).integers(2**32)))
        load_arrays(self._parts, arrays)
        if self._is_sac:
            buffer = model.replay_buffer
            model.log_ent_coef.data.copy_(torch.tensor(arrays["log_entropy_weight"]))
            buffer.pos, buffer.full = state["position"], state["is_full"]
            for name in _REPLAY_COLUMNS:
                getattr(buffer, name)[: buffer.size()] = arrays[name]
