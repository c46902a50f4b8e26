"""A robot's NetworkTables server on loopback, and configs that point at it."""

import time
from contextlib import closing
from dataclasses import dataclass

import ntcore
import tomlkit

from pipeline.networktables.factory import create_nt_client
from pipeline.settings.networktables import NetworkTablesSettings
from tests.support.commands import find_free_port, wait_until

SEND_ALL_OPTIONS = ntcore.PubSubOptions(
    periodic=0.004, sendAll=True, keepDuplicates=True, pollStorage=5000
)
TARGET_FIELDS = "x y width height score class track_id tag_id yaw_left_deg pitch_up_deg x_m y_m"


@dataclass
class PublishedResult:
    """A value of `frame`, parsed as docs/robot-code.md specifies."""

    time_us: int
    sequence: int
    latency_ms: float
    pipeline: int
    targets: list

    @classmethod
    def parse(cls, values, time_us):
        version, header_length, target_length, target_count, sequence, latency_ms, pipeline = (
            values[:7]
        )
        assert version == 1
        assert len(values) == header_length + target_length * target_count
        rows = [
            values[int(header_length + index * target_length) :]
            for index in range(int(target_count))
        ]
        targets = [dict(zip(TARGET_FIELDS.split(), row, strict=False)) for row in rows]
        return cls(time_us, int(sequence), latency_ms, int(pipeline), targets)


class RobotServer:
    def __init__(self, started=True):
        self.port, self.nt3_port = find_free_port(), find_free_port()
        self.instance = ntcore.NetworkTableInstance.create()
        self._wildcard_subscriber = ntcore.MultiSubscriber(self.instance, ["/"], SEND_ALL_OPTIONS)
        self._queues, self._publishers = {}, {}
        if started:
            self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        # A process may have at most 16 instances, and a handle must not outlive its instance.
        self._wildcard_subscriber.close()
        self._queues.clear()
        self._publishers.clear()
        ntcore.NetworkTableInstance.destroy(self.instance)

    def start(self):
        self.instance.startServer("", "127.0.0.1", self.nt3_port, self.port)

    def stop(self):
        self.instance.stopServer()

    def get_settings(self, protocol="nt4"):
        port = self.port if protocol == "nt4" else self.nt3_port
        return {"server": "127.0.0.1", "port": port, "protocol": protocol}

    def connect_client(self, protocol="nt4"):
        """Return a context manager for one of Waldo's clients, connected to this server."""
        client = create_nt_client(NetworkTablesSettings(**self.get_settings(protocol)), "test")
        wait_until(client.is_connected)
        return closing(client)

    def get_value(self, topic):
        value = self.instance.getEntry(topic).getValue()
        return value.value() if value.isValid() else None

    def set_value(self, topic, value):
        type_names = {bool: "boolean", int: "int", float: "double", str: "string", bytes: "raw"}
        if topic not in self._publishers:
            handle = self.instance.getTopic(topic)
            self._publishers[topic] = handle.genericPublish(
                type_names[type(value)], SEND_ALL_OPTIONS
            )
        self._publishers[topic].set(ntcore.Value.makeValue(value))
        self.instance.flush()

    def set_enabled(self, enabled, autonomous=False, on_field=False):
        self.set_value("/FMSInfo/FMSControlData", 0x20 | enabled | autonomous << 1 | on_field << 4)

    def read_results(self, camera="front"):
        """Return the results received since the last call."""
        if camera not in self._queues:
            topic = self.instance.getDoubleArrayTopic(f"/waldo/{camera}/frame")
            self._queues[camera] = topic.subscribe([], SEND_ALL_OPTIONS)
        return [
            PublishedResult.parse(value.value, value.time)
            for value in self._queues[camera].readQueue()
        ]

    def wait_for_result(
        self, predicate=lambda result: result.targets, camera="front", timeout_s=60
    ):
        """Return the first result received after this call that satisfies `predicate`."""
        self.read_results(camera)
        return wait_until(
            lambda: next(filter(predicate, self.read_results(camera)), None), timeout_s
        )

    def collect_results(self, duration_s, camera="front"):
        self.read_results(camera)
        time.sleep(duration_s)
        return self.read_results(camera)

    def get_alerts(self, camera="front"):
        message_lists = (
            self.get_value(f"/waldo/{camera}/alerts/{level}")
            for level in ("errors", "warnings", "infos")
        )
        return [message for messages in message_lists for message in messages or []]

    def wait_for_alert(self, text, camera="front"):
        """Wait for an alert that contains `text`, and return it."""
        return wait_until(
            lambda: next((alert for alert in self.get_alerts(camera) if text in alert), None)
        )


def write_config(directory, networktables, cameras, pipelines=None, **tables):
    """Write `waldo.toml` with free ports. A camera is named `front` by default."""
    document = {
        "networktables": networktables,
        "camera": [
            {"name": "front", "stream_port": find_free_port(), **camera} for camera in cameras
        ],
        "pipeline": pipelines or [{"name": "ball", "detector": "blob"}],
        "web": {"port": find_free_port()},
        **tables,
    }
    path = directory / "waldo.toml"
    path.write_text(tomlkit.dumps(document), encoding="utf-8")
    return path
