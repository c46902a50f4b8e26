"""`waldo train`: from a data set to a network's model file and its report."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.detectors.network import NetworkDetector, NetworkDetectorSettings
from pipeline.errors import WaldoError
from pipeline.models.network import (
    MAX_CLASSES,
    InputMode,
    ModelMetadata,
    NetworkModel,
    encode_network,
)
from pipeline.system.cores import count_usable_cores
from pipeline.system.files import write_atomically
from pipeline.system.outputs import back_up_file
from pipeline.training.data.dataset import (
    Dataset,
    Example,
    filter_readable_examples,
    read_dataset,
)
from pipeline.training.data.holdout import split_holdout
from pipeline.training.data.image_cache import is_grayscale
from pipeline.training.data.labels import BoxField
from pipeline.training.data.unlabelled import UnlabelledInput
from pipeline.training.evaluation.evaluator import Evaluation, evaluate_detector
from pipeline.training.evaluation.report import render_report
from pipeline.training.network.initialization import initialize_weights, read_network
from pipeline.training.network.loop import (
    Budget,
    TrainingState,
    make_step_budget,
    make_time_budget,
    run_training_loop,
)
from pipeline.training.network.resolution import REFINE_BELOW_PX, select_long_side_px
from pipeline.training.network.result import TrainingResult
from pipeline.training.network.train_step import TrainStep
from pipeline.training.network.training_set import TrainingSet
from pipeline.training.network.validator import Validator

# The full learning rate would overwrite much of what a pretrained model has learned.
_FINE_TUNING_LEARNING_RATE_SCALE = 0.3
_LOW_F1 = 0.5
_MIN_RELIABLE_HOLDOUT_COUNT = 10
_FINALIZATION_TIME_S = 3.0


@dataclass(frozen=True, slots=True)
class TrainingOptions:
    minutes: float = 10.0
    steps: int | None = None
    """If set, it replaces `minutes`, and the run is deterministic."""
    seed: int = 0
    input_mode: InputMode | None = None
    """Defaults to the pretrained model's mode, or else to that of the images."""
    pretrained_path: Path | None = None
    """A model to fine-tune."""
    thread_count: int | None = None
    unlabelled_paths: tuple[Path, ...] = ()
    """Recordings, videos, images and directories to learn from without labels."""


