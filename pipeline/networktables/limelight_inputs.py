"""The heading, mount, priority tag and tag filter that Limelight's libraries publish."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from pipeline.geometry.transforms import convert_euler_pose_to_transform, convert_transform_to_mount
from pipeline.localization.state_history import RobotStateHistory
from pipeline.networktables.client import NtClient
from pipeline.settings.camera import CameraSettings
from pipeline.system.clock import get_time_us

_HEADING_REPEAT_INTERVAL_US = 100_000
_MAX_ARRAY_LENGTH = 1024
_MAX_TAG_ID = 2**31 - 1


class LimelightInputs:
    """Adds those inputs to a `RobotStateHistory`, for a camera that has a Limelight `table`."""

    def __init__(
        self, client: NtClient, camera: CameraSettings, history: RobotStateHistory
    ) -> None:
        self._client, self._history = client, history
        self._has_shared_heading = self._ignores_shared_heading = False
        self._yaw_rad: float | None = None
        self._yaw_time_us = 0
        self._mount_pose: Sequence[float] | None = None
        self._wpilib_year: int | None = None
        self._was_connected = False
        self.handlers: dict[str, Callable[[object, int], None]] = {}
        """By topic, for `RobotSubscriber.subscribe_timestamped`."""
        if camera.table is not None:
            table = camera.limelight_root
            self.handlers = {
                "/limelightshared/robot_orientation_set": partial(self._handle_heading, True),
                f"{table}/robot_orientation_set": partial(self._handle_heading, False),
                f"{table}/robot_orientation_ignoreshared_set": self._handle_ignore_shared,
                f"{table}/camerapose_robotspace_set": self._handle_mount,
                f"{table}/priorityid": self._handle_priority_tag,
                f"{table}/fiducial_id_filters_set": self._handle_tag_filter,
            }

    def refresh_inputs(self) -> None:
        """Apply the changes that no new value announces. Call it after the handlers."""
        if not self.handlers:
            return
        is_connected, time_us = self._client.is_connected(), get_time_us()
        if self._was_connected and not is_connected:
            self._reset_inputs(time_us)  # The next robot program may not set them.
        self._was_connected = is_connected
        # The libraries send only changed values, so a robot at rest sends no heading.
        if self._yaw_rad is not None and time_us - self._yaw_time_us > _HEADING_REPEAT_INTERVAL_US:
            self._add_heading(self._yaw_rad, time_us)
        if self._mount_pose is not None and self._client.get_wpilib_year() != self._wpilib_year:
            self._handle_mount(self._mount_pose, time_us)

    def _reset_inputs(self, time_us: int) -> None:
        if self._mount_pose is not None:
            self._history.add_mount(time_us, None)
        self._yaw_rad = self._mount_pose = None
        self._has_shared_heading = self._ignores_shared_heading = False
        self._history.priority_tag_id, self._history.tag_filter = None, ()

    def _add_heading(self, yaw_rad: float, time_us: int) -> None:
        self._yaw_rad, self._yaw_time_us = yaw_rad, time_us
        self._history.add_heading(time_us, yaw_rad)

    def _handle_heading(self, is_shared: bool, value: object, time_us: int) -> None:
        yaw_deg = _parse_numbers(value, 1)[0]
        self._has_shared_heading |= is_shared
        if is_shared == (self._has_shared_heading and not self._ignores_shared_heading):
            self._add_heading(math.radians(yaw_deg), time_us)

    def _handle_ignore_shared(self, value: object, _time_us: int) -> None:
        self._ignores_shared_heading = value == 1

    def _handle_mount(self, value: object, time_us: int) -> None:
        x_m, y_m, z_m, roll_deg, pitch_deg, yaw_deg = pose = _parse_numbers(value, 6)[:6]
        self._wpilib_year = self._client.get_wpilib_year()
        if self._wpilib_year != 2027:
            y_m, pitch_deg = -y_m, -pitch_deg  # Up to 2026, they are positive right and up.
        transform = convert_euler_pose_to_transform((x_m, y_m, z_m, roll_deg, pitch_deg, yaw_deg))
        # All zeros restore the configured mount.
        mount = convert_transform_to_mount(transform) if any(pose) else None
        self._history.add_mount(time_us, mount)
        self._mount_pose = pose if mount else None

    def _handle_priority_tag(self, value: object, _time_us: int) -> None:
        if not isinstance(value, int | float) or not value <= _MAX_TAG_ID:
            raise ValueError("expected a tag id, or -1 for none")
        self._history.priority_tag_id = int(value) if value >= 0 else None

    def _handle_tag_filter(self, value: object, _time_us: int) -> None:
        tag_ids = _parse_numbers(value, 0)
        if not all(abs(tag_id) <= _MAX_TAG_ID for tag_id in tag_ids):
            raise ValueError(f"expected tag ids of at most {_MAX_TAG_ID}")
        self._history.tag_filter = tuple(sorted(set(map(int, tag_ids))))


def _parse_numbers(value: object, min_length: int) -> Sequence[float]:
    if not (
        isinstance(value, list | tuple)
        and min_length <= len(value) <= _MAX_ARRAY_LENGTH
        and all(isinstance(number, int | float) and math.isfinite(number) for number in value)
    ):
        raise ValueError(f"expected an array of {min_length} to {_MAX_ARRAY_LENGTH} finite numbers")
    return value
