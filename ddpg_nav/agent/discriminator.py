"""GAIL's discriminator (Ho and Ermon, 2016), whose verdict is a reward for the style of driving.

It has the least-squares loss and the gradient penalty of Peng et al. (2021), without which it
would soon learn a few minutes of demonstrations by heart.
"""

import numpy as np
import torch
from torch import Tensor, nn

from ddpg_nav.agent.agent import ACTION_SIZE, Weights
from ddpg_nav.agent.networks import Parts, arrays_of, load_arrays, set_up_torch
from ddpg_nav.util.arrays import Array

_WIDTH = 64
_STEP_SIZE = 1e-3
_GRADIENT_PENALTY = 0.5


class Discriminator:
    """Tells a demonstrator's steps, which it scores as 1, from the policy's, which get -1."""

    def __init__(self, observation_size: int, seed: int) -> None:
        set_up_torch("cpu", seed)
        self._network = nn.Sequential(
            nn.Linear(observation_size + ACTION_SIZE, _WIDTH),
            nn.ReLU(),
            nn.Linear(_WIDTH, _WIDTH),
            nn.ReLU(),
            nn.Linear(_WIDTH, 1),
        )
        self._adam = torch.optim.Adam(self._network.parameters(), _STEP_SIZE, foreach=True)
        self._parts: Parts = {"network.": self._network, "adam.": self._adam}

    def update(self, demonstrated: tuple[Array, Array], own: tuple[Array, Array]) -> None:
        """Take one step on rows of observations and actions from each side."""
        inputs = _side_by_side(*demonstrated).requires_grad_()
        scores = self._network(inputs)
        (gradients,) = torch.autograd.grad(scores.sum(), inputs, create_graph=True)
        loss = (scores - 1).square().mean()
        loss = loss + (self._network(_side_by_side(*own)) + 1).square().mean()
        loss = loss + _GRADIENT_PENALTY * gradients.square().sum(1).mean()
        self._adam.zero_grad()
        loss.backward()
        self._adam.step()

    @torch.no_grad()
    def reward(self, observations: Array, actions: Array) -> Array:
        """Return for each row a reward from -1, where it is unlike the demonstrator, to 0.

        It is never positive, or the policy would be paid for putting its arrival off.
        """
        scores = self._network(_side_by_side(observations, actions)).flatten()
        return ((scores.clamp(-1, 1) - 1) / 2).numpy()

    def state_dict(self) -> Weights:
        """Return the network and its optimiser as named arrays, for a checkpoint."""
        return arrays_of(self._parts)

    def load_state_dict(self, arrays: Weights) -> None:
        """Restore what `state_dict` returned."""
        load_arrays(self._parts, arrays)


def _side_by_side(observations: Array, actions: Array) -> Tensor:
    return torch.from_numpy(np.concatenate([observations, actions], axis=1, dtype=np.float32))