def train_network(
    data_path: Path,
    output_path: Path,
    options: TrainingOptions,
    on_status: Callable[[str], None] = lambda _: None,
    should_continue: Callable[[TrainingState], bool] = lambda _: True,
) -> TrainingResult:
    """Write the best model to `output_path`, and a report beside it.

    An error during training leaves `output_path` unchanged.

    Args:
        on_status: Receives status messages before the first step.
        should_continue: Called after each step. Returning False ends the run early.
    """
    start_s = time.monotonic()
    dataset, unlabelled = _open_inputs(data_path, options.unlabelled_paths)
    _validate_dataset(dataset)
    _validate_output_path(output_path)
    pretrained = read_network(options.pretrained_path) if options.pretrained_path else None
    metadata = _build_metadata(dataset, options, pretrained)
    training, held_out = split_holdout(dataset.train)
    warnings = _list_dataset_warnings(dataset, held_out)
    held_out = held_out or training[:: len(training) // 200 + 1]
    thread_count = options.thread_count or count_usable_cores()
    with ThreadPoolExecutor(thread_count) as executor:
        training_set = TrainingSet(
            metadata, training, unlabelled, options.seed, options.steps, executor, on_status
        )
        validator = Validator(metadata, held_out, training, training_set.get_unlabelled_images())
        on_status("starting (the first run on a computer also compiles)")
        weights = initialize_weights(metadata, options.seed, pretrained)
        train_step = TrainStep(
            weights, training_set, len(metadata.classes), options.seed, executor, thread_count
        )
        # Trigger JIT compilation before the budget starts, so it cannot distort the schedule.
        train_step.train_batch(0.0)
        validator.evaluate_model(NetworkModel(metadata, weights.matrices))
        budget = _make_budget(options, elapsed_s=time.monotonic() - start_s)
        max_scale = _FINE_TUNING_LEARNING_RATE_SCALE if pretrained else 1.0
        state = run_training_loop(
            train_step, metadata, validator, budget, should_continue, max_scale
        )
    assert state.best is not None
    model_bytes = encode_network(state.best.model)
    warnings += _save_model(
        model_bytes,
        output_path,
        metadata.classes,
        stopped_early=state.completed_fraction < 1,
        has_low_f1=state.best.f1 < _LOW_F1,
    )
    result = TrainingResult(
        model_path=output_path,
        report_path=output_path.with_suffix(".report.html"),
        state=state,
        best=state.best,
        seed=options.seed,
        training_image_count=len(training),
        unlabelled_image_count=training_set.unlabelled_count,
        pseudo_label_count=training_set.pseudo_label_count,
        held_out=_evaluate_model_file(model_bytes, held_out),
        validation=_evaluate_model_file(model_bytes, dataset.val) if dataset.val else None,
        duration_s=time.monotonic() - start_s,
        warnings=warnings,
        input_report=unlabelled.report,
    )
    write_atomically(result.report_path, render_report(result).encode(errors="replace"))
    return result


def _open_inputs(
    data_path: Path, unlabelled_paths: tuple[Path, ...]
) -> tuple[Dataset, UnlabelledInput]:
    """An image of `train` with no label file is background, unless `unlabelled_paths` has it."""
    dataset = read_dataset(data_path)
    labelled = [example for example in dataset.train if example.has_label_file]
    excluded_paths = [example.image_path for example in labelled + dataset.val + dataset.test]
    unlabelled = UnlabelledInput(unlabelled_paths, excluded_paths)
    train = [example for example in dataset.train if example.image_path not in unlabelled]
    warnings = dataset.warnings
    if len(train) < len(dataset.train):
        moved_count = len(dataset.train) - len(train)
        warnings = [
            *warnings,
            f"With --unlabelled, {moved_count} images with no label file are not background.",
        ]
    train, val = (
        filter_readable_examples(split, unlabelled.report) for split in (train, dataset.val)
    )
    return replace(dataset, train=train, val=val, warnings=warnings), unlabelled


def _validate_dataset(dataset: Dataset) -> None:
    if not dataset.train:
        raise WaldoError(f"{dataset.root} has no training images; add some to its train split")
    if not any(len(example.boxes) for example in dataset.train):
        raise WaldoError(
            f"no training image in {dataset.root} has a labelled object; "
            "label some frames that show the game piece"
        )
    if len(dataset.classes) > MAX_CLASSES:
        raise WaldoError(
            f"{dataset.root} has {len(dataset.classes)} classes, but a network supports at most "
            f"{MAX_CLASSES}; remove or merge some"
        )


def _validate_output_path(path: Path) -> None:
    """Create the parent directory, and fail before training if it is not writable."""
    try:
        if path.is_dir():
            raise WaldoError(f"--out {path} is a directory; give the model's file name")
        directory = path.resolve().parent
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise WaldoError(f"cannot write {path}: {error.strerror}") from error


def _build_metadata(
    dataset: Dataset, options: TrainingOptions, pretrained: NetworkModel | None
) -> ModelMetadata:
    input_mode = options.input_mode or (pretrained.metadata.input if pretrained else None)
    input_mode = input_mode or ("gray" if is_grayscale(dataset.train) else "color")
    long_side_px = select_long_side_px(dataset.train)
    return ModelMetadata(
        classes=dataset.classes,
        input=input_mode,
        long_side_px=max(long_side_px, pretrained.metadata.long_side_px if pretrained else 0),
        refine_below_px=REFINE_BELOW_PX,
    )


def _list_dataset_warnings(dataset: Dataset, held_out: list[Example]) -> list[str]:
    labelled_ids = np.concatenate([example.boxes[:, BoxField.CLASS] for example in dataset.train])
    warnings = dataset.warnings + [
        f"No training image has a label of class {name!r}, so the model will never find one."
        for class_id, name in enumerate(dataset.classes)
        if class_id not in labelled_ids
    ]
    if not held_out:
        warnings.append(
            "There were too few frames with objects for a holdout set. The held-out score was "
            "measured on training frames, and new scenes will score lower. Label more frames."
        )
    elif len(held_out) < _MIN_RELIABLE_HOLDOUT_COUNT:
        warnings.append(f"With {len(held_out)} frames held out, their score is a noisy estimate.")
    return warnings


def _make_budget(options: TrainingOptions, elapsed_s: float) -> Budget:
    """`options.minutes` covers the whole run, but at least half is reserved for the steps."""
    if options.steps is not None:
        return make_step_budget(options.steps)
    total_s = options.minutes * 60
    return make_time_budget(max(total_s - elapsed_s - _FINALIZATION_TIME_S, total_s / 2))


def _save_model(
    model_bytes: bytes,
    path: Path,
    classes: tuple[str, ...],
    *,
    stopped_early: bool,
    has_low_f1: bool,
) -> list[str]:
    """Write the model and return warnings. Back up the existing file if it may be more useful."""
    warnings = ["Stopped early, with the best model so far."] if stopped_early else []
    if has_low_f1:
        warnings.append(
            f"The held-out F1 is below {_LOW_F1}. Train for longer, and check the report's "
            "errors for labels that are wrong or missing."
        )
    if path.is_file() and (stopped_early or has_low_f1 or not _is_superseded(path, classes)):
        warnings.append(f"The previous model was backed up to {back_up_file(path)}")
    write_atomically(path, model_bytes)
    return warnings


def _is_superseded(path: Path, classes: tuple[str, ...]) -> bool:
    """Whether `path` is a valid network model whose classes are all in `classes`."""
    try:
        return set(read_network(path).metadata.classes) <= set(classes)
    except WaldoError:
        return False


def _evaluate_model_file(model_bytes: bytes, examples: list[Example]) -> Evaluation:
    """Evaluate through the detector, so that the metrics describe the serialized model."""
    settings = NetworkDetectorSettings(name="new", detector="network", model="new")
    detector = NetworkDetector(settings, model_bytes)
    return evaluate_detector(detector.detect, detector.classes, examples, detector.classes)
