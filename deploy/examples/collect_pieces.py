"""A command that collects the game pieces on Waldo's field map, also those out of view."""

import math
from collections.abc import Callable

import commands2
from drive_to_piece import ARRIVAL_DISTANCE_M, MAX_MATCH_DISTANCE_M, compute_velocities
from waldo_camera import split_rows
from waldo_wpilib import ArraySubscriber, ChassisVelocities, Command, Pose2d, Translation2d

VISITED_RADIUS_M = 0.2
"""A piece this near to a reached one is skipped. The map may list it until a camera looks there."""
CLUSTER_MARGIN_M = 0.3


class CollectPieces(Command):
    """Drives to each piece, best cluster first, and ends when none is left or the map stops.

    Robot code must publish its odometry. The path is straight, and avoids no obstacle.
    """

    def __init__(
        self,
        get_pose: Callable[[], Pose2d],
        drive: Callable[[ChassisVelocities], None],
        *requirements: commands2.Subsystem,
    ) -> None:
        """`get_pose` gives the estimator's pose. `drive` takes robot-relative velocities."""
        super().__init__()
        self._get_pose, self._drive = get_pose, drive
        self._pieces = ArraySubscriber("/waldo/field/pieces", Translation2d)
        self._clusters = ArraySubscriber("/waldo/field/clusters")
        self.add_requirements(*requirements)

    def initialize(self) -> None:
        self.piece: Translation2d | None = None
        self._visited: list[Translation2d] = []
        self._has_started = False

    def execute(self) -> None:
        pose = self._get_pose()
        if self.piece is not None and self.piece.distance(pose.translation()) < ARRIVAL_DISTANCE_M:
            self._visited.append(self.piece)
            self.piece = None
        self.piece = self._select_piece(pose.translation())
        if self.piece is None:
            self._drive(ChassisVelocities())
        else:
            self._has_started = True
            self._drive(compute_velocities(pose, self.piece))

    def is_finished(self) -> bool:
        return self._has_started and self.piece is None

    def end(self, interrupted: bool) -> None:
        self._drive(ChassisVelocities())

    def _select_piece(self, robot_position: Translation2d) -> Translation2d | None:
        # A cluster's row: x_m, y_m, count, near_x_m, near_y_m, size_x_m, size_y_m.
        clusters = split_rows(self._clusters.get_latest()[0]) or []
        # A far cluster has no separate pieces yet, so its near edge is a candidate too.
        positions = self._pieces.get_latest()[0] + [Translation2d(*row[3:5]) for row in clusters]
        candidates = [
            position
            for position in positions
            if all(position.distance(visited) > VISITED_RADIUS_M for visited in self._visited)
        ]
        if self.piece is not None and candidates:
            match = min(candidates, key=self.piece.distance)
            if match.distance(self.piece) < MAX_MATCH_DISTANCE_M:
                return match
        for row in clusters:
            center, radius_m = Translation2d(*row[:2]), math.hypot(*row[5:7]) + CLUSTER_MARGIN_M
            members = [position for position in candidates if position.distance(center) < radius_m]
            if members:
                return min(members, key=robot_position.distance)
        return None
