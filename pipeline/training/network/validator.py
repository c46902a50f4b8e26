"""Threshold selection and model selection on the held-out frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.detectors.network import preprocess_passes
from pipeline.imaging.frame import Frame, ImageRegion, Pixels
from pipeline.models.inference import NetworkSession
from pipeline.models.network import ModelMetadata, NetworkModel
from pipeline.models.refinement import detect_coarse_to_fine
from pipeline.settings.input import InputSettings
from pipeline.system.cores import count_usable_cores
from pipeline.system.parallel import map_in_order
from pipeline.targets import Field
from pipeline.training.data.dataset import Example, apply_to_frame
from pipeline.training.data.labels import Boxes, convert_to_pixels
from pipeline.training.evaluation.metrics import Matching, compute_f1_by_threshold, match_targets

THRESHOLDS = np.arange(10, 91) / 100
_PRIOR_THRESHOLD = 0.5
# A few held-out frames reveal neither the false positives nor the misses of a new scene. As their
# object count falls to 0, the prior moves to a threshold that follows from the objects' median
# score: in a new scene, the weakest objects fall short of 1 by this multiple of its deficit.
_SCORE_DEFICIT_RATIO, _SMALL_SET_OBJECT_COUNT = 2.45, 60
_SMALL_SET_PRIOR_LIMITS = (0.45, 0.65)
_MAX_OBJECTS_PER_FRAME = 5  # The objects of one frame are correlated, so further ones do not count.
_MAX_LABELLED_REFERENCES, _MAX_UNLABELLED_REFERENCES = 20, 40
_PRIOR_WEIGHT = 0.5
_REFERENCE_OBJECT_COUNT = 120  # With fewer objects, the prior's weight rises in proportion.
_SMOOTHING_SIGMA = 0.05
_F1_NOISE = 0.25  # The standard error of F1 is about _F1_NOISE / sqrt(object_count).


@dataclass(frozen=True, slots=True, eq=False)
class ValidationResult:
    model: NetworkModel
    """Its metadata has the selected threshold."""
    f1: float
    smoothed_f1: float
    """F1 averaged over the neighbouring thresholds, which suppresses spikes in the curve."""
    f1_curve: NDArray[np.float64]
    """F1 at each of `THRESHOLDS`."""


class _Sample(NamedTuple):
    coarse: ImageRegion
    load_fine: Callable[[], ImageRegion] | None
    boxes_px: Boxes


def _load_sample(metadata: ModelMetadata, boxes: Boxes, frame: Frame) -> _Sample:
    """Decode both resolutions now, so that the full-size frame is not retained."""
    coarse, load_fine = preprocess_passes(frame, metadata, InputSettings(), needs_fine=True)
    return _Sample(coarse, load_fine, convert_to_pixels(boxes, frame.width, frame.height))


def _match_samples(session: NetworkSession, samples: Sequence[_Sample]) -> list[Matching]:
    def match_sample(sample: _Sample) -> Matching:
        targets = detect_coarse_to_fine(session, sample.coarse, sample.load_fine, THRESHOLDS[0])
        return match_targets(targets, sample.boxes_px)

    return list(map_in_order(match_sample, samples, count_usable_cores()))


def _compute_median(scores: Sequence[NDArray[np.float64]]) -> float:
    """Return the median of all images' scores, or 0 if there are none."""
    all_scores = np.concatenate([[], *scores])
    return float(np.median(all_scores)) if len(all_scores) else 0.0


def _estimate_threshold(
    session: NetworkSession, labelled: Sequence[_Sample], unlabelled: Sequence[Pixels]
) -> float:
    """Return a threshold for new scenes, from the higher of two median scores.

    That of the labelled objects is too low if their frames were selected for being uncertain. That
    of the targets in unlabelled images is too low if most of them are false positives.
    """

    def detect_scores(pixels: Pixels) -> NDArray[np.float64]:
        targets = detect_coarse_to_fine(session, ImageRegion(pixels), None, _PRIOR_THRESHOLD)
        return targets[:, Field.SCORE]

    matchings = _match_samples(session, labelled)
    median = max(
        _compute_median([each.targets[each.is_true_positive, Field.SCORE] for each in matchings]),
        _compute_median(list(map_in_order(detect_scores, unlabelled, count_usable_cores()))),
    )
    return float(np.clip(1 - _SCORE_DEFICIT_RATIO * (1 - median), *_SMALL_SET_PRIOR_LIMITS))


class Validator:
    """Evaluates models with the detector's default preprocessing, and tracks the best score."""

    def __init__(
        self,
        metadata: ModelMetadata,
        held_out: Sequence[Example],
        training: Sequence[Example],
        unlabelled_images: Sequence[Pixels] = (),
    ) -> None:
        def load_samples(examples: Sequence[Example]) -> list[_Sample]:
            return [
                apply_to_frame(example, partial(_load_sample, metadata, example.boxes))
                for example in examples
            ]

        self._metadata, self._samples = metadata, load_samples(held_out)
        object_count = max(sum(len(example.boxes) for example in held_out), 1)
        self._f1_tolerance = _F1_NOISE / np.sqrt(object_count) + 1 / object_count
        object_count = min(object_count, _MAX_OBJECTS_PER_FRAME * len(held_out))
        self._prior_weight = _PRIOR_WEIGHT * max(_REFERENCE_OBJECT_COUNT / object_count, 1)
        self._small_set_weight = max(1 - object_count / _SMALL_SET_OBJECT_COUNT, 0)
        references = [each for each in training if len(each.boxes) and self._small_set_weight]
        stride = len(references) // _MAX_LABELLED_REFERENCES + 1
        self._references = load_samples(references[::stride])
        stride = len(unlabelled_images) // _MAX_UNLABELLED_REFERENCES + 1
        self._unlabelled_images = unlabelled_images[::stride]
        self._max_smoothed_f1 = 0.0

    def evaluate_model(self, model: NetworkModel) -> ValidationResult:
        session = NetworkSession(model)
        matchings = _match_samples(session, self._samples)
        prior = _PRIOR_THRESHOLD
        if self._references:
            small_set_prior = _estimate_threshold(
                session, self._references, self._unlabelled_images
            )
            prior += self._small_set_weight * (small_set_prior - prior)
        f1_curve = compute_f1_by_threshold(matchings, THRESHOLDS)
        weights = np.exp(-0.5 * (np.subtract.outer(THRESHOLDS, THRESHOLDS) / _SMOOTHING_SIGMA) ** 2)
        smoothed = weights @ f1_curve / weights.sum(axis=1)
        # The quadratic prior limits the effect of outliers. Mid-range thresholds generalize best.
        index = np.argmax(smoothed - self._prior_weight * (THRESHOLDS - prior) ** 2)
        metadata = self._metadata.model_copy(update={"threshold": float(THRESHOLDS[index])})
        return ValidationResult(
            NetworkModel(metadata, model.matrices), f1_curve[index], smoothed[index], f1_curve
        )

    def update_best(self, result: ValidationResult) -> bool:
        """Record `result`, and return whether its model becomes the best.

        The latest model wins, unless a previous one scored higher by more than the sampling noise.
        """
        self._max_smoothed_f1 = max(self._max_smoothed_f1, result.smoothed_f1)
        return bool(result.smoothed_f1 >= self._max_smoothed_f1 - self._f1_tolerance)
