"""The topics that PhotonLib's `PhotonCamera` reads."""

from typing import NamedTuple

from pipeline.errors import WaldoError
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import Snapshot
from pipeline.networktables.client import NtClient, TopicSetter
from pipeline.settings.camera import CameraSettings
from pipeline.sinks.networktables.photon_packet import compute_elevation_deg, encode_result
from pipeline.sinks.networktables.vendor_target import VendorTarget, convert_to_vendor_targets
from pipeline.system.clock import get_time_us
from pipeline.targets import Targets


class _WireFormat(NamedTuple):
    message_hash: str
    ticks_per_us: int


_FORMATS_BY_YEAR = {
    2026: _WireFormat("4b2ff16a964b5e2bf04be0c1454d91c4", 1),
    2027: _WireFormat("fd353b11f3a818e9c5b457c7dc5a8f5c", 1000),
}
_REPUBLISH_DELAY_US = 300_000
"""A topic keeps its type and properties until the server has processed its removal."""
_TOPIC_TYPES = {
    **dict.fromkeys(("heartbeat", "pipelineIndexState"), "int"),
    **dict.fromkeys(("driverMode", "hasTarget"), "boolean"),
    **dict.fromkeys(("latencyMillis", "targetYaw", "targetPitch", "targetArea"), "double"),
    **dict.fromkeys(("cameraIntrinsics", "cameraDistortion"), "double[]"),
}


class PhotonOutput:
    """Publishes one pipeline's results as one `PhotonCamera`."""

    def __init__(self, client: NtClient, camera: CameraSettings, name_suffix: str = "") -> None:
        self._client = client
        table = f"/photonvision/{camera.name}{name_suffix}"
        self._result_topic = f"{table}/rawBytes"
        self._setters = {
            name: client.create_publisher(f"{table}/{name}", type_name)
            for name, type_name in _TOPIC_TYPES.items()
        }
        self._set_version = client.create_publisher("/photonvision/version", "string")
        self._set_result: TopicSetter | None = None
        self._wpilib_year: int | None = None
        self._republish_time_us = 0
        self._lens_key: tuple[object, ...] = ()

    def send(self, snapshot: Snapshot, targets: Targets) -> None:
        """Publish one result."""
        self._update_result_publisher()
        self._publish_lens(snapshot)
        # ntcore sends the latest value on connecting. Until the clock offset is known, its
        # timestamps are not on the robot's clock, so it must contain no targets.
        vendor_targets = (
            []
            if snapshot.robot_offset_us is None
            else convert_to_vendor_targets(targets, snapshot.result)
        )
        if self._set_result is not None and self._wpilib_year is not None:
            ticks_per_us = _FORMATS_BY_YEAR[self._wpilib_year].ticks_per_us
            # Java reads the capture time from the header. Python subtracts the latency
            # from the value's timestamp.
            packet = encode_result(snapshot, vendor_targets, ticks_per_us)
            self._set_result(packet, snapshot.done_time_us)
        best = vendor_targets[0] if vendor_targets else VendorTarget()
        values = {
            "pipelineIndexState": snapshot.spec.pipeline.index,
            "driverMode": snapshot.driver_mode,
            "hasTarget": bool(vendor_targets),
            "latencyMillis": snapshot.latency_ms,
            "targetYaw": best.right_deg,
            "targetPitch": compute_elevation_deg(best),
            "targetArea": best.area_percent,
        }
        if snapshot.frame is not None:  # `isConnected` tests whether it changes, starting from 0.
            values["heartbeat"] = snapshot.sequence + 1
        for name, value in values.items():
            self._setters[name](value)

    def _update_result_publisher(self) -> None:
        """Announce the results only in the robot's own format: another hash ends its program."""
        wpilib_year = self._client.get_wpilib_year()
        if wpilib_year != self._wpilib_year and self._set_result is not None:
            self._client.remove_publisher(self._result_topic)
            self._set_result = None
            self._republish_time_us = get_time_us() + _REPUBLISH_DELAY_US
        self._wpilib_year = wpilib_year
        if wpilib_year and self._set_result is None and get_time_us() >= self._republish_time_us:
            message_hash = _FORMATS_BY_YEAR[wpilib_year].message_hash
            self._set_result = self._client.create_publisher(
                self._result_topic,
                f"photonstruct:PhotonPipelineResult:{message_hash}",
                {"message_uuid": message_hash},
            )
            # On a format mismatch, PhotonLib reports this as the version to install.
            self._set_version(f"{wpilib_year} (Waldo)")

    def _publish_lens(self, snapshot: Snapshot) -> None:
        spec, result = snapshot.spec, snapshot.result
        lens_key = (spec.calibration, spec.camera.quarter_turns, result.width, result.height)
        if result.width > 0 and lens_key != self._lens_key:
            self._lens_key = lens_key
            matrix, distortion = _compute_upright_lens(spec, result.width, result.height)
            self._setters["cameraIntrinsics"](matrix)
            self._setters["cameraDistortion"](distortion)


def _compute_upright_lens(
    spec: PipelineSpec, width: int, height: int
) -> tuple[list[float], list[float]]:
    """Return the upright frame's camera matrix by rows, and its eight distortion coefficients.

    Both are empty without a calibration that applies to `width` by `height` upright frames.
    """
    if spec.calibration is None:
        return [], []
    if spec.camera.quarter_turns % 2:
        width, height = height, width
    try:
        lens = spec.calibration.scale_to_frame(width, height)
    except WaldoError:
        return [], []  # The processor reports the same error.
    fx, fy, cx, cy = lens.fx, lens.fy, lens.cx, lens.cy
    k1, k2, p1, p2, *higher_terms = lens.distortion
    for _ in range(spec.camera.quarter_turns):
        fx, fy, cx, cy, p1, p2 = fy, fx, height - 1 - cy, cx, p2, -p1
        width, height = height, width
    return [fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0], [k1, k2, p1, p2, *higher_terms]
