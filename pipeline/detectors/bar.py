"""The `bar` detector: tape, poles and other straight strips, at any scale and orientation."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pipeline.convolution.bars import (
    BAR_COLUMN_COUNT,
    BAR_LENGTH,
    BAR_SCORE,
    BAR_TILT,
    BAR_WIDTH,
    compute_bar_responses,
    find_bars,
)
from pipeline.detectors.base import Detector
from pipeline.detectors.oriented_boxes import make_oriented_targets
from pipeline.detectors.preprocess import (
    Polarity,
    includes_dark_targets,
    merge_feature_maps,
    preprocess_frame,
)
from pipeline.imaging.frame import Frame, Pixels
from pipeline.settings.pipeline import PipelineSettings
from pipeline.settings.validators import make_range_validator
from pipeline.targets import Targets

# With "auto" polarity, dark bars need a higher score: a gap between bright objects is also dark.
_DARK_SCORE_PENALTY = 0.2
_FULL_SIZE_RANGE_PX = (0.0, 100_000.0)

SizeRange = Annotated[tuple[float, ...], make_range_validator(*_FULL_SIZE_RANGE_PX)]


class BarSettings(PipelineSettings):
    """Detects tape, poles and other straight strips, by their contrast with both sides."""

    polarity: Polarity = "auto"
    """Whether bars are brighter or darker than the background. "auto" searches for high-scoring
    dark bars only in a frame with no bright bar."""
    width_px: SizeRange = _FULL_SIZE_RANGE_PX
    """Minimum and maximum width, in pixels of the full frame."""
    length_px: SizeRange = _FULL_SIZE_RANGE_PX
    """Minimum and maximum length, in pixels of the full frame."""
    tilt_deg: Annotated[float, Field(ge=-180, le=180)] = 0.0
    """The expected orientation, clockwise from vertical. 90 is horizontal."""
    tilt_tolerance_deg: Annotated[float, Field(ge=0, le=90)] = 90.0
    """Maximum deviation from `tilt_deg`. 90 accepts every orientation."""
    min_contrast: Annotated[float, Field(ge=1, le=255)] = 24.0
    """Minimum brightness difference from both sides, in gray levels (0 to 255)."""
    threshold: Annotated[float, Field(ge=0.05, le=1)] = 0.5
    """Minimum score. Straight, parallel, high-contrast sides score highest."""


class BarDetector(Detector[BarSettings]):
    settings_class = BarSettings

    def detect(self, frame: Frame) -> Targets:
        settings = self.settings
        region = preprocess_frame(frame, settings.input)
        bars = np.empty((0, BAR_COLUMN_COUNT))
        threshold = settings.threshold
        for image in self._iterate_polarity_images(region.pixels):
            candidates = find_bars(image, settings.min_contrast, threshold)
            bars = np.concatenate([bars, self._filter_bars(candidates, region.scale)])
            if settings.polarity == "auto":
                if len(candidates):
                    break
                threshold += _DARK_SCORE_PENALTY
        order = np.argsort(-bars[:, BAR_SCORE], kind="stable")
        x, y, width, length, tilt_rad, score = bars[order].T
        targets = make_oriented_targets(x, y, width, length, tilt_rad, score)
        return region.map_targets_to_frame(targets)

    def feature_map(self, frame: Frame) -> NDArray[np.float32]:
        pixels = preprocess_frame(frame, self.settings.input).pixels
        images = self._iterate_polarity_images(pixels)
        responses = [response for image in images for response in compute_bar_responses(image)]
        return merge_feature_maps(responses, pixels.shape)

    def _iterate_polarity_images(self, pixels: Pixels) -> Iterator[Pixels]:
        """Yield `pixels` if bright bars are enabled, then its negative if dark bars are."""
        if self.settings.polarity != "dark":
            yield pixels
        if includes_dark_targets(self.settings.polarity, self.settings.input):
            yield ~pixels

    def _filter_bars(self, bars: NDArray[np.float64], scale: float) -> NDArray[np.float64]:
        """Apply the tilt and size limits. `scale` converts `bars` to pixels of the full frame."""
        settings = self.settings
        tilt_error_deg = np.abs((np.degrees(bars[:, BAR_TILT]) - settings.tilt_deg + 90) % 180 - 90)
        is_accepted: NDArray[np.bool_] = tilt_error_deg <= settings.tilt_tolerance_deg
        for column, (min_px, max_px) in (
            (BAR_WIDTH, settings.width_px),
            (BAR_LENGTH, settings.length_px),
        ):
            size_px = bars[:, column] * scale
            is_accepted &= (size_px >= min_px) & (size_px <= max_px)
        return bars[is_accepted]
