"""A user's own actor and critic, each tried once before any learning."""

import copy
import inspect
import io
import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ddpg_nav.agent.agent import ACTION_SIZE
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger
from ddpg_nav.util.user_code import SAMPLE_ROBOTS, find, their_faults

_LARGEST_STATE = 4096
_HOW_TO_RECUR = (
    "A recurrent actor must keep no state itself. Give it a `state_size`, and a "
    "forward(observations, state) that returns the actions and the next state. "
    "See docs/research.md."
)


class _OwnNetwork(nn.Module):
    """Wraps the network that the setting `key` names, so that its errors show as the user's."""

    def __init__(self, key: str, name: str, observation_size: int) -> None:
        super().__init__()
        self._what = f"{key} = {name}"
        build = find(name, key)
        with their_faults(self._what):
            self.network = build(observation_size)
        if not isinstance(self.network, nn.Module) or not list(self.parameters()):
            raise UserError(f"{self._what} must make a torch.nn.Module with parameters.")

    def forward(self, *inputs: Tensor) -> Any:
        with their_faults(self._what):
            return self.network(*inputs)

    @torch.no_grad()
    def _try(self, widths: list[int], *shapes: object) -> Any:
        """Return the output for inputs of these widths, which must have one of these shapes."""
        output = self.eval()(*(torch.ones(SAMPLE_ROBOTS, width) for width in widths))
        if (found := _shape_of(output)) not in shapes:
            hint = f" {_HOW_TO_RECUR}" if isinstance(output, tuple) else ""
            raise UserError(
                f"{self._what} returned {found} for {SAMPLE_ROBOTS} rows. "
                f"It must be {shapes[0]}.{hint}"
            )
        return output


def _shape_of(output: object) -> object:
    if isinstance(output, tuple):
        return tuple(map(_shape_of, output))
    return tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__


class OwnCritic(_OwnNetwork):
    """The critic that `parts.critic` names."""

    def __init__(self, name: str, observation_size: int) -> None:
        super().__init__("parts.critic", name, observation_size)
        self._try([observation_size, ACTION_SIZE], (SAMPLE_ROBOTS,), (SAMPLE_ROBOTS, 1))


class OwnActor(_OwnNetwork):
    """The actor that `parts.actor` names. Its `state_size` is 0 unless it is recurrent."""

    def __init__(self, name: str, observation_size: int) -> None:
        if not (find_spec("onnx") and find_spec("onnxruntime")):
            raise UserError("parts.actor needs ONNX: pip install onnx onnxruntime")
        super().__init__("parts.actor", name, observation_size)
        # Many call the observation a state, so the attribute alone does not tell.
        takes_state = len(inspect.signature(self.network.forward).parameters) > 1
        self.state_size = size = getattr(self.network, "state_size", 0) if takes_state else 0
        if not isinstance(size, int) or not 0 <= size <= _LARGEST_STATE:
            raise UserError(f"{self._what} has state_size = {size!r}. Give 1 to {_LARGEST_STATE}.")
        self._widths = {"observation": observation_size} | ({"state": size} if size else {})

        widths, actions = list(self._widths.values()), (SAMPLE_ROBOTS, ACTION_SIZE)
        if size:
            self._try(widths, (actions, (SAMPLE_ROBOTS, size)))
        elif not torch.allclose(self._try(widths, actions), self._try(widths, actions)):
            logger.warning(
                f"{self._what} answers the same observations in two ways. {_HOW_TO_RECUR}"
            )
        try:
            with their_faults(f"Exporting to ONNX, {self._what}"):
                self._try_graph()
        except UserError as error:
            raise UserError(str(error) if size else f"{error}\n{_HOW_TO_RECUR}") from error

    def graph(self) -> Array:
        """Return the bytes of its ONNX graph, with which a policy drives without its code."""
        graph = io.BytesIO()
        outputs = ["action", "next_state"] if self.state_size else ["action"]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The newer exporter takes seconds at each checkpoint.
            torch.onnx.export(
                _WithTanh(copy.deepcopy(self)).cpu().eval(),
                tuple(torch.zeros(2, width) for width in self._widths.values()),
                graph,  # type: ignore[arg-type]
                input_names=list(self._widths),
                output_names=outputs,
                dynamic_axes={name: {0: "batch"} for name in (*self._widths, *outputs)},
                opset_version=17,
                dynamo=False,
            )
        return np.frombuffer(graph.getvalue(), np.uint8)

    def _try_graph(self) -> None:
        """Run the graph on other numbers of rows than it was traced with, as driving will."""
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Its errors are raised, and need no logging too.
        session = onnxruntime.InferenceSession(self.graph().tobytes(), options)
        for rows in (1, SAMPLE_ROBOTS):
            inputs = session.get_inputs()
            zeros = {each.name: np.zeros((rows, each.shape[1]), np.float32) for each in inputs}
            if session.run(None, zeros)[0].shape != (rows, ACTION_SIZE):
                raise ValueError(f"it does not give an action for each of {rows} rows")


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
