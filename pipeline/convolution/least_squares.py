"""Small linear least-squares systems, for compiled loops. numba's own solvers need SciPy."""

from typing import Any

import numpy as np

from pipeline.system.jit import compiled

PADDING_COUNT = 64
"""Rows are padded with zeros to a multiple of this, so that no scalar remainder loop runs."""


@compiled(allocates=False, finite=True)
def build_normal_equations(
    rows: Any, count: int, quantized: Any, scales: Any, matrix: Any, vector: Any
) -> float:
    """Fill the lower triangle of J'J and the vector J'r, and return the mean of r squared.

    Each row is rounded to about 11 bits. Integer sums vectorize with the same result on every
    processor, which sums of floats do not.

    Args:
        rows: (n + 1, capacity) float32: the derivatives by n parameters, then the residuals.
        count: the number of samples, at most `capacity - PADDING_COUNT`.
        quantized: int16 scratch of the shape of `rows`.
        scales: (n + 1,) float64 scratch.
    """
    size, padded_count = len(vector), -(-count // PADDING_COUNT) * PADDING_COUNT
    max_integer = int(np.sqrt((2**31 - 1) / max(count, 4)))  # No int32 sum overflows.
    for i in range(size + 1):
        row, integers, peak = rows[i], quantized[i], np.int32(0x20000000)
        bits = row.view(np.int32)  # Magnitudes of floats are ordered as their bits are.
        for k in range(count):
            peak = max(peak, np.int32(bits[k] & 0x7FFFFFFF))
        scales[i] = np.int32(peak).view(np.float32) / max_integer
        factor = np.float32(1 / scales[i])
        for k in range(count):
            integers[k] = np.int32(np.rint(row[k] * factor))
        for k in range(count, padded_count):
            integers[k] = 0
    for i in range(size):
        for j in range(i + 1):
            matrix[i, j] = _dot(quantized, i, j, padded_count) * scales[i] * scales[j]
        vector[i] = _dot(quantized, i, size, padded_count) * scales[i] * scales[size]
    return float(_dot(quantized, size, size, padded_count) * scales[size] ** 2 / count)


@compiled(allocates=False)
def _dot(rows: Any, first: int, second: int, count: int) -> Any:
    a, b, total = rows[first], rows[second], np.int32(0)
    for k in range(count):
        total = np.int32(total + a[k] * b[k])
    return total


@compiled(allocates=False)
def solve_normal_equations(matrix: Any, vector: Any) -> bool:
    """Solve a symmetric positive definite system in place, by LDL decomposition.

    Args:
        matrix: (n, n) float64. Only its lower triangle is read, and that is overwritten.
        vector: (n,) float64, replaced by the solution.

    Returns:
        False if the matrix is not positive definite.
    """
    size = len(vector)
    for i in range(size):
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k] * matrix[k, k]
            matrix[i, j] = total if i == j else total / matrix[j, j]
        if not matrix[i, i] > 0:
            return False
        for k in range(i):
            vector[i] -= matrix[i, k] * vector[k]
    for i in range(size - 1, -1, -1):
        vector[i] /= matrix[i, i]
        for k in range(i + 1, size):
            vector[i] -= matrix[k, i] * vector[k]
    return True
