"""One multithreaded training step, whose result is independent of the thread count."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from pipeline.models.layers import HEAD_NAME, INPUT_NAME, Float32Array
from pipeline.training.augmentation.mosaic import render_mosaic
from pipeline.training.engine.loss import compute_loss_and_gradient
from pipeline.training.engine.operations import allocate_aligned_zeros
from pipeline.training.engine.optimizer import Optimizer
from pipeline.training.engine.passes import ExecutionPlan
from pipeline.training.engine.weights import NetworkWeights
from pipeline.training.network.training_set import TrainingSet

BATCH_SIZE = 12
CROP_SIZE_PX = 192


class _ThreadBuffers:
    """One thread's workspace, and views into it."""

    def __init__(self, plan: ExecutionPlan) -> None:
        self.workspace = plan.allocate_workspace()
        self.scratch = np.empty_like(plan.activations[INPUT_NAME].get_view(self.workspace))
        self.input_rows = plan.activations[INPUT_NAME].get_strided_rows(self.workspace)
        self.head = plan.activations[HEAD_NAME].get_view(self.workspace)
        self.head_gradient = plan.gradients[HEAD_NAME].get_view(self.workspace)


class TrainStep:
    """Updates `weights` in place. Each crop has its own seed and its own gradient buffer."""

    def __init__(
        self,
        weights: NetworkWeights,
        training_set: TrainingSet,
        class_count: int,
        seed: int,
        executor: Executor,
        thread_count: int,
    ) -> None:
        self.weights, self.training_set = weights, training_set
        self._class_count, self._executor = class_count, executor
        self._rng = np.random.default_rng([seed, 1])
        self._noise = self._rng.standard_normal(1 << 16, np.float32)
        self._plan = ExecutionPlan(weights, CROP_SIZE_PX, CROP_SIZE_PX)
        self._buffers = [_ThreadBuffers(self._plan) for _ in range(min(thread_count, BATCH_SIZE))]
        gradients = allocate_aligned_zeros(BATCH_SIZE * weights.flat.size)
        self._gradients: Float32Array = gradients.reshape(BATCH_SIZE, -1)
        self._transposed_weights = NetworkWeights(weights.layers)
        # Scheduling the largest layers first balances the threads' load.
        self._layers = sorted(weights.layers, key=lambda layer: -layer.parameter_count)
        self._optimizers = [
            Optimizer(layer, weights.matrices[layer.name]) for layer in self._layers
        ]
        for layer in self._layers:
            weights.transpose_layer(layer, self._transposed_weights)

    def train_batch(self, learning_rate_scale: float) -> float:
        """Train on a new batch, and return its mean loss. `learning_rate_scale` is from 0 to 1."""
        seeds = self._rng.integers(2**32, size=BATCH_SIZE).tolist()
        losses = [0.0] * BATCH_SIZE

        def compute_gradient(crop_index: int, buffers: _ThreadBuffers) -> None:
            sources = self.training_set.cache, self.training_set.hard_negatives, self._noise
            boxes = render_mosaic(*sources, seeds[crop_index], buffers.scratch, buffers.input_rows)
            gradient = self._gradients[crop_index]
            self._plan.forward.run(buffers.workspace, self.weights.flat, gradient)
            losses[crop_index] = compute_loss_and_gradient(
                buffers.head, boxes, self._class_count, buffers.head_gradient
            )
            self._plan.backward.run(buffers.workspace, self._transposed_weights.flat, gradient)

        def update_layer(layer_index: int, _: _ThreadBuffers) -> None:
            layer, optimizer = self._layers[layer_index], self._optimizers[layer_index]
            layer_offset = self.weights.offsets[layer.name]
            optimizer.apply_gradients(self._gradients, layer_offset, learning_rate_scale)
            self.weights.transpose_layer(layer, self._transposed_weights)

        self._run_in_parallel(compute_gradient, BATCH_SIZE)
        self._run_in_parallel(update_layer, len(self._layers))
        return sum(losses) / BATCH_SIZE

    def _run_in_parallel(self, job: Callable[[int, _ThreadBuffers], None], job_count: int) -> None:
        """Run `job` for each index. Scheduling is dynamic, so a slow core runs fewer jobs."""
        indices, lock = iter(range(job_count)), threading.Lock()

        def claim_index() -> int | None:
            with lock:
                return next(indices, None)

        def run_jobs(buffers: _ThreadBuffers) -> None:
            for index in iter(claim_index, None):
                job(index, buffers)

        futures = [self._executor.submit(run_jobs, buffers) for buffers in self._buffers[1:]]
        run_jobs(self._buffers[0])
        for future in futures:
            future.result()
