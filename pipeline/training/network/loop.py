"""The training loop: its budget, learning rate schedule and periodic validation."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pipeline.errors import WaldoError
from pipeline.models.network import ModelMetadata, NetworkModel
from pipeline.training.engine.weights import NetworkWeights
from pipeline.training.network.train_step import TrainStep
from pipeline.training.network.validator import ValidationResult, Validator

_VALIDATIONS_PER_RUN = 20
_WARM_UP_STEPS = 50
_DECAY_FRACTION = 0.7  # The learning rate decays linearly to 0 over this final fraction of a run.
# A short run needs the full learning rate to converge. A long one generalizes better with less.
_SHORT_RUN_STEPS, _LONG_RUN_PEAK = 900, 0.6
_EMA_INTERVAL_STEPS, _MAX_EMA_WINDOW = 8, 25
_LOSS_WINDOW_STEPS = 50
_DIVERGED_LOSS = 1e6

Budget = Callable[[int], float]
"""Maps the number of completed steps to the fraction of the run that is complete."""


@dataclass(frozen=True, slots=True)
class ValidationRecord:
    step: int
    loss: float
    """The mean training loss since the previous validation."""
    f1: float


@dataclass(slots=True)
class TrainingState:
    """The progress of a run."""

    completed_fraction: float = 0.0
    step_count: int = 0
    loss: float = 0.0
    """A moving average of the training loss."""
    validations: list[ValidationRecord] = field(default_factory=list)
    best: ValidationResult | None = None
    best_step: int = 0

    @property
    def latest_f1(self) -> float | None:
        return self.validations[-1].f1 if self.validations else None

    def format_status(self) -> str:
        score = "" if self.latest_f1 is None else f", held-out F1 {self.latest_f1:.3f}"
        return f"step {self.step_count}, loss {self.loss:.2f}{score}"


def make_step_budget(total_steps: int) -> Budget:
    return lambda step_count: step_count / total_steps


def make_time_budget(duration_s: float, clock: Callable[[], float] = time.monotonic) -> Budget:
    start_s = clock()
    return lambda _: min((clock() - start_s) / duration_s, 1.0)


def run_training_loop(
    train_step: TrainStep,
    metadata: ModelMetadata,
    validator: Validator,
    budget: Budget,
    should_continue: Callable[[TrainingState], bool],
    max_learning_rate_scale: float = 1.0,
) -> TrainingState:
    """Train until `budget` is exhausted or `should_continue` returns False."""
    state, losses, weights = TrainingState(), [], train_step.weights
    # At a high learning rate, the exponential moving average outperforms the latest weights.
    average = weights.flat.copy()
    is_running = True
    while is_running:
        scale = _compute_learning_rate_scale(state) * max_learning_rate_scale
        losses.append(train_step.train_batch(scale))
        if not losses[-1] < _DIVERGED_LOSS:  # Also true for NaN.
            raise _make_divergence_error(state)
        state.step_count += 1
        state.loss += (losses[-1] - state.loss) / min(state.step_count, _LOSS_WINDOW_STEPS)
        state.completed_fraction = budget(state.step_count)
        if state.step_count % _EMA_INTERVAL_STEPS == 0:
            window = min(1 + state.step_count / _EMA_INTERVAL_STEPS / 10, _MAX_EMA_WINDOW)
            average += (weights.flat - average) / np.float32(window)
        is_running = should_continue(state) and state.completed_fraction < 1
        is_due = state.completed_fraction * _VALIDATIONS_PER_RUN >= len(state.validations) + 1
        if is_due or not is_running:
            candidate = NetworkWeights(weights.layers)
            candidate.flat[:] = average if state.completed_fraction < 1 else weights.flat
            if not np.isfinite(candidate.flat).all():
                raise _make_divergence_error(state)
            result = validator.evaluate_model(NetworkModel(metadata, candidate.matrices))
            mean_loss = sum(losses) / len(losses)
            state.validations.append(ValidationRecord(state.step_count, mean_loss, result.f1))
            losses.clear()
            if validator.update_best(result):
                state.best, state.best_step = result, state.step_count
            if is_running:
                train_step.training_set.update_labels(result.model, state.completed_fraction)
    return state


def _compute_learning_rate_scale(state: TrainingState) -> float:
    """Warm up, hold a peak that falls with the square root of the run's length, and decay."""
    warm_up = (state.step_count + 1) / _WARM_UP_STEPS
    decay = (1 - state.completed_fraction) / _DECAY_FRACTION
    fraction_per_step = state.completed_fraction / max(state.step_count, 1)
    peak = min(max(math.sqrt(_SHORT_RUN_STEPS * fraction_per_step), _LONG_RUN_PEAK), 1.0)
    return min(warm_up, decay, 1.0) * peak


def _make_divergence_error(state: TrainingState) -> WaldoError:
    return WaldoError(
        f"training diverged at step {state.step_count + 1}, so no model was written; "
        "try another --seed, and omit --from if you used it"
    )
