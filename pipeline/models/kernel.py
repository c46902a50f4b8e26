"""A learned 3x3 kernel: its JSON file format, and multiscale detection with it."""

import json
import re
from enum import IntEnum
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pipeline.convolution.correlation import correlate
from pipeline.convolution.multiscale import ScaleLevel, find_level_peaks
from pipeline.convolution.peaks import PEAK_SCORE, PEAK_X, PEAK_Y, suppress_overlaps
from pipeline.errors import WaldoError
from pipeline.settings.base import Name, Settings, SettingsError
from pipeline.settings.input import Channel
from pipeline.settings.validators import make_range_validator

FORMAT = "waldo-kernel"
VERSION = 1
_MAX_FILE_BYTES = 100_000
# An image with a shorter long side is treated as a crop from a frame of this size.
MIN_FRAME_SIDE_PX = 256

BoundedFloat = Annotated[float, Field(ge=-1e6, le=1e6)]
KernelRow = tuple[BoundedFloat, BoundedFloat, BoundedFloat]
KernelOperation = Literal["correlate", "convolve"]

KernelPeaks = NDArray[np.float64]
"""One row per peak, in descending order of response, and one column per `PeakField`."""


class PeakField(IntEnum):
    """The columns of `KernelPeaks`. Lengths are in pixels of the downsampled frame."""

    X = 0
    Y = 1
    WIDTH = 2
    HEIGHT = 3
    RESPONSE = 4
    LEVEL_INDEX = 5


PEAK_BOX_COLUMNS = slice(PeakField.X, PeakField.HEIGHT + 1)
_PEAK_SIZE_COLUMNS = slice(PeakField.WIDTH, PeakField.HEIGHT + 1)


class KernelModel(Settings):
    """The result of `waldo train --kind kernel`. The field names are the file's keys."""

    label: Name | None = None
    """The class name, or None if the training set had several classes."""
    kernel: tuple[KernelRow, KernelRow, KernelRow]
    operation: KernelOperation = "convolve"
    threshold: BoundedFloat
    """The minimum response of a target. Training regresses to 1 on targets and 0 elsewhere."""
    channel: Channel = "gray"
    input_offset: BoundedFloat
    input_scale: Annotated[float, Field(ge=1e-3, le=1e6)]
    """The kernel's input is (pixel - input_offset) / input_scale."""
    tap_spacing: Annotated[float, Field(ge=0.05, le=4)]
    """The distance between taps, as a fraction of the target size."""
    sizes: Annotated[tuple[float, ...], make_range_validator(0, 4)]
    """The minimum and maximum target size, as fractions of the frame's long side."""
    aspect: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    """The targets' median aspect ratio, width / height."""
    size_factor: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    """Multiplies reported sizes, as the response may peak one scale from the true size."""

    def compute_tap_distance_range(
        self, frame_side_px: float, reduction: float
    ) -> tuple[float, float]:
        """Return the minimum and maximum tap distance, in pixels of the downsampled frame."""
        unit_px = self.tap_spacing * max(frame_side_px, MIN_FRAME_SIDE_PX) / reduction
        return self.sizes[0] * unit_px, self.sizes[1] * unit_px

    def detect_peaks(self, levels: list[ScaleLevel]) -> KernelPeaks:
        """Find the peaks above `threshold` in all `levels`, with non-maximum suppression."""
        if not levels:
            return np.empty((0, len(PeakField)))
        weights, bias = self._fold_normalization()
        peaks_by_level = [
            find_level_peaks(*level, weights, self.threshold - bias) for level in levels
        ]
        maxima = np.concatenate(peaks_by_level)
        level_indices = np.repeat(np.arange(len(levels)), list(map(len, peaks_by_level)))
        size = (
            np.array([level.tap_spacing_px for level in levels])[level_indices] / self.tap_spacing
        )
        stretch = self.aspect**0.5
        box = maxima[:, PEAK_X], maxima[:, PEAK_Y], size * stretch, size / stretch
        response = maxima[:, PEAK_SCORE] + bias
        peaks: NDArray[np.float64] = np.column_stack([*box, response, level_indices])
        peaks = peaks[suppress_overlaps(*box, response)]
        peaks[:, _PEAK_SIZE_COLUMNS] *= self.size_factor
        return peaks

    def compute_responses(self, levels: list[ScaleLevel]) -> list[NDArray[np.float32]]:
        """Return the feature map of each level."""
        weights, bias = self._fold_normalization()
        return [correlate(level.pixels, weights, level.dilation) + bias for level in levels]

    def _fold_normalization(self) -> tuple[NDArray[np.float32], float]:
        """Return the (3, 3) correlation weights and the bias that apply directly to raw pixels."""
        weights = np.array(self.kernel) / self.input_scale
        weights = weights[::-1, ::-1] if self.operation == "convolve" else weights
        return weights.astype(np.float32, order="C"), -self.input_offset * float(weights.sum())


def encode_kernel(model: KernelModel) -> bytes:
    """Serialize `model` as indented JSON, with each array of numbers on one line."""
    values = {"format": FORMAT, "version": VERSION, **model.model_dump()}
    text = json.dumps(values, indent=2, ensure_ascii=False)
    number_array = re.compile(r"\[\n([-+.,\deE\s]+)\]")
    return (number_array.sub(lambda row: f"[{' '.join(row[1].split())}]", text) + "\n").encode()


def decode_kernel(data: bytes) -> KernelModel:
    """Parse a kernel model file.

    Raises:
        WaldoError: The file is corrupt, or has another format or version. The caller prefixes
            the message with the file name.
    """
    try:
        values = json.loads(data) if len(data) <= _MAX_FILE_BYTES else None
    except (ValueError, RecursionError) as error:
        raise WaldoError(f"is damaged, or not a kernel model ({error}); train it again") from error
    if not isinstance(values, dict) or values.pop("format", None) != FORMAT:
        raise WaldoError("is not a model from `waldo train --kind kernel`")
    if (version := values.pop("version", None)) != VERSION:
        raise WaldoError(
            f"has format version {version!r:.20}, but the supported version is {VERSION}; "
            "update Waldo, or train it again"
        )
    try:
        return KernelModel.parse(values)
    except SettingsError as error:
        raise WaldoError(f"is damaged ({error}); train it again") from error
