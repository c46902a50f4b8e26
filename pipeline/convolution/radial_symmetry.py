"""A radial symmetry transform: how well the gradients on a ring point toward its centre.

Gradients are normalized first, so a dim ball responds as strongly as a ceiling light.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.gradients import compute_gradient_x, compute_gradient_y
from pipeline.system.jit import compiled

RING_RADII_PX = (3.0, 3.9, 4.9)
"""Three radii per octave. The next octave continues with the equivalent of 6."""
RING_INDEX_MODULUS = 4
"""A response modulo this is the index in `RING_RADII_PX` of the ring that produced it."""

_GRADIENT_NORM = 31  # The length of a normalized gradient. The sum of four fits in int8.
MAX_RESPONSE = RING_INDEX_MODULUS * 24 * _GRADIENT_NORM
"""The response to a perfect disc."""

_SQRT_HALF_Q8 = 181  # sqrt(1/2), with 8 fractional bits.
_MARGIN_PX = 5
# The ring has four axes, 45 degrees apart. Each has two taps (x, y), and the two opposite taps.
_RIGHT, _DOWN_RIGHT, _DOWN, _DOWN_LEFT = range(4)
_AXIS_COUNT = 4
_TAP_X, _TAP_Y = range(2)
_ANGLES = np.radians(np.add.outer([0, 45, 90, 135], [-11.25, 11.25]))
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=-1)
_TAPS = np.rint(np.multiply.outer(RING_RADII_PX, _DIRECTIONS)).astype(np.int64)
# A plain integer index would promote the whole sum to int64.
_RING_INDICES = np.arange(len(RING_RADII_PX), dtype=np.int16)
_STRIP_ROW_COUNT = 16  # A strip's gradients stay in the L1 cache for all three rings.


@compiled()
def compute_radial_symmetry(image: NDArray[np.uint8], contrast_floor: float) -> NDArray[np.int16]:
    """Compute the maximum response over all ring radii at each pixel.

    Args:
        image: (height, width).
        contrast_floor: Edges below this contrast, in gray levels, are attenuated.

    Returns:
        (2, height, width + _MARGIN_PX): the maps for bright and for dark discs. The extra columns
        are on the right, and are zero.
    """
    height, width = image.shape
    stride = width + _MARGIN_PX
    # Each plane is zero-padded. Adjacent rows share their padding, so a strip is one flat range.
    planes = np.zeros((_AXIS_COUNT, (height + 2 * _MARGIN_PX + 1) * stride), np.int8)
    responses = np.zeros((2, height * stride), np.int16)
    _compute_normalized_gradients(image, contrast_floor, planes)
    for top in range(0, height, _STRIP_ROW_COUNT):
        strip = slice(top * stride, (top + _STRIP_ROW_COUNT) * stride)
        bright, dark = responses[0][strip], responses[1][strip]
        start = (top + _MARGIN_PX) * stride + _MARGIN_PX
        for ring in range(len(RING_RADII_PX)):
            _apply_ring(planes, start, stride, ring, bright, dark)
    maps = responses.reshape(2, height, stride)
    maps[:, :, width:] = 0
    return maps


@compiled(allocates=False)
def _apply_ring(planes: Any, start: int, stride: int, ring: int, bright: Any, dark: Any) -> None:
    taps = _TAPS[ring]
    right = _slice_at_taps(planes[_RIGHT], start, stride, taps[_RIGHT])
    down_right = _slice_at_taps(planes[_DOWN_RIGHT], start, stride, taps[_DOWN_RIGHT])
    down = _slice_at_taps(planes[_DOWN], start, stride, taps[_DOWN])
    down_left = _slice_at_taps(planes[_DOWN_LEFT], start, stride, taps[_DOWN_LEFT])
    for i in range(bright.size):
        first, second = _sum_inward_gradients(right, i), _sum_inward_gradients(down_right, i)
        third, fourth = _sum_inward_gradients(down, i), _sum_inward_gradients(down_left, i)
        # `+` promotes to int64, which LLVM narrows again only for a sum that is used once.
        total = np.add(np.add(np.int16(first), second), np.add(np.int16(third), fourth))
        # A line has no gradient along its own axis, so tripling the weakest axis rejects lines.
        inward = total + 2 * min(first, second, third, fourth)
        outward = total + 2 * max(first, second, third, fourth)
        bright[i] = max(bright[i], np.int16(_RING_INDICES[ring] + RING_INDEX_MODULUS * inward))
        dark[i] = max(dark[i], np.int16(_RING_INDICES[ring] - RING_INDEX_MODULUS * outward))


@compiled(inline="always")
def _slice_at_taps(plane: Any, start: int, stride: int, taps: Any) -> Any:
    """Return four views of `plane`, offset by the two opposite taps and then by the two `taps`."""
    first = taps[0, _TAP_Y] * stride + taps[0, _TAP_X]
    second = taps[1, _TAP_Y] * stride + taps[1, _TAP_X]
    return (
        plane[start - first :],
        plane[start - second :],
        plane[start + first :],
        plane[start + second :],
    )


@compiled(inline="always")
def _sum_inward_gradients(views: Any, i: int) -> Any:
    return np.int8(views[0][i] + views[1][i] - views[2][i] - views[3][i])


@compiled(finite=True)
def _compute_normalized_gradients(image: Any, contrast_floor: float, planes: Any) -> None:
    """Fill each plane with the component of the normalized Sobel gradient along its axis."""
    height, width = image.shape
    squared_floor = np.float32(max(4 * contrast_floor, 1) ** 2)
    gradient_x, gradient_y = np.zeros(width, np.int16), np.zeros(width, np.int16)
    for row in range(height):
        above, line, below = image[max(row - 1, 0)], image[row], image[min(row + 1, height - 1)]
        start = (row + _MARGIN_PX) * (width + _MARGIN_PX) + _MARGIN_PX + 1
        right, down = planes[_RIGHT, start:], planes[_DOWN, start:]
        for x in range(width - 2):  # A separate loop keeps this arithmetic in int16.
            gradient_x[x] = compute_gradient_x(above, line, below, x, 2)
            gradient_y[x] = compute_gradient_y(above, below, x, 2)
        # The two trailing zeros are written to the margin, and fill the last SIMD vector.
        for x in range(gradient_x.size):
            dx, dy = np.float32(gradient_x[x]), np.float32(gradient_y[x])
            # The 0.5 compensates for the truncation to an integer.
            scale = np.float32(_GRADIENT_NORM + 0.5) / np.sqrt(dx * dx + dy * dy + squared_floor)
            right[x], down[x] = np.int32(dx * scale), np.int32(dy * scale)
    right, down = planes[_RIGHT], planes[_DOWN]
    down_right, down_left = planes[_DOWN_RIGHT], planes[_DOWN_LEFT]
    for i in range(right.size):
        down_right[i] = (_SQRT_HALF_Q8 * np.int8(down[i] + right[i]) + 128) >> 8
        down_left[i] = (_SQRT_HALF_Q8 * np.int8(down[i] - right[i]) + 128) >> 8
