"""The network architecture: a fully convolutional centre-point detector (CenterNet style)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]

INPUT_NAME = "image"
HEAD_NAME = "head"
CELL_SIZE_PX = 8  # Cell (row, column) of the head is centred on pixel (8 * row, 8 * column).
REFERENCE_SIZE_PX = 48.0  # The head predicts log(size / REFERENCE_SIZE_PX).
PIXEL_MEAN, PIXEL_STD = 128.0, 64.0

# The head's channels: the centre offset in cells, the log size, then one logit per class.
OFFSET_X_CHANNEL, OFFSET_Y_CHANNEL, LOG_WIDTH_CHANNEL, LOG_HEIGHT_CHANNEL = range(4)
BOX_CHANNELS = 4


@dataclass(frozen=True, slots=True)
class Layer:
    """A convolution with a bias, followed by a ReLU in every layer except the head.

    Its weights are one (kernel_size**2 * input_channels + 1, output_channels) float32 matrix. The
    rows are ordered by kernel row, kernel column and input channel, and the last is the bias.

    Its input is the previous layer's output. If `skip` names an earlier layer, that input is first
    upsampled by 2 and added to the named layer's output.
    """

    name: str
    input_channels: int
    output_channels: int
    stride: int = 1
    dilation: int = 1
    kernel_size: int = 3
    skip: str | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the weight matrix."""
        return self.kernel_size**2 * self.input_channels + 1, self.output_channels

    @property
    def parameter_count(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def padding(self) -> int:
        """The zero padding, equal to the distance from the centre tap to the outermost tap."""
        return self.kernel_size // 2 * self.dilation


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def build_layers(input_channels: int, class_count: int) -> tuple[Layer, ...]:
    """Return the layers in execution order. Model files store their names.

    Every output channel count is a multiple of 8, to fill vector registers. The low-resolution
    layers cost little, and extend the receptive field to targets as large as the frame.
    """
    return (
        Layer("edges", input_channels, 8, stride=2),
        Layer("corners", 8, 16, stride=2),
        Layer("shapes1", 16, 24, stride=2),
        Layer("shapes2", 24, 24),
        Layer("parts1", 24, 48, stride=2),
        Layer("parts2", 48, 48),
        Layer("scene1", 48, 64, stride=2),
        Layer("scene2", 64, 64),
        Layer("scene3", 64, 48, dilation=2),
        Layer("pieces1", 48, 24, skip="parts2"),
        Layer("pieces2", 24, 16, skip="shapes2"),
        Layer(HEAD_NAME, 16, round_up(BOX_CHANNELS + class_count, 8), kernel_size=1),
    )
