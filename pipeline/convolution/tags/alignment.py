"""Sub-pixel corners by direct image alignment (Lucas-Kanade) of a decoded tag's whole pattern.

The model is the tag's cells, blurred, under a homography. Edges of both polarities take part, so
blooming and the camera's gamma do not change the tag's size, as they do in a fit to its outline.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.least_squares import build_normal_equations, solve_normal_equations
from pipeline.convolution.tags.pattern import (
    BACKGROUND,
    BLUR,
    CURVATURE,
    GAIN,
    OFFSET,
    PARAMETER_COUNT,
    RADIAL,
    RESIDUAL_ROW,
    ROW_COUNT,
    SAMPLE_CAPACITY,
    VALUE_ROW,
    compute_jacobian,
    encode_neighborhoods,
    sample_edges,
)
from pipeline.convolution.tags.quads import (
    compute_area,
    compute_homography,
    is_convex,
    project_point,
)
from pipeline.system.jit import compiled

_MAX_ITERATIONS = 6
_TOLERANCE_PX = 0.08
_INITIAL_BLUR_PX = 2.0
_MIN_BLUR_PX = 1.3  # A sharper edge would have too few pixels on its slope.
_MAX_BLUR_CELLS = 1.5
# The priors on lens distortion are standard deviations in pixels: these times the tag's side
# squared, and cubed. They suit k1 = 0.2 at a focal length of 1000 px.
_CURVATURE_PRIOR = 2e-5
_RADIAL_PRIOR = 2e-8


class AlignmentBuffers(NamedTuple):
    neighborhoods: NDArray[np.int32]
    samples: NDArray[np.float32]
    flat_samples: NDArray[np.float32]
    quantized: NDArray[np.int16]
    scales: NDArray[np.float64]
    normal_matrix: NDArray[np.float64]
    parameters: NDArray[np.float64]
    step: NDArray[np.float64]


@compiled(inline="always")
def make_alignment_buffers(cell_count: int) -> AlignmentBuffers:
    samples = np.empty((ROW_COUNT, SAMPLE_CAPACITY), np.float32)
    return AlignmentBuffers(
        np.empty((cell_count + 3, cell_count + 3), np.int32),
        samples,
        samples.ravel(),
        np.empty((PARAMETER_COUNT + 1, SAMPLE_CAPACITY), np.int16),
        np.empty(PARAMETER_COUNT + 1),
        np.empty((PARAMETER_COUNT, PARAMETER_COUNT)),
        np.empty(PARAMETER_COUNT),
        np.empty(PARAMETER_COUNT),
    )


@compiled(allocates=False)
def align_corners(image: Any, quad: Any, code: int, buffers: AlignmentBuffers) -> bool:
    """Refine `quad` in place by Gauss-Newton steps. Return False if the fit failed."""
    neighborhoods, samples, flat_samples, quantized, scales, matrix, parameters, step = buffers
    cell_count = len(neighborhoods) - 3
    encode_neighborhoods(code, neighborhoods)
    side_px = math.sqrt(compute_area(quad))
    cell_px = _measure_cell(quad, 0, cell_count), _measure_cell(quad, 1, cell_count)
    curvature_px, radial_px = _CURVATURE_PRIOR * side_px**2, _RADIAL_PRIOR * side_px**3
    for index in range(PARAMETER_COUNT):
        parameters[index] = 0
    for axis in range(2):
        blur_px = _INITIAL_BLUR_PX + 2 * curvature_px
        parameters[BLUR + axis] = min(blur_px / cell_px[axis], _MAX_BLUR_CELLS)
    for iteration in range(_MAX_ITERATIONS):
        count = sample_edges(image, quad, neighborhoods, parameters, samples)
        compute_jacobian(cell_count, parameters, flat_samples, count)
        if iteration == 0:
            _initialize_levels(samples, count, parameters)
        gain = parameters[GAIN]
        if not gain > 0:
            return False
        _compute_residuals(samples, count, parameters)
        variance = build_normal_equations(samples, count, quantized, scales, matrix, step)
        for index in range(CURVATURE, BLUR):
            deviation = (radial_px if index >= RADIAL else curvature_px) * 2 / side_px
            prior = variance / (gain * deviation) ** 2
            matrix[index, index] += prior
            step[index] -= prior * gain * parameters[index]
        # In a sharp tag, no sample is affected by the background.
        matrix[BACKGROUND, BACKGROUND] += variance / gain**2
        step[BACKGROUND] -= variance / gain**2 * parameters[BACKGROUND]
        if not solve_normal_equations(matrix, step):
            return False
        _update_parameters(parameters, step, cell_px)
        movement_px = _move_corners(quad, step)
        if not (movement_px < side_px / 4 and is_convex(quad)):
            return False
        if iteration and movement_px < _TOLERANCE_PX:
            break
    return True


@compiled(allocates=False)
def _measure_cell(quad: Any, axis: int, cell_count: int) -> float:
    """Return the distance in pixels between neighbouring cell edges, along u (0) or v (1)."""
    a, b, c, d = 1 - axis, 2 - axis, 3 - axis, (4 - axis) & 3
    dx = quad[b, 0] - quad[a, 0] + quad[c, 0] - quad[d, 0]
    dy = quad[b, 1] - quad[a, 1] + quad[c, 1] - quad[d, 1]
    return 2 * compute_area(quad) / math.sqrt(dx * dx + dy * dy) / cell_count


@compiled(allocates=False)
def _initialize_levels(samples: Any, count: int, parameters: Any) -> None:
    """Regress the gray levels on the blurred pattern."""
    sum_m = sum_mm = total = total_m = 0.0
    for i in range(count):
        m, value = samples[GAIN, i], samples[VALUE_ROW, i]
        sum_m, sum_mm = sum_m + m, sum_mm + m * m
        total, total_m = total + value, total_m + value * m
    parameters[GAIN] = (count * total_m - sum_m * total) / (count * sum_mm - sum_m * sum_m)
    parameters[OFFSET] = (total - parameters[GAIN] * sum_m) / count


@compiled(allocates=False)
def _compute_residuals(samples: Any, count: int, parameters: Any) -> None:
    residuals = samples[RESIDUAL_ROW]
    for i in range(count):
        residuals[i] = samples[VALUE_ROW, i]
    for index in range(OFFSET, PARAMETER_COUNT):
        row, weight = samples[index], np.float32(parameters[index])
        for i in range(count):
            residuals[i] -= weight * row[i]


@compiled(allocates=False)
def _update_parameters(parameters: Any, step: Any, cell_px: tuple[float, float]) -> None:
    """Divide the gain out of the geometric steps, and apply all but the homography's."""
    for index in range(OFFSET):
        step[index] /= parameters[GAIN]
    for index in range(CURVATURE, PARAMETER_COUNT):
        if BLUR <= index < OFFSET:  # Its step is relative.
            blur = parameters[index] * (1 + min(max(step[index], -0.6), 1.0))
            min_blur = _MIN_BLUR_PX / cell_px[index - BLUR]
            parameters[index] = min(max(blur, min_blur), _MAX_BLUR_CELLS)
        else:
            parameters[index] += step[index]


@compiled(allocates=False)
def _move_corners(quad: Any, step: Any) -> float:
    """Apply the homography's update, and return the largest movement in pixels."""
    homography = compute_homography(quad)
    movement_px = 0.0
    for corner, (u, v) in enumerate(((-1, 1), (1, 1), (1, -1), (-1, -1))):
        radial = step[6] * u + step[7] * v
        shift_u = step[0] * u + step[1] * v + step[2] + radial * u
        shift_v = step[3] * u + step[4] * v + step[5] + radial * v
        x, y = project_point(homography, u - shift_u, v - shift_v)
        movement_px = max(movement_px, abs(x - quad[corner, 0]), abs(y - quad[corner, 1]))
        quad[corner, 0], quad[corner, 1] = x, y
    return movement_px
