"""The working resolution of a network, from the sizes of its labels."""

from collections.abc import Sequence

import numpy as np

from pipeline.detectors.preprocess import LONG_SIDE_PX
from pipeline.training.data.dataset import Example, apply_to_frame
from pipeline.training.data.labels import BOX_SIZE

REFINE_BELOW_PX = 22.0
"""Touching targets below this size are under three cells apart, and their peaks begin to merge."""

_SMALL_LABEL_PERCENTILE, _SMALL_LABEL_SIZE_PX = 10, 16
_MAX_LONG_SIDE_PX = 1440
_MAX_SAMPLE_COUNT = 100


def select_long_side_px(examples: Sequence[Example]) -> int:
    """Return the long side at which nine tenths of the labels measure 16 px or more.

    It is never below the other detectors' default, because a camera sees pieces that are more
    distant than the labelled ones. At least one of `examples` must have a label.
    """
    labelled = [example for example in examples if len(example.boxes)]
    fractions, max_side_px = [], 0
    for example in labelled[:: len(labelled) // _MAX_SAMPLE_COUNT + 1]:
        size_px = apply_to_frame(example, lambda frame: (frame.width, frame.height))
        fractions.append((example.boxes[:, BOX_SIZE] * size_px).max(axis=1) / max(size_px))
        max_side_px = max(max_side_px, *size_px)
    small_fraction = float(np.percentile(np.concatenate(fractions), _SMALL_LABEL_PERCENTILE))
    long_side_px = min(_SMALL_LABEL_SIZE_PX / small_fraction, max_side_px, _MAX_LONG_SIDE_PX)
    return max(round(long_side_px), LONG_SIDE_PX)
