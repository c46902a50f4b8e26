"""Validation of an Ultralytics ONNX export, before onnxruntime loads it.

Unlike a Waldo network's, this graph runs as the file gives it. It must therefore be self-contained:
no external data, no custom operators, and no loops.
"""

import ast
import math
from dataclasses import dataclass

import onnx
from google.protobuf.message import Message
from pydantic import TypeAdapter

from pipeline.errors import WaldoError
from pipeline.models.onnx_file import (
    EXPORT_HINT,
    WALDO_METADATA_KEY,
    YOLO_METADATA_KEY,
    parse_onnx,
)
from pipeline.settings.base import Name

MAX_CLASSES = 5000
MIN_INPUT_SIDE_PX, MAX_INPUT_SIDE_PX = 32, 2048
MAX_TENSOR_ELEMENT_COUNT = 2**28  # 1 GB of float32.
_DEFAULT_INPUT_SIDE_PX = 640
_MAX_LITERAL_LENGTH = 200_000
_STANDARD_DOMAINS = ("", "ai.onnx")
_LOOP_OPERATORS = ("Loop", "Scan", "SequenceMap")
# onnxruntime's quantizer emits these built-in operators in the domain "com.microsoft".
_QUANTIZATION_OPERATORS = (
    *("QuantizeLinear", "DequantizeLinear", "QGemm", "QLinearAdd", "QLinearMul", "QLinearConcat"),
    *("QLinearSigmoid", "QLinearSoftmax", "QLinearLeakyRelu"),
)


@dataclass(frozen=True, slots=True)
class YoloMetadata:
    classes: tuple[str, ...]
    input_name: str
    input_shape: tuple[int, int, int]
    """Channels, height and width."""
    is_float16: bool
    is_legacy: bool
    """Whether the YOLOv5 repository exported it. Its files have neither `task` nor `end2end`."""


def read_yolo_metadata(data: bytes) -> YoloMetadata:
    """Validate an export, and raise a `WaldoError` with the fix if it is unsupported."""
    proto, properties = parse_onnx(data)
    if WALDO_METADATA_KEY in properties:
        raise WaldoError('the model was made by `waldo train`; set detector = "network"')
    if YOLO_METADATA_KEY not in properties:
        raise make_export_error("has no class names in its metadata")
    if (task := properties.get("task", "detect")) != "detect":
        raise make_export_error(f"has the task {task[:40]!r}, and only 'detect' is supported")
    _validate_message(proto)
    initializer_names = {tensor.name for tensor in proto.graph.initializer}
    inputs = [value for value in proto.graph.input if value.name not in initializer_names]
    if len(inputs) != 1:
        raise make_export_error(f"has {len(inputs)} inputs instead of one image")
    element_type = inputs[0].type.tensor_type.elem_type
    if element_type not in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16):
        raise make_export_error("has an input that is neither float32 nor float16")
    metadata = YoloMetadata(
        classes=_parse_classes(properties[YOLO_METADATA_KEY]),
        input_name=inputs[0].name,
        input_shape=_read_input_shape(inputs[0], properties),
        is_float16=element_type == onnx.TensorProto.FLOAT16,
        is_legacy=not {"task", "end2end"} & properties.keys(),
    )
    _validate_tensor_sizes(proto)
    return metadata


def make_export_error(reason: str) -> WaldoError:
    return WaldoError(f"the model {reason}; {EXPORT_HINT}")


def _validate_message(message: Message) -> None:
    """Check every nested message: tensors also occur in attributes, subgraphs and functions."""
    if isinstance(message, onnx.TensorProto):
        if message.data_location == onnx.TensorProto.EXTERNAL or message.external_data:
            raise make_export_error("has external data, which is never loaded")
        return
    if isinstance(message, onnx.FunctionProto):
        raise make_export_error(f"defines the custom operator {message.name[:60]!r}")
    if isinstance(message, onnx.NodeProto):
        operator, domain = message.op_type, message.domain
        is_quantization = domain == "com.microsoft" and operator in _QUANTIZATION_OPERATORS
        if domain not in _STANDARD_DOMAINS and not is_quantization:
            raise make_export_error(f"has the custom operator {operator[:60]!r}")
        if operator in _LOOP_OPERATORS:
            raise make_export_error(f"has a {operator} operator, whose run time is unbounded")
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                _validate_message(child)


def _validate_tensor_sizes(proto: onnx.ModelProto) -> None:
    """Check the sizes that are static. One that depends on a tensor's values counts as 0."""
    try:
        graph = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return  # onnxruntime reports what is wrong with the graph.
    for value in (*graph.value_info, *graph.output):
        shape = [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]
        if math.prod(shape) > MAX_TENSOR_ELEMENT_COUNT:
            raise make_export_error(
                f"computes a tensor of shape {shape[:8]}, which exceeds the limit of "
                f"{MAX_TENSOR_ELEMENT_COUNT:,} elements"
            )


def _parse_literal(text: str) -> object:
    """Return the value of a Python literal, or None if it is invalid or too long."""
    try:
        return ast.literal_eval(text) if len(text) <= _MAX_LITERAL_LENGTH else None
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def _parse_classes(text: str) -> tuple[str, ...]:
    names = _parse_literal(text)
    if isinstance(names, dict):
        names = [names.get(class_id) for class_id in range(len(names))]
    if not isinstance(names, list) or not 1 <= len(names) <= MAX_CLASSES or None in names:
        raise make_export_error(f"should have 1 to {MAX_CLASSES} class names, numbered from 0")
    try:
        return TypeAdapter(tuple[Name, ...]).validate_python([str(name) for name in names])
    except ValueError as error:
        raise make_export_error(
            "should have class names of 1 to 64 printable characters"
        ) from error


def _read_input_shape(
    image: onnx.ValueInfoProto, properties: dict[str, str]
) -> tuple[int, int, int]:
    """A dynamic dimension has the value 0, and takes its size from the metadata."""
    shape = [dimension.dim_value for dimension in image.type.tensor_type.shape.dim]
    if len(shape) != 4 or shape[0] > 1 or shape[1] not in (1, 3):
        raise make_export_error(f"has the input shape {shape[:8]}, not (1, 3, height, width)")
    match _parse_literal(properties.get("imgsz", "")):
        case [int(height), int(width)]:
            height, width = shape[2] or height, shape[3] or width
        case _:
            height, width = (side or _DEFAULT_INPUT_SIDE_PX for side in shape[2:])
    if min(height, width) < MIN_INPUT_SIDE_PX or max(height, width) > MAX_INPUT_SIDE_PX:
        raise make_export_error(
            f"has a {width}x{height} input, and a side must be from {MIN_INPUT_SIDE_PX} to "
            f"{MAX_INPUT_SIDE_PX} px"
        )
    return shape[1], height, width
