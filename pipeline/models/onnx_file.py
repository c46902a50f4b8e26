"""Parsing of an ONNX file, and identification of the tool that wrote it."""

import onnx
from google.protobuf.message import DecodeError

from pipeline.errors import WaldoError

WALDO_METADATA_KEY, YOLO_METADATA_KEY = "waldo", "names"
EXPORT_HINT = (
    "use a model from `waldo train`, or export an Ultralytics detection model with "
    "`yolo export model=best.pt format=onnx`"
)


def parse_onnx(data: bytes) -> tuple[onnx.ModelProto, dict[str, str]]:
    """Return the model and its metadata properties. No other file is read."""
    try:
        proto = onnx.ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError) as error:
        raise WaldoError(f"the model is damaged, or is not an ONNX file; {EXPORT_HINT}") from error
    return proto, {entry.key: entry.value for entry in proto.metadata_props}


def is_yolo_export(data: bytes) -> bool:
    """Whether `data` is an ONNX file with Ultralytics' class names."""
    try:
        return YOLO_METADATA_KEY in parse_onnx(data)[1]
    except WaldoError:
        return False
