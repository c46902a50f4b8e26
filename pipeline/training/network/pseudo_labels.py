"""Pseudo-labels for unlabelled frames, from a teacher with averaged weights (Mean Teacher).

The teacher sees each frame in two views. An object on which the views and the neighbouring frames
agree becomes a label. One that the teacher is unsure of is ignored by the loss, and the rest of the
frame is background. The student then trains on strongly augmented mosaics of these frames.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pipeline.imaging.frame import ImageRegion, Pixels
from pipeline.models.inference import NetworkSession
from pipeline.models.refinement import detect_coarse_to_fine
from pipeline.targets import BOX_COLUMNS, Field, Targets
from pipeline.training.data.labels import BOX_CENTRE, BOX_SIZE, Boxes, BoxField
from pipeline.training.engine.loss import IGNORED_CLASS
from pipeline.training.evaluation.metrics import match_targets

_MIN_VIEW_SCORE = 0.2
# In multiples of the teacher's typical score for a labelled object, which rises during a run.
_MIN_LABEL_SCORE, _MAX_BACKGROUND_SCORE = 0.82, 0.5
_NEIGHBOUR_SCORE_SHIFT = 0.06  # For each neighbouring frame that has, or lacks, the object.
_MIN_TYPICAL_SCORE = 0.5
_MIN_NEIGHBOUR_CORRELATION = 0.9
_SECOND_VIEW_SCALE = 0.75
_THUMBNAIL_SIZE = (32, 24)
SCORE_COLUMN = len(BoxField)

ScoredBoxes = NDArray[np.float64]
"""(box_count, 6): normalized `Boxes`, with the score as an additional column."""


def detect_candidates(session: NetworkSession, pixels: Pixels) -> Targets:
    """Detect in a cached image, with the detector's scores and a low threshold."""
    return detect_coarse_to_fine(session, ImageRegion(pixels), None, _MIN_VIEW_SCORE)


def detect_in_two_views(detect: Callable[[Pixels], Targets], pixels: Pixels) -> ScoredBoxes:
    """Merge the targets in `pixels` with those in a mirrored, smaller copy.

    An object has the mean of its boxes and scores. A view that misses it, or that gives it another
    class, contributes a score of 0.
    """
    image = Image.fromarray(pixels)
    width, height = (max(round(side * _SECOND_VIEW_SCALE), 1) for side in image.size)
    mirrored = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))[:, ::-1]
    first = _convert_to_scored_boxes(detect(pixels), *image.size)
    second_targets = detect(np.ascontiguousarray(mirrored))
    second_targets[:, Field.X] = width - 1 - second_targets[:, Field.X]
    second = _convert_to_scored_boxes(second_targets, width, height)
    second_targets[:, BOX_COLUMNS] = second[:, BoxField.X : SCORE_COLUMN]
    indices = match_targets(second_targets, first[:, :SCORE_COLUMN]).box_indices
    is_matched = indices >= 0
    merged = (first[indices[is_matched]] + second[is_matched]) / 2
    unmatched = np.concatenate([np.delete(first, indices[is_matched], 0), second[~is_matched]])
    unmatched[:, SCORE_COLUMN] /= 2
    return np.concatenate([merged, unmatched])


def compute_signature(pixels: Pixels) -> NDArray[np.float32]:
    """Return a normalized thumbnail: the dot product of two is their correlation."""
    image = Image.fromarray(pixels).resize(_THUMBNAIL_SIZE, Image.Resampling.BOX)
    values = np.array(image.convert("L"), np.float32).ravel()
    values -= values.mean()
    return np.asarray(values / (np.linalg.norm(values) + 1e-6), np.float32)


def find_similar_neighbours(images: Sequence[Pixels]) -> NDArray[np.bool_]:
    """Return whether each image shows nearly the same scene as the next."""
    pairs = pairwise(map(compute_signature, images))
    return np.array([first @ second > _MIN_NEIGHBOUR_CORRELATION for first, second in pairs], bool)


def compute_typical_score(detections: Sequence[ScoredBoxes], labels: Sequence[Boxes]) -> float:
    """Return the median of each labelled image's highest scores, one for each of its labels."""
    scores = [
        np.sort(boxes[:, SCORE_COLUMN])[::-1][: len(image_labels)]
        for boxes, image_labels in zip(detections, labels, strict=True)
    ]
    median = np.median(np.concatenate([*scores, [_MIN_TYPICAL_SCORE]]))
    return max(float(median), _MIN_TYPICAL_SCORE)


def assign_pseudo_labels(
    detections: Sequence[ScoredBoxes], is_similar_to_next: NDArray[np.bool_], typical_score: float
) -> list[Boxes]:
    """Return each frame's labels, in which an uncertain object has `IGNORED_CLASS`.

    Args:
        detections: From `detect_in_two_views`, for frames in time order.
        is_similar_to_next: From `find_similar_neighbours`.
        typical_score: From `compute_typical_score`.
    """
    min_score = _MAX_BACKGROUND_SCORE * typical_score
    detections = [boxes[boxes[:, SCORE_COLUMN] > min_score] for boxes in detections]
    min_label_score, labels = _MIN_LABEL_SCORE * typical_score, []
    for index, boxes in enumerate(detections):
        neighbours = [
            detections[other]
            for other in (index - 1, index + 1)
            if 0 <= other < len(detections) and is_similar_to_next[min(index, other)]
        ]
        scores, missed = boxes[:, SCORE_COLUMN].copy(), []
        for neighbour in neighbours:
            certain = neighbour[neighbour[:, SCORE_COLUMN] >= min_label_score]
            scores += _has_counterpart(boxes, certain) * _NEIGHBOUR_SCORE_SHIFT * typical_score
            scores -= ~_has_counterpart(boxes, neighbour) * _NEIGHBOUR_SCORE_SHIFT * typical_score
            missed.append(certain[~_has_counterpart(certain, boxes)])
        frame_labels = np.concatenate([boxes, *missed])[:, :SCORE_COLUMN]
        frame_labels[np.flatnonzero(scores < min_label_score), BoxField.CLASS] = IGNORED_CLASS
        frame_labels[len(boxes) :, BoxField.CLASS] = IGNORED_CLASS
        labels.append(frame_labels)
    return labels


def _convert_to_scored_boxes(targets: Targets, width: int, height: int) -> ScoredBoxes:
    boxes = (targets[:, BOX_COLUMNS] + (0.5, 0.5, 0, 0)) / (width, height, width, height)
    return np.column_stack([targets[:, Field.CLASS], boxes, targets[:, Field.SCORE]])


def _has_counterpart(boxes: ScoredBoxes, others: ScoredBoxes) -> NDArray[np.bool_]:
    """Whether each box has one in `others` of its class and about its size, within that size."""
    pairs = boxes[:, None]
    is_near = np.abs(pairs[..., BOX_CENTRE] - others[:, BOX_CENTRE]) < pairs[..., BOX_SIZE]
    has_similar_size = np.abs(np.log2(pairs[..., BOX_SIZE] / others[:, BOX_SIZE])) < 1
    has_same_class = pairs[..., BoxField.CLASS] == others[:, BoxField.CLASS]
    return np.asarray(((is_near & has_similar_size).all(axis=2) & has_same_class).any(axis=1))
