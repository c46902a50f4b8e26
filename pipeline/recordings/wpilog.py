"""Export recorded results as a WPILib data log, timestamped on the robot's clock."""

import errno
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import wpiutil

from pipeline.messages.piece_topics import generate_piece_topic_values
from pipeline.messages.pose_topics import (
    POSE2D_SCHEMAS,
    POSE2D_STRUCT,
    POSE_SCHEMAS,
    POSE_TOPIC_TYPES,
    make_pose_topic_values,
)
from pipeline.messages.topics import (
    RESULT_TOPIC_TYPES,
    get_concurrent_table,
    make_result_topic_values,
)
from pipeline.recordings.records import RecordedResult
from pipeline.targets import Field

_APPEND_METHOD_NAMES = {
    "boolean": "appendBoolean",
    "double": "appendDouble",
    "double[]": "appendDoubleArray",
    "string": "appendString",
    "string[]": "appendStringArray",
    "struct:Pose2d": "appendRaw",
    "struct:Pose3d": "appendRaw",
    "struct:Translation2d[]": "appendRaw",
}
_BEST_TARGET_FIELDS = (
    Field.X,
    Field.Y,
    Field.SCORE,
    Field.YAW_LEFT_DEG,
    Field.PITCH_UP_DEG,
    Field.X_M,
    Field.Y_M,
)
_MIN_FREE_BYTES = 20_000_000


def write_wpilog(path: Path, records: Iterable[RecordedResult], initial_offset_us: int) -> None:
    """Write `records`. `initial_offset_us` applies until a record has its own `robot_offset_us`."""
    _check_free_space(path)
    path.touch()  # Raises an OSError with the cause, which DataLogWriter's own error omits.
    log = wpiutil.DataLogWriter(str(path), "waldo")
    entry_ids: dict[str, int] = {}
    previous_values: dict[str, object] = {}
    offset_us = initial_offset_us
    try:
        for schema in (*POSE2D_SCHEMAS, *POSE_SCHEMAS):  # They include `Translation2d`.
            log.addSchema(*schema, 1)
        for record in records:
            offset_us = offset_us if record.robot_offset_us is None else record.robot_offset_us
            time_us = record.capture_time_us + offset_us
            if time_us <= 0:
                continue  # Captured before the robot program started. DataLog reads 0 as "now".
            for name, type_name, value in _generate_log_values(record):
                if name not in entry_ids:
                    root = "" if name.startswith("/") else f"{record.spec.camera.topic_root}/"
                    topic = root + name
                    entry_ids[name] = log.start(topic, type_name, "", time_us)
                if previous_values.get(name) != value or name == "mark":
                    previous_values[name] = value
                    getattr(log, _APPEND_METHOD_NAMES[type_name])(entry_ids[name], value, time_us)
            # DataLogWriter deadlocks with 1 MiB unflushed, and aborts the process on a full disk.
            _check_free_space(path)
            log.flush()
    finally:
        log.stop()


def _check_free_space(path: Path) -> None:
    if shutil.disk_usage(path.parent).free < _MIN_FREE_BYTES:
        raise OSError(errno.ENOSPC, "the disk is nearly full")


def _generate_log_values(record: RecordedResult) -> Iterator[tuple[str, str, object]]:
    """Yield the name, type name and value of each log entry for one frame.

    A name is relative to the camera's table, unless it starts with a slash.
    """
    for result in record.results:
        if result.is_selected:
            yield from _generate_result_values(result)
        if result.result.localization:
            values = make_pose_topic_values(result.result, result.sequence, result.latency_ms)
            yield from ((name, POSE_TOPIC_TYPES[name], value) for name, value in values.items())
        if result.spec.pipeline.has_piece_size:
            yield from generate_piece_topic_values(
                result.spec.camera.topic_root, result.result, result.sequence, result.latency_ms
            )
        if result.is_concurrent:
            table = get_concurrent_table(result.spec.pipeline.name)
            for name, type_name, value in _generate_result_values(result):
                yield f"{table}/{name}", type_name, value
    if odometry := record.robot_state.odometry:
        yield "odometry", "struct:Pose2d", POSE2D_STRUCT.pack(*odometry)
    yield "connected", "boolean", record.result.width > 0
    yield "enabled", "boolean", record.match.enabled
    yield "autonomous", "boolean", record.match.autonomous
    for mark in record.marks:
        yield "mark", "string", mark


def _generate_result_values(record: RecordedResult) -> Iterator[tuple[str, str, object]]:
    targets, pipeline = record.result.targets, record.spec.pipeline
    topic_values = make_result_topic_values(
        targets, record.result.classes, record.sequence, record.latency_ms, pipeline.index
    )
    for name, value in topic_values.items():
        yield name, RESULT_TOPIC_TYPES[name], value
    yield "count", "double", float(len(targets))
    yield "latency_ms", "double", record.latency_ms
    yield "pipeline_name", "string", pipeline.name
    if len(targets):
        for field in _BEST_TARGET_FIELDS:
            yield f"best/{field.name.lower()}", "double", float(targets[0, field])
