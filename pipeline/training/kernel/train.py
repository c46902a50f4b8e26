"""`waldo train --kind kernel`: hyperparameter search for one 3x3 kernel."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.detectors.kernel import KernelDetector, KernelSettings
from pipeline.errors import WaldoError
from pipeline.models.kernel import MIN_FRAME_SIDE_PX, KernelModel, encode_kernel
from pipeline.sources.inputs import InputReport
from pipeline.system.files import write_atomically
from pipeline.training.data.holdout import split_holdout
from pipeline.training.data.labels import BOX_SIZE
from pipeline.training.evaluation.evaluator import evaluate_detector
from pipeline.training.evaluation.metrics import MatchCounts
from pipeline.training.kernel.fit import KernelHyperparameters, SampleSplit, fit_kernel
from pipeline.training.kernel.samples import (
    KernelDataset,
    estimate_color_channel,
    load_sample,
    read_kernel_dataset,
    subsample_examples,
)

# These sample counts are sufficient for nine weights.
_MAX_TRAINING_SAMPLES, _MAX_HELD_OUT_SAMPLES = 240, 60
_DEFAULT_STEPS = 30_000
_SEARCH_PASSES = 2
_MIN_F1_IMPROVEMENT = 0.002
_LOW_F1 = 0.5

ProgressCallback = Callable[[float, str], None]
"""Receives the completed fraction and a status message."""


@dataclass(frozen=True, slots=True)
class KernelTrainingResult:
    model_path: Path
    model: KernelModel
    f1: float
    """On the training split, including the samples held out from the weight updates."""
    validation: MatchCounts | None
    """On the data set's `val` split, if it has one."""

    def format_summary(self) -> list[str]:
        model = self.model
        lines = [
            f"Saved {self.model_path}. Its channel is {model.channel}, and its kernel:",
            *("".join(f"{weight:9.4f}" for weight in row) for row in model.kernel),
            f"Training images: F1 {self.f1:.3f} at threshold {model.threshold:g}",
        ]
        if counts := self.validation:
            lines.append(
                f"Validation: F1 {counts.f1:.3f}, "
                f"precision {counts.precision:.3f}, recall {counts.recall:.3f}"
            )
        if self.f1 < _LOW_F1:
            lines.append("One kernel underfits these objects. Omit --kind to train a network.")
        return lines


def train_kernel(
    data_path: Path,
    output_path: Path,
    *,
    minutes: float = 1.0,
    steps: int | None = None,
    seed: int = 0,
    use_color: bool = True,
    on_progress: ProgressCallback = lambda fraction, status: None,
    input_report: InputReport | None = None,
) -> KernelTrainingResult:
    """Train a kernel, and write the model to `output_path`.

    Args:
        data_path: A YOLO data set, or a directory with positive and negative subdirectories.
        minutes: The time limit of the hyperparameter search.
        steps: The number of updates in each fit. If set, there is no time limit, so the run is
            deterministic.
        use_color: Whether to try the objects' colour as the input channel, as well as gray.
        input_report: Receives the images that cannot be read, which are skipped.
    """
    deadline_s = np.inf if steps else time.monotonic() + 0.9 * 60 * minutes
    on_progress(0.0, "reading images")
    dataset = read_kernel_dataset(data_path, input_report or InputReport())
    splits = _load_splits(dataset, use_color)
    model, f1 = _search_hyperparameters(
        splits, steps or _DEFAULT_STEPS, seed, deadline_s, on_progress
    )
    if f1 == 0:
        raise WaldoError(
            f"no kernel detected any object in {data_path}; check the labels, or train a network"
        )
    label = dataset.classes[0] if len(dataset.classes) == 1 else None
    model = model.model_copy(update={"label": label})
    model_bytes = encode_kernel(model)
    settings = KernelSettings(name="kernel", detector="kernel", model=output_path.name)
    detector = KernelDetector(settings, model_bytes)
    write_atomically(output_path, model_bytes)
    counts = None
    if dataset.val:
        counts = evaluate_detector(detector.detect, (), dataset.val, dataset.classes).total_counts
    return KernelTrainingResult(output_path, model, f1, counts)


def _load_splits(dataset: KernelDataset, use_color: bool) -> dict[str, SampleSplit]:
    """Return the samples by channel: gray, and the objects' colour if they have one."""
    training, held_out = split_holdout(dataset.train)
    training = subsample_examples(training, _MAX_TRAINING_SAMPLES)
    held_out = subsample_examples(held_out, _MAX_HELD_OUT_SAMPLES)
    channels = ["gray", estimate_color_channel(training) if use_color else None]
    return {
        channel: SampleSplit(
            [load_sample(example, channel) for example in training],
            [load_sample(example, channel) for example in held_out],
            dataset.has_boxes,
        )
        for channel in channels
        if channel
    }


def _search_hyperparameters(
    splits: dict[str, SampleSplit],
    steps: int,
    seed: int,
    deadline_s: float,
    on_progress: ProgressCallback,
) -> tuple[KernelModel, float]:
    """Greedy coordinate search: change one hyperparameter at a time, and keep each improvement."""
    best, changes = _build_search_space(splits)
    best_model, best_f1 = fit_kernel(best, splits[best.channel], steps, seed)
    visited = {best}
    for index, change in enumerate(changes * _SEARCH_PASSES):
        on_progress(index / (len(changes) * _SEARCH_PASSES), f"F1 {best_f1:.3f}")
        if time.monotonic() > deadline_s:
            break
        if (candidate := replace(best, **change)) not in visited:
            visited.add(candidate)
            model, f1 = fit_kernel(candidate, splits[candidate.channel], steps, seed)
            if f1 > best_f1 + _MIN_F1_IMPROVEMENT:
                best, best_model, best_f1 = candidate, model, f1
    on_progress(1.0, f"F1 {best_f1:.3f}")
    return best_model, best_f1


def _build_search_space(
    splits: dict[str, SampleSplit],
) -> tuple[KernelHyperparameters, list[dict[str, Any]]]:
    """Return the initial hyperparameters, and single-field changes in order of expected effect."""
    split = splits["gray"]
    if split.has_boxes:
        relative_sizes = [
            sample.boxes[:, BOX_SIZE]
            * sample.reduction
            / max(sample.frame_side_px, MIN_FRAME_SIDE_PX)
            for sample in split.training
        ]
        widths, heights = np.concatenate(relative_sizes).clip(1e-3, 2).T
        sizes = np.sqrt(widths * heights)
        aspect = round(float(np.median(widths / heights).clip(0.1, 10)), 2)
        min_sizes = (0.8 * np.quantile(sizes, (0.02, 0.1, 0.2, 0.3, 0.4))).round(4).tolist()
        max_sizes = (1.25 * np.quantile(sizes, (0.98, 0.9, 0.75))).round(4).tolist()
    else:  # Image-level labels give no target size.
        aspect, min_sizes, max_sizes = 1.0, [0.0, 0.02, 0.04, 0.08, 0.16], [2.0, 0.3]
    initial = KernelHyperparameters("gray", min_sizes[0], max_sizes[0], aspect)
    search_space: dict[str, Any] = {
        "channel": list(splits),
        "dark_targets": (False, True),
        "min_size": min_sizes,
        "input_offset": (0, 32, 64, 96, 128, 160, 208, 255),
        "max_size": max_sizes,
        "tap_spacing": (0.45, 0.55, 0.65, 0.8),
        "negatives_per_sample": (1, 3, 8),
    }
    return initial, [{name: value} for name, values in search_space.items() for value in values]
