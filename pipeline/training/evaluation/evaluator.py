"""Evaluation of a detector on labelled images: overall, per class and per image."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypedDict

import numpy as np

from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.settings.base import suggest_choice
from pipeline.system.cores import count_usable_cores
from pipeline.system.parallel import map_in_order
from pipeline.targets import Field, Targets
from pipeline.training.data.dataset import Example, apply_to_frame
from pipeline.training.data.labels import BOX_SIZE, BoxField, convert_to_pixels
from pipeline.training.evaluation.metrics import (
    UNMATCHED,
    MatchCounts,
    Matching,
    count_matches,
    match_targets,
)

JSON_VERSION = 1


class Metrics(TypedDict):
    """The keys are those of `waldo eval --json`. An undefined value is None."""

    right: int
    """The count of true positives."""
    targets: int | None
    boxes: int
    precision: float | None
    recall: float
    f1: float | None
    centre_error_px: float | None
    """The median over the true positives."""
    centre_error_percent: float | None
    """The median, relative to the box's longer side."""


class ImageMetrics(Metrics):
    image: str
    time_ms: float


class EvaluationSummary(Metrics):
    version: int
    images: int
    time_ms: float
    classes: dict[str, Metrics]
    frames: list[ImageMetrics]


@dataclass(frozen=True, slots=True)
class ImageResult:
    image_path: Path
    matching: Matching
    time_ms: float


@dataclass(frozen=True, slots=True)
class Evaluation:
    classes: tuple[str, ...]
    """The data set's class names, then any that only the detector has."""
    scored_class_ids: tuple[int, ...]
    any_class: bool
    """Whether targets were matched regardless of class."""
    image_results: list[ImageResult]

    @property
    def total_counts(self) -> MatchCounts:
        return count_matches(result.matching for result in self.image_results)

    def to_dict(self) -> EvaluationSummary:
        matchings = [result.matching for result in self.image_results]
        return {
            "version": JSON_VERSION,
            "images": len(self.image_results),
            **_compute_metrics(matchings),
            "time_ms": median(result.time_ms for result in self.image_results),
            "classes": {
                self.classes[class_id]: self._compute_class_metrics(matchings, class_id)
                for class_id in self.scored_class_ids
            },
            "frames": [
                {
                    "image": str(result.image_path),
                    **_compute_metrics([result.matching]),
                    "time_ms": result.time_ms,
                }
                for result in self.image_results
            ],
        }

    def _compute_class_metrics(self, matchings: list[Matching], class_id: int) -> Metrics:
        if len(self.scored_class_ids) == 1:
            return _compute_metrics(matchings)
        metrics = _compute_metrics(
            [_filter_by_class(matching, class_id, self.any_class) for matching in matchings]
        )
        if self.any_class:  # False positives cannot be attributed to a class.
            metrics.update({"targets": None, "precision": None, "f1": None})
        return metrics


def evaluate_detector(
    detect: Callable[[Frame], Targets],
    detector_classes: Sequence[str],
    examples: Iterable[Example],
    classes: Sequence[str],
    selected_classes: Sequence[str] = (),
) -> Evaluation:
    """Run `detect` on each example, on every core, and match its targets to the labels.

    Args:
        detector_classes: The names of the detector's class IDs, mapped to `classes` by name.
        classes: The names of the data set's class IDs.
        selected_classes: The classes to score. If empty, all are scored.
    """
    class_names = list(classes)
    scored_ids = [get_class_id(name, classes) for name in selected_classes]
    any_class = not detector_classes or len(detector_classes) == len(classes) == 1
    id_map = np.array([] if any_class else map_detector_classes(detector_classes, class_names))
    scored_ids = scored_ids or list(range(len(class_names)))

    def time_detection(frame: Frame) -> tuple[Frame, Targets, float]:
        start_s = time.perf_counter()
        return frame, detect(frame), (time.perf_counter() - start_s) * 1000

    def evaluate_example(example: Example) -> ImageResult:
        frame, targets, time_ms = apply_to_frame(example, time_detection)
        if not any_class:
            targets[:, Field.CLASS] = id_map[targets[:, Field.CLASS].astype(int)]
            targets = targets[np.isin(targets[:, Field.CLASS], scored_ids)]
        boxes_px = convert_to_pixels(example.boxes, frame.width, frame.height)
        boxes_px = boxes_px[np.isin(boxes_px[:, BoxField.CLASS], scored_ids)]
        matching = match_targets(targets, boxes_px, any_class=any_class)
        return ImageResult(example.image_path, matching, time_ms)

    image_results = list(map_in_order(evaluate_example, examples, count_usable_cores()))
    unique_ids = tuple(dict.fromkeys(scored_ids))
    return Evaluation(tuple(class_names), unique_ids, any_class, image_results)


def get_class_id(name: str, classes: Sequence[str]) -> int:
    """Look up `name` in `classes`, ignoring case if there is no exact match."""
    if (class_id := _find_class_id(name, classes)) is None:
        raise WaldoError(f"the data set has no class {name!r}; {suggest_choice(name, classes)}")
    return class_id


def map_detector_classes(detector_classes: Sequence[str], class_names: list[str]) -> list[int]:
    """Return the index in `class_names` of each detector class, appending the missing names."""
    missing = [name for name in detector_classes if _find_class_id(name, class_names) is None]
    if len(missing) == len(detector_classes):
        raise WaldoError(
            f"the detector finds {', '.join(detector_classes)}, but the data set has "
            f"{', '.join(class_names)}; use another model, or rename the classes in data.yaml"
        )
    class_names += missing
    return [get_class_id(name, class_names) for name in detector_classes]


def _find_class_id(name: str, classes: Sequence[str]) -> int | None:
    if name in classes:
        return classes.index(name)
    folded_names = [class_name.casefold() for class_name in classes]
    return folded_names.index(name.casefold()) if name.casefold() in folded_names else None


def _filter_by_class(matching: Matching, class_id: int, any_class: bool) -> Matching:
    box_mask = matching.boxes[:, BoxField.CLASS] == class_id
    if any_class:
        target_mask = np.isin(matching.box_indices, np.flatnonzero(box_mask))
    else:
        target_mask = matching.targets[:, Field.CLASS] == class_id
    # UNMATCHED is -1, so it indexes the appended entry and maps to itself.
    index_map = np.append(np.cumsum(box_mask) - 1, UNMATCHED)
    box_indices = index_map[matching.box_indices[target_mask]]
    return Matching(matching.targets[target_mask], matching.boxes[box_mask], box_indices)


def _compute_metrics(matchings: list[Matching]) -> Metrics:
    counts = count_matches(matchings)
    errors_px = np.concatenate([matching.centre_errors_px for matching in matchings])
    sizes_px = np.concatenate(
        [matching.matched_boxes[:, BOX_SIZE].max(axis=1) for matching in matchings]
    )
    errors_percent = 100 * errors_px / sizes_px
    return {
        "right": counts.true_positive_count,
        "targets": counts.target_count,
        "boxes": counts.box_count,
        "precision": counts.precision,
        "recall": counts.recall,
        "f1": counts.f1,
        "centre_error_px": float(np.median(errors_px)) if errors_px.size else None,
        "centre_error_percent": float(np.median(errors_percent)) if errors_px.size else None,
    }
