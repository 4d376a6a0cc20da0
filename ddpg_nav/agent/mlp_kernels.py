"""An MLP's forward and backward pass, Adam and the soft update, compiled.

A network's parameters are one flat array. Each layer holds its weight matrix and then its
vectors: the bias and, in a hidden layer with layer norm, the norm's gain and bias.
"""

import math
from typing import NamedTuple

import numpy as np

from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array

_BIAS, _NORM_GAIN, _NORM_BIAS = range(3)  # The rows of a layer's vectors.
_ZERO = np.float32(0)  # A plain 0 would turn the arithmetic to double precision.
# These four are torch's defaults.
_NORM_EPSILON = np.float32(1e-5)
_ADAM_EPSILON = np.float32(1e-8)
_BETA1 = 0.9
_BETA2 = 0.999
_TINY = np.float32(1e-30)  # Keeps an idle weight's moments from subnormal numbers, which are slow.

kernel = jit.kernel(fastmath=True, nogil=True, error_model="numpy")
# What only other kernels call needs no wrapper for Python, which is slow to compile.
inner_kernel = jit.kernel(fastmath=True, error_model="numpy", no_cpython_wrapper=True)


class Activations(NamedTuple):
    """A network's shape, and what a forward pass leaves for the backward one, by layer."""

    sizes: Array  # The widths of the input and of each layer.
    layer_norm: bool
    normalised: Array  # Before the norm's gain and bias.
    outputs: Array  # After the ReLU.
    inverse_std: Array  # Of each row, in the layer norm.


def make_activations(sizes: list[int], layer_norm: bool, rows: int) -> Activations:
    """Return room for the activations of a batch of `rows`."""
    layers = len(sizes) - 1
    normalised, outputs = np.zeros((2, layers, rows * max(sizes[1:])), np.float32)
    inverse_std = np.zeros((layers, rows), np.float32)
    return Activations(np.array(sizes), layer_norm, normalised, outputs, inverse_std)


@inner_kernel
def layer_of(params: Array, activations: Activations, layer: int) -> tuple[Array, Array]:
    """Return views of a layer's weight (outputs, inputs) and its vectors (1 or 3, outputs)."""
    sizes = activations.sizes
    end = vectors = 0
    for each in range(layer + 1):
        vectors = 3 if activations.layer_norm and each < len(sizes) - 2 else 1
        end += (sizes[each] + vectors) * sizes[each + 1]
    size_in, size_out = sizes[layer], sizes[layer + 1]
    middle = end - vectors * size_out
    weight = params[middle - size_in * size_out : middle].reshape(size_out, size_in)
    return weight, params[middle:end].reshape(vectors, size_out)


@inner_kernel
def _matrix(buffer: Array, activations: Activations, layer: int, rows: int) -> Array:
    """Return a layer's part of a buffer such as `Activations.outputs`, as (rows, width)."""
    width = activations.sizes[layer + 1]
    return buffer[layer, : rows * width].reshape(rows, width)


@inner_kernel
def _activate(sums: Array, vectors: Array, outputs: Array, inverse_std: Array) -> None:
    """Apply the bias, layer norm and ReLU. `sums` is left normalised."""
    rows, width = sums.shape
    for i in range(rows):
        if len(vectors) == 1:
            for j in range(width):
                outputs[i, j] = max(sums[i, j] + vectors[_BIAS, j], _ZERO)
            continue
        total = squares = _ZERO
        for j in range(width):
            sums[i, j] += vectors[_BIAS, j]
            total += sums[i, j]
        mean = total / np.float32(width)
        for j in range(width):
            squares += (sums[i, j] - mean) * (sums[i, j] - mean)
        scale = np.float32(1) / np.sqrt(squares / np.float32(width) + _NORM_EPSILON)
        inverse_std[i] = scale
        for j in range(width):
            sums[i, j] = normalised = (sums[i, j] - mean) * scale
            outputs[i, j] = max(normalised * vectors[_NORM_GAIN, j] + vectors[_NORM_BIAS, j], _ZERO)


