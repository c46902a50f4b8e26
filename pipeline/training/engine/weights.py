"""A network's weights, or their gradients, in one contiguous buffer."""

from collections.abc import Sequence

import numpy as np

from pipeline.models.layers import BOX_CHANNELS, HEAD_NAME, Float32Array, Layer, round_up
from pipeline.training.engine.operations import FLOATS_PER_CACHE_LINE, allocate_aligned_zeros

# The initial class bias. Nearly every cell is background, so the first steps need not learn that.
_BACKGROUND_PRIOR_LOGIT = -4.0
_DIRAC_NOISE_SCALE = 0.2  # Of a hidden layer's random weights, relative to He initialization.


class NetworkWeights:
    """One weight matrix per layer (see `Layer`), each a cache-aligned view of `flat`."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = layers
        self.offsets: dict[str, int] = {}
        total_size = 0
        for layer in layers:
            self.offsets[layer.name] = total_size
            total_size += round_up(layer.parameter_count, FLOATS_PER_CACHE_LINE)
        self.flat = allocate_aligned_zeros(total_size)
        self.matrices: dict[str, Float32Array] = {}
        for layer in layers:
            start = self.offsets[layer.name]
            values = self.flat[start : start + layer.parameter_count]
            self.matrices[layer.name] = values.reshape(layer.shape)

    def initialize_randomly(self, rng: np.random.Generator) -> None:
        """Apply He initialization to the first layer, and Dirac initialization to the hidden ones.

        Each hidden layer starts near the identity, so a deep network without residual connections
        passes its input's features and its gradients from the first step.
        """
        for layer in self.layers:
            kernels = self.matrices[layer.name][:-1]
            gain = 0.01 if layer.name == HEAD_NAME else 1.0 if layer.skip else 2.0
            kernels[:] = rng.normal(0, np.sqrt(gain / len(kernels)), kernels.shape)
        for layer in self.layers[1:-1]:
            kernels = self.matrices[layer.name][:-1]
            kernels *= _DIRAC_NOISE_SCALE
            taps = kernels.reshape(-1, layer.input_channels, layer.output_channels)
            taps[len(taps) // 2] += np.eye(layer.input_channels, layer.output_channels)
        self.matrices[HEAD_NAME][-1, BOX_CHANNELS:] = _BACKGROUND_PRIOR_LOGIT

    def transpose_layer(self, layer: Layer, destination: "NetworkWeights") -> None:
        """Copy `layer` in the backward pass's layout: (taps, output_channels, input_channels)."""
        inputs, outputs = layer.input_channels, layer.output_channels
        kernels = self.matrices[layer.name][:-1].reshape(-1, inputs, outputs)
        transposed = destination.matrices[layer.name][:-1].reshape(-1, outputs, inputs)
        transposed[:] = kernels.transpose(0, 2, 1)
