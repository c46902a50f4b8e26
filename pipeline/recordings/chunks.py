"""Locate the intact chunks of an MCAP file that may be truncated or corrupt.

The mcap package's readers need the index at the end of the file, or stop at the first corruption.
"""

import os
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from mcap.opcode import Opcode

_MAGIC = b"\x89MCAP0\r\n"
# Opcode, content length.
_RECORD_HEADER = struct.Struct("<BQ")
# Channel id, sequence, log time, publish time.
_MESSAGE_HEADER = struct.Struct("<HIQQ")
# Opcode, content length, start time, end time, uncompressed size, CRC-32, length of the
# compression's name (0), records size.
_CHUNK_HEADER = struct.Struct("<BQQQQIIQ")
_CHUNK_HEADER_PATTERN = re.compile(rb"\x06.{4}\0{4}.{16}(.{4}\0{4}).{4}\0{4}\1", re.DOTALL)
_MAX_CHUNK_BYTES = 400_000_000
_MIN_READ_BYTES = 4096
_MAX_READ_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Chunk:
    """The byte range of a chunk's records, with their CRC-32 and last timestamp."""

    offset: int
    size_bytes: int
    checksum: int
    end_time_us: int


def read_library_field(file: BinaryIO) -> str | None:
    """Return the header's `library` field, or None if the file lacks the MCAP magic bytes."""
    file.seek(0)
    header = file.read(256)
    if not header.startswith(_MAGIC):
        return None
    offset = len(_MAGIC) + _RECORD_HEADER.size
    offset += 4 + int.from_bytes(header[offset : offset + 4], "little")  # Skip `profile`.
    length = int.from_bytes(header[offset : offset + 4], "little")
    return header[offset + 4 : offset + 4 + length].decode(errors="replace")


def find_chunks(file: BinaryIO) -> list[Chunk]:
    """Scan for chunk headers, skipping any bytes between chunks. Checksums are not verified."""
    chunks, offset, read_bytes = [], 0, _MIN_READ_BYTES
    file_size = file.seek(0, os.SEEK_END)
    while offset + _CHUNK_HEADER.size <= file_size:
        file.seek(offset)
        data = file.read(read_bytes)
        header = _CHUNK_HEADER_PATTERN.search(data)
        if header is None:
            offset += max(1, len(data) - _CHUNK_HEADER.size + 1)
            read_bytes = min(2 * read_bytes, _MAX_READ_BYTES)
            continue
        _, length, _, end_time_ns, size_bytes, checksum, _, _ = _CHUNK_HEADER.unpack(header[0])
        offset, read_bytes = offset + header.end(), _MIN_READ_BYTES
        expected_length = size_bytes + _CHUNK_HEADER.size - _RECORD_HEADER.size
        if length == expected_length and size_bytes <= min(file_size - offset, _MAX_CHUNK_BYTES):
            chunks.append(Chunk(offset, size_bytes, checksum, end_time_ns // 1000))
            offset += size_bytes
    return chunks


def has_data_end_record(file: BinaryIO, last_chunk: Chunk) -> bool:
    """Return whether MCAP's Data End record follows `last_chunk` and its message indexes."""
    file.seek(last_chunk.offset + last_chunk.size_bytes)
    data, offset = file.read(_MAX_READ_BYTES), 0
    while offset + _RECORD_HEADER.size <= len(data):
        opcode, length = _RECORD_HEADER.unpack_from(data, offset)
        if opcode != Opcode.MESSAGE_INDEX:
            return (opcode, length) == (Opcode.DATA_END, 4)
        offset += _RECORD_HEADER.size + length
    return False


def read_messages(file: BinaryIO, chunk: Chunk) -> Iterator[tuple[int, memoryview]]:
    """Yield each message's channel id and payload, or nothing if the chunk's CRC-32 is wrong."""
    file.seek(chunk.offset)
    data, offset = memoryview(file.read(chunk.size_bytes)), 0
    if zlib.crc32(data) != chunk.checksum:
        return
    while offset < len(data):
        opcode, length = _RECORD_HEADER.unpack_from(data, offset)
        content_offset = offset + _RECORD_HEADER.size
        offset = content_offset + length
        if opcode == Opcode.MESSAGE:
            channel_id, _, _, _ = _MESSAGE_HEADER.unpack_from(data, content_offset)
            yield channel_id, data[content_offset + _MESSAGE_HEADER.size : offset]
