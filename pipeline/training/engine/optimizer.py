"""The weight update: Muon for the kernels, and Adam for the biases and the head.

Muon (Jordan and others, 2024) steps along the orthogonalized momentum, whose singular values are
all near 1. That trains a deep network quickly without normalization layers, so each crop's gradient
is independent of the others, and the exported model is identical to the trained one.
"""

import math

import numpy as np

from pipeline.models.layers import HEAD_NAME, Float32Array, Layer
from pipeline.system.jit import compiled
from pipeline.training.engine.gemm_kernel import EPILOGUE_NONE, INIT_ZERO
from pipeline.training.engine.operations import allocate_aligned_zeros, multiply_matrices

_MUON_LEARNING_RATE, _ADAM_LEARNING_RATE = 0.01, 0.015
_WEIGHT_DECAY = 0.05
_BETA_1, _BETA_2 = 0.9, 0.99  # The decay rates of the first and second moments.
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_ITERATIONS = 5
_FLUSH_THRESHOLD = 1e-15  # A dead channel's values would decay to denormals, which are slow.

# The rows of an optimizer's state.
_STATE_ROW_COUNT = 3
_GRADIENT_SUM, _FIRST_MOMENT, _SECOND_MOMENT = range(_STATE_ROW_COUNT)


class Optimizer:
    """Updates one layer's weight matrix in place."""

    def __init__(self, layer: Layer, matrix: Float32Array) -> None:
        self._weights = matrix.reshape(-1)
        self._column_count = layer.output_channels
        self._muon_weight_count = 0 if layer.name == HEAD_NAME else matrix[:-1].size
        state = allocate_aligned_zeros(_STATE_ROW_COUNT * matrix.size)
        self._state = state.reshape(_STATE_ROW_COUNT, -1)
        self._step_count = 0

    def apply_gradients(
        self, gradients: Float32Array, layer_offset: int, learning_rate_scale: float
    ) -> None:
        """Take one step along the sum of `gradients`.

        Args:
            gradients: (crop_count, parameter_count), for the whole network.
            layer_offset: The column of `gradients` at which this layer starts.
            learning_rate_scale: Multiplies both learning rates. From 0 to 1.
        """
        self._step_count += 1
        parameters = layer_offset, self._muon_weight_count, self._column_count, self._step_count
        _update_weights(self._weights, gradients, self._state, parameters, learning_rate_scale)


@compiled()
def _update_weights(
    weights: Float32Array,
    gradients: Float32Array,
    state: Float32Array,
    parameters: tuple[int, int, int, int],
    learning_rate_scale: float,
) -> None:
    """Update the first `muon_weight_count` of the flat `weights` by Muon, and the rest by Adam."""
    layer_offset, muon_weight_count, column_count, step_count = parameters
    gradient_sum = state[_GRADIENT_SUM]
    momentum, second_moment = state[_FIRST_MOMENT], state[_SECOND_MOMENT]
    gradient_sum[:] = 0
    # A fixed summation order makes the result independent of thread scheduling.
    for crop_index in range(len(gradients)):
        gradient = gradients[crop_index][layer_offset:]
        for index in range(len(gradient_sum)):
            gradient_sum[index] += gradient[index]
    beta, complement = np.float32(_BETA_1), np.float32(1 - _BETA_1)
    for index in range(len(gradient_sum)):
        momentum[index] = _flush_to_zero(beta * momentum[index] + complement * gradient_sum[index])
    bias_correction = 1 - _BETA_2**step_count
    for index in range(muon_weight_count, len(gradient_sum)):
        change = (1 - _BETA_2) * (gradient_sum[index] ** 2 - second_moment[index])
        second_moment[index] = _flush_to_zero(second_moment[index] + change)
        rms = math.sqrt(second_moment[index] / bias_correction) + 1e-6
        weights[index] -= learning_rate_scale * _ADAM_LEARNING_RATE * momentum[index] / rms
    if muon_weight_count:
        update = gradient_sum[:muon_weight_count]
        for index in range(muon_weight_count):  # Nesterov momentum.
            update[index] = beta * momentum[index] + complement * update[index]
        orthogonalize_matrix(update, column_count)
        learning_rate = np.float32(learning_rate_scale * _MUON_LEARNING_RATE)
        decay = np.float32(1 - learning_rate_scale * _MUON_LEARNING_RATE * _WEIGHT_DECAY)
        for index in range(muon_weight_count):
            weights[index] = _flush_to_zero(weights[index] * decay - learning_rate * update[index])


@compiled()
def _flush_to_zero(value: float) -> np.float32:
    return np.float32(0) if abs(value) < np.float32(_FLUSH_THRESHOLD) else np.float32(value)


@compiled()
def orthogonalize_matrix(matrix: Float32Array, column_count: int) -> None:
    """Bring the singular values near to 1 in place, by the quintic Newton-Schulz iteration.

    Args:
        matrix: Flat and row-major, with at least as many rows as columns.
        column_count: A multiple of 8.
    """
    rows = np.arange(0, len(matrix), column_count, dtype=np.int32)
    columns, gram_rows = np.arange(column_count, dtype=np.int32), rows[:column_count]
    gram = np.empty(column_count * column_count, np.float32)
    factor = np.empty(column_count * column_count, np.float32)
    source, result = matrix, np.empty_like(matrix)
    over_rows = (column_count, 0, len(rows), INIT_ZERO, EPILOGUE_NONE, 0)
    over_columns = (column_count, 0, column_count, INIT_ZERO, EPILOGUE_NONE, 0)
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    for iteration in range(_NEWTON_SCHULZ_ITERATIONS):
        multiply_matrices(source, source, gram, (columns, rows, rows, gram_rows), over_rows)
        scale = 1.0
        if iteration == 0:  # Divide by the Frobenius norm, so that no singular value exceeds 1.
            trace = 0.0
            for index in range(column_count):
                trace += gram[index * (column_count + 1)]
            scale = 1 / math.sqrt(trace + 1e-20)
            for index in range(len(gram)):
                gram[index] *= scale * scale
        gram_tables = gram_rows, columns, gram_rows, gram_rows
        multiply_matrices(gram, gram, factor, gram_tables, over_columns)
        scaled_cubic, scaled_quintic = np.float32(cubic * scale), np.float32(quintic * scale)
        for index in range(len(gram)):
            factor[index] = scaled_cubic * gram[index] + scaled_quintic * factor[index]
        for index in range(column_count):
            factor[index * (column_count + 1)] += linear * scale
        multiply_matrices(source, factor, result, (rows, columns, gram_rows, rows), over_columns)
        source, result = result, source
    for index in range(len(matrix)):
        matrix[index] = source[index]
