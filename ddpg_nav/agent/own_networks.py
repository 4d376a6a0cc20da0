"""A user's own actor and critic, each tried once before any learning."""

import inspect
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn

from ddpg_nav.agent.agent import ACTION_SIZE
from ddpg_nav.agent.networks import actor_weights
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger
from ddpg_nav.util.user_code import find, their_faults

_ROWS = 3  # Of the trial batch. It differs from ACTION_SIZE, so that swapped axes show.
_LARGEST_STATE = 4096
_HOW_TO_RECUR = (
    "A recurrent actor must keep no state itself. Give it a `state_size`, and a "
    "forward(observations, state) that returns the actions and the next state. "
    "See docs/research.md."
)


class _OwnNetwork(nn.Module):
    """Wraps a user's network, so that an error later in the run is reported as theirs too."""

    def __init__(self, what: str, network: nn.Module) -> None:
        super().__init__()
        self._what = what
        self.network = network

    def forward(self, *inputs: torch.Tensor) -> Any:
        with their_faults(self._what):
            return self.network(*inputs)


@dataclass(frozen=True)
class OwnFactory:
    """Makes a user's network for an observation's size."""

    what: str  # Its setting, for messages.
    build: Any
    state_size: int = 0  # Of a recurrent actor.

    def __call__(self, observation_size: int) -> nn.Module:
        """Return a new network."""
        with their_faults(self.what):
            network = self.build(observation_size)
        if not isinstance(network, nn.Module) or not list(network.parameters()):
            raise UserError(f"{self.what} must make a torch.nn.Module with parameters.")
        return _OwnNetwork(self.what, network)


def own_actor(name: str, observation_size: int) -> OwnFactory | None:
    """Check the actor that `module:name` makes, and return its factory, if there is a name."""
    if not name:
        return None
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise UserError("parts.actor needs ONNX: pip install onnx onnxruntime")
    factory = _factory("actor", name)
    actor = factory(observation_size)
    state_size = state_size_of(name, observation_size)
    inputs = [torch.ones(_ROWS, observation_size)]
    if state_size:
        inputs.append(torch.zeros(_ROWS, state_size))
    with torch.no_grad():
        output = actor.eval()(*inputs)
        if state_size:
            _check_shape(factory.what, output, [((_ROWS, ACTION_SIZE), (_ROWS, state_size))])
        else:
            _check_shape(factory.what, output, [(_ROWS, ACTION_SIZE)])
            if not torch.allclose(output, actor(*inputs)):
                logger.warning(
                    f"{factory.what} answers the same observations in two ways. {_HOW_TO_RECUR}"
                )
    _check_graph(factory.what, actor, observation_size, state_size)
    return replace(factory, state_size=state_size)


def own_critic(name: str, observation_size: int) -> OwnFactory | None:
    """Check the critic that `module:name` makes, and return its factory, if there is a name."""
    if not name:
        return None
    factory = _factory("critic", name)
    inputs = torch.ones(_ROWS, observation_size), torch.ones(_ROWS, ACTION_SIZE)
    _check_shape(factory.what, factory(observation_size)(*inputs), [(_ROWS,), (_ROWS, 1)])
    return factory


def _factory(kind: str, name: str) -> OwnFactory:
    return OwnFactory(f"parts.{kind} = {name}", find(name, f"parts.{kind}"))


def state_size_of(name: str, observation_size: int) -> int:
    """Return the size of a user's actor's state, or 0 for one that takes only observations."""
    factory = _factory("actor", name)
    what, actor = factory.what, factory(observation_size).get_submodule("network")
    # Many call the observation a state, so the attribute alone does not tell.
    takes_state = len(inspect.signature(actor.forward).parameters) > 1
    size = getattr(actor, "state_size", 0) if takes_state else 0
    if not isinstance(size, int) or not 0 <= size <= _LARGEST_STATE:
        raise UserError(f"{what} has state_size = {size!r}. Give 1 to {_LARGEST_STATE}.")
    return size


def _shape_of(output: object) -> object:
    if isinstance(output, tuple):
        return tuple(map(_shape_of, output))
    return tuple(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__


def _check_shape(what: str, output: object, wanted: list[Any]) -> None:
    if (found := _shape_of(output)) not in wanted:
        hint = f" {_HOW_TO_RECUR}" if isinstance(output, tuple) else ""
        raise UserError(f"{what} returned {found} for {_ROWS} rows. It must be {wanted[0]}.{hint}")


def _check_graph(what: str, actor: nn.Module, observation_size: int, state_size: int) -> None:
    """Export the actor, and run that on other numbers of rows, as validation and a robot will."""
    import onnxruntime

    try:
        with their_faults(f"Exporting to ONNX, {what}"):
            graph = actor_weights(actor, observation_size, state_size)["onnx"]
            options = onnxruntime.SessionOptions()
            options.log_severity_level = 4  # Its errors are raised, and need no logging too.
            session = onnxruntime.InferenceSession(graph.tobytes(), options)
            for rows in (1, _ROWS):
                zeros = {
                    each.name: torch.zeros(rows, each.shape[1]).numpy()
                    for each in session.get_inputs()
                }
                if session.run(None, zeros)[0].shape != (rows, ACTION_SIZE):
                    raise ValueError(f"it does not give an action for each of {rows} rows")
    except UserError as error:
        hint = "" if state_size else f"\n{_HOW_TO_RECUR}"
        raise UserError(f"{error}{hint}") from error


def check_device(device: str) -> None:
    """Raise a `UserError` if torch cannot use this device."""
    if device != "cpu" and (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"device is {device}, but torch {torch.__version__} finds "
            f"{torch.cuda.device_count()} CUDA devices. Install a CUDA build of torch, or use cpu."
        )
