"""Robust ellipse fitting, from an approximate centre and radius.

Each radial ray finds one edge. The radius, as a second-order Fourier series of the angle, is fitted
to those edges by iteratively reweighted least squares (IRLS).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.interpolation import is_inside_image, sample_bilinear
from pipeline.convolution.pyramid import scale_coordinate
from pipeline.system.jit import compiled
from pipeline.system.simd import (
    Vector,
    abs_lanes,
    load_vector,
    select_lanes,
    store_vector,
    sum_lanes,
)

RAY_COUNT = 24
"""Each ray is one lane of a SIMD vector."""
_ANGLES = (np.arange(RAY_COUNT) + 0.5) * 2 * np.pi / RAY_COUNT

# The Fourier terms: the mean radius, the centre's x and y offsets, and two elongation terms.
RADIUS, COS_1, SIN_1, COS_2, SIN_2 = range(5)
_TERM_COUNT = 5
_ROW_STRIDE = _TERM_COUNT + 1
BASIS = np.array(
    [
        np.ones(RAY_COUNT),
        np.cos(_ANGLES),
        np.sin(_ANGLES),
        np.cos(2 * _ANGLES),
        np.sin(2 * _ANGLES),
    ],
    np.float32,
)
"""(term, ray): the value of each Fourier term on each ray."""

_BASIS_PRODUCTS = (BASIS[:, None] * BASIS).reshape(-1, RAY_COUNT)

# Tikhonov regularization per term, in units of ray weight. It keeps an occluded ball circular.
_REGULARIZATION = np.array([0.01, 0.05, 0.05, 0.7, 0.7], np.float32)
# The search range on each side of the current outline, in steps.
_COARSE_STEP_COUNT, _FINE_STEP_COUNT = 5, 2
_STEP_TO_RADIUS_RATIO = 0.1
_MAX_ELONGATION = 0.3
_MIN_TOTAL_WEIGHT = 5.5  # A ray's weight is at most 1.


class EllipseFit(NamedTuple):
    """A fit's result and scratch buffers. One thread can reuse it for successive fits."""

    coefficients: NDArray[np.float32]
    """The coefficient of each `BASIS` term, in pixels."""
    fitted_radii: NDArray[np.float32]
    """Per ray: the radius of the fitted outline."""
    measured_radii: NDArray[np.float32]
    """Per ray: the radius of the detected edge."""
    is_visible: NDArray[np.float32]
    """Per ray: 1 if the outline is inside the image. `score_ellipse` fills it."""
    weights: NDArray[np.float32]
    normal_equations: NDArray[np.float32]
    """(term, term + 1): an augmented matrix, flattened."""
    samples: NDArray[np.float32]
    """(sample, ray) brightness."""
    sign: np.float32
    """1 for a bright disc and -1 for a dark one, so that sign * brightness decreases outward."""


@compiled()
def allocate_ellipse_fit(is_dark: bool) -> EllipseFit:
    per_ray = np.empty((4, RAY_COUNT), np.float32)
    return EllipseFit(
        coefficients=np.empty(_TERM_COUNT, np.float32),
        fitted_radii=per_ray[0],
        measured_radii=per_ray[1],
        is_visible=per_ray[2],
        weights=per_ray[3],
        normal_equations=np.empty(_TERM_COUNT * _ROW_STRIDE, np.float32),
        samples=np.empty((2 * _COARSE_STEP_COUNT + 3, RAY_COUNT), np.float32),
        sign=np.float32(-1 if is_dark else 1),
    )


