"""`kernel`: response peaks of a preset kernel, user-supplied weights, or a learned 3x3 kernel."""

from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, model_validator

from pipeline.convolution.correlation import correlate
from pipeline.convolution.kernels import PRESETS
from pipeline.convolution.multiscale import ScaleLevel, build_scale_levels
from pipeline.convolution.noise import estimate_correlated_noise
from pipeline.convolution.peaks import suppress_overlaps
from pipeline.convolution.prominence import (
    PROMINENT_HEIGHT,
    PROMINENT_SCORE,
    PROMINENT_WIDTH,
    PROMINENT_X,
    PROMINENT_Y,
    find_prominent_peaks,
)
from pipeline.detectors.base import Detector
from pipeline.detectors.preprocess import merge_feature_maps, preprocess_frame
from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame, ImageRegion, Pixels
from pipeline.models.kernel import (
    PEAK_BOX_COLUMNS,
    BoundedFloat,
    KernelModel,
    KernelOperation,
    PeakField,
    decode_kernel,
)
from pipeline.settings.base import FilePath
from pipeline.settings.input import InputSettings
from pipeline.settings.pipeline import PipelineSettings
from pipeline.targets import Targets, make_empty_targets, make_targets

_MAX_KERNEL_SIDE = 31
# The prominence of the highest peak in pure noise, in standard deviations.
_MIN_PROMINENCE_SIGMAS = 14.0

KernelWeights = tuple[tuple[BoundedFloat, ...], ...]


def _validate_weights(weights: KernelWeights) -> KernelWeights:
    if not weights:
        return weights
    if len(row_lengths := {len(row) for row in weights}) > 1:
        raise ValueError(f"every row must have the same length, not lengths {sorted(row_lengths)}")
    if max(len(weights), len(weights[0])) > _MAX_KERNEL_SIDE:
        raise ValueError(
            f"can have at most {_MAX_KERNEL_SIDE} rows and columns, "
            f"not {len(weights)} by {len(weights[0])}"
        )
    if not np.any(weights):
        raise ValueError("are all zero; set at least one nonzero weight")
    return weights


class KernelSettings(PipelineSettings):
    """Finds the response peaks of any kernel: a preset, your own weights, or a trained model."""

    preset: Literal["blur", "sharpen", "sobel_x", "sobel_y"] = "blur"
    """The kernel to use when there are no `weights` and no `model`."""
    weights: Annotated[KernelWeights, AfterValidator(_validate_weights)] = ()
    """Your own kernel, by rows, such as [[0, -1, 0], [-1, 4, -1], [0, -1, 0]]. Up to 31 by 31."""
    model: FilePath | None = None
    """The .json file that `waldo train --kind kernel` wrote. It is applied at multiple scales."""
    operation: KernelOperation | None = None
    """Convolution rotates the kernel by 180 degrees. By default, only a model is convolved."""
    min_contrast: Annotated[float, Field(ge=1, le=255)] = 32.0
    """Without a model: a peak's minimum height above its surroundings, in gray levels of 255."""
    threshold: BoundedFloat | None = None
    """With a model: the minimum response. Defaults to the model's threshold."""

    @model_validator(mode="after")
    def _validate_kernel_source(self) -> Self:
        if self.weights and self.model:
            raise ValueError("has both `weights` and `model`; remove one")
        if self.threshold is not None and not self.model:
            raise ValueError("`threshold` requires `model`; without a model, set `min_contrast`")
        return self


class KernelDetector(Detector[KernelSettings]):
    settings_class = KernelSettings

    def __init__(self, settings: KernelSettings, model: bytes | None = None) -> None:
        super().__init__(settings)
        self._input = settings.input
        self._model = _load_model(settings, model or b"") if settings.model else None
        if self._model:
            self.classes = (self._model.label,) if self._model.label else ()
            if settings.input.channel == "gray":
                self._input = settings.input.model_copy(update={"channel": self._model.channel})
        weights = np.array(settings.weights or PRESETS[settings.preset])
        weights = weights[::-1, ::-1] if settings.operation == "convolve" else weights
        # Dividing by the gain puts the response in gray levels, whatever the weights' scale.
        gain = max(weights[weights > 0].sum(), -weights[weights < 0].sum())
        self._weights = (weights / gain).astype(np.float32, order="C")
        self._response_offset = 255 * min(float(self._weights.sum()), 0)

    def detect(self, frame: Frame) -> Targets:
        if self._model:
            region, levels = build_frame_scales(frame, self._model, self._input)
            peaks = self._model.detect_peaks(levels)
            x, y, width, height = peaks[:, PEAK_BOX_COLUMNS].T
            targets = make_targets(x, y, width, height, np.maximum(peaks[:, PeakField.RESPONSE], 0))
        else:
            region = preprocess_frame(frame, self._input)
            targets = self._detect_prominent_peaks(region.pixels)
        return region.map_targets_to_frame(targets)

    def feature_map(self, frame: Frame) -> NDArray[np.float32]:
        if self._model:
            region, levels = build_frame_scales(frame, self._model, self._input)
            return merge_feature_maps(self._model.compute_responses(levels), region.pixels.shape)
        pixels = preprocess_frame(frame, self._input).pixels
        padding = [((side - 1) // 2, side // 2) for side in self._weights.shape]
        padded = np.pad(pixels, padding, "edge")
        padded.setflags(write=False)
        return correlate(padded, self._weights, 1)

    def _detect_prominent_peaks(self, pixels: Pixels) -> Targets:
        """Return targets in the coordinates of the (height, width) uint8 `pixels`."""
        kernel_height, kernel_width = self._weights.shape
        if pixels.shape[0] < kernel_height or pixels.shape[1] < kernel_width:
            return make_empty_targets()
        response = correlate(pixels, self._weights, 1)
        noise_floor = _MIN_PROMINENCE_SIGMAS * estimate_correlated_noise(response)
        peaks = find_prominent_peaks(response, max(self.settings.min_contrast, noise_floor))
        # The correlation is unpadded, so its origin is half a kernel inside the image.
        x = peaks[:, PROMINENT_X] + (kernel_width - 1) / 2
        y = peaks[:, PROMINENT_Y] + (kernel_height - 1) / 2
        box = x, y, peaks[:, PROMINENT_WIDTH], peaks[:, PROMINENT_HEIGHT]
        score = (peaks[:, PROMINENT_SCORE] - self._response_offset) / 255
        return make_targets(*box, np.maximum(score, 0))[suppress_overlaps(*box, score)]


def build_frame_scales(
    frame: Frame, model: KernelModel, settings: InputSettings
) -> tuple[ImageRegion, list[ScaleLevel]]:
    """Preprocess `frame`, and build the scale levels that cover the model's range of sizes."""
    region = preprocess_frame(frame, settings)
    tap_range_px = model.compute_tap_distance_range(max(frame.width, frame.height), region.scale)
    return region, build_scale_levels(region.pixels, *tap_range_px)


def _load_model(settings: KernelSettings, data: bytes) -> KernelModel:
    """Decode the model, and apply the pipeline's `operation` and `threshold` overrides."""
    try:
        model = decode_kernel(data)
    except WaldoError as error:
        raise WaldoError(f"{settings.model} {error}") from error
    overrides = {"operation": settings.operation, "threshold": settings.threshold}
    return model.model_copy(
        update={key: value for key, value in overrides.items() if value is not None}
    )
