"""A blurred tag's gray levels and their derivatives, at pixels near its edges.

Tag coordinates u and v run from -1 to 1 across the black square. The samples are one float32 table
with a row for each parameter, and then the rows named here.
"""

from typing import Any

import numpy as np

from pipeline.convolution.tags.quads import compute_homography, project_point
from pipeline.system.jit import compiled

# The parameters: an update of the homography (8); the lens distortion, as the sides' curvature (4)
# and radial terms (2); the blur's half width in cells along u and v; and the gray level's terms: an
# offset, the blurred pattern m, m * (1 - m) for gamma, the background that blur carries across the
# white margin, and a gradient (2).
CURVATURE, RADIAL, BLUR, OFFSET, GAIN, GAMMA, BACKGROUND, GRADIENT = 8, 12, 14, 16, 17, 18, 19, 20
PARAMETER_COUNT = 22
RESIDUAL_ROW, VALUE_ROW, _NEIGHBORHOOD_ROW, ROW_COUNT = 22, 23, 24, 25
_U_ROW, _V_ROW = GRADIENT, GRADIENT + 1

SAMPLE_CAPACITY = 976
"""Above 6 samples on each of 144 edges, plus padding. Being constant lets the loops vectorize."""

# Across an edge, in half widths of the blur. The outer ones determine the gray levels.
_SAMPLE_OFFSETS = np.array([-0.15, 0.45, -1.0, 0.15, -0.45, 1.0])


@compiled(allocates=False)
def encode_neighborhoods(code: int, neighborhoods: Any) -> None:
    """Write the 4x4 cells around each vertex of the tag's grid as 16 bits, with 1 for white.

    `neighborhoods` is (cell_count + 3, cell_count + 3), and element (1, 1) is the black square's
    top left corner. Bit 4 * row + column is a cell. All that is outside the square counts as white.
    """
    cell_count = len(neighborhoods) - 3
    data_count = cell_count - 2
    for row in range(cell_count + 3):
        white_cells = -1 << 3 + cell_count | 7
        if row >= cell_count:
            white_cells = -1
        elif 0 < row <= data_count:
            for column in range(data_count):
                bit = code >> data_count * (data_count - row + 1) - 1 - column & 1
                white_cells |= bit << column + 4
        for column in range(cell_count + 3):
            above = neighborhoods[row - 1, column] if row else 0xFFFF
            neighborhoods[row, column] = above >> 4 | (white_cells >> column & 15) << 12


@compiled(allocates=False, forceinline=True)
def _compute_distortion(parameters: Any, u: float, v: float) -> tuple[float, float]:
    """A displacement in tag coordinates, which is zero at the corners."""
    bulge_u, bulge_v = 1 - u * u, 1 - v * v
    radial = parameters[RADIAL] * bulge_u + parameters[RADIAL + 1] * bulge_v
    return (
        parameters[CURVATURE] * bulge_u + parameters[CURVATURE + 1] * bulge_v + radial * u,
        parameters[CURVATURE + 2] * bulge_u + parameters[CURVATURE + 3] * bulge_v + radial * v,
    )


@compiled(allocates=False)
def sample_edges(image: Any, quad: Any, neighborhoods: Any, parameters: Any, samples: Any) -> int:
    """Pick pixels near each edge between a black and a white cell, and return their count."""
    cell_count = len(neighborhoods) - 3
    cell_size = 2 / cell_count
    homography = compute_homography(quad)
    a, b, c, d, e, f, g, h = homography
    count = 0
    for axis in range(2):
        spread = min(parameters[BLUR + axis], 0.6)
        for line in range(cell_count + 1):
            for cell in range(cell_count):
                # Bit 10 is the cell below and right of the vertex, 9 its left and 6 its upper one.
                bits = neighborhoods[(line + 1, cell + 1) if axis else (cell + 1, line + 1)]
                if not (bits >> 10 ^ bits >> (6 if axis else 9)) & 1:
                    continue
                across, along = line * cell_size - 1, (cell + 0.5) * cell_size - 1
                center = (along, across) if axis else (across, along)
                shift_u, shift_v = _compute_distortion(parameters, *center)
                for index in range(len(_SAMPLE_OFFSETS)):
                    across = (line + spread * _SAMPLE_OFFSETS[index]) * cell_size - 1
                    along = (cell + (index + 0.5) * (1 / len(_SAMPLE_OFFSETS))) * cell_size - 1
                    u, v = (along, across) if axis else (across, along)
                    x, y = project_point(homography, u - shift_u, v - shift_v)
                    x, y = np.rint(x), np.rint(y)
                    if not (0 <= x < image.shape[1] and 0 <= y < image.shape[0]):
                        continue
                    # The inverse homography gives the pixel centre's tag coordinates.
                    xu, xv, yu, yv = a - g * x, b - h * x, d - g * y, e - h * y
                    scale = 1 / (xu * yv - xv * yu)
                    u = ((x - c) * yv - (y - f) * xv) * scale + shift_u
                    v = ((y - f) * xu - (x - c) * yu) * scale + shift_v
                    if abs(u) < 1 + 0.9 * cell_size and abs(v) < 1 + 0.9 * cell_size:
                        _store_sample(neighborhoods, np.float32(u), np.float32(v), samples, count)
                        samples[VALUE_ROW, count] = image[np.uint64(int(y)), np.uint64(int(x))]
                        count += 1
    return count


