"""Hard negative mining: the network's false positives in the training images.

A distractor such as an exit sign covers a thousandth of the pixels, so random crops rarely contain
it. Once it has caused a false positive, mosaics are centred on it as they are on labelled objects.
"""

from collections.abc import Iterable
from concurrent.futures import Executor

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pipeline.models.inference import NetworkSession
from pipeline.targets import BOX_COLUMNS
from pipeline.training.data.image_cache import ImageCache
from pipeline.training.data.labels import convert_to_pixels
from pipeline.training.evaluation.metrics import match_targets

HardNegatives = NDArray[np.float64]
"""Rows of (image_index, x, y, width, height), with the box in fractions of the image."""

_MIN_SCORE = 0.25
_MAX_NEGATIVES_PER_IMAGE = 3


def make_empty_hard_negatives() -> HardNegatives:
    return np.empty((0, 5))


def mine_hard_negatives(
    session: NetworkSession, cache: ImageCache, image_indices: Iterable[int], executor: Executor
) -> HardNegatives:
    """Return the highest-scoring false positives in each of `image_indices`."""

    def find_false_positives(image_index: int) -> HardNegatives:
        image = Image.fromarray(cache.get_image(image_index))
        image.thumbnail((session.metadata.long_side_px,) * 2, Image.Resampling.BILINEAR)
        boxes = cache.get_boxes(image_index)
        targets = session.detect_targets(np.asarray(image), _MIN_SCORE)
        matching = match_targets(targets, convert_to_pixels(boxes, *image.size))
        boxes_px = matching.false_positives[:_MAX_NEGATIVES_PER_IMAGE, BOX_COLUMNS]
        normalized_boxes = boxes_px / (image.width, image.height, image.width, image.height)
        return np.column_stack([np.full(len(boxes_px), image_index), normalized_boxes])

    return np.concatenate(list(executor.map(find_false_positives, image_indices)))