@compiled(allocates=False, finite=True)
def fit_ellipse(
    image: Any,
    x: float,
    y: float,
    radius: float,
    is_accurate: bool,
    contrast_floor: float,
    fit: EllipseFit,
) -> tuple[bool, float, float]:
    """Fit an ellipse near the circle (`x`, `y`, `radius`), and store it in `fit`.

    Args:
        image: (height, width) uint8.
        is_accurate: Whether that circle is so close that one search, in one-pixel steps, suffices.
        contrast_floor: The edge strength, in gray levels, at which a ray has half weight.

    Returns:
        Whether enough edges support an ellipse near that circle, and the centre's x and y.
    """
    coefficients = fit.coefficients
    coefficients[:] = 0
    coefficients[RADIUS] = radius
    for step_count in (_COARSE_STEP_COUNT, _FINE_STEP_COUNT):
        if is_accurate and step_count == _COARSE_STEP_COUNT:
            continue
        step_px = max(_STEP_TO_RADIUS_RATIO * coefficients[RADIUS], 1.0 if is_accurate else 0.5)
        x, y = _update_fit(image, x, y, step_count, step_px, contrast_floor, fit)
        is_plausible = (
            0.5 * radius < coefficients[RADIUS] < 2 * radius
            and compute_elongation(coefficients) <= _MAX_ELONGATION
        )
        if not is_plausible or sum_lanes(load_rays(fit.weights, 0)) < _MIN_TOTAL_WEIGHT:
            return False, x, y
    return True, x, y


@compiled(inline="always")
def refine_ellipse(
    image: Any, x: float, y: float, scale: float, contrast_floor: float, fit: EllipseFit
) -> tuple[float, float]:
    """Refit with one-pixel steps in an image `scale` times as large. Return the centre in it."""
    for term in range(_TERM_COUNT):
        fit.coefficients[term] *= scale
    x, y = scale_coordinate(x, scale), scale_coordinate(y, scale)
    # For a literal argument, numba would compile a second specialization.
    step_count: Any = np.int64(_FINE_STEP_COUNT)
    return _update_fit(image, x, y, step_count, 1.0, contrast_floor, fit)


@compiled(allocates=False, finite=True)
def _update_fit(
    image: Any,
    x: float,
    y: float,
    step_count: int,
    step_px: float,
    contrast_floor: float,
    fit: EllipseFit,
) -> tuple[float, float]:
    """Find edges near the current outline, run two IRLS iterations, and return the new centre."""
    coefficients = fit.coefficients
    fitted = _evaluate_radii(coefficients)
    measured, strengths = _find_radial_edges(image, x, y, fitted, step_count, step_px, fit)
    weights = saturated_strengths = strengths / (strengths + contrast_floor)
    for relative_tolerance in (0.25, 0.1):
        # Geman-McClure weights.
        residuals = (measured - fitted) * (1 / (relative_tolerance * coefficients[RADIUS]))
        penalties = 1 + residuals * residuals
        weights = saturated_strengths / (penalties * penalties)
        _solve_least_squares(weights, measured, fit.normal_equations, coefficients)
        fitted = _evaluate_radii(coefficients)
    store_vector(fit.fitted_radii, 0, fitted)
    store_vector(fit.measured_radii, 0, measured)
    store_vector(fit.weights, 0, weights)
    dx, dy = coefficients[COS_1], coefficients[SIN_1]
    # Measured from an offset origin, a circle's mean radius is too small by this amount.
    coefficients[RADIUS] += (dx**2 + dy**2) / (4 * coefficients[RADIUS])
    coefficients[COS_1] = coefficients[SIN_1] = 0
    return x + dx, y + dy


@compiled(inline="always")
def compute_elongation(coefficients: Any) -> Any:
    """Return 0 for a circle, and 0.2 for an ellipse with an aspect ratio of 1.5."""
    return np.sqrt(coefficients[COS_2] ** 2 + coefficients[SIN_2] ** 2) / coefficients[RADIUS]


@compiled(inline="always")
def load_rays(array: Any, row: Any) -> Vector:
    """Return a row of an array that has one column for each ray."""
    return load_vector(array, row, RAY_COUNT)


