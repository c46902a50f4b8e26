"""The protocol-independent interface of a NetworkTables client."""

from typing import Any, Protocol

NT3_MAX_TARGET_COUNT = 20
"""NT3 silently truncates an array to 255 values."""

TopicUpdate = tuple[str, Any, int]
"""A topic, its value, and the value's local timestamp in microseconds, or 0 if that is unknown."""


class TopicSetter(Protocol):
    """Publishes a topic's next value. `time_us` is a local timestamp, or 0 for the current time."""

    def __call__(self, value: Any, time_us: int = 0, /) -> object: ...


class NtClient(Protocol):
    """One connection, which reconnects in the background. Only `close` blocks."""

    max_target_count: int
    """The number of targets that fit in one topic value."""

    def create_publisher(
        self, topic: str, type_name: str, properties: dict[str, Any] | None = None
    ) -> TopicSetter:
        """Announce a topic. `type_name` is an NT4 type such as `double[]`; others carry bytes."""

    def remove_publisher(self, topic: str) -> None:
        """Withdraw a topic, as soon as the caller has released its setter."""

    def add_schema(self, name: str, type_name: str, schema: str) -> None:
        """Publish the schema with which dashboards decode a binary type."""

    def subscribe(self, topic: str) -> None:
        """Deliver the topic's current and future values through `read_updates`."""

    def read_updates(self) -> list[TopicUpdate]:
        """Return the values received since the last call, oldest first. They have any type."""

    def flush(self) -> None:
        """Send pending values immediately."""

    def is_connected(self) -> bool:
        """Return whether a server is connected."""

    def get_robot_offset_us(self) -> int | None:
        """Return the robot's clock minus the local clock, or None if it is unknown."""

    def get_wpilib_year(self) -> int | None:
        """Return the year of the robot's WPILib (2026 or 2027), or None while it is unknown."""

    def close(self) -> None:
        """Send pending values and disconnect."""
