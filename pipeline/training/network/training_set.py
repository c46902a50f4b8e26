"""The images that a network trains on, with the labels that change during a run."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import chain

import numpy as np

from pipeline.imaging.frame import Pixels
from pipeline.models.inference import NetworkSession
from pipeline.models.network import ModelMetadata, NetworkModel
from pipeline.training.augmentation.distractors import render_distractor_images
from pipeline.training.augmentation.hard_negatives import (
    make_empty_hard_negatives,
    mine_hard_negatives,
)
from pipeline.training.data.dataset import Example
from pipeline.training.data.image_cache import (
    ImageFormat,
    LabelledImage,
    build_image_cache,
    read_labelled_images,
    relabel_cache,
)
from pipeline.training.data.labels import BoxField, make_empty_boxes
from pipeline.training.data.unlabelled import UnlabelledInput
from pipeline.training.engine.loss import IGNORED_CLASS
from pipeline.training.network.pseudo_labels import (
    ScoredBoxes,
    assign_pseudo_labels,
    compute_typical_score,
    detect_candidates,
    detect_in_two_views,
    find_similar_neighbours,
)

_MAX_DISTRACTOR_IMAGES, _STEPS_PER_DISTRACTOR_IMAGE = 96, 20
_MINING_IMAGE_COUNT, _MINING_DISTRACTOR_COUNT, _MAX_HARD_NEGATIVES = 300, 32, 2000
# The probability of sampling each group of images, relative to the labelled ones.
_DISTRACTOR_WEIGHT, _UNLABELLED_WEIGHT = 0.35, 1.0
_FULL_WEIGHT_FRAME_RATIO = 2  # With fewer unlabelled frames for each labelled one, they weigh less.
_REFERENCE_IMAGE_COUNT = 40
_PSEUDO_LABEL_FRACTIONS = (0.3, 0.5, 0.7)  # The points of a run at which the teacher labels.


class TrainingSet:
    """`cache` holds the labelled images, then the distractor images, then the unlabelled ones."""

    def __init__(
        self,
        metadata: ModelMetadata,
        examples: Sequence[Example],
        unlabelled: UnlabelledInput,
        seed: int,
        step_count: int | None,
        executor: Executor,
        on_status: Callable[[str], None],
    ) -> None:
        """`step_count` is the length of the run, if known. A short run needs few distractors."""
        self._distractor_count = _MAX_DISTRACTOR_IMAGES
        if step_count is not None:
            needed_count = step_count // _STEPS_PER_DISTRACTOR_IMAGE + 2
            self._distractor_count = min(needed_count, _MAX_DISTRACTOR_IMAGES)
        self._executor, self._rng = executor, np.random.default_rng([seed, 3])
        image_count = len(examples) + self._distractor_count + unlabelled.max_frame_count
        image_format = ImageFormat.from_metadata(metadata, image_count)
        unlabelled_images = unlabelled.read_images(image_format, on_status)
        self._is_similar_to_next = find_similar_neighbours(unlabelled_images)
        self._labelled_count, self.unlabelled_count = len(examples), len(unlabelled_images)
        indices = self._rng.permutation(len(examples))[: self._distractor_count // 2]
        backgrounds = read_labelled_images(
            [examples[index] for index in indices], image_format, executor, lambda _: None
        )
        images = chain(
            read_labelled_images(examples, image_format, executor, on_status),
            render_distractor_images(
                list(backgrounds), metadata.classes, self._distractor_count, seed
            ),
            (LabelledImage(pixels, make_empty_boxes()) for pixels in unlabelled_images),
        )
        self.cache = build_image_cache(images, image_format)
        self._boxes = [self.cache.get_boxes(index) for index in range(len(self.cache.levels))]
        self._update_sampling(unlabelled_weight=0)
        self._pseudo_label_round_count = 0
        self.hard_negatives = make_empty_hard_negatives()
        self.pseudo_label_count = 0

    def get_unlabelled_images(self) -> list[Pixels]:
        indices = range(self._labelled_count + self._distractor_count, len(self._boxes))
        return [self.cache.get_image(index) for index in indices]

    def update_labels(self, teacher: NetworkModel, completed_fraction: float) -> None:
        """Mine hard negatives with `teacher`, and renew the pseudo-labels if that is due."""
        session = NetworkSession(teacher)
        distractor_indices = self._labelled_count + self._rng.permutation(self._distractor_count)
        image_indices = chain(
            self._rng.permutation(self._labelled_count)[:_MINING_IMAGE_COUNT],
            distractor_indices[:_MINING_DISTRACTOR_COUNT],
        )
        mined = mine_hard_negatives(session, self.cache, image_indices, self._executor)
        self.hard_negatives = np.concatenate([self.hard_negatives, mined])[-_MAX_HARD_NEGATIVES:]
        round_count = sum(completed_fraction >= fraction for fraction in _PSEUDO_LABEL_FRACTIONS)
        if self.unlabelled_count and round_count > self._pseudo_label_round_count:
            self._pseudo_label_round_count = round_count
            self._update_pseudo_labels(session)

    def _update_pseudo_labels(self, session: NetworkSession) -> None:
        start = self._labelled_count + self._distractor_count

        def detect_in_image(index: int) -> ScoredBoxes:
            return detect_in_two_views(
                partial(detect_candidates, session), self.cache.get_image(index)
            )

        references = [index for index in range(self._labelled_count) if len(self._boxes[index])]
        references = references[:: len(references) // _REFERENCE_IMAGE_COUNT + 1]
        typical_score = compute_typical_score(
            list(map(detect_in_image, references)), [self._boxes[index] for index in references]
        )
        detections = list(self._executor.map(detect_in_image, range(start, len(self._boxes))))
        labels = assign_pseudo_labels(detections, self._is_similar_to_next, typical_score)
        self._boxes[start:] = labels
        class_ids = np.concatenate(labels)[:, BoxField.CLASS]
        self.pseudo_label_count = int((class_ids != IGNORED_CLASS).sum())
        frame_ratio = self.unlabelled_count / self._labelled_count / _FULL_WEIGHT_FRAME_RATIO
        # A teacher that finds nothing would only teach that every object is background.
        self._update_sampling(
            _UNLABELLED_WEIGHT * min(frame_ratio, 1) if self.pseudo_label_count else 0
        )

    def _update_sampling(self, unlabelled_weight: float) -> None:
        counts = np.array([self._labelled_count, self._distractor_count, self.unlabelled_count])
        weights = np.array([1, _DISTRACTOR_WEIGHT, unlabelled_weight]) / np.maximum(counts, 1)
        self.cache = relabel_cache(self.cache, self._boxes, np.repeat(weights, counts))
