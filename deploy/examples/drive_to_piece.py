"""A command that drives to a game piece in one camera's view."""

import math
from collections.abc import Callable

import commands2
from waldo_camera import WaldoCamera
from waldo_wpilib import (
    ChassisVelocities,
    Command,
    Pose2d,
    Rotation2d,
    Transform2d,
    Translation2d,
    get_time_s,
)

SPEED_M_PER_S = 1.0
TURN_GAIN_PER_S = 3.0
"""Proportional gain: angular velocity in rad/s per radian of bearing error."""
ARRIVAL_DISTANCE_M = 0.25
"""Measured from the robot's centre."""
BLIND_ZONE_M = 1.0
"""Within this distance, the bumper may occlude the piece."""
BLIND_ZONE_TIMEOUT_S = 2.0
"""How long to continue without a detection, inside the blind zone."""
TARGET_TIMEOUT_S = 0.4
"""How long to continue without a detection, outside the blind zone."""
MAX_MATCH_DISTANCE_M = 0.5
"""A detection within this distance of the tracked piece updates its position."""


def compute_velocities(pose: Pose2d, goal: Translation2d) -> ChassisVelocities:
    """Return the robot-relative velocities that turn toward a field position and approach it."""
    offset = Pose2d(goal, Rotation2d()) - pose
    bearing_rad = math.atan2(offset.y, offset.x)
    forward_m_per_s = SPEED_M_PER_S * max(0.0, math.cos(bearing_rad))
    return ChassisVelocities(forward_m_per_s, 0.0, TURN_GAIN_PER_S * bearing_rad)


class DriveToPiece(Command):
    """Waits for a piece, and ends on reaching or losing it. The camera needs a `mount`."""

    def __init__(
        self,
        camera: WaldoCamera,
        pose_at: Callable[[float], Pose2d | None],
        drive: Callable[[ChassisVelocities], None],
        *requirements: commands2.Subsystem,
    ) -> None:
        """`pose_at` is a pose estimator's `sample_at`. `drive` takes robot-relative velocities."""
        super().__init__()
        self._camera, self._sample_pose, self._drive = camera, pose_at, drive
        self.add_requirements(*requirements)

    def initialize(self) -> None:
        self.piece: Translation2d | None = None
        """In field coordinates, so it stays valid while the robot moves without seeing it."""
        self._last_seen_s = 0.0
        self._finished = False

    def execute(self) -> None:
        self._update_piece_position()
        now_s = get_time_s()
        pose = self._sample_pose(now_s)
        if self.piece is None or pose is None:
            self._drive(ChassisVelocities())
            return
        distance_m = self.piece.distance(pose.translation())
        timeout_s = BLIND_ZONE_TIMEOUT_S if distance_m < BLIND_ZONE_M else TARGET_TIMEOUT_S
        self._finished = distance_m < ARRIVAL_DISTANCE_M or now_s - self._last_seen_s > timeout_s
        self._drive(compute_velocities(pose, self.piece))

    def is_finished(self) -> bool:
        return self._finished

    def end(self, interrupted: bool) -> None:
        self._drive(ChassisVelocities())

    def _update_piece_position(self) -> None:
        result = self._camera.latest()
        # The robot has moved since the frame was captured, so use its pose at that time.
        capture_pose = result and self._sample_pose(result.capture_time_s)
        if result is None or capture_pose is None:
            return
        positions = [
            (capture_pose + Transform2d(target.x_m, target.y_m, Rotation2d())).translation()
            for target in result.targets
            if not math.isnan(target.x_m)
        ]
        if self.piece is not None:
            matches = (
                position
                for position in positions
                if position.distance(self.piece) < MAX_MATCH_DISTANCE_M
            )
            positions = sorted(matches, key=self.piece.distance)
        if positions:
            self.piece, self._last_seen_s = positions[0], result.capture_time_s
