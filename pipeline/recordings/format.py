"""Encode and decode a recording's messages. docs/recording.md specifies the format."""

import hashlib
import json
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from pydantic import BaseModel, ConfigDict

from pipeline.errors import WaldoError
from pipeline.geometry.field_layout import FieldLayout
from pipeline.geometry.intrinsics import CameraIntrinsics
from pipeline.imaging.frame import Frame
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import TRACK_COLUMN_COUNT, DetectionResult, Snapshot, TrackerState
from pipeline.messages.robot_state import MatchState
from pipeline.recordings.migrations import migrate_version_1_camera
from pipeline.recordings.piece_format import (
    PIECE_FIELD_TYPES,
    decode_map_state,
    decode_pieces,
    encode_pieces,
)
from pipeline.recordings.pose_format import (
    POSE_FIELD_TYPES,
    decode_localization,
    decode_robot_state,
    encode_localization,
    encode_robot_state,
)
from pipeline.recordings.records import (
    PendingRecord,
    RecordedPipeline,
    RecordedResult,
    RecordedSpec,
)
from pipeline.settings.base import SettingsDict
from pipeline.settings.camera import CameraSettings
from pipeline.settings.field import FieldSettings
from pipeline.system.version import get_waldo_version
from pipeline.targets import COLUMN_COUNT, PUBLISHED_COLUMN_COUNT, Field

FORMAT_VERSION = 2
_READABLE_VERSIONS = ("1", "2")
LIBRARY_PREFIX = "waldo recording "
"""The MCAP header's `library` field is this prefix followed by the format version."""

# The ids are fixed, so a file is readable even if the chunk that declares its channels is corrupt.
SPEC_CHANNEL, MODEL_CHANNEL, IMAGE_CHANNEL, RESULT_CHANNEL = 1, 2, 3, 4

# A protobuf field's number is its position in this dict, so only append.
_RESULT_FIELD_TYPES = {
    "sequence": "uint64",
    "capture_time_us": "int64",
    "arrival_time_us": "int64",
    "done_time_us": "int64",
    "robot_offset_us": "sint64",
    "width": "uint32",
    "height": "uint32",
    "count": "uint32",
    "targets": "bytes",
    "detected": "bool",
    "driver_mode": "bool",
    "marks": "string[]",
    "enabled": "bool",
    "autonomous": "bool",
    "on_field": "bool",
    "event": "string",
    "match_type": "uint32",
    "match_number": "uint32",
    "replay_number": "uint32",
    "frame_number": "uint64",
    "exact": "bool",
    "tracks": "bytes",
    "next_id": "int64",
    "best_id": "sint64",
    "pipeline_index": "uint32",
    "unselected": "bool",
    "concurrent": "bool",
    "shares_frame": "bool",
    "skipped_count": "uint64",
    **POSE_FIELD_TYPES,
    **PIECE_FIELD_TYPES,
}
_MATCH_FIELD_NAMES = MatchState.__match_args__


def _build_message_class(name: str, field_types: dict[str, str]) -> Any:
    """Build the protobuf class `waldo.<name>`. A type that ends in `[]` is a repeated field."""
    file = descriptor_pb2.FileDescriptorProto(name=f"waldo/{name}.proto", package="waldo")
    message = file.message_type.add(name=name)
    for number, (field_name, field_type) in enumerate(field_types.items(), 1):
        label: Any = "LABEL_REPEATED" if field_type.endswith("[]") else "LABEL_OPTIONAL"
        type_name: Any = f"TYPE_{field_type.removesuffix('[]').upper()}"
        message.field.add(name=field_name, number=number, label=label, type=type_name)
    return message_factory.GetMessages([file])[f"waldo.{name}"]


ResultMessage = _build_message_class("Result", _RESULT_FIELD_TYPES)
ModelMessage = _build_message_class("Model", {"file": "bytes"})


class _SpecMessage(BaseModel):
    """The JSON schema of the `/setup` channel."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    version: int
    camera: SettingsDict
    pipeline: RecordedPipeline
    calibration: SettingsDict | None
    model_sha256: str | None
    classes: tuple[str, ...]
    start_us: int
    first_sequence: int
    waldo_version: str | None = None
    field: SettingsDict = {}
    layout: SettingsDict | None = None
    shares_color_decode: bool = False


def check_version(version: str) -> None:
    """Raise `WaldoError` unless `version` is a format version that this release reads."""
    if version not in _READABLE_VERSIONS:
        raise WaldoError(
            f"the file has format {version[:20]}, but this release reads formats up to "
            f"{FORMAT_VERSION}; upgrade Waldo"
        )


def encode_spec(spec: PipelineSpec, classes: tuple[str, ...], first_snapshot: Snapshot) -> bytes:
    """Serialize every setting, so that a later release's defaults cannot change a replay."""
    camera = spec.camera.model_dump(mode="json")
    camera["source"] = spec.camera.display_source  # Teams share recordings.
    message = _SpecMessage(
        version=FORMAT_VERSION,
        camera=camera,
        pipeline=RecordedPipeline.model_validate(spec.pipeline.model_dump(mode="json")),
        calibration=spec.calibration.model_dump(mode="json") if spec.calibration else None,
        model_sha256=hashlib.sha256(spec.model).hexdigest() if spec.model else None,
        classes=classes,
        start_us=first_snapshot.capture_time_us,
        first_sequence=first_snapshot.sequence,
        waldo_version=get_waldo_version(),
        field=spec.field_settings.to_dict(),
        layout=spec.layout.to_dict() if spec.layout else None,
        shares_color_decode=spec.shares_color_decode,
    )
    return json.dumps(message.model_dump()).encode()


