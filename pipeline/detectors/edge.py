"""The `edge` detector: brightness steps, by the Sobel or Prewitt operator."""

import math
from collections.abc import Iterable
from itertools import product
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pipeline.convolution.edges import find_edges
from pipeline.convolution.gradients import compute_gradients
from pipeline.convolution.noise import estimate_noise
from pipeline.convolution.peaks import suppress_overlaps
from pipeline.detectors.base import Detector
from pipeline.detectors.oriented_boxes import make_oriented_targets
from pipeline.detectors.preprocess import merge_feature_maps, preprocess_frame
from pipeline.imaging.frame import Frame
from pipeline.settings.pipeline import PipelineSettings
from pipeline.targets import Targets, make_empty_targets

_CENTRE_WEIGHTS = {"sobel": 2, "prewitt": 1}
_AXES = {"vertical": (0,), "horizontal": (1,), "both": (0, 1)}
_SIGNS = {"rising": (1,), "falling": (-1,), "both": (1, -1)}
_MIN_RESPONSE_TO_NOISE = 4.0
_KERNEL_SIZE_PX = 3
_HALF_SCORE_LENGTH_PX = 16


class EdgeSettings(PipelineSettings):
    """Detects brightness steps, such as the side of a wall. Each edge gives one target."""

    kernel: Literal["sobel", "prewitt"] = "sobel"
    """The gradient kernel."""
    direction: Literal["vertical", "horizontal", "both"] = "vertical"
    """The orientation of the edges."""
    sign: Literal["rising", "falling", "both"] = "both"
    """Whether brightness rises or falls across the edge, left to right or top to bottom."""
    min_contrast: Annotated[float, Field(ge=1, le=255)] = 24.0
    """Minimum brightness step, in gray levels (0 to 255)."""


class EdgeDetector(Detector[EdgeSettings]):
    settings_class = EdgeSettings

    def detect(self, frame: Frame) -> Targets:
        settings = self.settings
        region = preprocess_frame(frame, settings.input)
        if min(region.pixels.shape) < _KERNEL_SIZE_PX:
            return make_empty_targets()
        centre_weight = _CENTRE_WEIGHTS[settings.kernel]
        gain, noise_gain = 2 + centre_weight, math.sqrt(4 + 2 * centre_weight**2)
        noise_std = noise_gain * estimate_noise(region.pixels)
        min_response = max(settings.min_contrast * gain, _MIN_RESPONSE_TO_NOISE * noise_std)
        gradients = compute_gradients(region.pixels, centre_weight)
        edges = np.concatenate(
            [
                find_edges(gradients, axis, sign, min_response)
                for axis, sign in self._iterate_axes_and_signs()
            ]
        )
        x, y, length, _, response = edges.T
        score = response / (255 * gain) * length / (length + _HALF_SCORE_LENGTH_PX)
        # A diagonal edge is detected on both axes, so suppress the duplicate.
        diameter = np.clip(length / 4, 2, 6)
        retained = suppress_overlaps(x, y, diameter, diameter, score)
        x, y, length, tilt_rad, _ = edges[retained].T
        targets = make_oriented_targets(x, y, _KERNEL_SIZE_PX, length, tilt_rad, score[retained])
        return region.map_targets_to_frame(targets)

    def feature_map(self, frame: Frame) -> NDArray[np.float32]:
        settings = self.settings
        pixels = preprocess_frame(frame, settings.input).pixels
        if min(pixels.shape) < _KERNEL_SIZE_PX:
            return merge_feature_maps([], pixels.shape)
        gradients = compute_gradients(pixels, _CENTRE_WEIGHTS[settings.kernel])
        responses = [sign * gradients[axis] for axis, sign in self._iterate_axes_and_signs()]
        return merge_feature_maps(responses, pixels.shape)

    def _iterate_axes_and_signs(self) -> Iterable[tuple[int, int]]:
        return product(_AXES[self.settings.direction], _SIGNS[self.settings.sign])
