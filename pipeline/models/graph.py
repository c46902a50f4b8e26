"""The network as an ONNX graph, for images of any size.

The node names, tensor names and doc strings in this module are part of the model file format.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from pipeline.models.layers import HEAD_NAME, INPUT_NAME, Float32Array, Layer


class _GraphBuilder:
    """Collects nodes and initializers. Each method returns the name of the tensor that it adds."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []

    def add_constant(self, name: str, value: np.ndarray) -> str:
        self.initializers.append(numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name

    def add_node(self, operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_convolution(self, layer: Layer, matrix: Float32Array, source: str) -> str:
        kernels = matrix[:-1].reshape(
            layer.kernel_size, layer.kernel_size, layer.input_channels, layer.output_channels
        )
        inputs = [
            source,
            self.add_constant(f"{layer.name}.kernels", kernels.transpose(3, 2, 0, 1)),
            self.add_constant(f"{layer.name}.bias", matrix[-1]),
        ]
        is_head = layer.name == HEAD_NAME
        output = self.add_node(
            "Conv",
            inputs,
            HEAD_NAME if is_head else f"{layer.name}.total",
            kernel_shape=[layer.kernel_size] * 2,
            strides=[layer.stride] * 2,
            dilations=[layer.dilation] * 2,
            pads=[layer.padding] * 4,
        )
        return output if is_head else self.add_node("Relu", [output], layer.name)

    def add_skip_connection(self, fine: str, coarse: str) -> str:
        """Upsample the tensor `coarse` by 2 (nearest neighbour), and add it to `fine`."""
        scales = self.add_constant(f"{coarse}.scales", np.array([1, 1, 2, 2], np.float32))
        upsampled = self.add_node(
            "Resize",
            [coarse, "", scales],
            f"{coarse}.doubled",
            mode="nearest",
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )
        # Upsampling gives one extra row or column where the size of `fine` is odd.
        origin = self.add_constant(f"{coarse}.origin", np.zeros(4, np.int64))
        shape = self.add_node("Shape", [fine], f"{fine}.shape")
        cropped = self.add_node("Slice", [upsampled, origin, shape], f"{coarse}.cut")
        return self.add_node("Add", [fine, cropped], f"{fine}.with_context")


def build_graph(layers: Sequence[Layer], matrices: Mapping[str, Float32Array]) -> GraphProto:
    """Build a float32 graph from (1, channels, height, width) to (1, channels, rows, columns)."""
    builder, source = _GraphBuilder(), INPUT_NAME
    for layer in layers:
        if layer.skip:
            source = builder.add_skip_connection(layer.skip, source)
        source = builder.add_convolution(layer, matrices[layer.name], source)
    image = helper.make_tensor_value_info(
        INPUT_NAME,
        TensorProto.FLOAT,
        [1, layers[0].input_channels, "height", "width"],
        "RGB or gray, as (value - 128) / 64.",
    )
    head = helper.make_tensor_value_info(
        HEAD_NAME,
        TensorProto.FLOAT,
        [1, layers[-1].output_channels, "rows", "columns"],
        "For cells 8 px apart: x and y to the centre in cells, the logarithms of width / 48 px "
        "and height / 48 px, then a logit for each class. Further channels are padding.",
    )
    return helper.make_graph(builder.nodes, "waldo", [image], [head], builder.initializers)
