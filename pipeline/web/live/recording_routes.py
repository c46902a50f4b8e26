"""The routes for the coprocessor's recordings. All of them require the password."""

import asyncio
import os
from typing import TypedDict

from aiohttp import web

from pipeline.client.protocol import API_VERSION, HttpStatusError
from pipeline.errors import WaldoError
from pipeline.live.coprocessor import Coprocessor
from pipeline.system.sensors import get_free_disk_gb
from pipeline.web.handlers import make_attachment_headers, make_json_handler
from pipeline.web.live.traffic_limiter import TrafficLimiter
from pipeline.web.recording_summaries import RecordingSummary, SummaryCache

_CHUNK_BYTES = 256_000


class RecordingPayload(TypedDict):
    name: str
    number: int
    label: str
    camera: str
    size_bytes: int
    keep: bool
    active: bool
    summary: RecordingSummary | None
    """None until the file has been read."""


class RecordingListResponse(TypedDict):
    version: int
    recordings: list[RecordingPayload]
    held: bool
    """Downloads are paused, because the robot is in a match."""
    free_gb: float | None
    quota_gb: float


class RecordingRoutes:
    """Recordings are append-only and their names are never reused, so any download can resume."""

    def __init__(self, coprocessor: Coprocessor, traffic_limiter: TrafficLimiter) -> None:
        self._store, self._traffic_limiter = coprocessor.recording_store, traffic_limiter
        self._quota_gb = coprocessor.config.recording.quota_gb
        self._summaries = SummaryCache()

    def get_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/recordings", make_json_handler(self._list_recordings)),
            web.get("/api/recordings/file", self._download_recording, allow_head=False),
            web.post("/api/recordings/keep", make_json_handler(self._set_keep)),
            web.post("/api/recordings/delete", make_json_handler(self._delete_recording)),
        ]

    def _list_recordings(self) -> RecordingListResponse:
        entries = self._store.list_entries()
        if not self._traffic_limiter.in_match:
            self._summaries.read_summaries({each.path: each.size_bytes for each in entries[::-1]})
        recordings = [
            RecordingPayload(
                name=entry.path.name,
                number=entry.number,
                label=entry.label,
                camera=entry.camera,
                size_bytes=entry.size_bytes,
                keep=entry.keep,
                active=entry.active,
                summary=self._summaries.get_summary(entry.path),
            )
            for entry in entries
        ]
        return RecordingListResponse(
            version=API_VERSION,
            recordings=recordings,
            held=self._traffic_limiter.in_match,
            free_gb=get_free_disk_gb(self._store.directory),
            quota_gb=self._quota_gb,
        )

    def _set_keep(self, name: str, keep: bool) -> None:
        self._store.set_keep(name, keep)

    def _delete_recording(self, name: str) -> None:
        self._store.delete_recording(name)

    async def _download_recording(self, request: web.Request) -> web.StreamResponse:
        self._traffic_limiter.check_download_allowed()
        entry = await asyncio.to_thread(self._store.get_entry, request.query.get("name", ""))
        with await asyncio.to_thread(entry.path.open, "rb") as file:
            size_bytes = os.fstat(file.fileno()).st_size
            start, stop = _parse_byte_range(request, size_bytes)
            response = web.StreamResponse(headers=make_attachment_headers(entry.path.name))
            response.headers.update({"Accept-Ranges": "bytes", "ETag": f'"{entry.path.stem}"'})
            if "Range" in request.headers:
                response.set_status(206)
                response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size_bytes}"
            response.content_length = stop - start
            await response.prepare(request)
            file.seek(start)
            for offset in range(start, stop, _CHUNK_BYTES):
                while self._traffic_limiter.in_match:
                    await asyncio.sleep(0.2)
                chunk = await asyncio.to_thread(file.read, min(_CHUNK_BYTES, stop - offset))
                await response.write(chunk)
        return response


def _parse_byte_range(request: web.Request, size_bytes: int) -> tuple[int, int]:
    """Return the requested start and exclusive stop offsets: the whole file without a Range."""
    try:
        start, stop, _ = request.http_range.indices(size_bytes)
    except ValueError as error:
        header = request.headers.get("Range")
        raise WaldoError(f"invalid Range header {header!r:.80}; use the form bytes=100-") from error
    if "Range" in request.headers and start >= stop:
        raise HttpStatusError(416, f"the range is outside the recording's {size_bytes} bytes")
    return start, stop
