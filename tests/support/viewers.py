"""A client of the MJPEG driver stream, equivalent to a dashboard's."""

import socket
import threading
import time
from contextlib import suppress

import simplejpeg

from tests.support.commands import wait_until


def connect_when_listening(port):
    """Retry until the loopback port accepts a connection, and return the socket."""

    def try_connect():
        with suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port))

    return wait_until(try_connect)


class StreamClient:
    """Collects (arrival time, JPEG) pairs. With `stalled`, it never reads its socket."""

    def __init__(self, port, query="", stalled=False):
        self.jpegs, self.received_bytes, self.disconnected = [], 0, False
        self.socket = connect_when_listening(port)
        self.socket.sendall(
            f"GET /?action=stream{query} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
        )
        if stalled:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        else:
            threading.Thread(target=self._read_stream, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()

    def wait_for_image(self, predicate=lambda pixels: True):
        """Return the pixels of an image received after this call that satisfies `predicate`."""
        checked_count = len(self.jpegs)

        def check_latest_image():
            nonlocal checked_count
            if len(self.jpegs) > checked_count:
                checked_count = len(self.jpegs)
                pixels = simplejpeg.decode_jpeg(self.jpegs[-1][1])
                return [pixels] if predicate(pixels) else None
            return None

        return wait_until(check_latest_image)[0]

    def _read_stream(self):
        with suppress(OSError, ValueError), self.socket.makefile("rb") as stream:
            for line in stream:
                self.received_bytes += len(line)
                if line.lower().startswith(b"content-length:"):
                    stream.readline()
                    jpeg = stream.read(int(line.split(b":")[1]))
                    self.received_bytes += len(jpeg) + 2
                    self.jpegs.append((time.monotonic(), jpeg))
        self.disconnected = True
