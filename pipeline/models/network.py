"""The network's model file format: ONNX, with Waldo's parameters in the metadata properties.

Decoding takes only the weights and the metadata from the file, and inference rebuilds the graph
from those. A model file can therefore neither add operators nor reference external data.
"""

import hashlib
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import onnx
from onnx import helper
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pipeline.errors import WaldoError
from pipeline.models.graph import build_graph
from pipeline.models.layers import Float32Array, Layer, build_layers
from pipeline.models.onnx_file import (
    EXPORT_HINT,
    WALDO_METADATA_KEY,
    YOLO_METADATA_KEY,
    parse_onnx,
)
from pipeline.settings.base import Name

VERSION = 1
MAX_CLASSES = 100
MAX_FILE_BYTES = 16_000_000
_OPSET, _IR_VERSION = 17, 8
_CHECKSUM_KEY = "waldo_sha256"
_CORRUPT_MESSAGE = "the model is damaged; copy it again, or train a new one"
_UNSUPPORTED_MESSAGE = f"the model was not made by `waldo train` or by Ultralytics; {EXPORT_HINT}"
_YOLO_MESSAGE = 'the model is an Ultralytics export, which only runs with detector = "yolo"'

InputMode = Literal["color", "gray"]


class _VersionedMetadata(BaseModel):
    """The part of the metadata that every format version can parse."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    version: int = VERSION


class ModelMetadata(_VersionedMetadata):
    """A network's classes, preprocessing and threshold. The field names are the file's keys."""

    classes: Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_CLASSES)]
    input: InputMode
    long_side_px: Annotated[int, Field(ge=32, le=4096)] = 320
    """A frame is downsampled by the power of two that brings its long side nearest to this."""
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    refine_below_px: Annotated[float, Field(ge=4, le=256)] | None = None
    """Targets below this size, after downsampling, get a second pass at twice the resolution."""

    @property
    def channels(self) -> int:
        return 3 if self.input == "color" else 1

    @property
    def layers(self) -> tuple[Layer, ...]:
        return build_layers(self.channels, len(self.classes))


@dataclass(frozen=True, slots=True, eq=False)
class NetworkModel:
    metadata: ModelMetadata
    matrices: dict[str, Float32Array]
    """The weight matrices by layer name, in the layout that `Layer` describes."""


def encode_network(model: NetworkModel) -> bytes:
    """Serialize `model` as an ONNX file."""
    proto = helper.make_model(
        build_graph(model.metadata.layers, model.matrices),
        producer_name="waldo",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    metadata_json = model.metadata.model_dump_json(exclude_none=True)
    checksum = _compute_checksum(metadata_json, proto)
    helper.set_model_props(proto, {WALDO_METADATA_KEY: metadata_json, _CHECKSUM_KEY: checksum})
    return bytes(proto.SerializeToString())


def decode_network(data: bytes) -> NetworkModel:
    """Parse an ONNX model file.

    Raises:
        WaldoError: The file is corrupt, was written by another tool, or has a newer version.
    """
    proto, properties = parse_onnx(data)
    if WALDO_METADATA_KEY not in properties:
        if YOLO_METADATA_KEY in properties:
            raise WaldoError(_YOLO_MESSAGE)
        is_corrupt = proto.producer_name == "waldo" or not data
        raise WaldoError(_CORRUPT_MESSAGE if is_corrupt else _UNSUPPORTED_MESSAGE)
    metadata_json = properties[WALDO_METADATA_KEY]
    try:
        version = _VersionedMetadata.model_validate_json(metadata_json).version
        if version > VERSION:
            raise WaldoError(
                f"the model has format version {version}, but the supported version is {VERSION}; "
                "update Waldo"
            )
        metadata = ModelMetadata.model_validate_json(metadata_json)
        if properties[_CHECKSUM_KEY] != _compute_checksum(metadata_json, proto):
            raise WaldoError(_CORRUPT_MESSAGE)
        tensors = {tensor.name: tensor.raw_data for tensor in proto.graph.initializer}
        matrices = {layer.name: _decode_matrix(layer, tensors) for layer in metadata.layers}
    except (ValidationError, KeyError, ValueError) as error:
        raise WaldoError(_CORRUPT_MESSAGE) from error
    return NetworkModel(metadata, matrices)


def _decode_matrix(layer: Layer, tensors: dict[str, bytes]) -> Float32Array:
    """Convert a layer's ONNX kernels (OIHW order) and bias to its weight matrix."""
    kernels = np.frombuffer(tensors[f"{layer.name}.kernels"], "<f4").reshape(
        layer.output_channels, layer.input_channels, layer.kernel_size, layer.kernel_size
    )
    bias = np.frombuffer(tensors[f"{layer.name}.bias"], "<f4")
    matrix = np.vstack([kernels.transpose(2, 3, 1, 0).reshape(-1, layer.output_channels), bias])
    if not np.isfinite(matrix).all():
        raise ValueError(f"layer {layer.name!r} has a NaN or infinite weight")
    return matrix


def _compute_checksum(metadata_json: object, proto: onnx.ModelProto) -> str:
    # protobuf returns bytes instead of str for a value that is not valid UTF-8.
    return hashlib.sha256(str(metadata_json).encode() + proto.graph.SerializeToString()).hexdigest()
