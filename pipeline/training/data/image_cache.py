"""The training images, decoded once into one contiguous buffer that compiled loops can sample."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame, Pixels
from pipeline.models.network import ModelMetadata
from pipeline.training.data.dataset import Example, apply_to_frame
from pipeline.training.data.labels import Boxes, BoxField, make_empty_boxes
from pipeline.training.engine.loss import IGNORED_CLASS

PYRAMID_LEVEL_COUNT = 4
MAX_IMAGES = 20_000
_ZOOM_HEADROOM = 1.15  # Images are larger than the network's input, so that a crop can zoom in.
_MAX_CACHE_BYTES = 2_000_000_000
_PYRAMID_SIZE_RATIO = 4 / 3  # The size of all levels relative to level 0.
_DECODE_BATCH_SIZE = 64  # Bounds the delay before Ctrl-C takes effect.
_MAX_GRAYSCALE_CHROMA = 4


class LabelledImage(NamedTuple):
    pixels: Pixels
    boxes: Boxes


class ImageFormat(NamedTuple):
    """The channels and the size limits of cached images."""

    channel_count: int
    input_side_px: int
    """The typical long side of the network's input."""
    max_pixel_count: float

    @classmethod
    def from_metadata(cls, metadata: ModelMetadata, image_count: int) -> "ImageFormat":
        """A large data set is downscaled further, to fit `_MAX_CACHE_BYTES`."""
        max_pixel_count = _MAX_CACHE_BYTES / _PYRAMID_SIZE_RATIO / metadata.channels / image_count
        return cls(metadata.channels, metadata.long_side_px, max_pixel_count)

    def convert_frame(self, frame: Frame) -> Pixels:
        width, height = frame.width, frame.height
        memory_scale = (self.max_pixel_count / width / height) ** 0.5
        scale = min(1, _ZOOM_HEADROOM * self.input_side_px / max(width, height), memory_scale)
        region = frame.decode(color=self.channel_count == 3, reduction=max(1, int(1 / scale)))
        size = max(2, int(width * scale)), max(2, int(height * scale))
        return np.asarray(Image.fromarray(region.pixels).resize(size, Image.Resampling.BILINEAR))


class ImageCache(NamedTuple):
    pixels: NDArray[np.uint8]
    """Each image's pyramid, whose levels halve in size. Three padding bytes end the buffer."""
    levels: NDArray[np.int64]
    """(image_count, PYRAMID_LEVEL_COUNT, 3): each level's offset in `pixels`, width and height."""
    boxes: Boxes
    """The normalized boxes of all images, concatenated."""
    box_offsets: NDArray[np.int64]
    """(image_count + 1,): image `i` has `boxes[box_offsets[i] : box_offsets[i + 1]]`."""
    box_image_indices: NDArray[np.int64]
    """(box_count,): the image that each box belongs to."""
    cumulative_probabilities: NDArray[np.float64]
    """(box_count,): the cumulative distribution for sampling a box. The last value is 1."""
    cumulative_image_probabilities: NDArray[np.float64]
    """(image_count,): the same for sampling an image."""
    channel_count: int
    input_side_px: int

    def get_boxes(self, index: int) -> Boxes:
        return self.boxes[self.box_offsets[index] : self.box_offsets[index + 1]]

    def get_image(self, index: int) -> Pixels:
        """Return a view of the image's largest level."""
        offset, width, height = self.levels[index, 0]
        shape = (height, width, 3) if self.channel_count == 3 else (height, width)
        return np.ndarray(shape, np.uint8, self.pixels, offset)


def is_grayscale(examples: Sequence[Example]) -> bool:
    """Whether an evenly spaced sample of the images has no colour, even if stored as RGB."""

    def compute_chroma(frame: Frame) -> Pixels:
        return np.asarray(np.ptp(frame.decode(color=True, reduction=8).pixels, axis=2))

    return all(
        apply_to_frame(example, compute_chroma).max() <= _MAX_GRAYSCALE_CHROMA
        for example in examples[:: max(1, len(examples) // 32)]
    )


def read_labelled_images(
    examples: Sequence[Example],
    image_format: ImageFormat,
    executor: Executor,
    on_status: Callable[[str], None],
) -> Iterator[LabelledImage]:
    if len(examples) > MAX_IMAGES:
        raise WaldoError(
            f"training takes up to {MAX_IMAGES} images (got {len(examples)}); "
            "remove near-duplicates"
        )

    def read_example(example: Example) -> LabelledImage:
        return LabelledImage(apply_to_frame(example, image_format.convert_frame), example.boxes)

    for start in range(0, len(examples), _DECODE_BATCH_SIZE):
        on_status(f"reading images: {start} of {len(examples)}")
        yield from executor.map(read_example, examples[start : start + _DECODE_BATCH_SIZE])


def build_image_cache(images: Iterable[LabelledImage], image_format: ImageFormat) -> ImageCache:
    """Return a cache in which every image has the same probability."""
    pixels, levels, boxes = bytearray(), [], []
    for labelled_image in images:
        boxes.append(labelled_image.boxes)
        image = Image.fromarray(labelled_image.pixels)
        for _ in range(PYRAMID_LEVEL_COUNT):
            levels.append((len(pixels), *image.size))
            pixels += image.tobytes()
            size = max(2, image.width // 2), max(2, image.height // 2)
            image = image.resize(size, Image.Resampling.BOX)
    pixels += bytes(3)
    cache = ImageCache(
        pixels=np.frombuffer(pixels, np.uint8),
        levels=np.array(levels, np.int64).reshape(-1, PYRAMID_LEVEL_COUNT, 3),
        boxes=make_empty_boxes(),
        box_offsets=np.empty(0, np.int64),
        box_image_indices=np.empty(0, np.int64),
        cumulative_probabilities=np.empty(0),
        cumulative_image_probabilities=np.empty(0),
        channel_count=image_format.channel_count,
        input_side_px=image_format.input_side_px,
    )
    return relabel_cache(cache, boxes, np.ones(len(boxes)))


def relabel_cache(
    cache: ImageCache, image_boxes: Sequence[Boxes], image_weights: NDArray[np.float64]
) -> ImageCache:
    """Return a cache that shares the pixels, with other boxes and relative image probabilities."""
    box_counts = np.array([len(boxes) for boxes in image_boxes])
    boxes = np.concatenate(image_boxes)
    box_image_indices = np.repeat(np.arange(len(image_boxes)), box_counts)
    is_label = boxes[:, BoxField.CLASS] != IGNORED_CLASS
    class_ids, image_indices = (
        boxes[is_label, BoxField.CLASS].astype(int),
        box_image_indices[is_label],
    )
    # Oversample rare classes, and objects in images with few objects.
    frequencies = np.bincount(class_ids)[class_ids] * np.bincount(image_indices)[image_indices]
    box_weights = np.zeros(len(boxes))
    box_weights[is_label] = image_weights[image_indices] / np.sqrt(frequencies)
    return cache._replace(
        boxes=boxes,
        box_offsets=np.append(0, np.cumsum(box_counts)),
        box_image_indices=box_image_indices,
        cumulative_probabilities=_compute_cumulative_distribution(box_weights),
        cumulative_image_probabilities=_compute_cumulative_distribution(image_weights),
    )


def _compute_cumulative_distribution(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    cumulative_weights = np.cumsum(weights)
    return np.asarray(cumulative_weights / cumulative_weights[-1])
