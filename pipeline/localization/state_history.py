"""The recent values of the robot's state, to be interpolated at a frame's capture time."""

import math
from collections import deque
from collections.abc import Sequence

from pipeline.geometry.transforms import (
    convert_mount_to_transform,
    convert_quaternion_pose_to_transform,
    convert_transform_to_mount,
    convert_transform_to_quaternion_pose,
)
from pipeline.messages.robot_state import Pose2d, RobotState
from pipeline.settings.camera import Mount

MAX_SAMPLE_AGE_US = 150_000
"""Odometry and headings are fresh this long. ntcore's default publishing period is 100 ms."""
_MAX_EXTRAPOLATION_US = 50_000
_MIN_RATE_INTERVAL_US = 10_000
"""A rate is measured over at least this interval, because timestamps have jitter."""
_MAX_SAMPLE_COUNT = 256  # One second of 250 Hz odometry.
_MAX_SPEED_M_PER_S = 10.0
_MAX_YAW_RATE_RAD_PER_S = 20.0
_MAX_POSITION_M = 1000.0

_Values = Sequence[float]
_Sample = tuple[int, _Values]


class RobotStateHistory:
    """Collects what robot code sends. Times are local, in microseconds. Not thread-safe."""

    def __init__(self) -> None:
        self.tag_filter: tuple[int, ...] = ()
        self.priority_tag_id: int | None = None
        self._odometry: deque[_Sample] = deque(maxlen=_MAX_SAMPLE_COUNT)
        self._headings: deque[_Sample] = deque(maxlen=_MAX_SAMPLE_COUNT)
        self._mounts: deque[_Sample] = deque(maxlen=_MAX_SAMPLE_COUNT)
        self._latest_mount: Mount | None = None

    def add_odometry(self, time_us: int, pose: Pose2d) -> None:
        """Add the robot's own pose estimate. One with a non-finite value is ignored."""
        if all(abs(value) < _MAX_POSITION_M for value in pose[:2]):
            _append_planar_sample(self._odometry, time_us, pose)

    def add_heading(self, time_us: int, yaw_rad: float) -> None:
        """Add a heading, for robot code that sends no odometry. A non-finite one is ignored."""
        _append_planar_sample(self._headings, time_us, Pose2d(0.0, 0.0, yaw_rad))

    def add_mount(self, time_us: int, mount: Mount | None) -> None:
        """Add a mount, which holds until the next. None restores the configured mount."""
        if mount is None:
            self._mounts.clear()
        elif mount != self._latest_mount or time_us > self._mounts[-1][0]:
            pose = convert_transform_to_quaternion_pose(convert_mount_to_transform(mount))
            if self._mounts and math.dist(pose[3:], self._mounts[-1][1][3:]) > math.sqrt(2):
                pose = (*pose[:3], *(-value for value in pose[3:]))  # Take the shorter arc.
            _append_sample(self._mounts, time_us, pose)
        self._latest_mount = mount

    def interpolate_state(self, time_us: int) -> RobotState:
        """Return the state at a capture time."""
        odometry = heading_rad = None
        yaw_rate = 0.0
        for samples in (self._odometry, self._headings):
            if (estimate := _interpolate(samples, time_us)) is not None:
                (x_m, y_m, yaw_rad), (_, _, yaw_rate) = estimate
                heading_rad = math.remainder(yaw_rad, math.tau)
                odometry = Pose2d(x_m, y_m, heading_rad) if samples is self._odometry else None
                break
        mount = self._interpolate_mount(time_us)
        return RobotState(
            odometry, heading_rad, yaw_rate, mount, self.tag_filter, self.priority_tag_id
        )

    def _interpolate_mount(self, time_us: int) -> Mount | None:
        estimate = _interpolate(self._mounts, time_us)
        if estimate is None or estimate[0] == list(self._mounts[-1][1]):
            return self._latest_mount
        pose = estimate[0]
        position = [min(max(value, -5.0), 5.0) for value in pose[:3]]  # The range of `Mount`.
        return convert_transform_to_mount(convert_quaternion_pose_to_transform(position + pose[3:]))


def _append_planar_sample(samples: deque[_Sample], time_us: int, pose: Pose2d) -> None:
    """Unwrap the yaw. After a jump, such as a reset of the estimate, discard the older samples."""
    if not math.isfinite(pose.yaw_rad):
        return
    yaw_rad = math.remainder(pose.yaw_rad, math.tau)
    if samples:
        previous_us, (x_m, y_m, previous_yaw_rad) = samples[-1]
        interval_s = max(time_us - previous_us, 2 * _MIN_RATE_INTERVAL_US) / 1e6
        rotation_rad = math.remainder(yaw_rad - previous_yaw_rad, math.tau)
        yaw_rad = previous_yaw_rad + rotation_rad
        if (
            math.dist(pose[:2], (x_m, y_m)) > _MAX_SPEED_M_PER_S * interval_s
            or abs(rotation_rad) > _MAX_YAW_RATE_RAD_PER_S * interval_s
        ):
            samples.clear()
    _append_sample(samples, time_us, (pose.x_m, pose.y_m, yaw_rad))


def _append_sample(samples: deque[_Sample], time_us: int, values: _Values) -> None:
    while samples and samples[-1][0] >= time_us:  # The robot's clock has restarted.
        samples.pop()
    samples.append((time_us, values))


def _interpolate(samples: deque[_Sample], time_us: int) -> tuple[list[float], list[float]] | None:
    """Return the values and their rates per second, or None if no sample is near `time_us`.

    Past the newest sample, which is usual because frames are processed at once, it extrapolates.
    """
    index = len(samples) - 1
    while index > 0 and samples[index - 1][0] >= time_us:
        index -= 1
    if index > 0 and samples[index][0] - time_us > MAX_SAMPLE_AGE_US:
        index -= 1
    if index < 0 or abs(samples[index][0] - time_us) > MAX_SAMPLE_AGE_US:
        return None
    end_us, end = samples[index]
    while index > 0 and end_us - samples[index][0] < _MIN_RATE_INTERVAL_US:
        index -= 1
    start_us, start = samples[index]
    if not _MIN_RATE_INTERVAL_US <= end_us - start_us <= MAX_SAMPLE_AGE_US:
        return list(end), [0.0] * len(end)
    rates = [(b - a) * 1e6 / (end_us - start_us) for a, b in zip(start, end, strict=True)]
    offset_s = min(time_us - end_us, _MAX_EXTRAPOLATION_US) / 1e6
    return [value + rate * offset_s for value, rate in zip(end, rates, strict=True)], rates
