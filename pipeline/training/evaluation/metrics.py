"""Greedy matching of targets to labelled boxes, and the resulting precision, recall and F1.

Targets are matched in order of descending score. A target is a true positive if its centre lies
inside the ellipse inscribed in an unmatched box of its class. It takes the nearest such box.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.targets import CENTER_COLUMNS, Field, Targets
from pipeline.training.data.labels import BOX_CENTRE, Boxes

UNMATCHED = -1


@dataclass(frozen=True, slots=True)
class MatchCounts:
    true_positive_count: int = 0
    target_count: int = 0
    box_count: int = 0

    @property
    def precision(self) -> float:
        return self.true_positive_count / max(self.target_count, 1)

    @property
    def recall(self) -> float:
        return self.true_positive_count / max(self.box_count, 1)

    @property
    def f1(self) -> float:
        return 2 * self.true_positive_count / max(self.target_count + self.box_count, 1)


@dataclass(frozen=True, slots=True, eq=False)
class Matching:
    """The assignment of one image's targets to its labelled boxes, both in pixels."""

    targets: Targets
    boxes: Boxes
    box_indices: NDArray[np.intp]
    """(target_count,): the row of `boxes` that each target matched, or `UNMATCHED`."""

    @property
    def is_true_positive(self) -> NDArray[np.bool_]:
        return np.not_equal(self.box_indices, UNMATCHED)

    @property
    def false_positives(self) -> Targets:
        return self.targets[~self.is_true_positive]

    @property
    def matched_boxes(self) -> Boxes:
        """In the order of their targets."""
        return self.boxes[self.box_indices[self.is_true_positive]]

    @property
    def missed_boxes(self) -> Boxes:
        return np.delete(self.boxes, self.box_indices[self.is_true_positive], axis=0)

    @property
    def centre_errors_px(self) -> NDArray[np.float64]:
        """The distance from each true positive's centre to its box's centre."""
        centres = self.targets[self.is_true_positive, CENTER_COLUMNS]
        offset_x, offset_y = (centres - self.matched_boxes[:, BOX_CENTRE]).T
        return np.asarray(np.hypot(offset_x, offset_y), np.float64)


def match_targets(targets: Targets, boxes_px: Boxes, *, any_class: bool = False) -> Matching:
    """Match one image's targets, which may be in any order, to its boxes.

    Args:
        boxes_px: (box_count, 5), from `convert_to_pixels`.
        any_class: Whether a target may match a box of another class.
    """
    targets = targets[np.argsort(-targets[:, Field.SCORE], kind="stable")]
    box_indices = np.full(len(targets), UNMATCHED, np.intp)
    class_ids, x, y, width, height = boxes_px.T
    is_unmatched = np.ones(len(boxes_px), np.bool_)
    for index, target in enumerate(targets):
        if not is_unmatched.any():
            break
        offset_x, offset_y = target[Field.X] - x, target[Field.Y] - y
        is_candidate = is_unmatched & ((offset_x / width) ** 2 + (offset_y / height) ** 2 <= 0.25)
        if not any_class:
            is_candidate &= class_ids == target[Field.CLASS]
        if is_candidate.any():
            nearest_index = np.where(is_candidate, np.hypot(offset_x, offset_y), np.inf).argmin()
            box_indices[index], is_unmatched[nearest_index] = nearest_index, False
    return Matching(targets, boxes_px, box_indices)


def count_matches(matchings: Iterable[Matching]) -> MatchCounts:
    counts = [
        (int(matching.is_true_positive.sum()), len(matching.targets), len(matching.boxes))
        for matching in matchings
    ]
    return MatchCounts(*map(sum, zip(*counts, strict=True)))


def compute_f1_by_threshold(
    matchings: Sequence[Matching], thresholds: ArrayLike
) -> NDArray[np.float64]:
    """Return the F1 of the targets whose score exceeds each of `thresholds`.

    Matching need not be repeated, because a target never affects one with a higher score.
    """
    scores = np.concatenate([matching.targets[:, Field.SCORE] for matching in matchings])
    is_true_positive = np.concatenate([matching.is_true_positive for matching in matchings])
    target_counts = _count_above(scores, thresholds)
    true_positive_counts = _count_above(scores[is_true_positive], thresholds)
    box_count = sum(len(matching.boxes) for matching in matchings)
    f1 = 2 * true_positive_counts / np.maximum(target_counts + box_count, 1)
    return np.asarray(f1, np.float64)


def _count_above(scores: NDArray[np.float64], thresholds: ArrayLike) -> NDArray[np.intp]:
    return np.asarray(len(scores) - np.searchsorted(np.sort(scores), thresholds, "right"), np.intp)
