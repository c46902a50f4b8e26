"""Read a recording. A truncated or corrupt file needs no repair step."""

import hashlib
import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from foxglove_schemas_protobuf.CompressedImage_pb2 import CompressedImage
from google.protobuf.message import DecodeError

from pipeline.errors import WaldoError
from pipeline.recordings.chunks import (
    Chunk,
    find_chunks,
    has_data_end_record,
    read_library_field,
    read_messages,
)
from pipeline.recordings.format import (
    IMAGE_CHANNEL,
    LIBRARY_PREFIX,
    MODEL_CHANNEL,
    RESULT_CHANNEL,
    SPEC_CHANNEL,
    ModelMessage,
    ResultMessage,
    check_version,
    decode_result,
    decode_spec,
)
from pipeline.recordings.records import RecordedResult, RecordedSpec

_DECODE_ERRORS = (
    DecodeError,
    struct.error,
    ValueError,
    KeyError,
    TypeError,
    OverflowError,
    RecursionError,
)


class Recording:
    """A recording on disk. Each method opens the file itself, so any thread may call it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._decode_spec = lru_cache(maxsize=64)(decode_spec)
        self._models_by_sha256: dict[str, bytes] = {}
        with self._open_file() as file:
            library = read_library_field(file)
            _check_library_field(library)
            self._chunks = find_chunks(file)
            first_record = next(self._decode_chunks(file, self._chunks), None)
            if first_record is None:
                raise WaldoError(
                    "the file is not a recording"
                    if library is None
                    else "the file is truncated before its first result"
                )
            last_chunk, last_record = next(
                (chunk, records[-1])
                for chunk in reversed(self._chunks)
                if (records := list(self._decode_chunks(file, [chunk])))
            )
            self.is_complete = has_data_end_record(file, last_chunk)
            """False if the file is truncated, as it is after a power loss."""
        self.first_record: RecordedResult = first_record
        self.duration_s = last_record.time_s

    def read_records(self, start_s: float = 0, end_s: float = math.inf) -> Iterator[RecordedResult]:
        """Yield one record for each captured frame with `start_s <= time_s <= end_s`, in order.

        It is the selected pipeline's result, if that processed the frame, and has the others.
        """
        with self._open_file() as file:
            chunks = self._chunks[self._find_chunk_index(start_s) :]
            for record in self._decode_chunks(file, chunks):
                if record.time_s > end_s:
                    return
                if record.time_s >= start_s:
                    yield record

    def find_frame_record(self, time_s: float) -> RecordedResult | None:
        """Return the last record with a frame at or before `time_s`, or else the first after."""
        with self._open_file() as file:
            for chunk in reversed(self._chunks[: self._find_chunk_index(time_s) + 1]):
                records = self._decode_chunks(file, [chunk])
                if candidates := [r for r in records if r.frame and r.time_s <= time_s]:
                    return candidates[-1]
        return next((record for record in self.read_records(time_s) if record.frame), None)

    def read_model(self, sha256: str) -> bytes:
        """Return the contents of the embedded model file with the hex digest `sha256`."""
        if sha256 not in self._models_by_sha256:
            with self._open_file() as file:
                for chunk in self._chunks:
                    for channel_id, data in read_messages(file, chunk):
                        if channel_id == MODEL_CHANNEL:
                            model = ModelMessage.FromString(bytes(data)).file
                            self._models_by_sha256[hashlib.sha256(model).hexdigest()] = model
                    if sha256 in self._models_by_sha256:
                        break
                else:
                    raise WaldoError("every copy of its model is corrupt; replay it with --model")
        return self._models_by_sha256[sha256]

    def _find_chunk_index(self, time_s: float) -> int:
        """Return the index of the first chunk that ends at or after `time_s`."""
        time_us = self.first_record.spec.start_us + time_s * 1e6
        indices = (i for i, chunk in enumerate(self._chunks) if chunk.end_time_us >= time_us - 1)
        return next(indices, len(self._chunks)) if time_s > 0 else 0

    def _decode_chunks(self, file: BinaryIO, chunks: Iterable[Chunk]) -> Iterator[RecordedResult]:
        for chunk in chunks:
            group: list[RecordedResult] = []
            for result, shares_frame in self._decode_results(file, chunk):
                if group and not shares_frame:
                    yield _merge_results(group)
                    group = []
                group.append(result)
            if group:
                yield _merge_results(group)

    def _decode_results(
        self, file: BinaryIO, chunk: Chunk
    ) -> Iterator[tuple[RecordedResult, bool]]:
        """Yield each result, and whether it belongs to the same frame as the previous one."""
        specs_by_index: dict[int, RecordedSpec] = {}
        spec = jpeg = None
        for channel_id, data in read_messages(file, chunk):
            if channel_id == SPEC_CHANNEL:
                spec = self._decode_spec(bytes(data))
                specs_by_index[spec.pipeline.index] = spec
            elif channel_id == IMAGE_CHANNEL:
                jpeg = CompressedImage.FromString(data).data  # type: ignore[arg-type]
            elif channel_id == RESULT_CHANNEL and spec is not None:
                message = ResultMessage.FromString(bytes(data))
                if message.HasField("pipeline_index"):  # In format 1, the latest spec applies.
                    spec = specs_by_index[message.pipeline_index]
                jpeg = jpeg if message.HasField("frame_number") else None
                yield decode_result(message, spec, jpeg), message.shares_frame

    @contextmanager
    def _open_file(self) -> Iterator[BinaryIO]:
        """Open the file, and convert the block's I/O and decoding errors to `WaldoError`."""
        try:
            if self.path.exists() and not self.path.is_file():
                raise WaldoError("the path is not a file")
            with self.path.open("rb") as file:
                yield file
        except OSError as error:
            raise WaldoError(f"cannot read {self.path}: {error.strerror}") from error
        except WaldoError as error:
            raise WaldoError(f"cannot read {self.path}: {error}") from error
        except _DECODE_ERRORS as error:
            raise WaldoError(f"cannot read {self.path}: a message is malformed") from error


def _merge_results(results: list[RecordedResult]) -> RecordedResult:
    first, *others = results
    return replace(first, other_results=tuple(others)) if others else first


def _check_library_field(library: str | None) -> None:
    """Reject a foreign or newer file. A corrupt header passes, as each chunk has the version."""
    if not library or not library.isprintable():
        return
    if not library.startswith(LIBRARY_PREFIX):
        raise WaldoError(f"it is an MCAP file from {library[:40]!r}, not a Waldo recording")
    check_version(library.removeprefix(LIBRARY_PREFIX))
