"""Write one recording."""

import errno
import os
from pathlib import Path
from typing import Any

from foxglove_schemas_protobuf.CompressedImage_pb2 import CompressedImage
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from mcap.writer import CompressionType, Writer

from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import Snapshot
from pipeline.recordings.format import (
    FORMAT_VERSION,
    IMAGE_CHANNEL,
    LIBRARY_PREFIX,
    MODEL_CHANNEL,
    RESULT_CHANNEL,
    SPEC_CHANNEL,
    ModelMessage,
    ResultMessage,
    encode_result,
    encode_spec,
)
from pipeline.recordings.records import PendingRecord
from pipeline.system.files import sync_directory

_TARGET_CHUNK_BYTES = 500_000
"""Corruption loses a whole chunk, and a seek reads a whole chunk."""
_INITIAL_MODEL_INTERVAL_US = 1_000_000
_MODEL_INTERVAL_GROWTH = 4


class RecordingWriter:
    """Appends records to a new file. Each chunk has its own specs, so it decodes on its own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("xb")
        self._mcap = Writer(self._file, chunk_size=2**62, compression=CompressionType.NONE)
        self._mcap.start(library=f"{LIBRARY_PREFIX}{FORMAT_VERSION}")
        self._register_channels()
        self._first_snapshot: Snapshot | None = None
        self._encoded_specs: dict[int, tuple[PipelineSpec, bytes]] = {}
        """The latest spec of each pipeline, by its index."""
        self._indexes_in_chunk: set[int] = set()
        """The pipelines whose latest spec is in the current chunk."""
        self._model_schedules: dict[bytes, tuple[int, int]] = {}
        """For each model, when its next copy is due and the interval after that, in µs."""
        self._chunk_bytes = self._frame_count = 0
        self._is_directory_synced = False

    @property
    def size_bytes(self) -> int:
        """The file's size, including the buffered chunk."""
        return self._file.tell() + self._chunk_bytes

    def write_record(self, record: PendingRecord) -> None:
        """Append a frame's results, preceded by the frame if `record.jpeg` is set."""
        snapshots, jpeg = (record.snapshot, *record.other_snapshots), record.jpeg
        time_us, spec = record.snapshot.capture_time_us, record.snapshot.spec
        for snapshot in snapshots:
            self._write_spec_if_absent(snapshot)
        frame_number = None
        if jpeg is not None:
            frame_number = self._frame_count
            self._frame_count += 1
            image = CompressedImage(frame_id=spec.camera.name, data=jpeg, format="jpeg")
            image.timestamp.FromMicroseconds(time_us)
            self._write_message(IMAGE_CHANNEL, time_us, image.SerializeToString())
        for snapshot in snapshots:
            encoded_result = encode_result(snapshot, record, frame_number)
            self._write_message(RESULT_CHANNEL, time_us, encoded_result)
        if self._chunk_bytes >= _TARGET_CHUNK_BYTES:
            self._flush_chunk()

    def sync(self) -> None:
        """Flush and fsync, so that every record written so far survives a power loss."""
        self._flush_chunk()
        os.fsync(self._file.fileno())
        if not self.path.exists():
            raise OSError(errno.ENOENT, "the file no longer exists")
        if not self._is_directory_synced:
            sync_directory(self.path.parent)
            self._is_directory_synced = True

    def close(self) -> None:
        """Write the MCAP index and close the file. Only other programs need the index."""
        with self._file:
            self._mcap.finish()
            self._file.flush()
            os.fsync(self._file.fileno())

    def _register_channels(self) -> None:
        mcap = self._mcap
        spec_schema_id = mcap.register_schema("waldo.Setup", "jsonschema", b'{"type": "object"}')
        image_schema_id = self._register_protobuf_schema(CompressedImage)
        result_schema_id = self._register_protobuf_schema(ResultMessage)
        model_schema_id = self._register_protobuf_schema(ModelMessage)
        # The order of registration assigns the channel ids in `format`.
        mcap.register_channel("/setup", "json", spec_schema_id)
        mcap.register_channel("/model", "protobuf", model_schema_id)
        mcap.register_channel("/image", "protobuf", image_schema_id)
        mcap.register_channel("/result", "protobuf", result_schema_id)

    def _register_protobuf_schema(self, message_class: Any) -> int:
        """Register the descriptors of a message's file and its imports. Return the schema id."""
        descriptor, descriptor_set = message_class.DESCRIPTOR, FileDescriptorSet()
        for file in (*descriptor.file.dependencies, descriptor.file):
            file.CopyToProto(descriptor_set.file.add())
        schema = descriptor_set.SerializeToString()
        schema_id: int = self._mcap.register_schema(descriptor.full_name, "protobuf", schema)
        return schema_id

    def _write_spec_if_absent(self, snapshot: Snapshot) -> None:
        self._first_snapshot = self._first_snapshot or snapshot
        spec, index = snapshot.spec, snapshot.spec.pipeline.index
        last_spec, encoded_spec = self._encoded_specs.get(index, (None, b""))
        if spec is not last_spec:
            encoded_spec = encode_spec(spec, snapshot.result.classes, self._first_snapshot)
            self._encoded_specs[index] = spec, encoded_spec
        elif index in self._indexes_in_chunk:
            return
        self._indexes_in_chunk.add(index)
        self._write_message(SPEC_CHANNEL, snapshot.capture_time_us, encoded_spec)
        if spec.model:
            self._write_model_if_due(spec.model, snapshot.capture_time_us)

    def _write_model_if_due(self, model: bytes, time_us: int) -> None:
        """Repeat a model at exponentially growing intervals, so one corrupt copy is harmless."""
        due_us, interval_us = self._model_schedules.get(model, (0, _INITIAL_MODEL_INTERVAL_US))
        if time_us >= due_us:
            next_interval_us = _MODEL_INTERVAL_GROWTH * interval_us
            self._model_schedules[model] = time_us + interval_us, next_interval_us
            encoded_model = ModelMessage(file=model).SerializeToString()
            self._write_message(MODEL_CHANNEL, time_us, encoded_model)

    def _write_message(self, channel_id: int, time_us: int, data: bytes) -> None:
        self._mcap.add_message(channel_id, time_us * 1000, data, time_us * 1000)
        self._chunk_bytes += len(data)

    def _flush_chunk(self) -> None:
        self._mcap.flush()
        self._chunk_bytes = 0
        self._indexes_in_chunk.clear()
