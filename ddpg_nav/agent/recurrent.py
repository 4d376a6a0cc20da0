"""DDPG for a recurrent actor, by stored states (Kapturowski et al., 2019).

The actor's state is appended to each observation. The critic and the target actor read it from
the replay, so they work as for any actor. Only the actor's own gradient goes back through time.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ddpg_nav.agent.agent import Batch
from ddpg_nav.agent.own_networks import OwnActor
from ddpg_nav.agent.replay import NO_SUCCESSOR, Replay
from ddpg_nav.config.settings import AgentSettings
from ddpg_nav.util.errors import UserError

SEQUENCE_STEPS = 8  # The gradient goes back through this many.


class RecurrentActor(nn.Module):
    """Wraps a user's recurrent actor, for observations that end in its state."""

    def __init__(self, actor: OwnActor) -> None:
        super().__init__()
        self.actor = actor

    def forward(self, observations: Tensor) -> Tensor:
        """Return the actions before tanh."""
        return self.actor(*self._split(observations))[0]

    def next_state(self, observations: Tensor) -> Tensor:
        """Return the state that follows."""
        return self.actor(*self._split(observations))[1]

    def unrolled(self, batch: Batch) -> Tensor:
        """Return the actions before tanh along each sequence, from the state at its start."""
        follows = batch.follows.view(-1, SEQUENCE_STEPS, 1) > 0
        observations, stored = self._split(batch.observations.unflatten(0, (-1, SEQUENCE_STEPS)))
        state, outputs = stored[:, 0], []
        for step in range(SEQUENCE_STEPS):
            state = torch.where(follows[:, step], state, stored[:, step])
            pre_tanh, state = self.actor(observations[:, step], state)
            outputs.append(pre_tanh)
        return torch.stack(outputs, dim=1).flatten(0, 1)

    def _split(self, observations: Tensor) -> tuple[Tensor, ...]:
        return observations.tensor_split([-self.actor.state_size], dim=-1)


class SequenceReplay(Replay):
    """Samples sequences of consecutive steps. Where an episode ends, one goes on at random."""

    def __init__(self, size: int, settings: AgentSettings, **options: Any) -> None:
        if settings.batch_size % SEQUENCE_STEPS:
            raise UserError(
                f"With a recurrent actor, agent.batch_size must be a multiple of {SEQUENCE_STEPS}."
            )
        super().__init__(size, settings, **options)

    def sample(self, rng: np.random.Generator, batches: int = 1, size: int = 0) -> Batch:
        """Return minibatches that hold one sequence after another."""
        count = batches * (size or self._settings.batch_size)
        rows = rng.integers(len(self), size=(count // SEQUENCE_STEPS, SEQUENCE_STEPS))
        follows = np.zeros(rows.shape, np.float32)
        for step in range(1, SEQUENCE_STEPS):
            following = self._columns["successor"][rows[:, step - 1]]
            goes_on = following != NO_SUCCESSOR
            rows[goes_on, step] = following[goes_on]
            follows[:, step] = goes_on
        return self.transitions(rows.ravel())._replace(follows=follows.ravel())