@compiled(allocates=False, forceinline=True)
def _store_sample(neighborhoods: Any, u: Any, v: Any, samples: Any, index: int) -> None:
    half_count = np.float32((len(neighborhoods) - 3) / 2)
    column = np.uint64(int(np.rint(u * half_count) + half_count) + 1)
    row = np.uint64(int(np.rint(v * half_count) + half_count) + 1)
    samples[_U_ROW, index], samples[_V_ROW, index] = u, v
    samples[_NEIGHBORHOOD_ROW, index] = neighborhoods[row, column]


@compiled(allocates=False, finite=True, forceinline=True)
def _blur_step(t: Any) -> tuple[Any, Any]:
    """A unit step convolved with the biweight kernel of half width 1, and its derivative."""
    one = np.float32(1)
    t = min(max(t, -one), one)
    square = t * t
    series = np.float32(15 / 16) + square * (np.float32(-10 / 16) + square * np.float32(3 / 16))
    return np.float32(0.5) + t * series, np.float32(15 / 16) * (one - square) * (one - square)


@compiled(allocates=False, finite=True, forceinline=True)
def _blur_axis(position: Any, inverse_blur: Any) -> tuple[Any, Any, Any]:
    """Return the steps at the three nearest edges, and their derivatives by position and blur."""
    t1 = (position - np.rint(position)) * inverse_blur
    t0, t2 = t1 + inverse_blur, t1 - inverse_blur
    (s0, k0), (s1, k1), (s2, k2) = _blur_step(t0), _blur_step(t1), _blur_step(t2)
    return (s0, s1, s2), (k0, k1, k2), (-k0 * t0, -k1 * t1, -k2 * t2)


@compiled(allocates=False, forceinline=True)
def _sum_steps(c0: Any, c1: Any, c2: Any, c3: Any, steps: Any) -> Any:
    return (c1 - c0) * steps[0] + (c2 - c1) * steps[1] + (c3 - c2) * steps[2]


@compiled(allocates=False, forceinline=True)
def _blur_row(bits: Any, weights: Any) -> tuple[Any, Any, Any]:
    """Return a row of four cells' blurred value, and its derivatives by position and blur."""
    c0, c1 = np.float32(np.int32(bits & 1)), np.float32(np.int32(bits >> 1 & 1))
    c2, c3 = np.float32(np.int32(bits >> 2 & 1)), np.float32(np.int32(bits >> 3 & 1))
    steps, slopes, widths = weights
    value = c0 + _sum_steps(c0, c1, c2, c3, steps)
    return value, _sum_steps(c0, c1, c2, c3, slopes), _sum_steps(c0, c1, c2, c3, widths)


@compiled(allocates=False, finite=True)
def compute_jacobian(cell_count: int, parameters: Any, flat_samples: Any, count: int) -> None:
    """Fill each parameter's row. Those before `OFFSET` lack the factor of the gain."""
    inverse_u, inverse_v = np.float32(1 / parameters[BLUR]), np.float32(1 / parameters[BLUR + 1])
    gamma = np.float32(parameters[GAMMA] / parameters[GAIN] if parameters[GAIN] > 0 else 0)
    one, half_count = np.float32(1), np.float32(cell_count / 2)
    for i in range(min(count, SAMPLE_CAPACITY)):
        u, v = (
            flat_samples[_U_ROW * SAMPLE_CAPACITY + i],
            flat_samples[_V_ROW * SAMPLE_CAPACITY + i],
        )
        bits = np.int32(flat_samples[_NEIGHBORHOOD_ROW * SAMPLE_CAPACITY + i])
        weights = _blur_axis(u * half_count, inverse_u)
        steps, slopes, widths = _blur_axis(v * half_count, inverse_v)
        m0, du0, dw0 = _blur_row(bits, weights)
        m1, du1, dw1 = _blur_row(bits >> 4, weights)
        m2, du2, dw2 = _blur_row(bits >> 8, weights)
        m3, du3, dw3 = _blur_row(bits >> 12, weights)
        m = m0 + _sum_steps(m0, m1, m2, m3, steps)
        tone = one + gamma * (one - m - m)
        du = (du0 + _sum_steps(du0, du1, du2, du3, steps)) * tone * inverse_u * half_count
        dv = _sum_steps(m0, m1, m2, m3, slopes) * tone * inverse_v * half_count
        radial, bulge_u, bulge_v = du * u + dv * v, one - u * u, one - v * v
        _store_four(flat_samples, 0, i, du * u, du * v, du, dv * u)
        _store_four(flat_samples, 4, i, dv * v, dv, radial * u, radial * v)
        _store_four(flat_samples, 8, i, du * bulge_u, du * bulge_v, dv * bulge_u, dv * bulge_v)
        blur_u = (dw0 + _sum_steps(dw0, dw1, dw2, dw3, steps)) * tone
        blur_v = _sum_steps(m0, m1, m2, m3, widths) * tone
        _store_four(flat_samples, RADIAL, i, radial * bulge_u, radial * bulge_v, blur_u, blur_v)
        inside_u, _ = _blur_step((one + half_count * (one - abs(u))) * inverse_u)
        inside_v, _ = _blur_step((one + half_count * (one - abs(v))) * inverse_v)
        _store_four(flat_samples, OFFSET, i, one, m, m * (one - m), one - inside_u * inside_v)


@compiled(allocates=False, forceinline=True)
def _store_four(flat_samples: Any, row: int, index: int, a: Any, b: Any, c: Any, d: Any) -> None:
    flat_samples[row * SAMPLE_CAPACITY + index] = a
    flat_samples[(row + 1) * SAMPLE_CAPACITY + index] = b
    flat_samples[(row + 2) * SAMPLE_CAPACITY + index] = c
    flat_samples[(row + 3) * SAMPLE_CAPACITY + index] = d
