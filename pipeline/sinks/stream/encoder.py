"""Encodes each stream frame once for all clients, and only while a client is connected."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import simplejpeg

from pipeline.messages.latest_snapshots import LatestSnapshots
from pipeline.messages.result import Snapshot
from pipeline.settings.web import WebSettings
from pipeline.sinks.stream.bandwidth import BandwidthLimiter

ENCODE_DELAY_S = 0.0015
"""Image work waits this long after a snapshot, leaving the CPU to ntcore's sending thread."""
_MAX_QUALITY, _MIN_QUALITY = 80, 25
_PART_HEADER_BYTES = 100
_SNAPSHOT_TIMEOUT_S = 2.5
"""A camera loop with no snapshot for this long is blocked, and its last image is stale."""


class StreamEncoder:
    """A sink that meets the bandwidth share by lowering JPEG quality, then the frame rate."""

    def __init__(self, settings: WebSettings, bandwidth_limiter: BandwidthLimiter) -> None:
        self.encoded_count = 0
        """The number of JPEGs encoded since startup."""
        self._settings, self._bandwidth_limiter = settings, bandwidth_limiter
        self._client_count = 0
        self._jpeg = b""
        self._quality = 50
        self._next_encode_s = self._last_snapshot_s = 0.0
        self._busy = self._closed = False
        self._snapshots: queue.SimpleQueue[Snapshot | None] = queue.SimpleQueue()
        self._latest = LatestSnapshots()
        self._condition = threading.Condition()
        threading.Thread(target=self._run_encoder_loop, name="stream encoder", daemon=True).start()

    def send(self, snapshot: Snapshot) -> None:
        """Enqueue the snapshot only if an image is due, so that none is stale when encoded."""
        self._last_snapshot_s = time.monotonic()
        self._latest.add_snapshot(snapshot)
        # The fastest pipeline supplies the frames, so a slow one does not lower the stream's rate.
        if snapshot is self._latest.newest:
            self._enqueue_if_due(snapshot)

    def check_snapshot_timeout(self) -> None:
        """Show "NO CAMERA" after `_SNAPSHOT_TIMEOUT_S`. Call it several times per second."""
        if time.monotonic() - self._last_snapshot_s > _SNAPSHOT_TIMEOUT_S:
            self._enqueue_if_due(None)

    def close(self) -> None:
        """Stop the encoder thread, and end every subscriber's iterator."""
        with self._condition:
            self._closed = True
            self._condition.notify_all()
        self._snapshots.put(None)

    @contextmanager
    def subscribe(self) -> Iterator[Iterator[bytes]]:
        """Yield an iterator over subsequent JPEGs. A slow consumer skips to the latest one."""
        with self._condition:
            self._client_count += 1
        try:
            with self._bandwidth_limiter.reserve_share():
                yield self._generate_jpegs(self.encoded_count)
        finally:
            with self._condition:
                self._client_count -= 1

    def _generate_jpegs(self, last_count: int) -> Iterator[bytes]:
        while True:
            with self._condition:
                while self.encoded_count == last_count and not self._closed:
                    self._condition.wait()
                if self._closed:
                    return
                last_count, jpeg = self.encoded_count, self._jpeg
            yield jpeg

    def _enqueue_if_due(self, snapshot: Snapshot | None) -> None:
        if self._client_count and not self._busy and time.monotonic() >= self._next_encode_s:
            self._busy = True
            self._snapshots.put(snapshot)

    def _run_encoder_loop(self) -> None:
        while True:
            snapshot = self._snapshots.get()
            if self._closed:
                return
            started_s = time.monotonic()
            time.sleep(ENCODE_DELAY_S)
            jpeg = self._encode_snapshot(snapshot)
            with self._condition:
                self._jpeg = jpeg
                self.encoded_count += 1
                self._condition.notify_all()
            self._update_rate_control(len(jpeg) + _PART_HEADER_BYTES, started_s)
            self._busy = False

    def _encode_snapshot(self, snapshot: Snapshot | None) -> bytes:
        # Imported on first use, to keep Pillow out of the startup time.
        from pipeline.sinks.stream.overlay import render_driver_image

        size_px, latest_snapshots = self._settings.stream_size_px, self._latest.list_snapshots()
        pixels = np.asarray(render_driver_image(snapshot, size_px, latest_snapshots))
        jpeg: bytes = simplejpeg.encode_jpeg(pixels, self._quality, colorsubsampling="420")
        return jpeg

    def _update_rate_control(self, size_bytes: int, started_s: float) -> None:
        """Adjust the quality toward 95% of the bandwidth share, and schedule the next image."""
        period_s = 1 / self._settings.stream_fps
        transmit_s = size_bytes / self._bandwidth_limiter.share_bytes_per_s
        quality_step = round(np.clip(20 * (0.95 - transmit_s / period_s), -10, 2))
        self._quality = int(np.clip(self._quality + quality_step, _MIN_QUALITY, _MAX_QUALITY))
        # The schedule catches up on delays of up to 0.75 periods. Otherwise, with a camera at
        # exactly `stream_fps`, every frame that arrived slightly early would be skipped.
        scheduled_s = max(self._next_encode_s, started_s - 0.75 * period_s)
        self._next_encode_s = scheduled_s + max(period_s, transmit_s)
