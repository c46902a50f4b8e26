"""`network`: a trained convolutional network, whose heatmap peaks at each target's centre."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pipeline.detectors.base import Detections, Detector
from pipeline.detectors.preprocess import choose_reduction, preprocess_frame
from pipeline.errors import WaldoError
from pipeline.geometry.floor_view import FloorGeometry
from pipeline.imaging.frame import Frame, ImageRegion
from pipeline.models.inference import NetworkSession
from pipeline.models.layers import BOX_CHANNELS
from pipeline.models.network import ModelMetadata, decode_network
from pipeline.models.refinement import detect_coarse_to_fine, double_region, halve_region
from pipeline.settings.base import FilePath
from pipeline.settings.input import InputSettings
from pipeline.settings.pipeline import PipelineSettings
from pipeline.targets import Targets, make_empty_targets

_HORIZON_MARGIN = 0.03  # Context above the most distant pieces, as a fraction of the height.
_MIN_VISIBLE_SIZE_PX = 10  # After downsampling. A smaller piece may give no candidate.


class NetworkDetectorSettings(PipelineSettings):
    """Detects and classifies game pieces with a network from `waldo train`."""

    model: FilePath
    """The .onnx file that `waldo train` wrote."""
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The minimum score, between 0 and 1. Defaults to the model's threshold."""


class NetworkDetector(Detector[NetworkDetectorSettings]):
    settings_class = NetworkDetectorSettings

    def __init__(self, settings: NetworkDetectorSettings, model: bytes | None = None) -> None:
        super().__init__(settings)
        try:
            self._session = NetworkSession(decode_network(model or b""))
        except WaldoError as error:
            raise WaldoError(f"{settings.model}: {error}") from error
        self.classes = self._session.metadata.classes
        self._threshold = settings.threshold or self._session.metadata.threshold

    def detect(self, frame: Frame) -> Targets:
        coarse, load_fine = preprocess_passes(frame, self._session.metadata, self.settings.input)
        return detect_coarse_to_fine(self._session, coarse, load_fine, self._threshold)

    def detect_on_floor(self, frame: Frame, floor: FloorGeometry) -> Detections:
        """Skip the rows above the floor, and always refine those in which a piece is tiny."""
        metadata, settings = self._session.metadata, self.settings.input
        left, top, right, bottom = settings.crop
        top = max(top, floor.first_row / frame.height - _HORIZON_MARGIN)
        if top >= bottom:
            return Detections(make_empty_targets())
        settings = settings.model_copy(update={"crop": (left, top, right, bottom)})
        min_size_px = _MIN_VISIBLE_SIZE_PX * choose_reduction(
            frame, settings, metadata.long_side_px
        )
        # The sum of the radius limits is about the diameter, and is infinite above the horizon.
        distant_rows = np.flatnonzero(floor.radius_limits.sum(axis=1) < min_size_px)
        corners_px = np.empty((0, 2))
        if len(distant_rows):
            corners_px = np.array([(0.0, distant_rows[0]), (frame.width, distant_rows[-1])])
        passes = preprocess_passes(frame, metadata, settings, needs_fine=len(distant_rows) > 0)
        return Detections(
            detect_coarse_to_fine(self._session, *passes, self._threshold, corners_px)
        )

    def feature_map(self, frame: Frame) -> NDArray[np.float32]:
        region = preprocess_for_network(frame, self._session.metadata, self.settings.input)
        logits = self._session.compute_head(region.pixels)[BOX_CHANNELS:].max(axis=0)
        return np.asarray(0.5 + 0.5 * np.tanh(logits / 2), np.float32)  # An overflow-free sigmoid.


def preprocess_passes(
    frame: Frame, metadata: ModelMetadata, settings: InputSettings, *, needs_fine: bool = False
) -> tuple[ImageRegion, Callable[[], ImageRegion] | None]:
    """Return `coarse` and `load_fine` for `detect_coarse_to_fine`.

    A fixed `settings.reduce` gives no fine pass. Pass `needs_fine` if that pass is certain.
    """
    reduction = choose_reduction(frame, settings, metadata.long_side_px)
    if settings.reduce != "auto" or metadata.refine_below_px is None:
        return preprocess_for_network(frame, metadata, settings), None
    if reduction == 1:
        region = preprocess_for_network(frame, metadata, settings)
        # Upsampling adds no detail, but gives the pieces about the sizes that they had in training.
        is_small = max(frame.width, frame.height) * math.sqrt(2) < metadata.long_side_px
        return double_region(region) if is_small else region, None
    fine_settings = settings.model_copy(update={"reduce": reduction // 2})
    load_fine = partial(preprocess_for_network, frame, metadata, fine_settings)
    is_color = metadata.input == "color"
    if is_color and not needs_fine:
        return preprocess_for_network(frame, metadata, settings), load_fine
    # In gray, the finer decode adds a fifth of the time that a second decode would.
    fine = load_fine()
    return halve_region(fine), lambda: fine


def preprocess_for_network(
    frame: Frame, metadata: ModelMetadata, settings: InputSettings | None = None
) -> ImageRegion:
    """Crop and downsample `frame` to the model's input. None selects the default `settings`."""
    return preprocess_frame(
        frame,
        settings or InputSettings(),
        long_side_px=metadata.long_side_px,
        color=metadata.input == "color",
    )
