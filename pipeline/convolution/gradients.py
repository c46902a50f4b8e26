"""The Sobel and Prewitt operators on uint8 images, in int16 arithmetic.

`centre_weight` is the weight of the kernel's middle row: 1 for Prewitt and 2 for Sobel.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.maxima import (
    allocate_candidate_rows,
    find_candidate_positions,
    update_candidate_rows,
)
from pipeline.system.jit import compiled

MAX_CENTRE_WEIGHT = (2**15 - 1) // 255 - 2
"""The maximum `centre_weight` at which a response fits in int16."""
_BLOCK_SIZE = 64


@compiled(inline="always")
def compute_gradient_x(above: Any, line: Any, below: Any, x: Any, centre_weight: Any) -> Any:
    """Return the horizontal gradient of the 3x3 patch whose left column is `x`."""
    outer = above[x + 2] - above[x] + below[x + 2] - below[x]
    return np.int16(outer + centre_weight * (line[x + 2] - line[x]))


@compiled(inline="always")
def compute_gradient_y(above: Any, below: Any, x: Any, centre_weight: Any) -> Any:
    """Return the vertical gradient of the 3x3 patch whose left column is `x`."""
    outer = below[x] - above[x] + below[x + 2] - above[x + 2]
    return np.int16(outer + centre_weight * (below[x + 1] - above[x + 1]))


@compiled()
def compute_gradients(image: NDArray[np.uint8], centre_weight: int) -> NDArray[np.int16]:
    """Return the x and y gradients of an image of at least 3x3, with shape (2, height, width).

    Border pixels replicate the gradients of their neighbours.
    """
    height, width = image.shape
    gradients = np.empty((2, height, width), np.int16)
    weight = np.int16(centre_weight)
    for row in range(height):
        centre_row = min(max(row, 1), height - 2)
        above, line, below = image[centre_row - 1], image[centre_row], image[centre_row + 1]
        gradient_x, gradient_y = gradients[0, row], gradients[1, row]
        for x in range(width - 2):
            gradient_x[x + 1] = compute_gradient_x(above, line, below, x, weight)
            gradient_y[x + 1] = compute_gradient_y(above, below, x, weight)
        gradient_x[0], gradient_x[-1] = gradient_x[1], gradient_x[-2]
        gradient_y[0], gradient_y[-1] = gradient_y[1], gradient_y[-2]
    return gradients


@compiled()
def find_gradient_maxima(image: NDArray[np.uint8], centre_weight: int) -> NDArray[np.int64]:
    """Return the (row, column) of each global maximum of the convolution with the x kernel.

    Convolution flips the kernel, so the response is the negated x gradient.
    """
    responses = np.empty(image.shape[1] - 2, np.int16)
    candidates = allocate_candidate_rows(len(image) - 2, responses)
    maximum, candidate_count = _scan_rows(
        image, np.int16(centre_weight), np.empty(len(image), np.int16), responses, candidates
    )
    return find_candidate_positions(candidates, candidate_count, maximum)


@compiled(allocates=False)
def _scan_rows(image: Any, centre_weight: Any, bounds: Any, responses: Any, candidates: Any) -> Any:
    """Branch and bound: an upper bound on each row's response prunes most rows of a real frame."""
    row_count = len(image) - 2
    for row in range(len(image)):
        bounds[row] = _compute_max_difference(image[row])
    seed_row = 0
    for row in range(row_count):
        centre_bound = (
            centre_weight * bounds[row + 1] if centre_weight >= 0 else -centre_weight * 255
        )
        bounds[row] += centre_bound + bounds[row + 2]
        seed_row = row if bounds[row] > bounds[seed_row] else seed_row
    maximum, candidate_count = _convolve_row(image, seed_row, centre_weight, responses), 0
    for row in range(row_count):
        if bounds[row] >= maximum:
            row_max = _convolve_row(image, row, centre_weight, responses)
            maximum, candidate_count = update_candidate_rows(
                candidates, candidate_count, row, responses, row_max, maximum, 0
            )
    return maximum, candidate_count


@compiled(inline="always")
def _compute_max_difference(line: Any) -> Any:
    """Return the maximum of line[x] - line[x + 2], clamped at 0 so that it fits in uint8."""
    count = line.size - 2
    maximum = np.uint8(0)
    for x in range(_round_down_to_blocks(count)):
        maximum = max(maximum, np.uint8(max(line[x], line[x + 2]) - line[x + 2]))
    if count >= _BLOCK_SIZE:
        tail = line[count - _BLOCK_SIZE :]
        for x in range(_BLOCK_SIZE):
            maximum = max(maximum, np.uint8(max(tail[x], tail[x + 2]) - tail[x + 2]))
    return maximum


@compiled(allocates=False)
def _convolve_row(image: Any, row: int, centre_weight: Any, responses: Any) -> Any:
    """Fill `responses`, and return their maximum."""
    count = _round_down_to_blocks(responses.size)
    maximum = _convolve_span(image, row, 0, count, centre_weight, responses)
    if responses.size >= _BLOCK_SIZE:
        start = responses.size - _BLOCK_SIZE
        tail_max = _convolve_span(image, row, start, _BLOCK_SIZE, centre_weight, responses)
        maximum = max(maximum, tail_max)
    return maximum


@compiled(inline="always")
def _convolve_span(
    image: Any, row: int, start: int, count: int, centre_weight: Any, responses: Any
) -> Any:
    above, line, below = image[row, start:], image[row + 1, start:], image[row + 2, start:]
    out, maximum = responses[start:], np.int16(-(2**15))
    for x in range(count):
        response = np.int16(-compute_gradient_x(above, line, below, x, centre_weight))
        out[x], maximum = response, max(maximum, response)
    return maximum


@compiled(inline="always")
def _round_down_to_blocks(count: int) -> int:
    """Callers process the remainder as one overlapping block, to avoid a slow scalar loop tail."""
    return count if count < _BLOCK_SIZE else count // _BLOCK_SIZE * _BLOCK_SIZE
