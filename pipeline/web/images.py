"""Images encoded as JPEG data URLs, and the overlay data that the pages draw on them."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from pipeline.imaging.annotation import compute_outline
from pipeline.imaging.frame import Frame, Pixels
from pipeline.imaging.jpeg import encode_jpeg
from pipeline.messages.result import DetectionResult
from pipeline.settings.pipeline import PipelineSettings
from pipeline.targets import convert_targets_to_dicts
from pipeline.web.color_picking import PICKABLE_DETECTORS

_MAX_TARGET_COUNT = 200
_HEATMAP_COLORS = ((8, 10, 28), (60, 20, 110), (170, 45, 105), (245, 125, 40), (255, 250, 190))
_DIVERGING_COLORS = ((120, 210, 255), (30, 100, 200), (10, 12, 18), (215, 100, 25), (255, 230, 160))

TargetPayload = Mapping[str, object]
"""A target with the keys of a JSON Lines row, and `outline`: its polygon in frame pixels."""


class PipelinePayload(TypedDict):
    """A pipeline's identity and regions. Coordinates are fractions of the frame size."""

    name: str
    index: int
    detector: str
    picks_color: bool
    """A click on the image sets its colour."""
    crop: Sequence[float]
    ignore: Sequence[Sequence[float]]
    crosshair: Sequence[float]


def describe_targets(result: DetectionResult) -> list[TargetPayload]:
    """Return the highest-ranked targets, each with its outline."""
    targets = result.targets[:_MAX_TARGET_COUNT]
    pairs = zip(convert_targets_to_dicts(targets, result.classes), targets.tolist(), strict=True)
    return [{**target, "outline": compute_outline(row)} for target, row in pairs]


def describe_all_targets(results: Iterable[DetectionResult]) -> list[TargetPayload]:
    """Concatenate the targets of several pipelines."""
    return [target for result in results for target in describe_targets(result)]


def describe_pipeline(pipeline: PipelineSettings) -> PipelinePayload:
    return PipelinePayload(
        name=pipeline.name,
        index=pipeline.index,
        detector=pipeline.detector,
        picks_color=pipeline.detector in PICKABLE_DETECTORS,
        crop=pipeline.input.crop,
        ignore=pipeline.input.ignore,
        crosshair=pipeline.target.crosshair,
    )


def encode_frame_url(frame: Frame, long_side_px: int, quality: int = 75) -> str:
    """Encode the upright frame, reduced by the largest power of two that keeps `long_side_px`."""
    max_reduction = max(1, max(frame.width, frame.height) // long_side_px)
    region = frame.decode(color=True, reduction=1 << (max_reduction.bit_length() - 1))
    return encode_jpeg_url(region.pixels, quality)


def encode_heatmap_url(values: NDArray[np.float32]) -> str:
    """Encode a (height, width) feature map, from dark at zero to light at its maximum."""
    stride = max(1, max(values.shape) // 640)
    values = np.nan_to_num(values[::stride, ::stride], posinf=0, neginf=0)
    return _encode_with_colormap(values / max(float(values.max(initial=0)), 1e-6), _HEATMAP_COLORS)


def encode_signed_map_url(values: NDArray[np.float32], limit: float) -> str:
    """Encode a (height, width) map as blue at `-limit`, black at zero and orange at `limit`."""
    return _encode_with_colormap(values / (2 * limit) + 0.5, _DIVERGING_COLORS)


def encode_jpeg_url(pixels: Pixels, quality: int) -> str:
    """Encode gray or RGB pixels."""
    return "data:image/jpeg;base64," + base64.b64encode(encode_jpeg(pixels, quality)).decode()


def _encode_with_colormap(
    fractions: NDArray[np.floating], colors: tuple[tuple[int, int, int], ...]
) -> str:
    """Map values from 0 to 1 to RGB, by linear interpolation between evenly spaced `colors`."""
    positions = np.linspace(0, 255, len(colors))
    ramps = [np.interp(np.arange(256), positions, channel) for channel in zip(*colors, strict=True)]
    palette = np.stack(ramps, axis=1).astype(np.uint8)
    return encode_jpeg_url(palette.take((fractions.clip(0, 1) * 255).astype(np.uint8), axis=0), 85)
