"""DDPG (Lillicrap et al., 2015), with the changes of TD3 (Fujimoto et al., 2018) as switches."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from ddpg_nav.agent.adam import Adam
from ddpg_nav.agent.networks import ActorNetwork, CriticNetwork
from ddpg_nav.agent.replay import Batch
from ddpg_nav.common import Array
from ddpg_nav.config.settings import AgentSettings


class Ddpg:
    def __init__(self, observation_size: int, settings: AgentSettings, seed: int) -> None:
        self._settings = settings
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.actor = ActorNetwork(observation_size, settings)
            self.critics = nn.ModuleList(
                CriticNetwork(observation_size, settings) for _ in range(1 + settings.twin_critics)
            )
        self.target_actor = copy.deepcopy(self.actor).requires_grad_(False)
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)
        self._live: list[Tensor] = [*self.actor.parameters(), *self.critics.parameters()]
        self._targets: list[Tensor] = [
            *self.target_actor.parameters(),
            *self.target_critics.parameters(),
        ]
        self._actor_optimiser = Adam(self.actor.parameters(), settings.actor_lr)
        self._critic_optimiser = Adam(self.critics.parameters(), settings.critic_lr)
        self._generator = torch.Generator().manual_seed(seed)
        self.updates = 0
        self.actor_waits_until = 0  # An update count.
        self.critic_loss = self.actor_loss = torch.tensor(torch.nan)

    @torch.inference_mode()
    def act(self, observations: Array) -> Array:
        return self.actor(torch.from_numpy(observations)).tanh().numpy()

    @torch.inference_mode()
    def value(self, observations: Array, actions: Array) -> Array:
        """The return that the critic expects, in the reward's own units."""
        q = self.critics[0](torch.from_numpy(observations), torch.from_numpy(actions))
        return q.numpy() / self._settings.reward_scale

    def update(self, batch: Batch) -> None:
        settings = self._settings
        self.updates += 1

        target = self.target_values(batch)
        losses = [
            mse_loss(critic(batch.observations, batch.actions), target) for critic in self.critics
        ]
        critic_loss = sum(losses[1:], losses[0])
        self._critic_optimiser.minimise(critic_loss)
        self.critic_loss = critic_loss.detach()

        if self.updates % settings.policy_delay:
            return
        if self.updates > self.actor_waits_until:
            unsquashed = self.actor(batch.observations)
            actor_loss = -self.critics[0](batch.observations, unsquashed.tanh()).mean()
            # Where tanh is flat no gradient comes back, and the robot spins on the spot for ever.
            actor_loss = actor_loss + settings.saturation_penalty * unsquashed.square().mean()
            self._actor_optimiser.minimise(actor_loss)
            self.actor_loss = actor_loss.detach()
        with torch.no_grad():
            torch._foreach_lerp_(self._targets, self._live, settings.tau)

    @torch.no_grad()
    def target_values(self, batch: Batch) -> Tensor:
        settings = self._settings
        actions = self.target_actor(batch.later_observations).tanh()
        if settings.target_noise:
            noise = settings.target_noise * torch.randn(actions.shape, generator=self._generator)
            bound = settings.target_noise_clip
            actions = (actions + noise.clamp(-bound, bound)).clamp(-1, 1)
        values = [critic(batch.later_observations, actions) for critic in self.target_critics]
        later = torch.minimum(*values) if settings.twin_critics else values[0]
        return batch.returns + batch.discounts * later

    def anneal(self, progress: float) -> None:
        """Set the step sizes for a point, from 0 to 1, in the budget."""
        settings = self._settings
        share = 1 - progress * (1 - settings.final_lr_share)
        self._actor_optimiser.step_size = share * settings.actor_lr
        self._critic_optimiser.step_size = share * settings.critic_lr

    def adopt_actor(self, weights: dict[str, Array]) -> None:
        self.actor.import_weights(weights)
        self.target_actor.import_weights(weights)

    def _parts(self) -> dict[str, Any]:
        return {
            "actor": self.actor,
            "critics": self.critics,
            "target_actor": self.target_actor,
            "target_critics": self.target_critics,
            "actor_optimiser": self._actor_optimiser,
            "critic_optimiser": self._critic_optimiser,
        }

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()} | {
            "generator": self._generator.get_state(),
            "updates": self.updates,
            "actor_waits_until": self.actor_waits_until,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self._generator.set_state(state["generator"])
        self.updates, self.actor_waits_until = state["updates"], state["actor_waits_until"]
