"""Conversion of a click on an image into a pipeline's colour settings."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from pipeline.config.operations import copy_detector
from pipeline.detectors import parse_pipeline
from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import TrackerState
from pipeline.processor.frame_processor import Processor
from pipeline.settings.base import SettingsDict, SettingsError
from pipeline.settings.pipeline import Fraction, PipelineSettings
from pipeline.targets import Field as TargetField
from pipeline.targets import Targets

ChannelValue = Annotated[int, Field(ge=0, le=255)]
PixelPatch = Annotated[list[tuple[ChannelValue, ChannelValue, ChannelValue]], Field(min_length=1)]

PICKABLE_DETECTORS = ("color", "blob", "bar", "edge", "kernel")
"""`color` takes an HSV range from a click, and the others their `input.channel`."""
_MIN_CHROMA = 32
"""Below this difference between the RGB levels, a colour is picked as gray."""


class ColorPick(BaseModel):
    """A click on a frame."""

    pixels: PixelPatch
    """The RGB pixels around it."""
    position: tuple[Fraction, Fraction] = (0.5, 0.5)
    """Its x and y, as fractions of the frame size."""
    class_index: int = 0
    """The class of a `color` pipeline that it is for."""
    use_blob: bool = False
    """Also change the detector to `blob`."""
    confirmed: bool = False
    """Apply it even if it may be a stray click."""


def apply_picked_color(pipeline: PipelineSettings, pick: ColorPick) -> SettingsDict:
    """Return a pipeline's values with its channel, or one class's HSV range, fitted to `pick`."""
    values = pipeline.to_dict()
    if pick.use_blob:
        values = copy_detector(values, {"detector": "blob"})
    tables = values.get("classes") or [values]
    if values["detector"] not in PICKABLE_DETECTORS or not 0 <= pick.class_index < len(tables):
        raise SettingsError(
            "detector",
            f"a colour can only be picked for {', '.join(PICKABLE_DETECTORS)} "
            f"(got detector {pipeline.detector!r}, class index {pick.class_index})",
        )
    if values["detector"] == "color":
        from pipeline.detectors.color import estimate_hsv_range

        tables[pick.class_index].update(estimate_hsv_range(pick.pixels))
        return values
    rgb = np.median(pick.pixels, axis=0).astype(np.uint8)
    channel = "gray" if np.ptp(rgb) < _MIN_CHROMA else f"#{rgb.tobytes().hex()}"
    if channel != "gray" and values.get("polarity") == "dark":
        del values["polarity"]  # The picked colour is bright in its own channel.
    return values | {"input": values.get("input", {}) | {"channel": channel}}


def is_stray_click(
    spec: PipelineSpec, pipeline: PipelineSettings, frame: Frame, pick: ColorPick
) -> bool:
    """Whether `pipeline`, with `pick` applied, would detect nothing where the click was."""
    with suppress(WaldoError):
        targets = _detect_targets(spec, parse_pipeline(apply_picked_color(pipeline, pick)), frame)
        return not _contains_point(targets, _get_click_px(pick, frame)).any()
    return False


def should_suggest_blob(
    spec: PipelineSpec, pipeline: PipelineSettings, frame: Frame, pick: ColorPick
) -> bool:
    """Whether a ball was clicked, but the best target of `pipeline`, a `color` one, is no ball."""
    if pipeline.detector != "color" or pipeline.to_dict().get("classes"):
        return False
    blob_values = apply_picked_color(pipeline, pick.model_copy(update={"use_blob": True}))
    with suppress(WaldoError):
        regions = _detect_targets(spec, pipeline, frame)
        balls = _detect_targets(spec, parse_pipeline(blob_values), frame)
        if len(regions) and _contains_point(balls, _get_click_px(pick, frame)).any():
            return not _has_similar_box(balls, regions[0])
    return False


def _detect_targets(spec: PipelineSpec, pipeline: PipelineSettings, frame: Frame) -> Targets:
    """Run `pipeline` with the camera and the assets of `spec`."""
    result, _ = Processor(replace(spec, pipeline=pipeline)).process_frame(frame, TrackerState())
    return result.targets


def _get_click_px(pick: ColorPick, frame: Frame) -> NDArray[np.float64]:
    return np.multiply(pick.position, (frame.width, frame.height))


def _contains_point(targets: Targets, point_px: NDArray[np.float64]) -> NDArray[np.bool_]:
    offsets_px = np.abs(targets[:, [TargetField.X, TargetField.Y]] - point_px)
    sizes_px = targets[:, [TargetField.WIDTH, TargetField.HEIGHT]]
    return np.asarray((offsets_px <= sizes_px / 2).all(axis=1))


def _has_similar_box(targets: Targets, target: NDArray[np.float64]) -> bool:
    """Whether one of `targets` contains the centre of `target`, and has about its size."""
    size_columns = [TargetField.WIDTH, TargetField.HEIGHT]
    size_errors = np.abs(targets[:, size_columns] / target[size_columns] - 1).max(axis=1)
    is_concentric = _contains_point(targets, target[[TargetField.X, TargetField.Y]])
    return bool((is_concentric & (size_errors < 0.3)).any())
