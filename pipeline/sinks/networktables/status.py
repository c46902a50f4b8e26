"""Low-rate dashboard topics: a camera's status, and the Alerts table."""

from collections.abc import Mapping

from pipeline.networktables.client import NtClient, TopicSetter
from pipeline.system.alerts import Alert

TopicValue = bool | int | float | str | list[str]
_TYPE_NAMES = {bool: "boolean", int: "double", float: "double", str: "string", list: "string[]"}


class TablePublisher:
    """Mirrors a mapping to the topics of one table, sending only the values that changed."""

    def __init__(self, client: NtClient, table: str) -> None:
        self._client = client
        self._table = table
        self._setters: dict[str, TopicSetter] = {}
        self._published_values: dict[str, TopicValue] = {}

    def publish_values(self, values: Mapping[str, TopicValue]) -> None:
        """Publish each value under its key."""
        for name, value in values.items():
            if name not in self._setters:
                # Elastic and Shuffleboard choose a widget by this property of `.type`.
                properties = {"SmartDashboard": value} if name.endswith(".type") else None
                topic = f"{self._table}/{name}"
                self._setters[name] = self._client.create_publisher(
                    topic, _TYPE_NAMES[type(value)], properties
                )
            if self._published_values.get(name) != value:
                self._published_values[name] = value
                self._setters[name](value)


def make_alert_topic_values(alerts: list[Alert]) -> dict[str, TopicValue]:
    """Return the topic values of an Alerts table named `alerts`."""
    messages_by_topic: dict[str, TopicValue] = {
        f"alerts/{level}s": [alert.message for alert in alerts if alert.level == level]
        for level in ("error", "warning", "info")
    }
    return {"alerts/.type": "Alerts", **messages_by_topic}
