"""Multi-scale correlation with one 3x3 kernel, by dilated correlation on a smoothed pyramid."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.correlation import correlate
from pipeline.convolution.noise import estimate_correlated_noise
from pipeline.convolution.peaks import PEAK_SCORE, PEAK_X, PEAK_Y, find_local_maxima
from pipeline.convolution.prefilter import apply_prefilter
from pipeline.convolution.pyramid import GrayImage, build_pyramid, scale_coordinate
from pipeline.system.jit import as_readonly_contiguous, compiled

_DILATIONS = (2, 3)  # The next octave continues with the equivalent of 4 and 6.
_MIN_IMAGE_SIDE_PX = 4
_MIN_CONTRAST = 8.0
_MIN_CONTRAST_TO_NOISE = 6.0


class ScaleLevel(NamedTuple):
    """The kernel's input at one scale."""

    pixels: GrayImage
    """Smoothed, and padded by `dilation` replicated pixels so that every pixel has a response."""
    downsample_factor: float
    """The size of one of these pixels, in pixels of the input image."""
    dilation: int
    min_contrast: float

    @property
    def tap_spacing_px(self) -> float:
        """The distance between kernel taps, in pixels of the input image."""
        return self.downsample_factor * self.dilation

    def extract_patch(self, x: float, y: float) -> GrayImage:
        """Return the 3x3 pixels under the kernel, centred at (`x`, `y`) of the input image."""
        height, width = (side - 2 * self.dilation for side in self.pixels.shape)
        top = min(max(int((y + 0.5) / self.downsample_factor), 0), height - 1)
        left = min(max(int((x + 0.5) / self.downsample_factor), 0), width - 1)
        return self.pixels[top :: self.dilation, left :: self.dilation][:3, :3]


def build_scale_levels(
    image: GrayImage, min_tap_spacing_px: float = 0, max_tap_spacing_px: float = np.inf
) -> list[ScaleLevel]:
    """Return the levels whose tap spacing is within the limits, in order of increasing spacing."""
    pyramid = build_pyramid(image, _MIN_IMAGE_SIDE_PX)
    noise_std, levels = estimate_correlated_noise(pyramid[0]), []
    for octave, pixels in enumerate(pyramid):
        factor = 2.0**octave
        dilations = [
            dilation
            for dilation in _DILATIONS
            if min_tap_spacing_px <= dilation * factor <= max_tap_spacing_px
        ]
        if not dilations:
            continue
        smoothed = apply_prefilter(pixels, "blur")
        min_contrast = max(_MIN_CONTRAST, _MIN_CONTRAST_TO_NOISE * noise_std / factor)
        for dilation in dilations:
            padded = as_readonly_contiguous(_pad_replicate(smoothed, dilation), np.uint8)
            levels.append(ScaleLevel(padded, factor, dilation, min_contrast))
    return levels


@compiled()
def find_level_peaks(
    pixels: GrayImage,
    downsample_factor: float,
    dilation: int,
    min_contrast: float,
    kernel: Any,
    threshold: float,
) -> NDArray[np.float64]:
    """Return a peak table for one unpacked `ScaleLevel`, in pixels of the input image."""
    peaks = find_local_maxima(correlate(pixels, kernel, dilation), threshold)
    unpadded, peak_count = pixels[dilation:-dilation, dilation:-dilation], 0
    for peak in peaks:
        x, y = peak[PEAK_X], peak[PEAK_Y]
        if _has_curvature(unpadded, round(x), round(y), dilation, min_contrast):
            peaks[peak_count, PEAK_X] = scale_coordinate(x, downsample_factor)
            peaks[peak_count, PEAK_Y] = scale_coordinate(y, downsample_factor)
            peaks[peak_count, PEAK_SCORE] = peak[PEAK_SCORE]
            peak_count += 1
    return peaks[:peak_count]


@compiled(inline="always")
def _has_curvature(image: Any, x: int, y: int, dilation: int, min_contrast: float) -> bool:
    """Reject uniform regions and linear ramps, to which some kernels also respond."""
    height, width = image.shape
    dx, dy = min(dilation, (width - 1) // 2), min(dilation, (height - 1) // 2)
    x, y = min(max(x, dx), width - 1 - dx), min(max(y, dy), height - 1 - dy)
    for step_x, step_y in ((dx, 0), (0, dy), (dx, dy), (dx, -dy)):
        before, after = float(image[y - step_y, x - step_x]), float(image[y + step_y, x + step_x])
        if abs(image[y, x] - (before + after) / 2) > min_contrast + 0.1 * abs(after - before):
            return True
    return False


@compiled()
def _pad_replicate(image: GrayImage, margin: int) -> GrayImage:
    height, width = image.shape
    padded = np.empty((height + 2 * margin, width + 2 * margin), np.uint8)
    for row in range(len(padded)):
        source, interior = image[min(max(row - margin, 0), height - 1)], padded[row, margin:]
        for x in range(width):
            interior[x] = source[x]
        for x in range(margin):
            padded[row, x], interior[width + x] = source[0], source[width - 1]
    return padded
