"""A policy as an ONNX graph, from observations to commands within the robot's limits."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.upgrade import POLICY_VERSION
from ddpg_nav.navigator.action import scale_and_offset
from ddpg_nav.policy.policy import LAYER_NORM_EPSILON, Actor, Layout

_OPSET = 17  # The oldest that has layer norm, for the widest choice of runtimes.
_IR_VERSION = 8  # The one that goes with it.


def to_onnx(layout: Layout, actor: Actor) -> onnx.ModelProto:
    """Return a model from `observation` (batch, size) to `command` and `action` (batch, 2).

    A recurrent actor's also takes `state`, and gives `next_state`.
    """
    nodes: list[onnx.NodeProto] = []
    constants: list[TensorProto] = []

    def step(operator: str, *inputs: ArrayLike, name: str = "", **attributes: Any) -> str:
        """Add a node, and return its result's name. Inputs are such names, or constants."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value, np.float32)
                constants.append(numpy_helper.from_array(array, f"constant{len(constants)}"))
                value = constants[-1].name
            names.append(value)
        name = name or f"value{len(nodes)}"
        nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    weights = actor.weights
    if actor.is_own:
        own = onnx.load_from_string(weights["onnx"].tobytes()).graph
        nodes += own.node
        constants += own.initializer
    else:
        values = "observation"
        for layer in range(len(actor.hidden) + 1):
            weight, bias = weights[f"weight{layer}"], weights[f"bias{layer}"]
            values = step("Gemm", values, weight, bias, transB=1)
            if layer == len(actor.hidden):
                break
            if actor.layer_norm:
                scale, shift = weights[f"norm_weight{layer}"], weights[f"norm_bias{layer}"]
                values = step(
                    "LayerNormalization", values, scale, shift, epsilon=LAYER_NORM_EPSILON
                )
            values = step("Relu", values)
        step("Tanh", values, name="action")

    # What `to_commands` does: scale the action, then slow down for the outer wheel's limit.
    limits = VelocityLimits.of(layout.robot, layout.action)
    gains, offsets = scale_and_offset(limits)
    asked = step("Add", step("Mul", "action", gains), offsets)
    wanted = step("Max", asked, [-limits.reverse_mps, -limits.angular_radps])
    outer_wheel = step(
        "MatMul", step("Abs", wanted), np.array([[1], [limits.half_track_m]]) / limits.wheel_mps
    )
    step("Div", wanted, step("Max", outer_wheel, [1]), name="command")

    def batch_of(name: str, size: int) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size])

    inputs = [batch_of("observation", layout.observation_size)]
    outputs = [batch_of("command", 2), batch_of("action", 2)]
    if actor.state_size:
        inputs.append(batch_of("state", actor.state_size))
        outputs.append(batch_of("next_state", actor.state_size))
    graph = helper.make_graph(nodes, "policy", inputs, outputs, constants)
    model = helper.make_model(
        graph,
        producer_name="ddpg_nav",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    helper.set_model_props(
        model, {"format_version": str(POLICY_VERSION), "layout": layout.model_dump_json()}
    )
    onnx.checker.check_model(model)
    return model
