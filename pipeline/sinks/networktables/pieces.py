"""Publishes a camera's clusters, and the field map after each of its frames."""

from pipeline.messages.clusters import MAX_PUBLISHED_CLUSTER_COUNT
from pipeline.messages.piece_topics import generate_piece_topic_values
from pipeline.messages.result import Snapshot
from pipeline.networktables.client import NT3_MAX_TARGET_COUNT, NtClient, TopicSetter
from pipeline.settings.camera import CameraSettings

_NT3_MAX_CLUSTER_COUNT = 30  # An NT3 array has at most 255 values.


class PieceOutput:
    """A `CameraOutput`. Each topic is announced with its first value."""

    def __init__(self, client: NtClient, camera: CameraSettings) -> None:
        self._client, self._topic_root = client, camera.topic_root
        is_nt3 = client.max_target_count <= NT3_MAX_TARGET_COUNT
        self._max_count = _NT3_MAX_CLUSTER_COUNT if is_nt3 else MAX_PUBLISHED_CLUSTER_COUNT
        self._setters: dict[str, TopicSetter] = {}
        self._has_clusters = False

    def send(self, snapshot: Snapshot) -> None:
        """Publish a result with `size_m`, or withdraw the last clusters after a pipeline switch."""
        if snapshot.spec.pipeline.target.size_m is None and not self._has_clusters:
            return
        self._has_clusters = len(snapshot.result.clusters) > 0
        for topic, type_name, value in generate_piece_topic_values(
            self._topic_root,
            snapshot.result,
            snapshot.sequence,
            snapshot.latency_ms,
            self._max_count,
        ):
            if topic not in self._setters:
                self._setters[topic] = self._client.create_publisher(topic, type_name)
            self._setters[topic](value, snapshot.capture_time_us)
