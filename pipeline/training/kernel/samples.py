"""A kernel's training data: a YOLO data set, or directories of positive and negative images."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.multiscale import ScaleLevel, build_scale_levels
from pipeline.detectors.preprocess import preprocess_frame
from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.settings.input import InputSettings
from pipeline.sources.inputs import InputReport
from pipeline.training.data.dataset import (
    Example,
    apply_to_frame,
    filter_readable_examples,
    read_dataset,
)
from pipeline.training.data.labels import (
    BOX_CENTRE,
    BOX_XYWH,
    Boxes,
    convert_to_pixels,
    make_empty_boxes,
)
from pipeline.training.data.layout import list_split_images

# Each pair is (positives, negatives).
_CLASS_DIRECTORY_NAMES = (("blob", "bar"), ("positive", "negative"))
# An image-level label has no position. This box's inscribed ellipse covers the whole image.
_WHOLE_IMAGE_BOXES = np.array([[0, 0.5, 0.5, 2, 2]])
_MIN_CHROMA = 16


@dataclass(frozen=True, slots=True)
class KernelDataset:
    train: list[Example]
    val: list[Example]
    classes: tuple[str, ...]
    has_boxes: bool
    """False if the labels are image-level."""


@dataclass(frozen=True, slots=True, eq=False)
class KernelSample:
    """An example after the detector's preprocessing, in one channel."""

    levels: list[ScaleLevel]
    boxes: Boxes
    """In pixels of the downsampled frame."""
    frame_side_px: int
    """The long side of the full frame."""
    reduction: float


def read_kernel_dataset(data_path: Path, report: InputReport) -> KernelDataset:
    """Read either layout. Raises WaldoError if there is no positive training example."""
    dataset = _read_class_directories(data_path)
    if dataset is None:
        yolo = read_dataset(data_path)
        dataset = KernelDataset(yolo.train, yolo.val, yolo.classes, has_boxes=True)
    train, val = (filter_readable_examples(split, report) for split in (dataset.train, dataset.val))
    dataset = replace(dataset, train=train, val=val)
    if not any(len(example.boxes) for example in dataset.train):
        raise WaldoError(
            f"{data_path} has no labelled objects to train on; label some frames first"
        )
    return dataset


def subsample_examples(examples: Sequence[Example], max_count: int) -> list[Example]:
    """Select evenly spaced examples, reserving half of `max_count` for those with objects."""
    positives = [example for example in examples if len(example.boxes)]
    negatives = [example for example in examples if not len(example.boxes)]
    positive_count = min(len(positives), max(max_count // 2, max_count - len(negatives)))
    negative_count = min(len(negatives), max_count - positive_count)
    return [
        group[index * len(group) // count]
        for group, count in ((positives, positive_count), (negatives, negative_count))
        for index in range(count)
    ]


def load_sample(example: Example, channel: str) -> KernelSample:
    def build_sample(frame: Frame) -> KernelSample:
        region = preprocess_frame(frame, InputSettings(channel=channel))
        boxes = convert_to_pixels(example.boxes, frame.width, frame.height)
        boxes[:, BOX_CENTRE] -= (region.scale - 1) / 2
        boxes[:, BOX_XYWH] /= region.scale
        levels = build_scale_levels(region.pixels)
        return KernelSample(levels, boxes, max(frame.width, frame.height), region.scale)

    return apply_to_frame(example, build_sample)


def estimate_color_channel(examples: Sequence[Example]) -> str | None:
    """Return the labelled objects' hue as a "#rrggbb" channel, or None if they are gray."""
    colors = [
        apply_to_frame(example, partial(_measure_object_color, example))
        for example in examples
        if len(example.boxes)
    ]
    color = np.mean(colors, axis=0)
    if np.ptp(color) < _MIN_CHROMA:
        return None
    hue, _, _ = colorsys.rgb_to_hsv(*(color - color.min()))
    return "#" + bytes(round(255 * value) for value in colorsys.hsv_to_rgb(hue, 1, 1)).hex()


def _measure_object_color(example: Example, frame: Frame) -> NDArray[np.float64]:
    """Return the mean RGB of the pixels in the example's boxes with the top quartile of chroma."""
    pixels = preprocess_frame(frame, InputSettings(), color=True).pixels
    mask = np.zeros(pixels.shape[:2], bool)
    boxes_px = convert_to_pixels(example.boxes, pixels.shape[1], pixels.shape[0])
    for x, y, width, height in boxes_px[:, BOX_XYWH]:
        left, top = max(round(x - width / 2), 0), max(round(y - height / 2), 0)
        mask[top : round(y + height / 2) + 1, left : round(x + width / 2) + 1] = True
    colors = pixels[mask] if mask.any() else pixels.reshape(-1, 3)
    chroma = np.ptp(colors, axis=1)
    return np.asarray(colors[chroma >= np.quantile(chroma, 0.75)].mean(axis=0), np.float64)


def _read_class_directories(data_path: Path) -> KernelDataset | None:
    """Return None if `data_path` has none of `_CLASS_DIRECTORY_NAMES`."""
    try:
        directories = {
            path.name.lower().removesuffix("s"): path
            for path in data_path.iterdir()
            if path.is_dir()
        }
    except OSError:
        return None  # Not a readable directory. `read_dataset` reports the cause.
    for positive, negative in _CLASS_DIRECTORY_NAMES:
        if positive not in directories and negative not in directories:
            continue
        examples = []
        for name, boxes in ((positive, _WHOLE_IMAGE_BOXES), (negative, make_empty_boxes())):
            if name not in directories or not (
                image_paths := list(list_split_images(directories[name]))
            ):
                raise WaldoError(
                    f"{data_path} needs images in both {positive}/ and {negative}/; "
                    f"add some to {name}/"
                )
            examples += [Example(image_path, boxes) for image_path in image_paths]
        return KernelDataset(examples, [], ("blob",) if positive == "blob" else (), has_boxes=False)
    return None
