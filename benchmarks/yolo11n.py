"""A float32 YOLO11n of any input size, for timing, from the int8 export in the data directory.

That export has a fixed size of 320x320, and onnxruntime runs its int8 operators more slowly than
float ones, which would flatter Waldo. The result omits the decoding of boxes.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.timing import DATA_DIRECTORY

_STRIDE_PX, _EXPORT_CELL_COUNT = 32, 10


def build_float_yolo11n(width, height):
    model = onnx.load(DATA_DIRECTORY / "yolo" / "yolo11n_int8.onnx")
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    convolutions = {}
    for node in model.graph.node:
        if node.op_type == "ConvInteger":
            source, weight = (name.removesuffix("_quantized") for name in node.input[:2])
            integers = constants[node.input[1]].astype(np.float32) - constants[node.input[3]]
            constants[weight] = integers * constants[f"{weight}_scale"]
            bias = weight.replace(".weight", ".bias")
            inputs = [source, weight, *([bias] if bias in constants else [])]
            output = node.output[0].removesuffix("_output_quantized")
            convolutions[output] = helper.make_node("Conv", inputs, [output])
            convolutions[output].attribute.extend(node.attribute)
    nodes = [convolutions.get(node.output[0], node) for node in model.graph.node]
    for node in nodes:
        if node.op_type == "Reshape" and "/attn/Reshape" in node.name:
            *shape, rows, columns = constants[node.input[1]].tolist()
            is_map = rows == columns == _EXPORT_CELL_COUNT
            size = (height // _STRIDE_PX, width // _STRIDE_PX) if is_map else (rows, -1)
            constants[node.input[1]] = np.array([*shape, *size])
    head_names = [name for name in convolutions if "/model.23/cv" in name and ".2/Conv" in name]
    graph = helper.make_graph(
        nodes,
        "yolo11n",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, (1, 3, height, width))],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in head_names],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model.graph.CopyFrom(graph)
    return onnx.utils.Extractor(model).extract_model(["images"], head_names).SerializeToString()
