"""The actor and the critic."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from ddpg_nav.common import Array
from ddpg_nav.config.settings import AgentSettings

ACTION_SIZE = 2


class Perceptron(nn.Module):
    """Its parameters carry the names that a policy file gives them.

    Layers are called as functions: at this size, calling modules costs as much as the sums.
    """

    def __init__(self, inputs: int, outputs: int, settings: AgentSettings) -> None:
        super().__init__()
        self._layers: list[list[nn.Parameter]] = []
        for index, (size_in, size_out) in enumerate(pairwise([inputs, *settings.hidden, outputs])):
            hidden = index < len(settings.hidden)
            bound = size_in**-0.5 if hidden else 3e-3  # Outputs start far from where tanh is flat.
            values = {
                "weight": torch.empty(size_out, size_in).uniform_(-bound, bound),
                "bias": torch.empty(size_out).uniform_(-bound, bound),
            }
            if hidden and settings.layer_norm:
                values |= {"norm_weight": torch.ones(size_out), "norm_bias": torch.zeros(size_out)}
            self._layers.append([nn.Parameter(value) for value in values.values()])
            for name, parameter in zip(values, self._layers[-1], strict=True):
                self.register_parameter(f"{name}{index}", parameter)

    def layers(self, values: Tensor) -> Tensor:
        for weight, bias, *norm in self._layers[:-1]:
            values = linear(values, weight, bias)
            values = (
                torch.layer_norm(values, bias.shape, norm[0], norm[1]) if norm else values
            ).relu_()
        return linear(values, *self._layers[-1])

    def export_weights(self) -> dict[str, Array]:
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    def import_weights(self, weights: dict[str, Array]) -> None:
        self.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})


class ActorNetwork(Perceptron):
    """Gives the action before tanh."""

    def __init__(self, observation_size: int, settings: AgentSettings) -> None:
        super().__init__(observation_size, ACTION_SIZE, settings)

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(observations)


class CriticNetwork(Perceptron):
    def __init__(self, observation_size: int, settings: AgentSettings) -> None:
        super().__init__(observation_size + ACTION_SIZE, 1, settings)

    def forward(self, observations: Tensor, actions: Tensor) -> Tensor:
        return self.layers(torch.cat([observations, actions], dim=1)).squeeze(1)
