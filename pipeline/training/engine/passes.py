"""The forward and backward passes over one image, planned once for a given image size."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pipeline.models.layers import HEAD_NAME, INPUT_NAME, Float32Array, Layer, round_up
from pipeline.training.engine.gemm_kernel import (
    EPILOGUE_NONE,
    EPILOGUE_RELU,
    EPILOGUE_RELU_GRADIENT,
    INIT_BIAS,
    INIT_OUTPUT,
    INIT_ZERO,
)
from pipeline.training.engine.operations import (
    FLOATS_PER_CACHE_LINE,
    OP_CONVOLVE,
    OP_SUM,
    OP_WEIGHT_GRADIENT,
    Indices,
    Program,
    allocate_aligned_zeros,
)
from pipeline.training.engine.weights import NetworkWeights

_EMPTY_TABLE = np.zeros(0, np.int32)
_ZERO_OFFSET_TABLE = np.zeros(1, np.int32)


@dataclass(frozen=True, slots=True)
class TensorLayout:
    """The location of a zero-padded (height, width, channels) tensor in a flat workspace.

    Offsets, strides and sizes count float32 elements.
    """

    offset: int
    height: int
    width: int
    channels: int
    padding: int

    @property
    def row_stride(self) -> int:
        return (self.width + 2 * self.padding) * self.channels

    @property
    def size(self) -> int:
        return (self.height + 2 * self.padding) * self.row_stride

    def compute_pixel_offsets(self) -> Indices:
        """Return the (height, width) workspace offsets of the pixels."""
        rows, columns = np.indices((self.height, self.width)) + self.padding
        offsets: Indices = self.offset + rows * self.row_stride + columns * self.channels
        return offsets

    def compute_tap_offsets(self, taps: list[tuple[int, int]]) -> Indices:
        """Return the (len(taps), channels) offsets from a pixel to its neighbours at (dy, dx)."""
        offsets = [dy * self.row_stride + dx * self.channels for dy, dx in taps]
        return np.add.outer(offsets, np.arange(self.channels))

    def get_strided_rows(self, workspace: Float32Array) -> Float32Array:
        """Return a contiguous (height, row_stride) view, in which each row ends with padding."""
        start = self.offset + self.padding * (self.row_stride + self.channels)
        return workspace[start : start + self.height * self.row_stride].reshape(self.height, -1)

    def get_view(self, workspace: Float32Array) -> Float32Array:
        """Return a non-contiguous (height, width, channels) view without the padding."""
        padded = workspace[self.offset : self.offset + self.size]
        interior = slice(self.padding, -self.padding)
        return padded.reshape(-1, self.width + 2 * self.padding, self.channels)[interior, interior]


def _list_taps(layer: Layer) -> list[tuple[int, int]]:
    """Return each tap's (dy, dx) from the kernel centre, in row-major order."""
    displacements = range(-layer.padding, layer.padding + 1, layer.dilation)
    return list(product(displacements, displacements))


