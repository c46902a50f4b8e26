"""Fitting one kernel for one set of hyperparameters: LMS regression with hard negative mining."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.convolution.classifier import train_classifier
from pipeline.convolution.multiscale import ScaleLevel
from pipeline.convolution.pyramid import GrayImage
from pipeline.models.kernel import PEAK_BOX_COLUMNS, KernelModel, KernelPeaks, PeakField
from pipeline.targets import SIZE_COLUMNS, Field, make_targets
from pipeline.training.data.labels import BOX_SIZE, BOX_XYWH
from pipeline.training.evaluation.metrics import Matching, compute_f1_by_threshold, match_targets
from pipeline.training.kernel.samples import KernelSample

_MINING_ROUNDS = 3
_INPUT_SCALE = 64.0
_MIN_THRESHOLD = 0.05
_MAX_PEAKS_PER_SAMPLE = 64
_THRESHOLDS = np.linspace(_MIN_THRESHOLD, 1.5, 146)
# The learning rate times the patches' mean squared norm. Lower is slower and more stable.
_NORMALIZED_LEARNING_RATE = 0.01
_LAPLACIAN_KERNEL = np.array([[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]]) / 16


@dataclass(frozen=True, slots=True)
class KernelHyperparameters:
    """The parameters that the learning rule does not fit. See `KernelModel` for their units."""

    channel: str
    min_size: float
    max_size: float
    aspect: float
    input_offset: float = 96
    tap_spacing: float = 0.55
    negatives_per_sample: int = 3
    """The number of false positives to mine from each sample in each round."""
    dark_targets: bool = False
    """Whether the initial kernel responds to dark blobs instead of bright ones."""

    def build_initial_model(self) -> KernelModel:
        """Return a Laplacian blob detector, whose false positives are the first negatives."""
        return KernelModel(
            kernel=(-_LAPLACIAN_KERNEL if self.dark_targets else _LAPLACIAN_KERNEL).tolist(),
            threshold=_MIN_THRESHOLD,
            channel=self.channel,
            input_offset=self.input_offset,
            input_scale=_INPUT_SCALE,
            tap_spacing=self.tap_spacing,
            sizes=(self.min_size, self.max_size),
            aspect=self.aspect,
        )


@dataclass(frozen=True, slots=True)
class SampleSplit:
    """The training and held-out samples of one channel."""

    training: Sequence[KernelSample]
    held_out: Sequence[KernelSample]
    has_boxes: bool


def fit_kernel(
    hyperparameters: KernelHyperparameters, split: SampleSplit, steps: int, seed: int
) -> tuple[KernelModel, float]:
    """Return the best round's model and F1. Each round adds the previous one's false positives."""
    model = hyperparameters.build_initial_model()
    rng = np.random.default_rng(seed)
    results = [_evaluate_sample(model, sample, split.has_boxes) for sample in split.training]
    negatives: list[GrayImage] = []
    best_model, best_f1 = model, 0.0
    for _ in range(_MINING_ROUNDS):
        positives: list[GrayImage] = []
        for result in results:
            positives += result.extract_positives(model, split.has_boxes)
            negatives += result.extract_negatives(hyperparameters.negatives_per_sample)
        if not positives:
            break
        kernel = _fit_weights(positives, negatives, model, steps, rng)
        model = model.model_copy(update={"kernel": kernel})
        results = [_evaluate_sample(model, sample, split.has_boxes) for sample in split.training]
        held_out = [_evaluate_sample(model, sample, split.has_boxes) for sample in split.held_out]
        matchings = [result.matching for result in results + held_out]
        threshold, f1 = _select_threshold(matchings)
        if f1 > best_f1:
            factor = _estimate_size_factor(matchings, threshold) if split.has_boxes else 1.0
            best_model = model.model_copy(update={"threshold": threshold, "size_factor": factor})
            best_f1 = f1
    return best_model, best_f1


@dataclass(frozen=True, slots=True, eq=False)
class _SampleResult:
    """A model's peaks in one sample, matched to the labels. Patches are (3, 3) uint8."""

    levels: list[ScaleLevel]
    peaks: KernelPeaks
    matching: Matching

    def extract_positives(self, model: KernelModel, has_boxes: bool) -> Iterator[GrayImage]:
        """Yield each box's patch at the nearest scale or, without boxes, the matched peak's."""
        if not has_boxes:
            yield from self._extract_patches(self.peaks[self.matching.is_true_positive])
        elif self.levels:
            spacings_px = np.array([level.tap_spacing_px for level in self.levels])
            for x, y, width, height in self.matching.boxes[:, BOX_XYWH]:
                expected_px = max(model.tap_spacing * np.sqrt(width * height), 1)
                level_index = np.abs(np.log(spacings_px / expected_px)).argmin()
                yield self.levels[level_index].extract_patch(x, y)

    def extract_negatives(self, max_count: int) -> Iterator[GrayImage]:
        """Yield the patches of the strongest false positives."""
        return self._extract_patches(self.peaks[~self.matching.is_true_positive][:max_count])

    def _extract_patches(self, peaks: KernelPeaks) -> Iterator[GrayImage]:
        for peak in peaks:
            level = self.levels[int(peak[PeakField.LEVEL_INDEX])]
            yield level.extract_patch(peak[PeakField.X], peak[PeakField.Y])


