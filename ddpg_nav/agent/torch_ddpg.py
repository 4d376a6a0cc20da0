"""DDPG (Lillicrap et al., 2015), with the changes of TD3 (Fujimoto et al., 2018) as switches.

This one is in torch, for any network and any device. It is the one to read and to extend.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from ddpg_nav.agent.agent import NO_ROWS, Agent, Batch, Weights, lr_share
from ddpg_nav.agent.networks import MLP, CriticNetwork, Parts, arrays_of, load_arrays, set_up_torch
from ddpg_nav.agent.own_networks import OwnActor, OwnCritic
from ddpg_nav.agent.recurrent import RecurrentActor
from ddpg_nav.config.settings import AgentSettings
from ddpg_nav.util.arrays import Array

_OWN_PREFIX = "torch."  # In a policy file, it comes before the weights' names of a user's actor.


class TorchDdpg(Agent):
    """DDPG in torch, with the default MLPs unless `actor` or `critic` names a user's network."""

    def __init__(
        self,
        observation_size: int,
        settings: AgentSettings,
        seed: int,
        device: str = "cpu",
        actor: str = "",
        critic: str = "",
    ) -> None:
        set_up_torch(device, seed)
        self._device = device
        self._own_actor = own = OwnActor(actor, observation_size) if actor else None
        self.state_size = own.state_size if own else 0
        size = observation_size + self.state_size
        super().__init__(size, settings, seed)
        self.actor: Any = own or MLP(self._initial_actor)
        if own and own.state_size:
            self.actor = RecurrentActor(own)
        self.critics = nn.ModuleList(
            OwnCritic(critic, size) if critic else CriticNetwork(weights)
            for weights in self._initial_critics
        )
        self._online = nn.ModuleList([self.actor, *self.critics]).to(device)
        self._targets = copy.deepcopy(self._online).requires_grad_(False).eval()
        self.target_actor, *self.target_critics = self._targets
        self._actor_adam = self._make_adam(self.actor)
        self._critic_adam = self._make_adam(self.critics)
        self._parts: Parts = {"live.": self._online, "target.": self._targets}
        self._parts |= {"actor_adam.": self._actor_adam, "critic_adam.": self._critic_adam}
        self._critic_loss, self._actor_loss = torch.full((2,), torch.nan, device=device)
        self._td_errors: list[Tensor] = []  # Of each minibatch of the last update.

    def update(self, batch: Batch) -> None:
        """Do one update for each `batch_size` rows."""
        size = self._settings.batch_size
        noise = self.store(self._target_noise(len(batch.returns)))
        columns = [self.store(column) for column in batch]
        share = lr_share(self._settings, self.progress)
        self._set_lr(self._actor_adam, share * self._settings.actor_lr)
        self._set_lr(self._critic_adam, share * self._settings.critic_lr)
        self._online.train()
        self._td_errors = []
        for start in range(0, len(noise), size):
            rows = slice(start, start + size)
            self._update(Batch._make(column[rows] for column in columns), noise[rows])

    def _update(self, batch: Batch, target_noise: Tensor) -> None:
        """Do the update of the DDPG paper's Algorithm 1, on one minibatch."""
        self.updates += 1
        if not self.only_clones:
            self._td_errors.append(self._update_critics(batch, target_noise))

        # TD3 updates the actor and the target networks less often than the critic.
        if self.updates % self._settings.policy_delay:
            return
        if self.updates > self.actor_waits_until:
            self._update_actor(batch)
        self._update_targets()

    def _update_critics(self, batch: Batch, target_noise: Tensor) -> Tensor:
        """Take one step, and return the first critic's error for each row."""
        next_observations = batch.next_observations

        # The Bellman target: y = r + gamma * Q'(s', mu'(s')), here over n steps.
        # TD3 adds noise to the target action, and takes the lower of two critics.
        with torch.no_grad():
            next_actions = (self.target_actor(next_observations).tanh() + target_noise).clamp(-1, 1)
            next_qs = [critic(next_observations, next_actions) for critic in self.target_critics]
            target_q = batch.returns + batch.discounts * torch.stack(next_qs).amin(0).flatten()

        # The critic minimises (y - Q(s, a))^2.
        qs = [critic(batch.observations, batch.actions).flatten() for critic in self.critics]
        errors = torch.stack(qs) - target_q
        importance = batch.importance if len(batch.importance) else 1
        critic_loss = (importance * errors.square()).mean(1).sum()
        self._minimise(critic_loss, self._critic_adam)
        self._critic_loss.copy_(critic_loss.detach())
        return errors[0].detach()

    def _update_actor(self, batch: Batch) -> None:
        settings = self._settings
        pre_tanh = self.actor.unrolled(batch) if self.state_size else self.actor(batch.observations)
        actions = pre_tanh.tanh()

        # The actor maximises Q(s, mu(s)): the deterministic policy gradient.
        q = self.critics[0](batch.observations, actions).flatten()
        actor_loss = 0 if self.only_clones else -q.mean()
        # Where tanh is flat no gradient comes back, and the robot spins on the spot for ever.
        actor_loss = actor_loss + settings.saturation_penalty * pre_tanh.square().mean()
        # Its action should change little from one step to the next (Mysore et al., 2021).
        if len(batch.following_observations):
            following_actions = self.actor(batch.following_observations).tanh()
            speed_change, turn_change = (following_actions - actions).abs().T
            roughness = settings.smoothness * turn_change + settings.speed_smoothness * speed_change
            actor_loss = actor_loss + (batch.calm * roughness).mean()
        # It should act as the demonstrator did.
        if len(batch.cloning):
            squared_errors = (actions - batch.actions).square().sum(1)
            actor_loss = actor_loss + (self._cloning_weights(batch, q) * squared_errors).mean()
        self._minimise(actor_loss, self._actor_adam)
        self._actor_loss.copy_(actor_loss.detach())

    @torch.no_grad()
    def _cloning_weights(self, batch: Batch, q: Tensor) -> Tensor:
        """Return each row's weight in the cloning loss. `q` is the value of the actor's action.

        The Q-filter (Nair et al., 2018) drops a row where the actor does better than the
        demonstrator. Here it must do so by more than the critic's usual error, so that an even
        choice stays the demonstrator's. The size of Q makes the weight fit any reward.
        """
        if self.only_clones:
            return batch.cloning
        advantage = q - self.critics[0](batch.observations, batch.actions).flatten()
        usual_error = (self._critic_loss / len(self.critics)).sqrt()
        return batch.cloning * (advantage < usual_error) * q.abs().mean()

    def _update_targets(self) -> None:
        # The soft update of the target networks: theta' = tau * theta + (1 - tau) * theta'.
        with torch.no_grad():
            targets, online = self._targets, self._online
            for target, parameter in zip(targets.parameters(), online.parameters(), strict=True):
                target.lerp_(parameter, self._settings.tau)
            for target_buffer, buffer in zip(targets.buffers(), online.buffers(), strict=True):
                target_buffer.copy_(buffer)  # Such as a batch norm's statistics.

    def _make_adam(self, network: nn.Module) -> torch.optim.Adam:
        return torch.optim.Adam(network.parameters(), foreach=True)

    def _set_lr(self, adam: torch.optim.Adam, lr: float) -> None:
        adam.param_groups[0]["lr"] = lr

    def _minimise(self, loss: Tensor, optimiser: torch.optim.Adam) -> None:
        """Take one step, computing gradients only for this optimiser's parameters."""
        group = optimiser.param_groups[0]
        optimiser.zero_grad()
        loss.backward(inputs=[each for each in group["params"] if each.requires_grad])
        optimiser.step()

    def store(self, values: Array) -> Tensor:
        """Return an array as a tensor on the agent's device."""
        return torch.as_tensor(values, device=self._device)

    @torch.no_grad()
    def act(self, observations: Array) -> Array:
        """Return actions of shape (rows, 2), from -1 to 1, with no exploration noise."""
        return self.actor.eval()(self.store(observations)).tanh().cpu().numpy()

    @torch.no_grad()
    def next_state(self, observations: Array) -> Array:
        """Return a recurrent actor's next state, of shape (rows, `state_size`)."""
        return self.actor.eval().next_state(self.store(observations)).cpu().numpy()

    @torch.no_grad()
    def value(self, observations: Array, actions: Array) -> Array:
        """Return the first critic's Q-values, of shape (rows,), in the reward's own units."""
        q = self.critics[0].eval()(self.store(observations), self.store(actions))
        return q.flatten().cpu().numpy() / self._settings.reward_scale

    def losses(self) -> tuple[float, float]:
        """Return the critic's and the actor's latest loss; NaN before the first."""
        return self._critic_loss.item(), self._actor_loss.item()

    def td_errors(self) -> Array:
        """Return the first critic's error for each row of the last `update`."""
        return torch.cat(self._td_errors).cpu().numpy() if self._td_errors else NO_ROWS

    def actor_weights(self) -> Weights:
        """Return a copy of the actor's weights, as a policy file holds them."""
        if own := self._own_actor:
            return arrays_of({_OWN_PREFIX: own}) | {"onnx": own.graph()}
        return arrays_of({"": self.actor})

    def adopt_actor(self, weights: Weights) -> None:
        """Load a policy file's weights into the actor and its target network."""
        load_arrays(
            {_OWN_PREFIX: self._own_actor} if self._own_actor else {"": self.actor}, weights
        )
        self.target_actor.load_state_dict(self.actor.state_dict())

    def _arrays(self) -> Weights:
        return arrays_of(self._parts)

    def _load_arrays(self, arrays: Weights) -> None:
        load_arrays(self._parts, arrays)
