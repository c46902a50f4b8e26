"""The MJPEG HTTP server. Each client has a thread, so a stalled client blocks no other."""

import math
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

from pipeline.settings.web import is_loopback
from pipeline.sinks.stream.encoder import StreamEncoder

MAX_CLIENT_COUNT = 16
_SEND_BUFFER_BYTES = 16_384
"""Small, because data buffered for a slow client is stale when it arrives."""
_MULTIPART_TEMPLATE = b"--picture\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"


class StreamServer:
    """Serves the stream at every URL path, because dashboards request different ones."""

    def __init__(self, listener: socket.socket, encoder: StreamEncoder) -> None:
        self.encoder = encoder
        self.is_loopback_only = is_loopback(listener.getsockname()[0])
        self._listener = listener
        self._client_slots = threading.Semaphore(MAX_CLIENT_COUNT)
        threading.Thread(target=self._accept_clients, name="stream server", daemon=True).start()

    def close(self) -> None:
        """Stop accepting clients."""
        # On Linux only `shutdown` interrupts `accept`. Other systems raise OSError for it.
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept_clients(self) -> None:
        while self._listener.fileno() != -1:
            try:
                client, address = self._listener.accept()
            except OSError:
                time.sleep(0.05)
                continue
            if self._client_slots.acquire(blocking=False):
                threading.Thread(
                    target=self._serve_client, args=(client, address), daemon=True
                ).start()
            else:
                client.close()

    def _serve_client(self, client: socket.socket, address: tuple[str, int]) -> None:
        try:
            with client, suppress(OSError, ValueError):
                client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
                _StreamRequestHandler(client, address, self)
        finally:
            self._client_slots.release()


class _StreamRequestHandler(BaseHTTPRequestHandler):
    timeout = 5
    """Seconds after which a client that is not reading is disconnected, releasing its share."""
    disable_nagle_algorithm = True

    def __init__(
        self, client: socket.socket, address: tuple[str, int], server: StreamServer
    ) -> None:
        self._stream_server = server
        super().__init__(client, address, server)  # type: ignore[arg-type]

    def do_GET(self) -> None:
        host = urlsplit("//" + self.headers.get("Host", "localhost")).hostname or ""
        if self._stream_server.is_loopback_only and not is_loopback(host):
            # Prevents DNS rebinding: a site that resolves to loopback must not see the camera.
            self.send_error(403, "Open this stream at localhost")
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=picture")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        period_s, next_send_s = _parse_requested_period_s(self.path), 0.0
        with self._stream_server.encoder.subscribe() as jpegs:
            for jpeg in jpegs:
                if time.monotonic() >= next_send_s:
                    next_send_s = max(next_send_s, time.monotonic() - 0.75 * period_s) + period_s
                    self.wfile.write(_MULTIPART_TEMPLATE % (len(jpeg), jpeg))

    def log_message(self, *_: object) -> None:
        """Disable request logging, since dashboards reconnect frequently."""


def _parse_requested_period_s(path: str) -> float:
    """Return the minimum frame period set by the `fps` query parameter, or 0 for no limit.

    A client can only lower its frame rate. Resolution and quality parameters are ignored.
    """
    try:
        fps = float(parse_qs(urlsplit(path).query)["fps"][0])
    except (KeyError, ValueError):
        return 0.0
    return 1 / max(fps, 1) if math.isfinite(fps) and fps > 0 else 0.0
