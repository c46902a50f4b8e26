"""Deferred start of the web server, so that importing aiohttp does not delay the first results."""

import gc
import logging
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from pipeline.live.coprocessor import Coprocessor
from pipeline.settings.web import is_loopback
from pipeline.sinks.stream.bandwidth import BandwidthLimiter
from pipeline.system.sockets import format_http_url, open_listener
from pipeline.web.live.snapshot_buffer import SnapshotBuffer

_logger = logging.getLogger(__name__)
_BIND_RETRY_INTERVAL_S = 2.0
_CAMERA_POLL_INTERVAL_S = 0.05
_CAMERA_START_TIMEOUT_S = 1.0


@contextmanager
def serve_pages_in_background(
    coprocessor: Coprocessor,
    snapshot_buffers: Mapping[str, SnapshotBuffer],
    bandwidth_limiter: BandwidthLimiter,
) -> Iterator[None]:
    """Bind the port now, so that an early browser queues, and serve once the cameras have started.

    Args:
        snapshot_buffers: Each camera's buffer by camera name, already registered as its sink.
    """
    settings, stop_event = coprocessor.config.web, threading.Event()
    bind_port = partial(
        open_listener, settings.host, settings.port, "the web page", coprocessor.alerts
    )
    initial_listener = bind_port()
    if initial_listener is not None:
        host = socket.gethostname() if settings.host in ("0.0.0.0", "::") else settings.host
        _logger.info("the live page is at %s/", format_http_url(host, settings.port))

    def run_server() -> None:
        listener, deadline_s = initial_listener, time.monotonic() + _CAMERA_START_TIMEOUT_S
        while listener is None or (_is_starting(coprocessor) and time.monotonic() < deadline_s):
            if stop_event.wait(_CAMERA_POLL_INTERVAL_S if listener else _BIND_RETRY_INTERVAL_S):
                return
            listener = listener or bind_port()
        from pipeline.web.live.pages import serve_pages
        from pipeline.web.password import is_password_set

        with listener, serve_pages(coprocessor, snapshot_buffers, bandwidth_limiter, listener):
            gc.freeze()  # A full collection of the newly imported modules would drop a frame.
            if not (is_loopback(settings.host) or is_password_set()):
                _logger.info("no password is set, so the page is read-only; run `waldo password`")
            stop_event.wait()

    thread = threading.Thread(target=run_server, name="web startup", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join(3)
        if initial_listener is not None:
            initial_listener.close()


def _is_starting(coprocessor: Coprocessor) -> bool:
    cameras = coprocessor.get_status().cameras.values()
    return not all(camera.snapshot and camera.snapshot.frame for camera in cameras)