def _evaluate_sample(model: KernelModel, sample: KernelSample, has_boxes: bool) -> _SampleResult:
    min_px, max_px = model.compute_tap_distance_range(sample.frame_side_px, sample.reduction)
    levels = [level for level in sample.levels if min_px <= level.tap_spacing_px <= max_px]
    # With an image-level label, only the highest peak counts, as in `predict`.
    peaks = model.detect_peaks(levels)[: _MAX_PEAKS_PER_SAMPLE if has_boxes else 1]
    x, y, width, height = peaks[:, PEAK_BOX_COLUMNS].T
    targets = make_targets(x, y, width, height, peaks[:, PeakField.RESPONSE])
    return _SampleResult(levels, peaks, match_targets(targets, sample.boxes, any_class=True))


def _fit_weights(
    positives: list[GrayImage],
    negatives: list[GrayImage],
    model: KernelModel,
    steps: int,
    rng: np.random.Generator,
) -> tuple[tuple[float, ...], ...]:
    """Return the 3x3 weights after about `steps` updates on the shuffled patches."""
    order = rng.permutation(len(positives) + len(negatives))[:steps]
    patches = (np.array(positives + negatives)[order] - model.input_offset) / model.input_scale
    squared_norms = np.square(patches).sum(axis=(1, 2))
    # The second bound keeps the update for the patch with the largest norm from overshooting.
    learning_rate = min(
        _NORMALIZED_LEARNING_RATE / max(squared_norms.mean(), 1e-6),
        0.5 / max(squared_norms.max(), 1e-6),
    )
    epochs, seed = round(steps / len(order)), int(rng.integers(2**32))
    kernel = train_classifier(patches, order < len(positives), epochs, learning_rate, seed=seed)
    return tuple(map(tuple, kernel.round(4).tolist()))


def _estimate_size_factor(matchings: list[Matching], threshold: float) -> float:
    """Return the median ratio of labelled size to detected size, for targets above `threshold`."""
    targets = np.concatenate(
        [matching.targets[matching.is_true_positive] for matching in matchings]
    )
    boxes = np.concatenate([matching.matched_boxes for matching in matchings])
    ratios = np.sqrt(boxes[:, BOX_SIZE].prod(axis=1) / targets[:, SIZE_COLUMNS].prod(axis=1))
    return round(float(np.median(ratios[targets[:, Field.SCORE] > threshold]).clip(0.1, 10)), 2)


def _select_threshold(matchings: list[Matching]) -> tuple[float, float]:
    """Return the median near-optimal threshold, which has a margin on both sides, and its F1."""
    f1_curve = compute_f1_by_threshold(matchings, _THRESHOLDS)
    near_optimal = np.flatnonzero(f1_curve >= f1_curve.max() - 0.005)
    index = near_optimal[len(near_optimal) // 2]
    return round(float(_THRESHOLDS[index]), 3), float(f1_curve[index])
