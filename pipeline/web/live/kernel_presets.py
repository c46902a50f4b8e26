"""The playground's preset kernels: (3, 3) float64 arrays, oriented for correlation."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from pipeline.convolution.classifier import train_classifier
from pipeline.convolution.kernels import PRESETS, Kernel, make_gradient_kernel
from pipeline.convolution.synthetic_data import make_blobs_and_bars
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.models.kernel import decode_kernel

_STANDARD_KERNELS = {
    "Sobel x": PRESETS["sobel_x"],
    "Sobel y": PRESETS["sobel_y"],
    "Prewitt x": make_gradient_kernel(1),
    "Prewitt y": make_gradient_kernel(1).T,
    "Sharpen": PRESETS["sharpen"],
    "Blur": PRESETS["blur"],
}


def build_kernel_presets(specs: Iterable[PipelineSpec]) -> dict[str, Kernel]:
    """Return the standard kernels, one trained on synthetic shapes, and the models' kernels."""
    model_kernels = {name: kernel for spec in specs for name, kernel in _extract_kernels(spec)}
    return {**_STANDARD_KERNELS, "Learned blob": _train_blob_kernel(), **model_kernels}


@cache
def _train_blob_kernel() -> Kernel:
    """Train a kernel that separates blobs from bars."""
    return np.rot90(train_classifier(*make_blobs_and_bars(60, seed=0), epochs=30, seed=0), 2)


def _extract_kernels(spec: PipelineSpec) -> Iterator[tuple[str, Kernel]]:
    """Yield (name, weights) for a kernel model, or for each kernel in a network's first layer."""
    pipeline = spec.pipeline
    if spec.model and pipeline.detector == "kernel":
        model = decode_kernel(spec.model)
        quarter_turns = 2 if model.operation == "convolve" else 0
        yield f"{pipeline.name} (learned)", np.rot90(np.array(model.kernel), quarter_turns)
    elif spec.model and pipeline.detector == "network":
        from pipeline.models.network import decode_network

        network = decode_network(spec.model)
        layer = network.metadata.layers[0]
        weights = network.matrices[layer.name][:-1].reshape(3, 3, layer.input_channels, -1)
        # A gray pixel has equal channels, so the equivalent gray kernel is the sum over channels.
        kernels = weights.sum(axis=2)
        for channel in range(layer.output_channels):
            yield f"{pipeline.name} {channel + 1}", kernels[:, :, channel].astype(np.float64)
