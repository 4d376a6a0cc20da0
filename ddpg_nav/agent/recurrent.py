"""DDPG for a recurrent actor, by stored states (Kapturowski et al., 2019).

The actor's state is appended to each observation. The critic and the target actor read it from
the replay, so they work as for any actor. Only the actor's own gradient goes back through time.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ddpg_nav.agent.agent import Batch, Weights
from ddpg_nav.agent.networks import actor_weights, load_actor
from ddpg_nav.agent.own_networks import OwnFactory
from ddpg_nav.agent.replay import NO_SUCCESSOR, Replay
from ddpg_nav.agent.torch_ddpg import TorchDdpg
from ddpg_nav.config.settings import AgentSettings
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError

SEQUENCE_STEPS = 8  # The gradient goes back through this many.


class _ReadsStoredState(nn.Module):
    """A recurrent actor, for observations that end in its state."""

    def __init__(self, actor: nn.Module, state_size: int) -> None:
        super().__init__()
        self.actor = actor
        self._state_size = state_size

    def split(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return observations[..., : -self._state_size], observations[..., -self._state_size :]

    def forward(self, observations: Tensor) -> Tensor:
        return self.actor(*self.split(observations))[0]


class RecurrentDdpg(TorchDdpg):
    """`TorchDdpg` for observations that end in the actor's state, sampled by `SequenceReplay`."""

    actor: _ReadsStoredState
    target_actor: _ReadsStoredState

    def __init__(
        self,
        observation_size: int,
        settings: AgentSettings,
        seed: int,
        device: str,
        actor: OwnFactory,
        critic: OwnFactory | None,
    ) -> None:
        """`observation_size` is without the state."""
        if settings.batch_size % SEQUENCE_STEPS:
            raise UserError(
                f"With a recurrent actor, agent.batch_size must be a multiple of {SEQUENCE_STEPS}."
            )
        self.state_size = actor.state_size
        self._observation_size = observation_size
        super().__init__(
            observation_size + actor.state_size,
            settings,
            seed,
            device,
            lambda _: _ReadsStoredState(actor(observation_size), actor.state_size),
            critic,
        )

    def _pre_tanh(self, batch: Batch) -> Tensor:
        """Run the actor along each sequence, from the state that was stored at its start."""
        sequences = batch.observations.unflatten(0, (-1, SEQUENCE_STEPS))
        follows = batch.follows.view(-1, SEQUENCE_STEPS, 1) > 0
        observations, stored_states = self.actor.split(sequences)
        state, outputs = stored_states[:, 0], []
        for step in range(SEQUENCE_STEPS):
            state = torch.where(follows[:, step], state, stored_states[:, step])
            pre_tanh, state = self.actor.actor(observations[:, step], state)
            outputs.append(pre_tanh)
        return torch.stack(outputs, dim=1).flatten(0, 1)

    @torch.no_grad()
    def next_state(self, observations: Array) -> Array:
        """Return the state that follows observations which end in the present one."""
        inputs = self.actor.eval().split(self.store(observations))
        return self.actor.actor(*inputs)[1].cpu().numpy()

    def actor_weights(self) -> Weights:
        """Return a copy of the actor's weights, as a policy file holds them."""
        return actor_weights(self.actor.actor, self._observation_size, self.state_size)

    def adopt_actor(self, weights: Weights) -> None:
        """Load a policy file's weights into the actor and its target network."""
        load_actor(self.actor.actor, weights)
        load_actor(self.target_actor.actor, weights)


class SequenceReplay(Replay):
    """Samples sequences of consecutive steps. Where an episode ends, one goes on at random."""

    def sample(self, rng: np.random.Generator, batches: int = 1, size: int = 0) -> Batch:
        """Return minibatches that hold one sequence after another."""
        count = batches * (size or self._settings.batch_size)
        rows = rng.integers(len(self), size=(count // SEQUENCE_STEPS, SEQUENCE_STEPS))
        follows = np.zeros(rows.shape, np.float32)
        successors: Any = self._columns["successor"]
        for step in range(1, SEQUENCE_STEPS):
            following = successors[rows[:, step - 1]]
            goes_on = following != NO_SUCCESSOR
            rows[goes_on, step] = following[goes_on]
            follows[:, step] = goes_on
        return self.transitions(rows.ravel())._replace(follows=follows.ravel())
