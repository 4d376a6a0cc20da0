"""DDPG in torch on a GPU, with each part of an update replayed as a CUDA graph.

An update is hundreds of tiny kernels, which take far longer to launch one by one than to run.
It serves only the default networks, since a graph cannot follow a branch in a user's own.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn

from ddpg_nav.agent.agent import Batch, Weights
from ddpg_nav.agent.torch_ddpg import TorchDdpg
from ddpg_nav.config.settings import AgentSettings

# A part runs this many times before it is captured, so that Adam and cuBLAS have set themselves up.
_PLAIN_RUNS = 3


class CudaDdpg(TorchDdpg):
    """Makes the same updates as `TorchDdpg`."""

    def __init__(self, size: int, settings: AgentSettings, seed: int, device: str) -> None:
        super().__init__(size, settings, seed, device)
        self._stream = torch.cuda.Stream(device)
        self._runs: Counter[Hashable] = Counter()
        # Each graph comes with the tensors that it reads, and with what it returns.
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor], Any]] = {}

    def _make_adam(self, network: nn.Module) -> torch.optim.Adam:
        lr = torch.zeros((), device=self._device)  # A graph would keep a float as a constant.
        return torch.optim.Adam(network.parameters(), lr, fused=True, capturable=True)

    def _set_lr(self, adam: torch.optim.Adam, lr: float) -> None:
        adam.param_groups[0]["lr"].fill_(lr)

    def _update_critics(self, batch: Batch, target_noise: Tensor) -> Tensor:
        update, tensors = super()._update_critics, [target_noise, *batch]
        errors = self._run("critics", lambda noise, *rest: update(Batch(*rest), noise), tensors)
        return errors.clone()  # The next replay overwrites them.

    def _update_actor(self, batch: Batch) -> None:
        update = super()._update_actor
        self._run("actor", lambda *columns: update(Batch(*columns)), list(batch))

    def _update_targets(self) -> None:
        self._run("targets", super()._update_targets, [])

    def _load_arrays(self, arrays: Weights) -> None:
        super()._load_arrays(arrays)
        self._graphs.clear()  # Adam's moments are new tensors.
        self._runs.clear()

    def _run(self, name: str, part: Callable[..., Any], tensors: list[Tensor]) -> Any:
        """Return `part(*tensors)`. All that its branches depend on is in the key of its graph."""
        key = name, self.only_clones, *(tensor.shape for tensor in tensors)
        self._runs[key] += 1
        if self._runs[key] <= _PLAIN_RUNS:
            return part(*tensors)
        if key not in self._graphs:
            graph, inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in tensors]
            # On a robot, another thread goes on acting meanwhile.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._graphs[key] = graph, inputs, part(*inputs)
        graph, inputs, result = self._graphs[key]
        for kept, tensor in zip(inputs, tensors, strict=True):
            kept.copy_(tensor)
        graph.replay()
        return result
