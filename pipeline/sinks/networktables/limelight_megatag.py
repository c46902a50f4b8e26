"""Publishes Limelight's pose topics, and for WPILib 2027 `results_msgpack`."""

from pipeline.messages.result import Snapshot
from pipeline.networktables.client import NtClient, TopicSetter
from pipeline.settings.camera import CameraSettings
from pipeline.sinks.networktables.limelight_envelope import PROTOCOL_VERSION, encode_envelope
from pipeline.sinks.networktables.limelight_pose import compute_limelight_poses, encode_pose_arrays
from pipeline.sinks.networktables.vendor_target import convert_to_vendor_targets

_MAX_TARGET_AGE_US = 250_000
"""The selected pipeline's targets are repeated beside newer tags for at most this long."""


class MegaTagOutput:
    """Publishes the tags of a concurrent tag pipeline if there is one, or else the selected's."""

    def __init__(self, client: NtClient, camera: CameraSettings) -> None:
        self._client, self._table = client, camera.limelight_root
        self._array_setters: dict[str, TopicSetter] = {}
        self._set_envelope: TopicSetter | None = None
        self._selected: Snapshot | None = None
        self._concurrent_source_name: str | None = None
        self._has_cleared_arrays = False
        self._timestamp_us = 0

    def send(self, snapshot: Snapshot) -> None:
        """Consume a snapshot of any of the camera's pipelines."""
        if snapshot.is_selected:
            self._selected = snapshot
        if not self._select_source(snapshot):
            return
        # The libraries subtract the latency from the timestamp, which must never decrease.
        self._timestamp_us = max(snapshot.done_time_us, self._timestamp_us + 1)
        latency_ms = (self._timestamp_us - snapshot.capture_time_us) / 1000
        has_tags = snapshot.spec.pipeline.detects_tags
        needs_arrays = has_tags or not self._has_cleared_arrays
        needs_envelope = self._client.get_wpilib_year() == 2027
        if not (needs_arrays or needs_envelope):
            return
        self._has_cleared_arrays = not has_tags
        max_count = self._client.max_target_count
        poses = compute_limelight_poses(snapshot, max_count)
        if needs_arrays:
            self._publish_arrays(encode_pose_arrays(poses, latency_ms))
        if needs_envelope and (selected := self._selected) is not None:
            is_fresh = snapshot.capture_time_us - selected.capture_time_us < _MAX_TARGET_AGE_US
            target_count = selected.spec.pipeline.target.max_count if is_fresh else 0
            result = selected.result
            targets = convert_to_vendor_targets(result.targets[:target_count], result)
            self._publish_envelope(encode_envelope(selected, targets, snapshot, poses, latency_ms))

    def _select_source(self, snapshot: Snapshot) -> bool:
        """Return whether this snapshot's pipeline is the one source of the tags."""
        name, is_candidate = snapshot.spec.pipeline.name, snapshot.spec.pipeline.detects_tags
        source_name = self._concurrent_source_name
        if source_name not in snapshot.spec.camera.concurrent_pipelines or source_name == name:
            source_name = name if snapshot.is_concurrent and is_candidate else None
        self._concurrent_source_name = source_name
        return snapshot.is_selected if source_name is None else source_name == name

    def _publish_arrays(self, arrays: dict[str, list[float]]) -> None:
        for name, values in arrays.items():
            if name not in self._array_setters:
                topic = f"{self._table}/{name}"
                self._array_setters[name] = self._client.create_publisher(topic, "double[]")
            self._array_setters[name](values, self._timestamp_us)

    def _publish_envelope(self, envelope: bytes) -> None:
        if self._set_envelope is None:
            self._client.create_publisher(f"{self._table}/protover", "int")(PROTOCOL_VERSION)
            topic = f"{self._table}/results_msgpack"
            self._set_envelope = self._client.create_publisher(topic, "msgpack")
        self._set_envelope(envelope, self._timestamp_us)
