"""A grouped, stratified holdout split of the training examples.

Consecutive frames are nearly identical, so a single held-out frame would only measure
memorization. Frames are held out in contiguous blocks, and short recordings are held out whole.
"""

import re
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from natsort import natsorted, ns
from numpy.typing import NDArray

from pipeline.training.data.dataset import Example
from pipeline.training.data.labels import BoxField

HOLDOUT_FRACTION = 0.12
_MAX_HOLDOUT_COUNT = 200
_MAX_BLOCK_COUNT = 6
_MIN_BLOCK_LENGTH = 2
_MIN_GROUP_COUNT = 6
_CANDIDATE_SPLIT_COUNT = 24


def split_holdout(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """Split `examples` deterministically into (training, held out).

    A group is a source image with its augmented copies, and is never divided. Nothing is held out
    if there are fewer than `_MIN_GROUP_COUNT` groups, or if no split leaves objects on both sides.
    """
    sorted_examples = natsorted(examples, key=_get_source_key, alg=ns.IGNORECASE)
    groups = [list(group) for _, group in groupby(sorted_examples, _get_source_key)]
    if len(groups) < _MIN_GROUP_COUNT:
        return list(sorted_examples), []
    holdout_count = round(HOLDOUT_FRACTION * len(groups))
    holdout_count = min(max(holdout_count, _MIN_BLOCK_LENGTH), _MAX_HOLDOUT_COUNT)
    recording_keys = [_get_recording_key(group[0]) for group in groups]
    image_counts, object_counts = np.array([len(group) for group in groups]), _count_objects(groups)
    candidate_splits = [
        _select_blocks(recording_keys, holdout_count, (index + 0.5) / _CANDIDATE_SPLIT_COUNT)
        for index in range(_CANDIDATE_SPLIT_COUNT)
    ]

    def compute_imbalance(indices: set[int]) -> float:
        rows = sorted(indices)
        class_fractions = object_counts[rows].sum(axis=0) / object_counts.sum(axis=0)
        fractions = np.append(image_counts[rows].sum() / image_counts.sum(), class_fractions)
        if fractions.max() == 1 or (class_fractions.size and not class_fractions.any()):
            return np.inf  # Training would lose a whole class, or the holdout has no object.
        return float(np.abs(fractions - holdout_count / len(groups)).mean())

    holdout_indices = min(candidate_splits, key=compute_imbalance)
    if compute_imbalance(holdout_indices) == np.inf:
        holdout_indices = set()
    training_indices = [index for index in range(len(groups)) if index not in holdout_indices]
    return (
        [example for index in training_indices for example in groups[index]],
        [example for index in sorted(holdout_indices) for example in groups[index]],
    )


def _get_source_key(example: Example) -> tuple[str, str]:
    """Identify the source image. Roboflow names each augmented copy `<source>.rf.<hash>`."""
    return str(example.image_path.parent), example.image_path.stem.partition(".rf.")[0]


def _get_recording_key(example: Example) -> tuple[str, str]:
    """Identify the recording by the part of the image's name before the frame number."""
    directory, name = _get_source_key(example)
    return directory, re.sub(r"\d+\D*$", "", name)


def _count_objects(groups: list[list[Example]]) -> NDArray[np.intp]:
    """Return (group_count, class_count) object counts, for the classes that occur."""
    group_class_ids = [
        np.concatenate([example.boxes[:, BoxField.CLASS] for example in group]).astype(int)
        for group in groups
    ]
    class_count = int(np.concatenate(group_class_ids).max(initial=0)) + 1
    counts = np.array([np.bincount(ids, minlength=class_count) for ids in group_class_ids])
    return counts[:, counts.any(axis=0)]


def _select_blocks(
    recording_keys: list[tuple[str, str]], holdout_count: int, phase: float
) -> set[int]:
    """Return about `holdout_count` indices in evenly spaced blocks, offset by `phase` (0 to 1)."""
    group_count = len(recording_keys)
    block_count = min(max(holdout_count // 4, 1), _MAX_BLOCK_COUNT)
    block_length = round(holdout_count / block_count)
    indices: set[int] = set()
    for block_index in range(block_count):
        anchor = int((block_index + phase) * group_count / block_count)
        anchor = min(anchor, group_count - block_length)
        start, end = anchor, anchor + 1
        while start > 0 and recording_keys[start - 1] == recording_keys[anchor]:
            start -= 1
        while end < group_count and recording_keys[end] == recording_keys[anchor]:
            end += 1
        if end - start < _MIN_BLOCK_LENGTH:  # Individually named photos can be consecutive too.
            start, end = anchor, anchor + block_length
        elif end - start > 1.5 * block_length:
            start = min(anchor, end - block_length)
            end = start + block_length
        indices.update(range(start, end))
    return indices
