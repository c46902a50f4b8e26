"""Robust estimates of image noise, from which the detectors derive their contrast thresholds.

Both estimates are standard deviations in gray levels, and are invariant to linear illumination
gradients.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.system.jit import compiled

_SAMPLE_COUNT = 1000
_MAX_DIFFERENCE = 2 * 255
# Quantiles of the absolute value of Gaussian noise, and their values in standard deviations.
_LOW_QUANTILE, _LOW_Z_SCORE = 0.4, 0.524
_HIGH_QUANTILE, _HIGH_Z_SCORE = 0.85, 1.44


def estimate_noise(image: NDArray[np.uint8]) -> float:
    """Estimate noise from the smoothest regions, which exist even in a frame full of targets."""
    # The offset is 2 because JPEG compression and demosaicing correlate adjacent pixels.
    low_estimate, _ = _estimate_standard_deviations(image, 2)
    return low_estimate


def estimate_correlated_noise(image: NDArray[Any]) -> float:
    """Estimate noise conservatively, where smoothing or JPEG blocks have correlated it."""
    low_estimate, high_estimate = _estimate_standard_deviations(image, 4)
    return min(high_estimate, 2 * low_estimate + 1)  # Targets also raise the high estimate.


@compiled()
def _estimate_standard_deviations(image: Any, offset_px: int) -> tuple[float, float]:
    """Estimate noise from the low and the high quantile of the mixed second difference.

    That difference combines the four corners of a square of side `offset_px`, so its standard
    deviation is twice the noise's.
    """
    height, width = image.shape
    step = max(1, int(np.sqrt(height * width / _SAMPLE_COUNT)))
    histogram = np.zeros(_MAX_DIFFERENCE + 1, np.int32)
    sample_count = 0
    for y in range(0, height - offset_px, step):
        for x in range(y // step % step, width - offset_px, step):
            right, bottom = x + offset_px, y + offset_px
            upper = np.float64(image[y, x]) - np.float64(image[y, right])
            lower = np.float64(image[bottom, x]) - np.float64(image[bottom, right])
            histogram[min(int(abs(upper - lower) + 0.5), _MAX_DIFFERENCE)] += 1
            sample_count += 1
    low = _find_value_at_rank(histogram, _LOW_QUANTILE * sample_count)
    high = _find_value_at_rank(histogram, _HIGH_QUANTILE * sample_count)
    return low / (2 * _LOW_Z_SCORE), high / (2 * _HIGH_Z_SCORE)


@compiled(inline="always")
def _find_value_at_rank(histogram: Any, rank: float) -> int:
    value, cumulative_count = 0, histogram[0]
    while cumulative_count < rank:
        value += 1
        cumulative_count += histogram[value]
    return value
