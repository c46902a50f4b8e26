"""Conversion of RGB images to one channel: hue similarity, or an HSV range mask."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.system.jit import compiled

HUE_PERIOD = 180
"""Hue is in units of 2 degrees, as in OpenCV, PhotonVision and Limelight."""

# The rows and columns of the `limits` of `threshold_hsv`.
_HUE, _SATURATION, _VALUE = range(3)
_MIN, _MAX = range(2)

# Similarity is 0 at atan(1 / _HUE_SELECTIVITY) beyond the hue tolerance: 34 degrees.
_HUE_SELECTIVITY = 1.5
# Added to the brightness before dividing by it, because the chroma of dark pixels is mostly noise.
_BRIGHTNESS_OFFSET = 128.0
# Chroma up to this many levels is ignored: it can come from the lighting or the white balance.
_CHROMA_DEADBAND = 20.0
# Shading has a weight of 1 at this fraction of the reference colour's luma. The offset keeps a
# ball's unlit side distinct from the floor.
_TYPICAL_EXPOSURE, _LUMA_OFFSET = 0.85, 30.0
_MAX_MONOCHROME_CHROMA = 3
# The smallest disc that `blob` detects always crosses a sampled row.
_SAMPLED_ROW_STEP, _BLOCK_WIDTH, _MIN_ACTIVE_LEVEL = 4, 64, 6


@compiled(finite=True)
def compute_hue_similarity(
    rgb: NDArray[np.uint8], red: int, green: int, blue: int, tolerance_deg: int
) -> NDArray[np.uint8]:
    """Measure each pixel's similarity to the hue of the reference colour (`red`, `green`, `blue`).

    Similarity follows saturation, not brightness, so a ball's shaded and lit sides are similar.

    Args:
        rgb: (height, width, 3), contiguous.
        tolerance_deg: Hues this close to the reference's count as equal to it.

    Returns:
        (height, width), from 0 for gray and other hues, up to 255.
    """
    hue = _compute_hue_sector(red, green, blue, tolerance_deg)
    similarity = np.empty(rgb.shape[:2], np.uint8)
    source, out = rgb.reshape(-1), similarity.reshape(-1)
    for i in range(out.size):
        r, g, b = _read_rgb(source, i)
        out[i] = np.int32(_compute_similarity(r, g, b, hue))
    return similarity


@compiled(finite=True)
def compute_shaded_similarity(
    rgb: NDArray[np.uint8], red: int, green: int, blue: int, tolerance_deg: int
) -> NDArray[np.uint8]:
    """`compute_hue_similarity`, weighted by luma relative to the reference colour's.

    Touching balls have one hue, so only their shading separates them.
    """
    hue = _compute_hue_sector(red, green, blue, tolerance_deg)
    reference_luma = _compute_luma(np.float32(red), np.float32(green), np.float32(blue))
    gain = np.float32(1) / (
        np.float32(_TYPICAL_EXPOSURE) * reference_luma + np.float32(_LUMA_OFFSET)
    )
    height, width, _ = rgb.shape
    similarity, source = np.zeros((height, width), np.uint8), rgb.reshape(height, 3 * width)
    # Few pixels have the hue. Sampled rows are always converted, and the rows between two of them
    # only in the blocks where either has the hue.
    previous_row, was_active = -1, np.ones(width // _BLOCK_WIDTH + 1, np.bool_)
    while previous_row < height - 1:
        row = min(previous_row + _SAMPLED_ROW_STEP, height - 1)
        _shade_pixels(source[row], hue, gain, similarity[row])
        for block in range(len(was_active)):
            start, end, maximum = block * _BLOCK_WIDTH, (block + 1) * _BLOCK_WIDTH, np.uint8(0)
            values = similarity[row, max(start - 2, 0) : end + 2]
            for x in range(values.size):
                maximum = max(maximum, values[x])
            if maximum >= _MIN_ACTIVE_LEVEL or was_active[block]:
                for y in range(previous_row + 1, row):
                    _shade_pixels(source[y, 3 * start :], hue, gain, similarity[y, start:end])
            was_active[block] = maximum >= _MIN_ACTIVE_LEVEL
        previous_row = row
    return similarity


@compiled(allocates=False, finite=True)
def _shade_pixels(source: Any, hue: tuple[Any, Any], gain: Any, out: Any) -> None:
    for i in range(out.size):
        r, g, b = _read_rgb(source, i)
        shading = (_compute_luma(r, g, b) + np.float32(_LUMA_OFFSET)) * gain
        out[i] = np.int32(min(_compute_similarity(r, g, b, hue) * shading, np.float32(255)))


@compiled()
def is_monochrome(rgb: NDArray[np.uint8]) -> bool:
    """Return whether contiguous `rgb` has no chroma at all, not even a colour sensor's noise."""
    rows = rgb.reshape(len(rgb), -1)
    # Adjacent bytes are compared, which vectorizes. The mask excludes those of different pixels.
    mask = np.full(rows.shape[1] - 1, 255, np.uint8)
    mask[2::3] = 0
    for index in range(0, len(rows), 2):
        row, max_chroma = rows[index], np.uint8(0)
        for i in range(len(mask)):
            difference = np.uint8(max(row[i], row[i + 1]) - min(row[i], row[i + 1]))
            max_chroma = max(max_chroma, np.uint8(difference & mask[i]))
        if max_chroma > _MAX_MONOCHROME_CHROMA:
            return False
    return True


