"""Single-threaded network inference in onnxruntime, and decoding of the head into targets."""

import math

import numpy as np

from pipeline.convolution.peaks import PEAK_X, PEAK_Y, find_local_maxima, select_ellipses
from pipeline.imaging.frame import Pixels
from pipeline.models.layers import (
    BOX_CHANNELS,
    CELL_SIZE_PX,
    INPUT_NAME,
    LOG_HEIGHT_CHANNEL,
    LOG_WIDTH_CHANNEL,
    OFFSET_X_CHANNEL,
    OFFSET_Y_CHANNEL,
    PIXEL_MEAN,
    PIXEL_STD,
    REFERENCE_SIZE_PX,
    Float32Array,
)
from pipeline.models.network import NetworkModel, encode_network
from pipeline.models.runtime import create_session
from pipeline.system.jit import as_readonly_contiguous, compiled
from pipeline.targets import COLUMN_COUNT, Field, Targets

_MAX_LOG_SIZE = 4.0
_CLASS_OFFSET_PX = 1e6
_CROSS_CLASS_SIZE_RATIO = 0.5


class NetworkSession:
    """Runs a `NetworkModel`. Thread-safe.

    The methods take downsampled uint8 `pixels`: (height, width, 3) RGB for a colour model, and
    (height, width) for a gray one.
    """

    def __init__(self, model: NetworkModel) -> None:
        self.metadata = model.metadata
        self._session = create_session(encode_network(model))

    def compute_head(self, pixels: Pixels) -> Float32Array:
        """Return (BOX_CHANNELS + class_count, rows, columns): each cell's box and class logits."""
        height, width = pixels.shape[:2]
        flat_pixels = as_readonly_contiguous(pixels, np.uint8).reshape(-1)
        planes = _normalize_to_planes(flat_pixels, self.metadata.channels)
        inputs = {INPUT_NAME: planes.reshape(1, -1, height, width)}
        head: Float32Array = self._session.run(None, inputs)[0]
        return head[0, : BOX_CHANNELS + len(self.metadata.classes)]

    def detect_targets(self, pixels: Pixels, threshold: float) -> Targets:
        """Return targets in the coordinates of `pixels`, in descending order of score."""
        return decode_head(self.compute_head(pixels), threshold, *pixels.shape[:2])


@compiled()
def decode_head(head: Float32Array, threshold: float, height: int, width: int) -> Targets:
    """Return the targets in the head of a `height` x `width` image, by descending score."""
    min_logit = math.log(threshold / (1 - threshold))
    return suppress_duplicates(_decode_peaks(head, min_logit, height, width))


@compiled()
def suppress_duplicates(targets: Targets) -> Targets:
    """Non-maximum suppression: across classes with shrunken boxes, then within each class.

    A game piece may lie inside a target of another class, such as a robot, but not at its centre.
    """
    if targets[:, Field.CLASS.value].any():
        targets = _suppress_scaled_boxes(targets, _CROSS_CLASS_SIZE_RATIO, 0.0)
    # With a different x offset for each class, only targets of the same class can overlap.
    return _suppress_scaled_boxes(targets, 1.0, _CLASS_OFFSET_PX)


@compiled()
def _suppress_scaled_boxes(targets: Targets, size_ratio: float, class_offset_px: float) -> Targets:
    ellipses = np.empty((5, len(targets)))
    x, y, width, height, score = ellipses
    for index, target in enumerate(targets):
        x[index] = target[Field.X.value] + target[Field.CLASS.value] * class_offset_px
        y[index], score[index] = target[Field.Y.value], target[Field.SCORE.value]
        width[index] = target[Field.WIDTH.value] * size_ratio
        height[index] = target[Field.HEIGHT.value] * size_ratio
    return targets[select_ellipses(ellipses, False)]


@compiled()
def _normalize_to_planes(pixels: Pixels, channel_count: int) -> Float32Array:
    """Convert flat, interleaved uint8 pixels to normalized (channel_count, pixel_count) planes."""
    mean, scale = np.float32(PIXEL_MEAN), np.float32(1 / PIXEL_STD)
    pixel_count = pixels.size // channel_count
    planes = np.empty((channel_count, pixel_count), np.float32)
    # Each branch has a constant stride, which lets LLVM vectorize it.
    if channel_count == 1:
        for index in range(pixel_count):
            planes[0, index] = (np.float32(pixels[index]) - mean) * scale
    else:
        red, green, blue = planes[0], planes[1], planes[2]
        for index in range(pixel_count):
            red[index] = (np.float32(pixels[3 * index]) - mean) * scale
            green[index] = (np.float32(pixels[3 * index + 1]) - mean) * scale
            blue[index] = (np.float32(pixels[3 * index + 2]) - mean) * scale
    return planes


@compiled()
def _decode_peaks(head: Float32Array, min_logit: float, height: int, width: int) -> Targets:
    """Decode the cells at the head's peaks, clamping each centre to the image."""
    # Peaks are taken over the maximum of all classes, so that one object yields one class.
    logits = head[BOX_CHANNELS].copy()
    for channel in range(BOX_CHANNELS + 1, len(head)):
        for row, column in np.ndindex(logits.shape):
            logits[row, column] = max(logits[row, column], head[channel, row, column])
    peaks = find_local_maxima(logits, min_logit)
    targets = np.full((len(peaks), COLUMN_COUNT), np.nan)
    for index, peak in enumerate(peaks):
        row, column = int(np.rint(peak[PEAK_Y])), int(np.rint(peak[PEAK_X]))
        cell, target = head[:, row, column], targets[index]
        x = (column + cell[OFFSET_X_CHANNEL]) * CELL_SIZE_PX
        y = (row + cell[OFFSET_Y_CHANNEL]) * CELL_SIZE_PX
        target[Field.X.value] = min(max(x, 0), width - 1)
        target[Field.Y.value] = min(max(y, 0), height - 1)
        log_width = min(max(cell[LOG_WIDTH_CHANNEL], -_MAX_LOG_SIZE), _MAX_LOG_SIZE)
        log_height = min(max(cell[LOG_HEIGHT_CHANNEL], -_MAX_LOG_SIZE), _MAX_LOG_SIZE)
        target[Field.WIDTH.value] = REFERENCE_SIZE_PX * math.exp(log_width)
        target[Field.HEIGHT.value] = REFERENCE_SIZE_PX * math.exp(log_height)
        best_channel = BOX_CHANNELS
        for channel in range(BOX_CHANNELS + 1, len(cell)):
            best_channel = channel if cell[channel] > cell[best_channel] else best_channel
        target[Field.SCORE.value] = 1 / (1 + math.exp(-float(cell[best_channel])))
        target[Field.CLASS.value] = best_channel - BOX_CHANNELS
    return targets