@inner_kernel
def _activate_backward(
    grads: Array,
    vectors: Array,
    normalised: Array,
    outputs: Array,
    inverse_std: Array,
    vector_grads: Array,
) -> None:
    """Carry the gradients `grads` back through `_activate` in place, and fill `vector_grads`."""
    rows, width = grads.shape
    vector_grads[:] = 0
    for i in range(rows):
        for j in range(width):
            grads[i, j] = grads[i, j] * np.float32(outputs[i, j] > _ZERO)
        if len(vectors) > 1:
            for j in range(width):
                vector_grads[_NORM_GAIN, j] += grads[i, j] * normalised[i, j]
                vector_grads[_NORM_BIAS, j] += grads[i, j]
            # The norm removes a row's mean and scale, so its gradient loses those two parts.
            mean = projection = _ZERO
            for j in range(width):
                grad = grads[i, j] * vectors[_NORM_GAIN, j]
                mean += grad
                projection += grad * normalised[i, j]
            mean, projection = mean / np.float32(width), projection / np.float32(width)
            scale = inverse_std[i]
            for j in range(width):
                grad = grads[i, j] * vectors[_NORM_GAIN, j]
                grads[i, j] = (grad - mean - normalised[i, j] * projection) * scale
        for j in range(width):
            vector_grads[_BIAS, j] += grads[i, j]


@kernel
def forward(params: Array, activations: Activations, inputs: Array) -> Array:
    """Return the outputs for `inputs` of shape (rows, size), and keep the activations."""
    rows = len(inputs)
    last = len(activations.sizes) - 2
    for layer in range(last):
        weight, vectors = layer_of(params, activations, layer)
        sums = _matrix(activations.normalised, activations, layer, rows)
        np.dot(inputs, weight.T, sums)
        inputs = _matrix(activations.outputs, activations, layer, rows)
        _activate(sums, vectors, inputs, activations.inverse_std[layer])
    weight, vectors = layer_of(params, activations, last)
    outputs = np.empty((rows, len(weight)), np.float32)
    for i in range(rows):
        for k in range(len(weight)):
            total = vectors[_BIAS, k]
            for j in range(weight.shape[1]):
                total += inputs[i, j] * weight[k, j]
            outputs[i, k] = total
    return outputs


@inner_kernel
def backward(
    params: Array,
    activations: Activations,
    inputs: Array,
    grads: Array,
    scratch: Array,
    param_grads: Array,
    with_weights: np.bool_,
) -> Array:
    """Backpropagate the gradients at the last `forward`'s outputs, to the first layer's sums.

    Return those. `param_grads` is like `params`, and is complete only `with_weights`. `scratch`
    is like `activations.outputs`.
    """
    rows = len(inputs)
    last = len(activations.sizes) - 2
    for layer in range(last, -1, -1):
        weight, vectors = layer_of(params, activations, layer)
        weight_grads, vector_grads = layer_of(param_grads, activations, layer)
        if layer == last:
            for k in range(len(weight)):
                vector_grads[_BIAS, k] = grads[:, k].sum()
        else:
            normalised = _matrix(activations.normalised, activations, layer, rows)
            outputs = _matrix(activations.outputs, activations, layer, rows)
            inverse_std = activations.inverse_std[layer]
            _activate_backward(grads, vectors, normalised, outputs, inverse_std, vector_grads)
        if with_weights:
            below = _matrix(activations.outputs, activations, layer - 1, rows) if layer else inputs
            np.dot(grads.T, below, weight_grads)
        if layer:
            grads = np.dot(grads, weight, _matrix(scratch, activations, layer - 1, rows))
    return grads


@inner_kernel
def adam(params: Array, grads: Array, means: Array, squares: Array, lr: float, step: int) -> None:
    """Take step number `step` of Adam (Kingma and Ba, 2015), whose two moments are updated too."""
    step_size = np.float32(lr / (1 - _BETA1**step))
    unbias = np.float32(1 / math.sqrt(1 - _BETA2**step))
    for k in range(len(params)):
        mean = np.float32(_BETA1) * means[k] + np.float32(1 - _BETA1) * grads[k] + _TINY
        square = np.float32(_BETA2) * squares[k] + np.float32(1 - _BETA2) * grads[k] * grads[k]
        means[k], squares[k] = mean, square + _TINY
        params[k] -= step_size * mean / (np.sqrt(square) * unbias + _ADAM_EPSILON)


@inner_kernel
def soft_update(target: Array, online: Array, tau: float) -> None:
    """Move a target network's parameters the share `tau` of the way to the online network's."""
    for k in range(len(target)):
        target[k] += np.float32(tau) * (online[k] - target[k])
