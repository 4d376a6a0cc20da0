"""The actor and the critic."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ddpg_nav.common import Array
from ddpg_nav.config.settings import AgentSettings

ACTION_SIZE = 2


class Perceptron(nn.Module):
    def __init__(self, inputs: int, outputs: int, settings: AgentSettings) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        self._file_names: dict[str, Tensor] = {}
        for index, (size_in, size_out) in enumerate(pairwise([inputs, *settings.hidden])):
            self._add(nn.Linear(size_in, size_out), "", index)
            if settings.layer_norm:
                self._add(nn.LayerNorm(size_out), "norm_", index)
            self.layers.append(nn.ReLU(inplace=True))
        last = nn.Linear(settings.hidden[-1], outputs)
        for parameter in last.parameters():  # Start near zero, far from where tanh is flat.
            nn.init.uniform_(parameter, -3e-3, 3e-3)
        self._add(last, "", len(settings.hidden))

    def _add(self, layer: nn.Linear | nn.LayerNorm, prefix: str, index: int) -> None:
        self.layers.append(layer)
        self._file_names[f"{prefix}weight{index}"] = layer.weight
        self._file_names[f"{prefix}bias{index}"] = layer.bias

    def export_weights(self) -> dict[str, Array]:
        """Copies, under the names that a policy file uses."""
        return {name: value.detach().cpu().numpy().copy() for name, value in self._file_names.items()}

    @torch.no_grad()
    def import_weights(self, weights: dict[str, Array]) -> None:
        for name, value in self._file_names.items():
            value.copy_(torch.from_numpy(weights[name]))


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
