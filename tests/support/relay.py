"""A loopback TCP relay that can stall, as a congested robot network does."""

import socket
import threading
from contextlib import suppress


class StallingRelay:
    def __init__(self, server_port):
        self.forwarding = threading.Event()
        self.forwarding.set()
        self._server_port = server_port
        self._listener = socket.socket()
        # A real network buffers far less than loopback's megabytes.
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self._listener.bind(("127.0.0.1", 0))
        self._listener.listen()
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept_clients, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.forwarding.set()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept_clients(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay_connection, args=(client,), daemon=True).start()

    def _relay_connection(self, client):
        self.forwarding.wait()
        with (
            client,
            suppress(OSError),
            socket.create_connection(("127.0.0.1", self._server_port)) as server,
        ):
            reverse_thread = threading.Thread(
                target=self._forward_bytes, args=(server, client), daemon=True
            )
            reverse_thread.start()
            self._forward_bytes(client, server)
            reverse_thread.join()

    def _forward_bytes(self, source, destination):
        with suppress(OSError):
            destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self.forwarding.wait() and (data := source.recv(4096)):
                self.forwarding.wait()
                destination.sendall(data)
        with suppress(OSError):
            destination.shutdown(socket.SHUT_RDWR)
