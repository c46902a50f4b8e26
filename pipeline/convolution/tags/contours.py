"""Tag candidates: the outer contours of dark regions that are close to quadrilaterals.

Contours are followed along the cracks between pixels, from seeds in every few rows. One is
abandoned as soon as it meets a flat tile or the frame's edge, or is far from convex.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.tags.quads import fit_quad
from pipeline.convolution.tags.threshold import DARK, FLAT, LIGHT
from pipeline.system.jit import compiled

MAX_CANDIDATES = 4096

# A contour may be this much longer than 1.5 times a convex one. That allows for noise, and for a
# small tag's broken border, which lets the contour into the data bits.
_LENGTH_ALLOWANCE_PX = 56
_STEPS_PER_CHECK = 12
_VISITED = 4
"""Set on a dark pixel whose left side has been followed."""
_LOW_BITS = np.uint64(0x0101010101010101)


@compiled()
def find_quads(labels: NDArray[np.uint8], min_side_px: int) -> NDArray[np.float64]:
    """Find the dark quadrilaterals that do not touch the image's border.

    Args:
        labels: from `binarize_image`. It is modified.
        min_side_px: the spacing of the seed rows. Anything lower may be missed.

    Returns:
        (quad_count, 4, 2) x and y in pixels, anticlockwise on the screen.
    """
    height, stride = labels.shape
    contour = np.empty((3, 6 * (stride + height) + 2 * _LENGTH_ALLOWANCE_PX), np.int32)
    quads = np.empty((MAX_CANDIDATES, 4, 2))
    count = _scan_seeds(labels.ravel(), labels.view(np.uint64), min_side_px, contour, quads)
    return quads[:count]


@compiled(allocates=False)
def _scan_seeds(labels: Any, words: Any, min_side_px: int, contour: Any, quads: Any) -> int:
    """Trace from each unvisited dark pixel whose left neighbour is light."""
    height, word_count = words.shape
    stride, count = 8 * word_count, 0
    for y in range(1 + min_side_px // 2, height - 1, min_side_px):
        previous = np.uint64(0)
        for word_index in range(word_count):
            word = words[y, word_index]
            shifted = word << np.uint64(8) | previous >> np.uint64(56)
            excluded = word >> np.uint64(2) | shifted | shifted >> np.uint64(1)
            seeds, previous = word & ~excluded & _LOW_BITS, word
            while seeds:
                lowest = seeds & ~(seeds - np.uint64(1))
                seeds ^= lowest
                # The multiplication counts the bytes below the lowest seed.
                offset = ((lowest - np.uint64(1)) & _LOW_BITS) * _LOW_BITS >> np.uint64(56)
                start = y * stride + 8 * word_index + np.int64(offset)
                length = _trace_contour(labels, stride, start, min_side_px, contour[0])
                if length >= 4 * min_side_px and count < len(quads):
                    xs, ys = contour[1, :length], contour[2, :length]
                    _unravel_indices(contour[0], stride, xs, ys)
                    count += fit_quad(xs, ys, quads[count])
    return count


@compiled(allocates=False)
def _trace_contour(labels: Any, stride: int, start: int, min_side_px: int, indices: Any) -> int:
    """Follow a contour with the dark side on the left, and write its dark pixels' flat indices.

    Returns their number, or 0 if the contour was abandoned. No left side of a pixel is followed
    twice, so the total time is linear in the image's size.
    """
    inverse_stride = 1 / stride
    start_y = int((start + 0.5) * inverse_stride)
    start_x = start - start_y * stride
    left, right, bottom = start_x, start_x, start_y
    index, forward, inward, length = start, stride, 1, 0
    while True:
        for _ in range(_STEPS_PER_CHECK):
            # Unsigned indices avoid numba's test for negative ones.
            label, mark = labels[np.uint64(index)], (forward == stride) * _VISITED
            if label & mark:
                return length if index == start else 0
            labels[np.uint64(index)] = label | mark
            indices[np.uint64(length)] = index
            length += 1
            ahead = labels[np.uint64(index + forward)]
            diagonal = labels[np.uint64(index + forward - inward)]
            if (ahead | diagonal) & FLAT:
                return 0
            # Dark pixels are 4-connected, so that a diagonal touch joins no tag to its background.
            if ahead == LIGHT:
                forward, inward = inward, -forward
            elif diagonal & DARK:
                index += forward - inward
                forward, inward = -inward, forward
            else:
                index += forward
        y = int((index + 0.5) * inverse_stride)
        x = index - y * stride
        left, right, bottom = min(left, x), max(right, x), max(bottom, y)
        # The length of a convex path that goes left, down, right and, once it has turned, up.
        convex_length = start_x - left + bottom - start_y + x - left
        if y < bottom:
            convex_length += 2 * (right - x) + bottom - y
        # A contour that rises further has been met from an earlier seed row.
        if y < start_y - min_side_px or length > 3 * convex_length // 2 + _LENGTH_ALLOWANCE_PX:
            return 0


@compiled(allocates=False)
def _unravel_indices(indices: Any, stride: int, xs: Any, ys: Any) -> None:
    inverse_stride = 1 / stride
    for i in range(len(xs)):
        row = np.int32((indices[i] + 0.5) * inverse_stride)
        xs[i], ys[i] = indices[i] - row * stride - 1, row - 1
