"""Detects another coprocessor that publishes under the same camera name."""

import secrets
import time
from collections import deque

from pipeline.networktables.client import NtClient
from pipeline.networktables.robot_subscriber import RobotSubscriber
from pipeline.settings.camera import CameraSettings
from pipeline.system.alerts import AlertRegistry

_HEARTBEAT_INTERVAL_S = 0.5
_DETECTION_WINDOW_S = 3.0
_MIN_HEARTBEAT_COUNT = 3
"""A restarted process receives its predecessor's last heartbeat, which is no duplicate."""


class DuplicatePublisherMonitor:
    """Publishes a heartbeat with a random id, and watches its topic for those of other ids."""

    def __init__(
        self,
        client: NtClient,
        robot: RobotSubscriber,
        camera: CameraSettings,
        alerts: AlertRegistry,
    ) -> None:
        self._camera_name, self._alerts = camera.name, alerts
        self._publisher_id = secrets.token_hex(4)
        self._next_heartbeat_s = 0.0
        self._foreign_times_s = deque([-_DETECTION_WINDOW_S], _MIN_HEARTBEAT_COUNT)
        topic = f"{camera.topic_root}/status/publisher"
        self._set_heartbeat = client.create_publisher(topic, "string")
        robot.subscribe_timestamped(topic, self._handle_heartbeat)

    def update_alerts(self) -> None:
        """Send the heartbeat when it is due, and update the alert."""
        now_s = time.monotonic()
        if now_s >= self._next_heartbeat_s:
            self._next_heartbeat_s = now_s + _HEARTBEAT_INTERVAL_S
            self._set_heartbeat(f"{self._publisher_id} {now_s:.1f}")
        message = (
            f"another coprocessor also publishes camera {self._camera_name}, so robot code gets a "
            "mix of both; rename one of the cameras"
        )
        has_duplicate = now_s - self._foreign_times_s[0] < _DETECTION_WINDOW_S
        self._alerts.set_alert(f"{self._camera_name}/duplicate", message if has_duplicate else None)

    def _handle_heartbeat(self, value: object, _time_us: int) -> None:
        if not str(value).startswith(self._publisher_id):
            self._foreign_times_s.append(time.monotonic())
