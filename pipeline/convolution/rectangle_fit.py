"""Rectangle fitting for a bright bar, from an approximate rectangle.

Short rays cross the outline. On each, the integral of normalized brightness locates the edge.
Images are (height, width) uint8, lengths are in pixels, and contrasts are in gray levels.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.interpolation import sample_bilinear
from pipeline.system.jit import compiled
from pipeline.system.simd import load_vector, store_vector

_RAYS_PER_EDGE = 8
_RAY_COUNT = 2 * _RAYS_PER_EDGE  # Two opposite edges, the sides or the ends, are fitted at once.
_SAMPLES_PER_RAY = 7
# Per ray: its normalized position along a side or an end, and which of the two edges it crosses.
_SIDE_POSITIONS = np.tile(np.linspace(-1, 1, _RAYS_PER_EDGE), 2).astype(np.float32)
_END_POSITIONS = np.tile(np.linspace(-0.5, 0.5, _RAYS_PER_EDGE), 2).astype(np.float32)
_RAY_SIGNS = np.repeat([-1, 1], _RAYS_PER_EDGE).astype(np.float32)
_SIDE_POSITION_SUM_OF_SQUARES = _RAY_COUNT * (_RAYS_PER_EDGE + 1) / (3 * (_RAYS_PER_EDGE - 1))


class Rectangle(NamedTuple):
    x: float
    y: float
    half_width: float
    half_length: float
    tilt_rad: float
    """Clockwise from vertical."""


class RayBuffers(NamedTuple):
    """Per-ray results and scratch buffers. One thread can reuse them for successive fits."""

    edge_distances: NDArray[np.float32]
    """From the bar's centre line to the edge."""
    edge_contrasts: NDArray[np.float32]
    """Brightness inside the edge minus brightness outside."""
    samples: NDArray[np.float32]
    """(sample, ray) brightness."""


@compiled()
def allocate_ray_buffers() -> RayBuffers:
    return RayBuffers(
        np.empty(_RAY_COUNT, np.float32),
        np.empty(_RAY_COUNT, np.float32),
        np.empty((_SAMPLES_PER_RAY, _RAY_COUNT), np.float32),
    )


@compiled(allocates=False, finite=True)
def fit_sides(
    image: Any, bar: Rectangle, search_radius: float, rays: RayBuffers
) -> tuple[Rectangle, float, float]:
    """Fit two parallel lines within `search_radius` of the long sides of `bar`.

    Returns:
        The fitted rectangle, its contrast, and its straightness from 0 to 1.
    """
    cos, sin = np.cos(bar.tilt_rad), np.sin(bar.tilt_rad)
    span = max(0.85 * bar.half_length - 1, 0.5 * bar.half_length)
    _cast_rays(image, bar, (cos, sin), _SIDE_POSITIONS, span, bar.half_width, search_radius, rays)
    left, right = _compute_edge_means(rays.edge_distances)
    slope = np.float32(0)
    for ray in range(_RAY_COUNT):
        slope += rays.edge_distances[ray] * _RAY_SIGNS[ray] * _SIDE_POSITIONS[ray]
    slope /= np.float32(_SIDE_POSITION_SUM_OF_SQUARES)
    half_width, shift = (left + right) / 2, (right - left) / 2
    left_contrast, right_contrast = _compute_edge_means(rays.edge_contrasts)
    contrast = min(left_contrast, right_contrast)
    straightness, tolerance = 0.0, 0.08 * half_width + 0.15
    for ray in range(_RAY_COUNT):
        offset = _RAY_SIGNS[ray] * (shift + slope * _SIDE_POSITIONS[ray])
        residual = rays.edge_distances[ray] - half_width - offset
        weight = min(max(rays.edge_contrasts[ray] / (0.6 * contrast + 1), 0), 1)
        straightness += weight / (1 + (residual / tolerance) ** 2) / _RAY_COUNT
    tilt_rad = bar.tilt_rad - np.arctan(slope / span)
    fitted = Rectangle(
        bar.x + shift * cos, bar.y + shift * sin, np.float64(half_width), bar.half_length, tilt_rad
    )
    return fitted, np.float64(contrast), straightness


