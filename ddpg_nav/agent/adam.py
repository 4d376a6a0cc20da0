"""torch's fused Adam, without `torch.optim.Adam` around it.

For networks this small, that class takes a quarter of each update, and seconds to import.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Adam:
    def __init__(self, parameters: Iterable[Tensor], step_size: float) -> None:
        self.step_size = step_size
        self._parameters = list(parameters)
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = torch.zeros(())

    def minimise(self, loss: Tensor) -> None:
        """One step down the gradient of `loss`, which moves no parameters but these."""
        gradients = [each.contiguous() for each in torch.autograd.grad(loss, self._parameters)]
        self._steps += 1
        with torch.no_grad():
            torch._fused_adam_(
                self._parameters,
                gradients,
                self._means,
                self._squares,
                [],
                [self._steps] * len(gradients),
                lr=self.step_size,
                beta1=0.9,
                beta2=0.999,
                weight_decay=0.0,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )

    def state_dict(self) -> dict[str, Any]:
        return {"means": self._means, "squares": self._squares, "steps": self._steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        ours = [*self._means, *self._squares, self._steps]
        for tensor, stored in zip(
            ours, [*state["means"], *state["squares"], state["steps"]], strict=True
        ):
            tensor.copy_(stored)
