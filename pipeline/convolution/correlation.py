"""2-D cross-correlation with any kernel, computed row by row for cache locality.

The loops compute in the kernel's dtype: float64 for the reference functions, and float32 for the
detectors.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.maxima import (
    allocate_candidate_rows,
    find_candidate_positions,
    has_value_at_least,
    update_candidate_rows,
)
from pipeline.system.jit import compiled

_TAPS_PER_PASS = 9  # One pass along a row applies a complete 3x3 kernel.
_FLOAT32_EPSILON = 2.0**-23
# The columns of the tap offset table.
_TAP_ROW, _TAP_COLUMN = range(2)


@compiled()
def correlate(image: NDArray[Any], kernel: NDArray[Any], dilation: int) -> NDArray[Any]:
    """Compute the 2-D cross-correlation in "valid" mode, with taps `dilation` pixels apart.

    The result has the kernel's dtype. Each side is image side - (kernel side - 1) * `dilation`.
    """
    window = _create_window(image, kernel, dilation, False)
    row_count = image.shape[0] - (kernel.shape[0] - 1) * dilation
    column_count = image.shape[1] - (kernel.shape[1] - 1) * dilation
    response = np.empty((row_count, column_count), kernel.dtype)
    for row in range(row_count):
        _correlate_row(image, row, window, response[row])
    return response


@compiled()
def compute_max_correlation(image: NDArray[np.uint8], kernel: NDArray[np.float64]) -> float:
    """Return the maximum response. A float32 pass selects the rows to compute in float64."""
    norm = compute_l1_norm(kernel)
    if norm == 0:
        return 0.0
    approximate_kernel = np.empty(kernel.shape, np.float32)
    for tap in np.ndindex(kernel.shape):
        approximate_kernel[tap] = kernel[tap] / norm
    error_bound = 255 * (kernel.size + 2) * _FLOAT32_EPSILON
    exact_window = _create_window(image, kernel, 1, True)
    approximate_window = _create_window(image, approximate_kernel, 1, True)
    exact_row = np.empty(image.shape[1] - kernel.shape[1] + 1)
    approximate_row = np.empty(exact_row.size, np.float32)
    maximum = -np.inf
    for row in range(image.shape[0] - kernel.shape[0] + 1):
        _correlate_row(image, row, approximate_window, approximate_row)
        if has_value_at_least(approximate_row, np.float32(maximum / norm - error_bound)):
            _correlate_row(image, row, exact_window, exact_row)
            if has_value_at_least(exact_row, np.nextafter(maximum, np.inf)):
                maximum = _compute_max(exact_row)
    return maximum


@compiled()
def find_correlation_maxima(
    image: NDArray[Any], kernel: NDArray[Any], tolerance: float
) -> tuple[float, NDArray[np.int64]]:
    """Return the maximum response, and each (row, column) whose response is within `tolerance`.

    `image` and `kernel` must be finite.
    """
    window = _create_window(image, kernel, 1, True)
    row_count = image.shape[0] - kernel.shape[0] + 1
    line = np.empty(image.shape[1] - kernel.shape[1] + 1, kernel.dtype)
    candidates, maximum, candidate_count = allocate_candidate_rows(row_count, line), -np.inf, 0
    for row in range(row_count):
        _correlate_row(image, row, window, line)
        if has_value_at_least(line, maximum - tolerance):
            row_max = _compute_max(line)
            maximum, candidate_count = update_candidate_rows(
                candidates, candidate_count, row, line, row_max, maximum, tolerance
            )
    return maximum, find_candidate_positions(candidates, candidate_count, maximum - tolerance)


@compiled(inline="always")
def compute_l1_norm(kernel: Any) -> float:
    total = 0.0
    for weight in kernel.flat:
        total += abs(weight)
    return total


@compiled(inline="always")
def _compute_max(values: Any) -> float:
    maximum = -np.inf
    for value in values:
        maximum = max(maximum, value)
    return maximum


@compiled(inline="always")
def _create_window(image: Any, kernel: Any, dilation: int, skip_zero_weights: bool) -> Any:
    """Allocate the sliding-window state of `_correlate_row`.

    The ring buffer holds the image rows under the kernel, plus one row of zeros. The weights are
    padded to a multiple of `_TAPS_PER_PASS`. Padding taps read the zeros, because a zero weight
    times an infinite pixel would be NaN.
    """
    window_height = (kernel.shape[0] - 1) * dilation + 1
    ring_buffer = np.zeros((window_height + 1, image.shape[1]), kernel.dtype)
    taps = np.zeros((kernel.size + _TAPS_PER_PASS, 2), np.int64)
    weights = np.zeros(len(taps), kernel.dtype)
    tap_count = 0
    for row in range(kernel.shape[0]):
        for column in range(kernel.shape[1]):
            if kernel[row, column] != 0 or not skip_zero_weights:
                taps[tap_count, _TAP_ROW] = row * dilation
                taps[tap_count, _TAP_COLUMN] = column * dilation
                weights[tap_count] = kernel[row, column]
                tap_count += 1
    padded_count = max(-(-tap_count // _TAPS_PER_PASS), 1) * _TAPS_PER_PASS
    offsets, next_row = np.empty(padded_count, np.uint64), np.zeros(1, np.int64)
    return ring_buffer, taps[:tap_count], weights[:padded_count], offsets, next_row


@compiled(allocates=False, fastmath={"contract"})
def _correlate_row(image: Any, row: int, window: Any, out: Any) -> None:
    """Write one response row to `out`. `row` must increase between calls with the same `window`.

    Each image row is converted to the kernel's dtype once, when it enters the ring buffer.
    """
    ring_buffer, taps, weights, offsets, next_row = window
    window_height, width = ring_buffer.shape[0] - 1, ring_buffer.shape[1]
    for new_row in range(max(row, next_row[0]), row + window_height):
        source, line = image[new_row], ring_buffer[new_row % window_height]
        for x in range(width):
            line[x] = source[x]
    top_slot, next_row[0] = row % window_height, row + window_height
    offsets[len(taps) :] = window_height * width
    for tap in range(len(taps)):
        slot = top_slot + taps[tap, _TAP_ROW]
        wrapped_slot = slot - window_height if slot >= window_height else slot
        offsets[tap] = wrapped_slot * width + taps[tap, _TAP_COLUMN]
    flat = ring_buffer[0]  # Indexed as the whole buffer: compiled code has no bounds checks.
    for first_tap in range(0, weights.size, _TAPS_PER_PASS):
        o, w = _load_tap_group(offsets, first_tap), _load_tap_group(weights, first_tap)
        for x in range(np.uint64(out.size)):
            total = w[0] * flat[o[0] + x] + w[1] * flat[o[1] + x] + w[2] * flat[o[2] + x]
            total = total + w[3] * flat[o[3] + x] + w[4] * flat[o[4] + x] + w[5] * flat[o[5] + x]
            total = total + w[6] * flat[o[6] + x] + w[7] * flat[o[7] + x] + w[8] * flat[o[8] + x]
            out[x] = out[x] + total if first_tap else total


@compiled(inline="always")
def _load_tap_group(values: Any, start: int) -> Any:
    """Return `_TAPS_PER_PASS` values as a tuple, which the compiler holds in registers."""
    v = values[start:]
    return v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8]
