"""Weighted linear regression that tolerates outliers."""

import numpy as np
from numpy.typing import NDArray

Float64Array = NDArray[np.float64]

_ITERATION_COUNT = 20
_TUKEY_CUTOFF = 4.0
_RIDGE = 1e-6


def solve_robust_regression(
    design: Float64Array, values: Float64Array, covariances: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Solve `design @ solution = values` by iteratively reweighted least squares.

    L1 weights find the majority, and Tukey's biweight then excludes the rest.

    Args:
        design: (observation_count, value_count, parameter_count).
        values: (observation_count, value_count).
        covariances: (observation_count, value_count, value_count), of `values`.

    Returns:
        The solution and its covariance, which grows if the residuals exceed `covariances`. A
        parameter that the observations do not determine has a very large variance.
    """
    whitening = np.linalg.inv(np.linalg.cholesky(covariances))
    design, values = whitening @ design, (whitening @ values[..., None])[..., 0]
    weights = np.ones(len(values))
    for iteration in range(_ITERATION_COUNT):
        information = np.einsum("n,nvi,nvj->ij", weights, design, design)
        covariance = np.linalg.inv(information + _RIDGE * np.eye(len(information)))
        solution = covariance @ np.einsum("n,nvi,nv->i", weights, design, values)
        errors = np.sqrt(np.mean((design @ solution - values) ** 2, axis=1))
        scale = max(float(np.median(errors)), 1.0)
        if iteration < _ITERATION_COUNT - 5:
            weights = 1 / np.maximum(errors, 1)
        else:
            weights = np.maximum(1 - (errors / (_TUKEY_CUTOFF * scale)) ** 2, 0) ** 2
    return solution, covariance * scale**2
