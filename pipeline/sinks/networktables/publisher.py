"""Publishes a camera's results under `/waldo/<camera>/`."""

from collections.abc import Mapping
from typing import Protocol

from pipeline.messages.result import Snapshot
from pipeline.messages.topics import (
    RESULT_TOPIC_TYPES,
    TRANSLATION2D_SCHEMA,
    make_result_topic_values,
)
from pipeline.networktables.client import NtClient
from pipeline.settings.camera import CameraSettings
from pipeline.sinks.networktables.concurrent import ConcurrentPublisher, create_camera_outputs
from pipeline.sinks.networktables.limelight import LimelightOutput
from pipeline.sinks.networktables.limelight_megatag import MegaTagOutput
from pipeline.sinks.networktables.photon import PhotonOutput
from pipeline.targets import CENTER_COLUMNS, Targets

_TOPIC_TYPES = {**RESULT_TOPIC_TYPES, "px": "double", "py": "double", "status/connected": "boolean"}


class _VendorOutput(Protocol):
    def send(self, snapshot: Snapshot, targets: Targets) -> None: ...


class ResultPublisher:
    """The sink whose topics robot code reads."""

    def __init__(
        self,
        client: NtClient,
        camera: CameraSettings,
        concurrent_clients: Mapping[str, NtClient] | None = None,
    ) -> None:
        """`concurrent_clients` is by pipeline name. A pipeline without one uses `client`."""
        self._client, self._camera = client, camera
        self._concurrent_publishers = {
            name: ConcurrentPublisher(concurrent_client, camera, name)
            for name, concurrent_client in (concurrent_clients or {}).items()
        }
        self._camera_outputs = create_camera_outputs(client, camera)
        client.add_schema(*TRANSLATION2D_SCHEMA)
        self._setters = {
            name: client.create_publisher(f"{camera.topic_root}/{name}", type_name)
            for name, type_name in _TOPIC_TYPES.items()
        }
        self._vendor_outputs: list[_VendorOutput] = [LimelightOutput(client, camera)]
        if camera.photonlib:
            self._vendor_outputs.append(PhotonOutput(client, camera))
        self._megatag_output = MegaTagOutput(client, camera) if camera.table else None
        self._published_state: tuple[tuple[str, ...], bool] | None = None

    def send(self, snapshot: Snapshot) -> None:
        """Publish one result, and flush."""
        if self._megatag_output is not None:
            self._megatag_output.send(snapshot)
        if snapshot.is_concurrent:
            name, publishers = snapshot.spec.pipeline.name, self._concurrent_publishers
            if name not in publishers:
                publishers[name] = ConcurrentPublisher(self._client, self._camera, name)
            publishers[name].send(snapshot)
        if snapshot.is_selected:
            self._send_selected(snapshot)

    def _send_selected(self, snapshot: Snapshot) -> None:
        pipeline, result, setters = snapshot.spec.pipeline, snapshot.result, self._setters
        targets = result.targets[: min(pipeline.target.max_count, self._client.max_target_count)]
        values = make_result_topic_values(
            targets, result.classes, snapshot.sequence, snapshot.latency_ms, pipeline.index
        )
        camera_connected = result.width > 0
        if (result.classes, camera_connected) != self._published_state:
            self._published_state = result.classes, camera_connected
            setters["classes"](values["classes"])
            setters["status/connected"](camera_connected)
        setters["frame"](values["frame"], snapshot.capture_time_us)
        x, y = targets[0, CENTER_COLUMNS].tolist() if len(targets) else (0.0, 0.0)
        setters["px"](x)
        setters["py"](y)
        setters["tv"](values["tv"])
        setters["points"](values["points"])
        for output in self._vendor_outputs:
            output.send(snapshot, targets)
        if not snapshot.is_concurrent:
            for camera_output in self._camera_outputs:
                camera_output.send(snapshot)
        self._client.flush()

    def close(self) -> None:
        """Do nothing: the caller owns the client."""