class ExecutionPlan:
    """The two passes as programs. Threads can run them concurrently, each in its own workspace.

    `forward` reads `activations[INPUT_NAME]` and writes the other activations. `backward` takes the
    transposed weights, reads the loss gradient from `gradients[HEAD_NAME]`, and writes the weight
    gradient.
    """

    def __init__(self, weights: NetworkWeights, height: int, width: int) -> None:
        layers = weights.layers
        self._weight_offsets = weights.offsets
        self._padding = max(layer.padding for layer in layers)
        self._workspace_size = 0
        self.forward, self.backward = Program(), Program()
        self.activations = {
            INPUT_NAME: self._reserve_tensor(height, width, layers[0].input_channels)
        }
        names = [INPUT_NAME, *(layer.name for layer in layers)]
        previous_names = dict(zip(layers, names, strict=False))
        inputs = {
            layer: self._plan_forward(layer, self.activations[previous_names[layer]])
            for layer in layers
        }
        self.gradients = {
            layer.name: self._reserve_tensor_like(self.activations[layer.name]) for layer in layers
        }
        # A bias is the weight of an input that is always 1.
        largest = max(self.activations.values(), key=lambda tensor: tensor.size)
        self._ones = self._reserve_tensor_like(largest)
        skip_sources = {layer.skip for layer in layers}
        for layer in reversed(layers):
            self._plan_weight_gradient(layer, inputs[layer])
            previous = previous_names[layer]
            if layer.skip:
                self._plan_input_gradient(layer, self.gradients[layer.skip], INIT_ZERO, None)
                self._plan_upsample_gradient(self.gradients[layer.skip], previous)
            elif previous != INPUT_NAME:
                init_mode = INIT_OUTPUT if previous in skip_sources else INIT_ZERO
                self._plan_input_gradient(
                    layer, self.gradients[previous], init_mode, self.activations[previous]
                )

    def allocate_workspace(self) -> Float32Array:
        workspace = allocate_aligned_zeros(self._workspace_size)
        workspace[self._ones.offset : self._ones.offset + self._ones.size] = 1
        return workspace

    def _reserve_tensor(self, height: int, width: int, channels: int) -> TensorLayout:
        tensor = TensorLayout(self._workspace_size, height, width, channels, self._padding)
        self._workspace_size += round_up(tensor.size, FLOATS_PER_CACHE_LINE)
        return tensor

    def _reserve_tensor_like(self, other: TensorLayout) -> TensorLayout:
        return self._reserve_tensor(other.height, other.width, other.channels)

    def _plan_forward(self, layer: Layer, source: TensorLayout) -> TensorLayout:
        """Return the convolution's input: `source`, or the sum of a skip connection."""
        if layer.skip:
            source = self._plan_skip_connection(self.activations[layer.skip], source)
        centres = source.compute_pixel_offsets()[:: layer.stride, :: layer.stride]
        height, width = centres.shape
        output = self._reserve_tensor(height, width, layer.output_channels)
        self.activations[layer.name] = output
        weight_rows = self._compute_weight_row_offsets(layer)
        taps = source.compute_tap_offsets(_list_taps(layer))
        tables = centres, taps, weight_rows[:-1], output.compute_pixel_offsets()
        epilogue = EPILOGUE_NONE if layer.name == HEAD_NAME else EPILOGUE_RELU
        self.forward.add_operation(
            OP_CONVOLVE, tables, layer.output_channels, INIT_BIAS, epilogue, weight_rows[-1]
        )
        return source

    def _plan_skip_connection(self, fine: TensorLayout, coarse: TensorLayout) -> TensorLayout:
        """Add `fine` to `coarse` upsampled by 2 (nearest neighbour), and return the sum."""
        output = self._reserve_tensor_like(fine)
        upsampled = coarse.compute_pixel_offsets().repeat(2, 0).repeat(2, 1)
        for sources, init_mode in (
            (fine.compute_pixel_offsets(), INIT_ZERO),
            (upsampled[: fine.height, : fine.width], INIT_OUTPUT),
        ):
            tables = sources, _ZERO_OFFSET_TABLE, _EMPTY_TABLE, output.compute_pixel_offsets()
            self.forward.add_operation(OP_SUM, tables, fine.channels, init_mode)
        return output

    def _plan_upsample_gradient(self, fine: TensorLayout, coarse_name: str) -> None:
        """The gradient of upsampling by 2 is 2x2 sum pooling."""
        coarse = self.gradients[coarse_name]
        corners = fine.compute_pixel_offsets()[::2, ::2]
        block = fine.compute_tap_offsets([(0, 0), (0, 1), (1, 0), (1, 1)])[:, 0]
        tables = corners, block, _EMPTY_TABLE, coarse.compute_pixel_offsets()
        activation_offset = self.activations[coarse_name].offset - coarse.offset
        self.backward.add_operation(
            OP_SUM, tables, fine.channels, INIT_ZERO, EPILOGUE_RELU_GRADIENT, activation_offset
        )

    def _plan_weight_gradient(self, layer: Layer, source: TensorLayout) -> None:
        taps = source.offset + source.compute_tap_offsets(_list_taps(layer))
        tables = (
            np.append(taps, self._ones.offset),
            replace(source, offset=0).compute_pixel_offsets()[:: layer.stride, :: layer.stride],
            self.gradients[layer.name].compute_pixel_offsets(),
            self._compute_weight_row_offsets(layer),
        )
        self.backward.add_operation(OP_WEIGHT_GRADIENT, tables, layer.output_channels)

    def _plan_input_gradient(
        self,
        layer: Layer,
        destination: TensorLayout,
        init_mode: int,
        activation: TensorLayout | None,
    ) -> None:
        """Plan a transposed convolution, masked by the ReLU's `activation` if one is given.

        With a stride, each phase of the input grid receives only a subset of the taps, so each
        phase is a separate operation (polyphase decomposition).
        """
        output_gradient, stride = self.gradients[layer.name], layer.stride
        taps = _list_taps(layer)
        row_indices = np.arange(len(taps) * layer.output_channels).reshape(len(taps), -1)
        weight_rows = self._weight_offsets[layer.name] + row_indices * layer.input_channels
        epilogue = EPILOGUE_RELU_GRADIENT if activation else EPILOGUE_NONE
        activation_offset = activation.offset - destination.offset if activation else 0
        for phase_y, phase_x in product(range(stride), repeat=2):
            phase_taps = {
                index: ((phase_y - dy) // stride, (phase_x - dx) // stride)
                for index, (dy, dx) in enumerate(taps)
                if (phase_y - dy) % stride == 0 and (phase_x - dx) % stride == 0
            }
            outputs = destination.compute_pixel_offsets()[phase_y::stride, phase_x::stride]
            tables = (
                output_gradient.compute_pixel_offsets()[: outputs.shape[0], : outputs.shape[1]],
                output_gradient.compute_tap_offsets(list(phase_taps.values())),
                weight_rows[list(phase_taps)],
                outputs,
            )
            self.backward.add_operation(
                OP_CONVOLVE, tables, layer.input_channels, init_mode, epilogue, activation_offset
            )

    def _compute_weight_row_offsets(self, layer: Layer) -> Indices:
        return self._weight_offsets[layer.name] + np.arange(layer.shape[0]) * layer.output_channels