@compiled(allocates=False, finite=True)
def fit_ends(
    image: Any, bar: Rectangle, search_radius: float, min_contrast: float, rays: RayBuffers
) -> tuple[Rectangle, int]:
    """Find edges above `min_contrast` within `search_radius` of the ends of `bar`.

    Returns:
        The fitted rectangle, and the number of ends found.
    """
    axis_x, axis_y = -np.sin(bar.tilt_rad), np.cos(bar.tilt_rad)
    axis = axis_x, axis_y
    _cast_rays(
        image, bar, axis, _END_POSITIONS, bar.half_width, bar.half_length, search_radius, rays
    )
    back_contrast, front_contrast = _compute_edge_means(rays.edge_contrasts)
    back_distance, front_distance = _compute_edge_means(rays.edge_distances)
    has_back, has_front = back_contrast > min_contrast, front_contrast > min_contrast
    back = back_distance if has_back else bar.half_length
    front = front_distance if has_front else bar.half_length
    shift = (front - back) / 2
    x, y = bar.x + shift * axis_x, bar.y + shift * axis_y
    return Rectangle(x, y, bar.half_width, (front + back) / 2, bar.tilt_rad), has_back + has_front


@compiled(allocates=False, finite=True)
def _cast_rays(
    image: Any,
    bar: Rectangle,
    direction: Any,
    positions: Any,
    span: float,
    expected_distance: float,
    search_radius: float,
    rays: RayBuffers,
) -> None:
    """Locate an edge on each ray, within `search_radius` of `expected_distance`.

    Rays run both ways along the unit vector `direction`. Their origins are `positions` * `span`
    from the centre of `bar`, perpendicular to `direction`.
    """
    x, y = np.float32(bar.x), np.float32(bar.y)
    dx, dy = np.float32(direction[0]), np.float32(direction[1])
    start = np.float32(max(expected_distance - search_radius, 0))
    spacing = np.float32((expected_distance + search_radius - start) / (_SAMPLES_PER_RAY - 1))
    lateral = load_vector(positions, 0, _RAY_COUNT) * span
    for sample in range(_SAMPLES_PER_RAY):
        axial = load_vector(_RAY_SIGNS, 0, _RAY_COUNT) * (start + np.float32(sample) * spacing)
        xs, ys = x + axial * dx - lateral * dy, y + axial * dy + lateral * dx
        store_vector(rays.samples, sample, sample_bilinear(image, xs, ys))
    inside = max(load_vector(rays.samples, 0, _RAY_COUNT), load_vector(rays.samples, 1, _RAY_COUNT))
    outside = load_vector(rays.samples, _SAMPLES_PER_RAY - 1, _RAY_COUNT)
    inverse_contrast, integral = 1 / max(inside - outside, 1), 0 * inside + 0.5
    for sample in range(1, _SAMPLES_PER_RAY - 1):
        normalized = (load_vector(rays.samples, sample, _RAY_COUNT) - outside) * inverse_contrast
        integral = integral + min(max(normalized, 0), 1)
    store_vector(rays.edge_distances, 0, start + integral * spacing)
    store_vector(rays.edge_contrasts, 0, inside - outside)


@compiled(inline="always")
def _compute_edge_means(values: Any) -> tuple[Any, Any]:
    """Return the mean of per-ray `values` for each of the two edges."""
    first_sum = second_sum = np.float32(0)
    for ray in range(_RAYS_PER_EDGE):
        first_sum += values[ray]
        second_sum += values[_RAYS_PER_EDGE + ray]
    return first_sum / np.float32(_RAYS_PER_EDGE), second_sum / np.float32(_RAYS_PER_EDGE)
