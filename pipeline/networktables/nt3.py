"""The NT3 client, implemented with pynetworktables."""

import socket
import struct
import time
from collections import deque
from contextlib import suppress
from typing import Any

from networktables import NetworkTablesInstance

from pipeline.networktables.client import NT3_MAX_TARGET_COUNT, TopicSetter, TopicUpdate
from pipeline.system.clock import get_time_us

_SETTER_NAMES = {
    "boolean": "setBoolean",
    "double": "setDouble",
    "double[]": "setDoubleArray",
    "int": "setDouble",
    "string": "setString",
    "string[]": "setStringArray",
}
_MAX_QUEUED_BATCHES = 30


class Nt3Client:
    """An `NtClient` without timestamps or clock synchronization, which NT3 lacks."""

    max_target_count = NT3_MAX_TARGET_COUNT

    def __init__(self, addresses: list[tuple[str, int]], client_name: str) -> None:
        self._instance = NetworkTablesInstance.create()
        self._updates: deque[TopicUpdate] = deque(maxlen=1000)
        self._stored_values: dict[str, object] = {}
        self._buffer_limited_connection: object = None
        self._instance.setNetworkIdentity(client_name)
        self._instance.setUpdateRate(0.01)
        self._intercept_stored_values()
        if addresses:
            self._instance.startClient(addresses)

    def create_publisher(
        self, topic: str, type_name: str, properties: dict[str, Any] | None = None
    ) -> TopicSetter:
        """See `NtClient`."""
        set_value = getattr(self._instance.getEntry(topic), _SETTER_NAMES.get(type_name, "setRaw"))
        return lambda value, time_us=0, /: set_value(value)

    def remove_publisher(self, topic: str) -> None:
        """See `NtClient`."""
        self._instance.getEntry(topic).delete()

    def add_schema(self, name: str, type_name: str, schema: str) -> None:
        """Do nothing: NT3 has no schemas."""

    def subscribe(self, topic: str) -> None:
        """See `NtClient`."""
        flags = self._instance.NotifyFlags
        self._instance.getEntry(topic).addListener(
            self._enqueue_update, flags.IMMEDIATE | flags.NEW | flags.UPDATE
        )

    def read_updates(self) -> list[TopicUpdate]:
        """See `NtClient`. The timestamp is the arrival time."""
        return [self._updates.popleft() for _ in range(len(self._updates))]

    def flush(self) -> None:
        """See `NtClient`."""
        self._instance.flush()
        self._drop_stalled_connection()

    def is_connected(self) -> bool:
        """See `NtClient`."""
        return bool(self._instance.isConnected())

    def get_robot_offset_us(self) -> int | None:
        """Return None: NT3 has no clock synchronization."""
        return None

    def get_wpilib_year(self) -> int | None:
        """Return 2026: later controllers have no NT3."""
        return 2026

    def close(self) -> None:
        """See `NtClient`."""
        if self.is_connected():
            time.sleep(0.05)  # pynetworktables sends every 10 ms, with no completion signal.
        self._instance.shutdown()

    def _intercept_stored_values(self) -> None:
        """Note the values of each handshake, whose age is unknown.

        The library's listeners report them as new values. No public API distinguishes them.
        """
        storage: Any = self._instance._api.storage
        apply_assignments = storage.applyInitialAssignments

        def note_and_apply(connection: object, messages: list[Any], *arguments: object) -> None:
            self._stored_values = {message.str: message.value.value for message in messages}
            apply_assignments(connection, messages, *arguments)

        storage.applyInitialAssignments = note_and_apply

    def _enqueue_update(self, _entry: object, topic: str, value: object, _flags: object) -> None:
        is_stored = self._stored_values.pop(topic, None) is value
        self._updates.append((topic, value, 0 if is_stored else get_time_us()))

    def _drop_stalled_connection(self) -> None:
        """Reset a connection with more than `_MAX_QUEUED_BATCHES` unsent batches.

        The send queue of pynetworktables is unbounded, so after a stall it would deliver stale
        results as if they were new. No setting limits it. The library's final release is pinned,
        so the private attributes used here cannot change.
        """
        for connection in list(self._instance._api.dispatcher.m_connections):
            connection_socket = connection.m_stream.m_sd
            with suppress(OSError):
                if connection is not self._buffer_limited_connection:
                    self._buffer_limited_connection = connection
                    connection_socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 8192)
                if connection.m_outgoing.qsize() > _MAX_QUEUED_BATCHES:
                    connection_socket.setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                    )
                    connection_socket.shutdown(socket.SHUT_RDWR)
