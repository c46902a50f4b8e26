"""Reading a quad's bits, as AprilTag 3 does (Krogius et al., 2019), so that margins agree with it.

A tag's black square is `cell_count` cells wide: a border of one cell, and the data bits. A code
holds those bits by rows, with the top left one highest, and 1 for white.
"""

import math
from typing import Any

import numpy as np

from pipeline.convolution.tags.quads import (
    Homography,
    compute_homography,
    interpolate_pixel,
    project_point,
)
from pipeline.system.jit import compiled

_SHARPENING = 0.25


@compiled(allocates=False)
def has_tag_contrast(image: Any, quad: Any, cell_count: int, min_contrast: int) -> bool:
    """A cheap test that rejects most quads: some of the data cells are lighter than the border."""
    homography = compute_homography(quad)
    border, brightest = 0.0, 0.0
    for u, v in ((-1.0, 0.0), (1.0, 0.0), (0.0, -1.0), (0.0, 1.0)):
        inset = 1 - 1 / cell_count
        border += interpolate_pixel(image, *project_point(homography, u * inset, v * inset)) / 4
    for row in range(4):
        for column in range(4):
            u, v = (2 * column - 3) / cell_count, (2 * row - 3) / cell_count
            brightest = max(brightest, interpolate_pixel(image, *project_point(homography, u, v)))
    return brightest - border > min_contrast / 2


@compiled(allocates=False)
def _fit_ring_plane(
    image: Any, homography: Homography, cell_count: int, radius: float
) -> tuple[float, float, float]:
    """Fit offset + a * u + b * v to the gray levels on the square of half side `radius`."""
    count = sum_u = sum_v = sum_uu = sum_vv = total = total_u = total_v = 0.0
    for cell in range(cell_count):
        along = (2 * cell + 1) / cell_count - 1
        for u, v in ((along, -radius), (along, radius), (-radius, along), (radius, along)):
            value = interpolate_pixel(image, *project_point(homography, u, v))
            if not math.isnan(value):
                count, sum_u, sum_v = count + 1, sum_u + u, sum_v + v
                sum_uu, sum_vv = sum_uu + u * u, sum_vv + v * v
                total, total_u, total_v = total + value, total_u + value * u, total_v + value * v
    slope_u = (count * total_u - sum_u * total) / (count * sum_uu - sum_u * sum_u)
    slope_v = (count * total_v - sum_v * total) / (count * sum_vv - sum_v * sum_v)
    return (total - slope_u * sum_u - slope_v * sum_v) / count, slope_u, slope_v


@compiled(allocates=False)
def read_code(image: Any, quad: Any, cell_count: int, cells: Any) -> tuple[int, float]:
    """Return the quad's code and decision margin, in gray levels.

    The margin is 0 if the quad has no light surround. `cells` is (cell_count, cell_count) scratch
    whose border is zero.
    """
    homography = compute_homography(quad)
    white = _fit_ring_plane(image, homography, cell_count, 1 + 1 / cell_count)
    black = _fit_ring_plane(image, homography, cell_count, 1 - 1 / cell_count)
    if not white[0] > black[0]:
        return 0, 0.0
    for row in range(1, cell_count - 1):
        for column in range(1, cell_count - 1):
            u, v = (2 * column + 1) / cell_count - 1, (2 * row + 1) / cell_count - 1
            threshold = white[0] + black[0] + u * (white[1] + black[1]) + v * (white[2] + black[2])
            value = interpolate_pixel(image, *project_point(homography, u, v))
            cells[row, column] = value - threshold / 2
    code, white_count, white_sum, black_sum = 0, 0, 0.0, 0.0
    for row in range(1, cell_count - 1):
        for column in range(1, cell_count - 1):
            neighbors = cells[row - 1, column] + cells[row + 1, column]
            neighbors += cells[row, column - 1] + cells[row, column + 1]
            value = cells[row, column] + _SHARPENING * (4 * cells[row, column] - neighbors)
            code = code << 1 | (value > 0)
            white_count += value > 0
            white_sum += max(value, 0.0)
            black_sum -= min(value, 0.0)
    black_count = (cell_count - 2) ** 2 - white_count
    return code, min(white_sum / (white_count + 1), black_sum / (black_count + 1))


@compiled(allocates=False)
def find_nearest_code(codes: Any, code: int) -> tuple[int, int]:
    """Return the index in `codes` (int64) of the nearest one, and its Hamming distance."""
    best = 1 << 62
    for index in range(len(codes)):
        bits = np.uint64(codes[index] ^ code)
        # LLVM compiles this sequence to a population count.
        bits -= bits >> np.uint64(1) & np.uint64(0x5555555555555555)
        pairs = np.uint64(0x3333333333333333)
        bits = (bits & pairs) + (bits >> np.uint64(2) & pairs)
        bits = bits + (bits >> np.uint64(4)) & np.uint64(0x0F0F0F0F0F0F0F0F)
        distance: Any = np.int64(bits * np.uint64(0x0101010101010101) >> np.uint64(56))
        best = min(best, distance << 32 | index)
    return best & 0xFFFFFFFF, best >> 32