def decode_spec(data: bytes) -> RecordedSpec:
    """Parse the output of `encode_spec`."""
    document = json.loads(data)
    check_version(str(document["version"]))  # First, because another version has another schema.
    message = _SpecMessage.model_validate(document)
    camera = CameraSettings.parse(message.camera)
    calibration = CameraIntrinsics.parse(message.calibration) if message.calibration else None
    if message.version == 1:
        camera, calibration = migrate_version_1_camera(camera, calibration)
    return RecordedSpec(
        camera=camera,
        pipeline=message.pipeline,
        calibration=calibration,
        model_sha256=message.model_sha256,
        classes=message.classes,
        start_us=message.start_us,
        first_sequence=message.first_sequence,
        waldo_version=message.waldo_version,
        field_settings=FieldSettings.parse(message.field),
        layout=FieldLayout.parse(message.layout) if message.layout else None,
        shares_color_decode=message.shares_color_decode,
    )


def encode_result(snapshot: Snapshot, record: PendingRecord, frame_number: int | None) -> bytes:
    """Serialize one of `record`'s results. With a `frame_number`, include the tracker state."""
    result, targets = snapshot.result, snapshot.result.targets
    if np.isnan(targets[:, PUBLISHED_COLUMN_COUNT:]).all():
        targets = targets[:, :PUBLISHED_COLUMN_COUNT]
    message = ResultMessage(
        sequence=snapshot.sequence,
        capture_time_us=snapshot.capture_time_us,
        arrival_time_us=snapshot.arrival_time_us,
        done_time_us=snapshot.done_time_us,
        robot_offset_us=snapshot.robot_offset_us,
        width=result.width,
        height=result.height,
        count=len(targets),
        targets=targets.tobytes(),
        detected=snapshot.detected,
        driver_mode=snapshot.driver_mode,
        marks=snapshot.marks,
        pipeline_index=snapshot.spec.pipeline.index,
        unselected=not snapshot.is_selected,
        concurrent=snapshot.is_concurrent,
        shares_frame=snapshot is not record.snapshot,
        skipped_count=record.skipped_count,
        **{name: getattr(snapshot.match, name) for name in _MATCH_FIELD_NAMES},
        **encode_robot_state(snapshot.robot_state),
        **encode_localization(result.localization),
        **encode_pieces(snapshot, frame_number is not None),
    )
    if frame_number is not None:
        tracker_state = snapshot.tracker_state
        message.frame_number, message.exact = frame_number, record.exact
        message.tracks = tracker_state.tracks.tobytes()
        message.next_id, message.best_id = tracker_state.next_id, tracker_state.best_id
    encoded: bytes = message.SerializeToString()
    return encoded


def decode_result(message: Any, spec: RecordedSpec, jpeg: bytes | None) -> RecordedResult:
    """Convert a `ResultMessage`, and attach the `spec` and `jpeg` that precede it in its chunk."""
    values = np.frombuffer(message.targets).reshape(message.count, -1 if message.count else 0)
    targets = np.full((message.count, COLUMN_COUNT), np.nan)
    targets[:, : values.shape[1]] = values
    if not set(targets[:, Field.CLASS].tolist()) <= set(range(len(spec.classes))):
        raise ValueError(f"a target's class id is not an index into {spec.classes}")
    frame = tracker_state = None
    if jpeg is not None:
        frame = Frame.from_jpeg(jpeg, message.capture_time_us)
        frame = frame.with_rotation(spec.camera.quarter_turns)
        tracks = np.frombuffer(message.tracks).reshape(-1, TRACK_COLUMN_COUNT).copy()
        tracker_state = TrackerState(
            tracks, message.next_id, message.best_id, decode_map_state(message)
        )
    return RecordedResult(
        spec=spec,
        time_s=(message.capture_time_us - spec.start_us) / 1e6,
        sequence=message.sequence,
        capture_time_us=message.capture_time_us,
        latency_ms=(message.done_time_us - message.capture_time_us) / 1000,
        robot_offset_us=message.robot_offset_us if message.HasField("robot_offset_us") else None,
        result=DetectionResult(
            targets,
            spec.classes,
            message.width,
            message.height,
            decode_localization(message),
            *decode_pieces(message, len(spec.classes)),
        ),
        match=MatchState(*[getattr(message, name) for name in _MATCH_FIELD_NAMES]),
        marks=tuple(message.marks),
        detected=message.detected,
        driver_mode=message.driver_mode,
        frame=frame,
        frame_number=message.frame_number,
        exact=message.exact,
        tracker_state=tracker_state,
        is_selected=not message.unselected,
        is_concurrent=message.concurrent,
        skipped_count=message.skipped_count,
        robot_state=decode_robot_state(message),
    )
