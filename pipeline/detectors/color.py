"""The `color` detector: connected regions within a range of hue, saturation and value."""

import colorsys
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from pipeline.convolution.colors import HUE_PERIOD, threshold_hsv
from pipeline.convolution.component_boxes import BOX_AREA, find_component_boxes
from pipeline.convolution.morphology import open_mask
from pipeline.convolution.peaks import MAX_PEAKS
from pipeline.detectors.base import Detector
from pipeline.detectors.preprocess import merge_feature_maps, preprocess_frame
from pipeline.imaging.frame import Frame, ImageRegion
from pipeline.settings.base import Name, Settings
from pipeline.settings.pipeline import PipelineSettings
from pipeline.settings.validators import make_range_validator
from pipeline.targets import Field as TargetField
from pipeline.targets import Targets, make_targets

HueRange = Annotated[tuple[float, ...], make_range_validator(0, HUE_PERIOD, wraps=True)]
ByteRange = Annotated[tuple[float, ...], make_range_validator(0, 255)]

# Downsampling by this factor already removes the specks that a morphological opening would.
_SKIP_OPENING_SCALE = 3
# A component that covers this fraction of the image is the background, or a covered lens.
_BACKGROUND_AREA_FRACTION = 0.98


class ColorRange(Settings):
    """The HSV range of one class of target. The defaults match orange."""

    hue: HueRange = (0, 22)
    """Minimum and maximum: red is 0, yellow 30, green 60, blue 120. [170, 10] wraps through red."""
    saturation: ByteRange = (130, 255)
    """Minimum and maximum: 0 is gray, and 255 a pure colour."""
    value: ByteRange = (150, 255)
    """Minimum and maximum: 0 is black, and 255 full brightness."""
    min_area_px: Annotated[float, Field(ge=0)] = 300.0
    """Minimum area of a region, including its holes, in pixels of the full frame."""


class ColorClass(ColorRange):
    """One of several classes of target."""

    name: Name
    """The label of its targets."""


class ColorSettings(ColorRange, PipelineSettings):
    """Detects regions within a range of hue, saturation and value, on OpenCV's scales."""

    classes: Annotated[tuple[ColorClass, ...], Field(max_length=16)] = ()
    """For several colours: one table each, with a `name` and a range that replaces this one."""

    @model_validator(mode="after")
    def _check_unique_names(self) -> Self:
        names = [color_class.name for color_class in self.classes]
        if len({name.casefold() for name in names}) < len(names):
            raise ValueError(f"two `classes` have the same name (got {names}); rename one")
        return self


class ColorDetector(Detector[ColorSettings]):
    settings_class = ColorSettings

    def __init__(self, settings: ColorSettings, model: bytes | None = None) -> None:
        super().__init__(settings)
        self.classes = tuple(color_class.name for color_class in settings.classes)
        self._ranges: tuple[ColorRange, ...] = settings.classes or (settings,)

    def detect(self, frame: Frame) -> Targets:
        region = preprocess_frame(frame, self.settings.input, color=True)
        pixel_count = region.pixels.size // 3
        tables = []
        for class_id, color_range in enumerate(self._ranges):
            mask = _compute_mask(region, color_range)
            boxes = find_component_boxes(mask, color_range.min_area_px / region.scale**2)
            is_foreground = boxes[:, BOX_AREA] < _BACKGROUND_AREA_FRACTION * pixel_count
            x, y, width, height, area, tilt_deg = boxes[is_foreground].T
            tables.append(make_targets(x, y, width, height, np.sqrt(area / pixel_count), class_id))
            tables[-1][:, TargetField.TILT_DEG] = tilt_deg
        targets = np.concatenate(tables)
        order = np.argsort(-targets[:, TargetField.SCORE], kind="stable")[:MAX_PEAKS]
        return region.map_targets_to_frame(targets[order])

    def feature_map(self, frame: Frame) -> NDArray[np.float32]:
        region = preprocess_frame(frame, self.settings.input, color=True)
        masks = [_compute_mask(region, color_range) for color_range in self._ranges]
        return merge_feature_maps(masks, region.pixels.shape[:2])


def estimate_hsv_range(rgb: ArrayLike) -> dict[str, list[int]]:
    """Return `hue`, `saturation` and `value` settings that match `rgb`, with a margin for shading.

    `rgb` has shape (..., 3), with values from 0 to 255.
    """
    colors = np.reshape(rgb, (-1, 3)) / 255
    hue, saturation, value = np.array([colorsys.rgb_to_hsv(*color) for color in colors]).T
    circular_mean = np.angle(np.sum(saturation * np.exp(2j * np.pi * hue))) / (2 * np.pi)
    hue_offsets = (hue - circular_mean + 0.5) % 1 - 0.5
    min_hue, max_hue = (np.quantile(hue_offsets, (0.1, 0.9)) + circular_mean) * HUE_PERIOD
    min_saturation, min_value = 255 * np.quantile([saturation, value], 0.1, axis=1)
    if np.median(saturation) < 0.15:  # The hue of white, gray or black is noise.
        value_range = [max(0, round(min_value - 40)), min(255, round(255 * value.max() + 40))]
        return {"hue": [0, HUE_PERIOD], "saturation": [0, 60], "value": value_range}
    return {
        "hue": [round(min_hue - 7) % HUE_PERIOD, round(max_hue + 7) % HUE_PERIOD],
        "saturation": [round(0.7 * min_saturation), 255],
        "value": [round(0.5 * min_value), 255],
    }


def _compute_mask(region: ImageRegion, color_range: ColorRange) -> NDArray[np.uint8]:
    limits = np.array([color_range.hue, color_range.saturation, color_range.value], np.float32)
    mask = threshold_hsv(region.pixels, limits)
    return mask if region.scale >= _SKIP_OPENING_SCALE else open_mask(mask)
