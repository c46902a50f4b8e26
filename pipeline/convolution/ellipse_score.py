"""The confidence that a fitted ellipse is the outline of a ball."""

from typing import Any

import numpy as np

from pipeline.convolution.ellipse_fit import (
    BASIS,
    COS_1,
    COS_2,
    RADIUS,
    RAY_COUNT,
    SIN_1,
    SIN_2,
    EllipseFit,
    compute_elongation,
    load_rays,
)
from pipeline.convolution.interpolation import is_inside_image, sample_bilinear
from pipeline.system.jit import compiled
from pipeline.system.simd import Vector, store_vector, sum_lanes

# An occluded ball shows only part of its outline, so the best arc outweighs the full outline.
_ARC_RAY_COUNT = 11
_ARC_WEIGHT = 0.7
_ELONGATION_PENALTY = 3.5
# Any small blob appears circular. At this radius and below, the score is at least squared.
_SMALL_RADIUS_PX = 8.0

# The rows of a scored fit's samples: the four neighbours of each outline point, and three rings.
INWARD, OUTWARD, _CLOCKWISE, _COUNTERCLOCKWISE, INNER_RING, MIDDLE_RING, OUTER_RING = range(7)
# Each row's point is a multiple of the radius, plus offsets along the normal and the tangent.
_SAMPLE_POINTS = np.array(
    [(1, -1, 0), (1, 1, 0), (1, 0, 1), (1, 0, -1), (0.35, 0, 0), (0.7, 0, 0), (1.35, 0, 0)],
    np.float32,
)


@compiled(allocates=False, finite=True)
def score_ellipse(
    image: Any, x: float, y: float, fit: EllipseFit, scale: float, contrast_floor: float
) -> tuple[float, float]:
    """Score `fit`, centred at (`x`, `y`). Its weights become each ray's support.

    Args:
        image: (height, width) uint8.
        scale: The size of one pixel of `image`, in pixels of the pyramid's base level.
        contrast_floor: The edge strength, in gray levels, at which a ray gives half support.

    Returns:
        A score from 0 to 1, and the disc's contrast with its background, in gray levels.
    """
    is_visible = _sample_outline(image, x, y, fit)
    samples, radius = fit.samples, fit.coefficients[RADIUS]
    # A ray supports the outline if its edge is on the outline and the gradient is normal to it.
    normal = max(fit.sign * (load_rays(samples, INWARD) - load_rays(samples, OUTWARD)), 0)
    tangential = 2 * (load_rays(samples, _CLOCKWISE) - load_rays(samples, _COUNTERCLOCKWISE))
    residual = load_rays(fit.measured_radii, 0) - load_rays(fit.fitted_radii, 0)
    residual = residual * (1 / (0.085 * radius + 0.14))
    squared_magnitude = normal * normal + tangential * tangential + contrast_floor**2
    support = is_visible * normal * normal / (squared_magnitude * (1 + residual * residual))
    store_vector(fit.is_visible, 0, is_visible)
    store_vector(fit.weights, 0, support)
    total_support, visible_count = sum_lanes(support), sum_lanes(is_visible)
    interior = 0.5 * (load_rays(samples, INNER_RING) + load_rays(samples, MIDDLE_RING))
    contrast_sum = sum_lanes(interior - load_rays(samples, OUTER_RING))
    # A ray outside the image counts as half an unsupported ray.
    mean_support = total_support / (0.5 * (visible_count + RAY_COUNT))
    arc_support = _compute_best_arc_support(fit.weights)
    quality = _ARC_WEIGHT * arc_support + (1 - _ARC_WEIGHT) * mean_support
    quality = max(quality - _ELONGATION_PENALTY * compute_elongation(fit.coefficients) ** 2, 0.0)
    score = quality ** (1 + _SMALL_RADIUS_PX / (radius * scale))
    # In a pile a ball is as bright as its surroundings, so only its edges have contrast.
    edge_contrast = sum_lanes(support * normal) / (total_support + np.float32(1))
    return score, float(max(fit.sign * contrast_sum / RAY_COUNT, edge_contrast))


@compiled(inline="always")
def _sample_outline(image: Any, x: float, y: float, fit: EllipseFit) -> Vector:
    """Fill `fit.samples`, and return whether each ray's outline point is inside the image."""
    coefficients = fit.coefficients
    cos, sin = load_rays(BASIS, COS_1), load_rays(BASIS, SIN_1)
    cos_2, sin_2 = load_rays(BASIS, COS_2), load_rays(BASIS, SIN_2)
    radius = coefficients[RADIUS] + coefficients[COS_2] * cos_2 + coefficients[SIN_2] * sin_2
    edge_x, edge_y = radius * cos, radius * sin
    # The tangent of the angle between the ellipse's normal and the ray.
    slope = 2 * (coefficients[SIN_2] * cos_2 - coefficients[COS_2] * sin_2) / radius
    offset_px = max(0.12 * coefficients[RADIUS], 0.8)
    dx, dy = (cos + slope * sin) * offset_px, (sin - slope * cos) * offset_px
    for row, (radial, normal, tangential) in enumerate(_SAMPLE_POINTS):
        sample_x = x + radial * edge_x + (normal * dx - tangential * dy)
        sample_y = y + radial * edge_y + (normal * dy + tangential * dx)
        store_vector(fit.samples, row, sample_bilinear(image, sample_x, sample_y))
    return is_inside_image(image.shape, x + edge_x, y + edge_y)


@compiled(inline="always")
def _compute_best_arc_support(support: Any) -> Any:
    """Return the maximum mean support of `_ARC_RAY_COUNT` consecutive rays."""
    total = np.float32(0)
    for ray in range(_ARC_RAY_COUNT):
        total += support[ray]
    max_total = total
    for ray in range(RAY_COUNT - 1):
        total += support[(ray + _ARC_RAY_COUNT) % RAY_COUNT] - support[ray]
        max_total = max(max_total, total)
    return max_total / _ARC_RAY_COUNT
