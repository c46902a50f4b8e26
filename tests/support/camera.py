"""An MJPEG server on loopback, which cscore reads as an HTTP camera."""

import socket
import threading
import time
from contextlib import suppress

from tests.support.commands import find_free_port

_RESPONSE_HEADER = (
    b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=frame\r\n\r\n"
)
_PART_HEADER = b"\r\n--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"


class MjpegCamera:
    """Streams `jpegs` in a loop. Tests may change `jpegs`, `fps` and `frozen` at any time."""

    def __init__(self, jpegs, fps=30, connected=True):
        self.jpegs, self.fps, self.frozen = list(jpegs), fps, False
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}/stream.mjpg"
        self.sent_count = 0
        self.on_send = lambda: None
        self._listener = None
        if connected:
            self.connect()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.disconnect()

    def connect(self):
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept_clients, args=(self._listener,), daemon=True).start()

    def disconnect(self):
        listener, self._listener = self._listener, None
        if listener:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            listener.close()

    def _accept_clients(self, listener):
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                threading.Thread(
                    target=self._stream_frames, args=(client, listener), daemon=True
                ).start()

    def _stream_frames(self, client, listener):
        with client, suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.recv(4096)
            client.sendall(_RESPONSE_HEADER)
            due_s = time.monotonic()
            while self._listener is listener:
                if not self.frozen:
                    jpegs = self.jpegs
                    jpeg = jpegs[self.sent_count % len(jpegs)]
                    self.on_send()
                    client.sendall(_PART_HEADER % len(jpeg) + jpeg)
                    self.sent_count += 1
                due_s = max(due_s + 1 / self.fps, time.monotonic())
                time.sleep(max(0, due_s - time.monotonic()))
