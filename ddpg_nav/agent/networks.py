"""The default networks in torch, and any network's or optimiser's state as named arrays."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from ddpg_nav.agent.agent import Weights
from ddpg_nav.util.errors import UserError

Parts = dict[str, nn.Module | torch.optim.Optimizer]  # By the prefix of their arrays' names.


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


def set_up_torch(device: str, seed: int) -> None:
    """Seed torch and keep it to one thread, or raise a `UserError` if it lacks this device."""
    wanted = torch.device(device)
    if wanted.type == "cuda" and (wanted.index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"device is {device}, but torch {torch.__version__} finds "
            f"{torch.cuda.device_count()} CUDA devices. Install a CUDA build of torch, or use cpu."
        )
    torch.set_num_threads(1)  # The networks are too small to gain from more.
    torch.manual_seed(seed)


def arrays_of(parts: Parts) -> Weights:
    """Return a copy of the parts' weights and moments, which a file can hold with no pickle."""
    tensors: dict[str, Tensor] = {}
    for prefix, part in parts.items():
        if isinstance(part, nn.Module):
            tensors |= part.state_dict(prefix=prefix)
        else:
            for index, moments in part.state_dict()["state"].items():
                tensors |= {f"{prefix}{index}.{kind}": value for kind, value in moments.items()}
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


def load_arrays(parts: Parts, arrays: Weights) -> None:
    """Load what `arrays_of` returned, or tell the user how a network differs from it."""
    for prefix, part in parts.items():
        names = [name for name in arrays if name.startswith(prefix)]
        tensors = {name.removeprefix(prefix): torch.tensor(arrays[name]) for name in names}
        if isinstance(part, nn.Module):
            try:
                part.load_state_dict(tensors)
            except RuntimeError as error:
                how = " ".join(str(error).split())
                raise UserError(f"The network has changed since it was trained. {how}") from error
        else:
            moments: dict[int, dict[str, Tensor]] = {}
            for name, tensor in tensors.items():
                index, _, kind = name.partition(".")
                moments.setdefault(int(index), {})[kind] = tensor
            part.load_state_dict(part.state_dict() | {"state": moments})