@compiled(inline="always")
def _evaluate_radii(coefficients: Any) -> Vector:
    radii = coefficients[RADIUS] * load_rays(BASIS, RADIUS)
    for term in range(1, _TERM_COUNT):
        radii = radii + coefficients[term] * load_rays(BASIS, term)
    return radii


@compiled(inline="always")
def _find_radial_edges(
    image: Any, x: float, y: float, radii: Vector, step_count: int, step_px: float, fit: EllipseFit
) -> tuple[Vector, Vector]:
    """Return the radius and strength of each ray's best edge within `step_count` steps of `radii`.

    Strengths are weighted toward `radii`.
    """
    cos, sin = load_rays(BASIS, COS_1), load_rays(BASIS, SIN_1)
    samples = fit.samples
    for step in range(2 * step_count + 3):
        distances = radii + (step - step_count - 1) * step_px
        brightness = sample_bilinear(image, x + distances * cos, y + distances * sin)
        store_vector(samples, step, fit.sign * brightness)
    for step in range(2 * step_count + 1):  # Replace the brightness by its gradient.
        store_vector(samples, step, load_rays(samples, step) - load_rays(samples, step + 2))
    strengths = offsets = before = peak = after = 0 * radii
    for step in range(2 * step_count + 1):
        gradients = load_rays(samples, step)
        weighted = gradients * (1 - 0.7 * ((step - step_count) / (step_count + 1)) ** 2)
        is_best = weighted > strengths
        strengths = max(weighted, strengths)
        offsets = select_lanes(is_best, step - step_count, offsets)
        before = select_lanes(is_best, load_rays(samples, max(step - 1, 0)), before)
        peak = select_lanes(is_best, gradients, peak)
        after = select_lanes(is_best, load_rays(samples, step + 1), after)
    # The vertex of the parabola through the three gradients, except at either end of the ray.
    curvatures = peak - before + (peak - after)
    fractions = min(max(0.5 * (after - before) / max(curvatures, 1e-6), -0.5), 0.5)
    has_vertex = min(curvatures, step_count - abs_lanes(offsets)) > 0
    radii = radii + (offsets + select_lanes(has_vertex, fractions, 0)) * step_px
    return radii, strengths * is_inside_image(image.shape, x + radii * cos, y + radii * sin)


@compiled(inline="always")
def _solve_least_squares(weights: Vector, radii: Vector, matrix: Any, coefficients: Any) -> None:
    """Solve the normal equations by Gaussian elimination. Regularization keeps pivots positive."""
    # The matrix is symmetric, so only its upper triangle is used.
    for i in range(_TERM_COUNT):
        row = _ROW_STRIDE * i
        for j in range(i, _TERM_COUNT):
            matrix[row + j] = sum_lanes(weights * load_rays(_BASIS_PRODUCTS, _TERM_COUNT * i + j))
        matrix[row + i] += _REGULARIZATION[i]
        matrix[row + _TERM_COUNT] = sum_lanes(weights * radii * load_rays(BASIS, i))
    # The radius is regularized toward its current value, and the other terms toward 0.
    matrix[_ROW_STRIDE * RADIUS + _TERM_COUNT] += _REGULARIZATION[RADIUS] * coefficients[RADIUS]
    for i in range(_TERM_COUNT):
        row = _ROW_STRIDE * i
        matrix[row + i] = inverse_pivot = np.float32(1) / matrix[row + i]
        for j in range(i + 1, _TERM_COUNT):
            factor = matrix[row + j] * inverse_pivot
            for k in range(j, _ROW_STRIDE):
                matrix[_ROW_STRIDE * j + k] -= factor * matrix[row + k]
    for i in range(_TERM_COUNT - 1, -1, -1):
        row = _ROW_STRIDE * i
        total = matrix[row + _TERM_COUNT]
        for j in range(_TERM_COUNT - 1, i, -1):
            total -= matrix[row + j] * coefficients[j]
        coefficients[i] = total * matrix[row + i]
