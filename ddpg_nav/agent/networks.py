"""Actors and critics in torch, and their weights as a policy file holds them."""

import copy
import io
import warnings

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from ddpg_nav.agent.agent import Weights
from ddpg_nav.util.errors import UserError

_OWN_PREFIX = "torch."  # In a policy file, it comes before the weights' names of a user's actor.


class MLP(nn.Module):
    """Linear layers with ReLU and perhaps layer norm. As an actor, it gives actions before tanh."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self._hidden = sum(name.startswith("weight") for name in weights) - 1
        for name, value in weights.items():
            self.register_parameter(name, nn.Parameter(torch.tensor(value)))

    def forward(self, values: Tensor) -> Tensor:
        """Map inputs of shape (rows, first width) to outputs of shape (rows, last width)."""
        params = dict(self.named_parameters())
        for layer in range(self._hidden):
            values = linear(values, params[f"weight{layer}"], params[f"bias{layer}"])
            if "norm_weight0" in params:
                gain, bias = params[f"norm_weight{layer}"], params[f"norm_bias{layer}"]
                values = torch.layer_norm(values, values.shape[1:], gain, bias)
            values = values.relu()
        return linear(values, params[f"weight{self._hidden}"], params[f"bias{self._hidden}"])


class CriticNetwork(nn.Module):
    """The default critic: an MLP over the observation and the action, side by side."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.layers = MLP(weights)

    def forward(self, observations: Tensor, actions: Tensor) -> Tensor:
        """Return Q-values of shape (rows, 1)."""
        return self.layers(torch.cat([observations, actions], dim=1))


class _WithTanh(nn.Module):
    """An actor as its ONNX graph has it: with actions from -1 to 1, and any next state."""

    def __init__(self, actor: nn.Module) -> None:
        super().__init__()
        self.actor = actor

    def forward(self, observations: Tensor, *state: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        if not state:
            return self.actor(observations).tanh()
        pre_tanh, next_state = self.actor(observations, *state)
        return pre_tanh.tanh(), next_state


def actor_weights(actor: nn.Module, observation_size: int, state_size: int = 0) -> Weights:
    """Return a copy of an actor's weights, as a policy file holds them.

    A user's actor comes with its ONNX graph, so that driving needs none of its code. A recurrent
    one has a `state_size`.
    """
    weights = {name: value.cpu().numpy().copy() for name, value in actor.state_dict().items()}
    if isinstance(actor, MLP):
        return weights
    graph = io.BytesIO()
    inputs, outputs = {"observation": torch.zeros(2, observation_size)}, ["action"]
    if state_size:
        inputs["state"] = torch.zeros(2, state_size)
        outputs.append("next_state")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The newer exporter takes seconds at each checkpoint.
        torch.onnx.export(
            _WithTanh(copy.deepcopy(actor)).cpu().eval(),
            tuple(inputs.values()),
            graph,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
            opset_version=17,
            dynamo=False,
        )
    own = {_OWN_PREFIX + name: value for name, value in weights.items()}
    return own | {"onnx": np.frombuffer(graph.getvalue(), np.uint8)}


def load_weights(network: nn.Module, weights: Weights) -> None:
    """Load arrays into a network by name, or tell the user how the two differ."""
    try:
        network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise UserError(f"The network has changed since it was trained. {reason}") from error


def load_actor(actor: nn.Module, weights: Weights) -> None:
    """Load what `actor_weights` returned."""
    params = {name: value for name, value in weights.items() if name != "onnx"}
    load_weights(actor, {name.removeprefix(_OWN_PREFIX): value for name, value in params.items()})


def under(prefix: str, arrays: Weights) -> Weights:
    """Return the arrays whose names begin with a prefix, by the rest of their names."""
    return {n.removeprefix(prefix): value for n, value in arrays.items() if n.startswith(prefix)}


def optimiser_arrays(optimiser: torch.optim.Optimizer, prefix: str) -> Weights:
    """Return an optimiser's moments as named arrays, which a checkpoint holds with no pickle."""
    return {
        f"{prefix}{index}.{kind}": value.cpu().numpy()
        for index, moments in optimiser.state_dict()["state"].items()
        for kind, value in moments.items()
    }


def load_optimiser(optimiser: torch.optim.Optimizer, arrays: Weights) -> None:
    """Load what `optimiser_arrays` returned, without its prefix."""
    moments: dict[int, dict[str, Tensor]] = {}
    for key, value in arrays.items():
        index, _, kind = key.partition(".")
        moments.setdefault(int(index), {})[kind] = torch.tensor(value)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
