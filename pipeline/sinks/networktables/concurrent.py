"""Publishes a concurrent pipeline's results under `/waldo/<camera>/pipelines/<name>/`."""

from typing import Protocol

from pipeline.messages.result import Snapshot
from pipeline.messages.topics import RESULT_TOPIC_TYPES, get_concurrent_table
from pipeline.networktables.client import NtClient
from pipeline.settings.camera import CameraSettings
from pipeline.sinks.networktables.photon import PhotonOutput
from pipeline.sinks.networktables.pieces import PieceOutput
from pipeline.sinks.networktables.pose import PoseOutput
from pipeline.targets import encode_frame_array


class CameraOutput(Protocol):
    """Publishes topics that belong to the camera, whichever pipeline gives the result."""

    def send(self, snapshot: Snapshot) -> None:
        """Set the topics. The caller flushes."""


def create_camera_outputs(client: NtClient, camera: CameraSettings) -> list[CameraOutput]:
    """Create the camera-level outputs of one client."""
    return [
        PoseOutput(client, camera),
        PieceOutput(client, camera),
    ]


class ConcurrentPublisher:
    """The topics of one concurrent pipeline."""

    def __init__(self, client: NtClient, camera: CameraSettings, pipeline_name: str) -> None:
        self._client = client
        table = f"{camera.topic_root}/{get_concurrent_table(pipeline_name)}"
        self._set_frame, self._set_classes = (
            client.create_publisher(f"{table}/{name}", RESULT_TOPIC_TYPES[name])
            for name in ("frame", "classes")
        )
        self._camera_outputs = create_camera_outputs(client, camera)
        # As in PhotonVision, a `PhotonCamera` has one pipeline's targets.
        self._photon_output = (
            PhotonOutput(client, camera, f"-{pipeline_name}") if camera.photonlib else None
        )
        self._published_classes: tuple[str, ...] | None = None

    def send(self, snapshot: Snapshot) -> None:
        """Publish one result, and flush."""
        pipeline, result = snapshot.spec.pipeline, snapshot.result
        if result.classes != self._published_classes:
            self._published_classes = result.classes
            self._set_classes(list(result.classes))
        targets = result.targets[: min(pipeline.target.max_count, self._client.max_target_count)]
        values = encode_frame_array(targets, snapshot.sequence, snapshot.latency_ms, pipeline.index)
        self._set_frame(values, snapshot.capture_time_us)
        if self._photon_output is not None:
            self._photon_output.send(snapshot, targets)
        for output in self._camera_outputs:
            output.send(snapshot)
        self._client.flush()
