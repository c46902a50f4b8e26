"""Publishes the robot's pose: `pose` for robot code, `pose3d` and `field` for dashboards."""

from pipeline.messages.pose_topics import (
    POSE_SCHEMAS,
    POSE_TOPIC_TYPES,
    make_pose_topic_values,
)
from pipeline.messages.result import Snapshot
from pipeline.networktables.client import NtClient, TopicSetter
from pipeline.settings.camera import CameraSettings


class PoseOutput:
    """A `CameraOutput`. Its topics are announced with the first result of a tag pipeline."""

    def __init__(self, client: NtClient, camera: CameraSettings) -> None:
        self._client, self._topic_root = client, camera.topic_root
        self._setters: dict[str, TopicSetter] = {}
        self._has_pose = False

    def send(self, snapshot: Snapshot) -> None:
        """Publish a tag pipeline's result, or withdraw the last pose after a pipeline switch."""
        if not (snapshot.spec.pipeline.detects_tags or self._has_pose):
            return
        if not self._setters:
            self._announce_topics()
        values = make_pose_topic_values(snapshot.result, snapshot.sequence, snapshot.latency_ms)
        self._has_pose = "pose3d" in values
        for name, value in values.items():
            self._setters[name](value, snapshot.capture_time_us)

    def _announce_topics(self) -> None:
        client, root = self._client, self._topic_root
        for schema in POSE_SCHEMAS:
            client.add_schema(*schema)
        for name, type_name in POSE_TOPIC_TYPES.items():
            self._setters[name] = client.create_publisher(f"{root}/{name}", type_name)
        properties = {"SmartDashboard": "Field2d"}
        client.create_publisher(f"{root}/field/.type", "string", properties)("Field2d")
