"""The NT4 client and a loopback server, implemented with pyntcore."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ntcore

from pipeline.networktables.client import TopicSetter, TopicUpdate

# With ntcore's defaults, a subscriber would receive one value per 100 ms.
_SEND_ALL_OPTIONS = ntcore.PubSubOptions(periodic=0.004, sendAll=True, keepDuplicates=True)
_SETTER_NAMES = {
    "boolean": "setBoolean",
    "double": "setDouble",
    "double[]": "setDoubleArray",
    "int": "setInteger",
    "string": "setString",
    "string[]": "setStringArray",
}
_CONTROL_TOPICS_BY_YEAR = {
    2027: ("/DriverStation/ControlWord",),
    # The 2027 alphas with /FMSInfo/ControlWord still count microseconds.
    2026: ("/FMSInfo/FMSControlData", "/FMSInfo/ControlWord"),
}
_YEAR_TIMEOUT_S = 1.0
"""A server that announces no control topic for this long is taken to be from 2026."""


class Nt4Client:
    """An `NtClient` whose timestamps ntcore converts to the server's clock."""

    max_target_count = 127  # PhotonLib stores the count in a signed byte.

    def __init__(
        self, addresses: list[tuple[str, int]], client_name: str, wpilib_year: int | None = None
    ) -> None:
        self._instance = ntcore.NetworkTableInstance.create()
        self._poller = ntcore.NetworkTableListenerPoller(self._instance)
        # Releasing a handle unpublishes or unsubscribes.
        self._publishers: list[tuple[str, object]] = []
        self._subscribers: list[object] = []
        self._configured_year = wpilib_year
        self._control_subscribers = [
            (year, self._instance.getTopic(topic).genericSubscribe())
            for year, topics in _CONTROL_TOPICS_BY_YEAR.items()
            for topic in topics
        ]
        self._year_deadline_s: float | None = None
        if addresses:
            self._instance.setServer([*addresses])
            self._instance.startClient4(client_name.replace("@", "_"))

    def create_publisher(
        self, topic: str, type_name: str, properties: dict[str, Any] | None = None
    ) -> TopicSetter:
        """See `NtClient`."""
        handle = self._instance.getTopic(topic).genericPublishEx(
            type_name, properties or {}, _SEND_ALL_OPTIONS
        )
        self._publishers.append((topic, handle))
        setter: TopicSetter = getattr(handle, _SETTER_NAMES.get(type_name, "setRaw"))
        return setter

    def remove_publisher(self, topic: str) -> None:
        """See `NtClient`."""
        self._publishers = [entry for entry in self._publishers if entry[0] != topic]

    def add_schema(self, name: str, type_name: str, schema: str) -> None:
        """See `NtClient`."""
        self._instance.addSchema(name, type_name, schema)

    def subscribe(self, topic: str) -> None:
        """See `NtClient`. Any type is accepted, since robot code may send 1 or 1.0."""
        subscriber = self._instance.getTopic(topic).genericSubscribe(_SEND_ALL_OPTIONS)
        self._subscribers.append(subscriber)
        self._poller.addListener(
            subscriber, ntcore.EventFlags.kValueAll | ntcore.EventFlags.kImmediate
        )

    def read_updates(self) -> list[TopicUpdate]:
        """See `NtClient`."""
        events: list[Any] = [event.data for event in self._poller.readQueue()]
        return [
            (event.topic.getName(), _convert_value(event.value), event.value.time())
            for event in events
        ]

    def flush(self) -> None:
        """See `NtClient`."""
        self._instance.flush()

    def is_connected(self) -> bool:
        """See `NtClient`."""
        return self._instance.isConnected()

    def get_robot_offset_us(self) -> int | None:
        """See `NtClient`."""
        return self._instance.getServerTimeOffset()

    def get_wpilib_year(self) -> int | None:
        """See `NtClient`. Each year's controller publishes its mode under another name."""
        if self._configured_year is not None:
            return self._configured_year
        if not self.is_connected():
            self._year_deadline_s = None
            return None
        for year, subscriber in self._control_subscribers:
            if subscriber.exists():
                return year
        self._year_deadline_s = self._year_deadline_s or time.monotonic() + _YEAR_TIMEOUT_S
        return 2026 if time.monotonic() > self._year_deadline_s else None

    def close(self) -> None:
        """See `NtClient`."""
        if self.is_connected():
            self.flush()
            time.sleep(0.05)  # ntcore does not signal that a flush has completed.
        self._poller.close()  # A listener still open at exit aborts the process.
        self._instance.stopClient()
        self._publishers.clear()
        self._subscribers.clear()
        self._control_subscribers.clear()
        ntcore.NetworkTableInstance.destroy(self._instance)


def _convert_value(value: ntcore.Value) -> object:
    try:
        return value.value()
    except UnicodeDecodeError as error:
        # ntcore does not validate strings, and pyntcore exposes their bytes only in this error.
        return error.object.decode(errors="replace")


@contextmanager
def run_loopback_server(port: int) -> Iterator[None]:
    """Run an NT4 server on 127.0.0.1, as a substitute for a robot."""
    instance = ntcore.NetworkTableInstance.create()
    instance.startServer("", "127.0.0.1", 0, port)
    try:
        yield
    finally:
        instance.stopServer()
        ntcore.NetworkTableInstance.destroy(instance)