@compiled()
def extract_green(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the green channel of contiguous `rgb`, several times as fast as numpy copies it."""
    green = np.empty(rgb.shape[:2], np.uint8)
    source, out = rgb.reshape(-1), green.reshape(-1)
    for i in range(out.size):
        out[i] = source[3 * i + 1]
    return green


@compiled(finite=True)
def threshold_hsv(rgb: NDArray[np.uint8], limits: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Mask the pixels whose rounded hue, saturation and value are within `limits`.

    Args:
        rgb: (height, width, 3), contiguous.
        limits: (3, 2) inclusive minimum and maximum of hue, saturation and value, on OpenCV's
            scales. A hue range whose minimum exceeds its maximum wraps through red.

    Returns:
        (height, width) of 0 and 1.
    """
    half, period = np.float32(0.5), np.float32(HUE_PERIOD)
    min_hue = limits[_HUE, _MIN] - half
    hue_span = limits[_HUE, _MAX] - limits[_HUE, _MIN] + np.float32(1)
    if hue_span <= 0:
        hue_span += period
    min_saturation = limits[_SATURATION, _MIN] - half
    max_saturation = limits[_SATURATION, _MAX] + half
    min_value, max_value = limits[_VALUE, _MIN], limits[_VALUE, _MAX]
    mask = np.empty(rgb.shape[:2], np.uint8)
    source, out = rgb.reshape(-1), mask.reshape(-1)
    for i in range(out.size):
        r, g, b = _read_rgb(source, i)
        value = max(r, g, b)
        chroma = value - min(r, g, b)
        # Each comparison is multiplied through by its divisor. The products are exact.
        hue_divisor = max(chroma, np.float32(1))
        hue_offset = _compute_scaled_hue(r, g, b, value, chroma) - min_hue * hue_divisor
        hue_offset += period * hue_divisor if hue_offset < 0 else np.float32(0)
        hue_offset += period * hue_divisor if hue_offset < 0 else np.float32(0)
        scaled_saturation, saturation_divisor = np.float32(255) * chroma, max(value, np.float32(1))
        out[i] = (
            (hue_offset < hue_span * hue_divisor)
            & (scaled_saturation >= min_saturation * saturation_divisor)
            & (scaled_saturation < max_saturation * saturation_divisor)
            & (value >= min_value)
            & (value <= max_value)
        )
    return mask


@compiled(inline="always")
def _read_rgb(flat_rgb: Any, pixel_index: int) -> tuple[Any, Any, Any]:
    return (
        np.float32(flat_rgb[3 * pixel_index]),
        np.float32(flat_rgb[3 * pixel_index + 1]),
        np.float32(flat_rgb[3 * pixel_index + 2]),
    )


@compiled(inline="always")
def _compute_hue_sector(red: int, green: int, blue: int, tolerance_deg: int) -> tuple[Any, ...]:
    """Return the hue's unit vector, and the cosine and sine of the tolerance."""
    hue_a, hue_b = _compute_chroma(np.float32(red), np.float32(green), np.float32(blue))
    norm, angle = np.float32(np.hypot(hue_a, hue_b)), np.radians(tolerance_deg)
    return hue_a / norm, hue_b / norm, np.float32(np.cos(angle)), np.float32(np.sin(angle))


@compiled(inline="always")
def _compute_similarity(r: Any, g: Any, b: Any, hue: tuple[Any, ...]) -> Any:
    hue_a, hue_b, cos, sin = hue
    chroma_a, chroma_b = _compute_chroma(r, g, b)
    x, y = chroma_a * hue_a + chroma_b * hue_b, abs(chroma_a * hue_b - chroma_b * hue_a)
    # Relative to the nearer edge of the sector. `orthogonal` is negative inside it.
    parallel, orthogonal = x * cos + y * sin, y * cos - x * sin
    outside_chroma = parallel - np.float32(_HUE_SELECTIVITY) * orthogonal
    inside_chroma = np.sqrt(x * x + y * y)
    chroma = (inside_chroma if orthogonal < 0 else outside_chroma) - np.float32(_CHROMA_DEADBAND)
    saturation = chroma / (max(r, g, b) + np.float32(_BRIGHTNESS_OFFSET))
    return max(saturation, np.float32(0)) * np.float32(255 + _BRIGHTNESS_OFFSET)


@compiled(inline="always")
def _compute_luma(r: Any, g: Any, b: Any) -> Any:
    return np.float32(0.3) * r + np.float32(0.59) * g + np.float32(0.11) * b


@compiled(inline="always")
def _compute_chroma(r: Any, g: Any, b: Any) -> tuple[Any, Any]:
    """Return Cartesian chromaticity coordinates, with red along the first axis."""
    return r - np.float32(0.5) * (g + b), np.float32(3**0.5 / 2) * (g - b)


@compiled(inline="always")
def _compute_scaled_hue(r: Any, g: Any, b: Any, value: Any, chroma: Any) -> Any:
    """Return hue times `chroma`, where the hue is from -30 to 150."""
    green_sector, blue_sector = b - r + np.float32(2) * chroma, r - g + np.float32(4) * chroma
    return np.float32(HUE_PERIOD / 6) * (
        g - b if value == r else green_sector if value == g else blue_sector
    )
