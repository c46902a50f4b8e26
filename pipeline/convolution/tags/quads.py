"""Quadrilaterals: fitting one to a contour and to the image's edges, and mapping points into it.

A quad is a (4, 2) float64 array of x and y in pixels, anticlockwise on the screen, with the top
left pixel's centre at (0, 0). Its corners are the images of (-1, 1), (1, 1), (1, -1) and (-1, -1).
"""

import math
from typing import Any

import numpy as np

from pipeline.system.jit import compiled

Homography = tuple[float, float, float, float, float, float, float, float]
"""A 3x3 matrix by rows, without its last element, which is 1."""

_MIN_AREA_PX = 30
_MIN_COMPACTNESS = 0.003
_MAX_POINT_COUNT = 128
_MIN_FILL_RATIO = 0.15
_MAX_FILL_RATIO = 1.35
_EDGE_SAMPLE_COUNT = 6
_PROFILE_STEP_COUNT = 8


@compiled(allocates=False)
def fit_quad(xs: Any, ys: Any, quad: Any) -> bool:
    """Write the largest quad inscribed in a contour's pixel centres. Return whether it fits."""
    count = len(xs)
    double_area = np.int32((xs[count - 1] + xs[0]) * (ys[count - 1] - ys[0]))
    for i in range(count - 1):
        double_area = np.int32(double_area + (xs[i] + xs[i + 1]) * (ys[i] - ys[i + 1]))
    area = double_area / 2
    if area < _MIN_COMPACTNESS * count * count:  # A hole's area is negative.
        return False
    stride = count // _MAX_POINT_COUNT + 1
    for i in range(count // stride):
        xs[i], ys[i] = xs[i * stride], ys[i * stride]
    xs, ys = xs[: count // stride], ys[: count // stride]
    # Coordinate ascent on the area, from a diagonal between two distant points.
    a = _find_farthest(xs, ys, 0)
    c = _find_farthest(xs, ys, a)
    b, d = _find_apex(xs, ys, a, c), _find_apex(xs, ys, c, a)
    for _ in range(2):
        diagonal = _find_apex(xs, ys, d, b), _find_apex(xs, ys, b, d)
        if diagonal[0] == a and diagonal[1] == c:
            break
        a, c = diagonal
        b, d = _find_apex(xs, ys, a, c), _find_apex(xs, ys, c, a)
    for corner, index in enumerate((a, b, c, d)):
        quad[corner, 0], quad[corner, 1] = xs[index], ys[index]
    quad_area = compute_area(quad)
    fits = _MIN_FILL_RATIO * quad_area < area < _MAX_FILL_RATIO * quad_area
    return bool(fits and quad_area >= _MIN_AREA_PX and is_convex(quad))


@compiled(allocates=False)
def _find_farthest(xs: Any, ys: Any, origin: int) -> int:
    best = 0  # The index is in the low bits, which makes the search a vectorizable maximum.
    for i in range(len(xs)):
        dx, dy = xs[i] - xs[origin], ys[i] - ys[origin]
        best = max(best, (dx * dx + dy * dy) << 20 | i)
    return best & 0xFFFFF


@compiled(allocates=False)
def _find_apex(xs: Any, ys: Any, start: int, end: int) -> int:
    """Return the point that lies farthest outside the chord from `start` to `end`."""
    dx, dy = xs[end] - xs[start], ys[end] - ys[start]
    best = -1 << 62
    for i in range(len(xs)):
        best = max(best, (dx * ys[i] - dy * xs[i]) << 20 | i)
    return best & 0xFFFFF


@compiled(allocates=False)
def compute_area(quad: Any) -> float:
    ax, ay = quad[2, 0] - quad[0, 0], quad[2, 1] - quad[0, 1]
    bx, by = quad[3, 0] - quad[1, 0], quad[3, 1] - quad[1, 1]
    return float(ay * bx - ax * by) / 2


@compiled(allocates=False)
def is_convex(quad: Any) -> bool:
    """False also for a clockwise or degenerate quad, and for NaN."""
    for i in range(4):
        before, after = (i + 3) & 3, (i + 1) & 3
        ax, ay = quad[i, 0] - quad[before, 0], quad[i, 1] - quad[before, 1]
        bx, by = quad[after, 0] - quad[i, 0], quad[after, 1] - quad[i, 1]
        if not ay * bx - ax * by > 0.1 * math.sqrt((ax * ax + ay * ay) * (bx * bx + by * by)):
            return False
    return True


@compiled(allocates=False)
def compute_homography(quad: Any) -> Homography:
    """Heckbert's closed form for the unit square, moved to the square from -1 to 1."""
    x0, x1, x2, x3 = quad[3, 0], quad[2, 0], quad[1, 0], quad[0, 0]
    y0, y1, y2, y3 = quad[3, 1], quad[2, 1], quad[1, 1], quad[0, 1]
    sum_x, sum_y = x0 - x1 + x2 - x3, y0 - y1 + y2 - y3
    determinant = (x1 - x2) * (y3 - y2) - (x3 - x2) * (y1 - y2)
    g = (sum_x * (y3 - y2) - (x3 - x2) * sum_y) / determinant
    h = ((x1 - x2) * sum_y - sum_x * (y1 - y2)) / determinant
    a, b, d, e = x1 - x0 + g * x1, x3 - x0 + h * x3, y1 - y0 + g * y1, y3 - y0 + h * y3
    scale = 1 / (g + h + 2)
    center_x, center_y = (a + b + 2 * x0) * scale, (d + e + 2 * y0) * scale
    return a * scale, b * scale, center_x, d * scale, e * scale, center_y, g * scale, h * scale


@compiled(allocates=False)
def project_point(homography: Homography, u: float, v: float) -> tuple[float, float]:
    a, b, c, d, e, f, g, h = homography
    scale = 1 / (g * u + h * v + 1)
    return (a * u + b * v + c) * scale, (d * u + e * v + f) * scale


@compiled(allocates=False)
def interpolate_pixel(image: Any, x: float, y: float) -> float:
    """Bilinear interpolation. Returns NaN outside the image."""
    if not (0 <= x < image.shape[1] - 1 and 0 <= y < image.shape[0] - 1):
        return math.nan
    left, top = np.uint64(int(x)), np.uint64(int(y))
    right, bottom = left + np.uint64(1), top + np.uint64(1)
    right_weight, bottom_weight = x - int(x), y - int(y)
    upper = image[top, left] * (1 - right_weight) + image[top, right] * right_weight
    lower = image[bottom, left] * (1 - right_weight) + image[bottom, right] * right_weight
    return float(upper + bottom_weight * (lower - upper))


@compiled(allocates=False)
def snap_to_edges(image: Any, quad: Any, cell_count: int, lines: Any) -> bool:
    """Move each side, in place, to the centroid of the dark-to-light gradient across it.

    Blur rounds a contour's corners, so the inscribed quad is too small. `cell_count` is the side of
    the tag's black square, and `lines` is (4, 4) scratch. Returns whether the result is convex.
    """
    area = compute_area(quad)
    for side in range(4):
        x, y = quad[side, 0], quad[side, 1]
        dx, dy = quad[(side + 1) & 3, 0] - x, quad[(side + 1) & 3, 1] - y
        length = math.sqrt(dx * dx + dy * dy)
        step = (1.5 + 0.3 * area / length / cell_count) * 2 / _PROFILE_STEP_COUNT
        normal_x, normal_y = -dy / length * step, dx / length * step
        total = sum_t = sum_tt = sum_offset = sum_t_offset = 0.0
        for sample in range(_EDGE_SAMPLE_COUNT):
            t = (sample + 1) / (_EDGE_SAMPLE_COUNT + 1)
            previous = math.nan
            for index in range(_PROFILE_STEP_COUNT + 1):
                offset = index - _PROFILE_STEP_COUNT / 2 + 1
                value = interpolate_pixel(
                    image, x + t * dx + offset * normal_x, y + t * dy + offset * normal_y
                )
                gradient = value - previous if value > previous else 0.0
                weight, previous = gradient * gradient, value
                total += weight
                sum_t += weight * t
                sum_tt += weight * t * t
                sum_offset += weight * (offset - 0.5)
                sum_t_offset += weight * t * (offset - 0.5)
        slope = (total * sum_t_offset - sum_t * sum_offset) / (total * sum_tt - sum_t * sum_t)
        intercept = (sum_offset - slope * sum_t) / total
        lines[side, 0], lines[side, 1] = x + intercept * normal_x, y + intercept * normal_y
        lines[side, 2], lines[side, 3] = dx + slope * normal_x, dy + slope * normal_y
    for side in range(4):
        first, second = lines[(side + 3) & 3], lines[side]
        along = (second[0] - first[0]) * second[3] - (second[1] - first[1]) * second[2]
        along /= first[2] * second[3] - first[3] * second[2]
        quad[side, 0], quad[side, 1] = first[0] + along * first[2], first[1] + along * first[3]
    return is_convex(quad)
