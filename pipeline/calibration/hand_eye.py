"""Planar hand-eye calibration: the mount's x, y and yaw, from the camera's and the robot's motion.

Write planar vectors as complex numbers. When the robot moves by d and turns by a, in its own frame,
the camera moves by c = s * exp(-i * yaw) * d + (exp(i * a) - 1) * exp(-i * yaw) * (x + i * y) in
its own, where s corrects the odometry's scale. That is linear in two complex unknowns.
"""

import cmath
import math
from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.calibration.mount_observation import (
    PLANAR_INDEXES,
    VERTICAL_INDEXES,
    MountObservation,
    wrap_angle,
)
from pipeline.calibration.robust_regression import Float64Array, solve_robust_regression

# A motion ends at this distance or angle. Over a longer time, the odometry's drift would matter.
_MOTION_DISTANCE_M = 0.8
_MOTION_ANGLE_RAD = math.radians(30)
_MAX_MOTION_DURATION_S = 4.0
_MIN_MOTION_COUNT = 5
_ODOMETRY_STD_M = 0.002
_ODOMETRY_STD_PER_M = 0.005
_MAX_SCALE_ERROR = 0.2


def fit_planar_mount(
    sequences: Sequence[Sequence[MountObservation]], vertical_pose: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Return x, y and yaw in metres and radians, and their standard deviations, which may be inf.

    Args:
        sequences: The observations of each recording, in order of time.
        vertical_pose: The camera's fitted height, roll and pitch.
    """
    equations = [
        _make_equation(start, end, vertical_pose)
        for sequence in sequences
        for start, end in _find_motions(sequence)
    ]
    undetermined = np.zeros(3), np.full(3, np.inf)
    if len(equations) < _MIN_MOTION_COUNT:
        return undetermined
    solution, covariance = solve_robust_regression(*map(np.array, zip(*equations, strict=True)))
    rotation, offset = complex(*solution[:2]), complex(*solution[2:])
    if abs(abs(rotation) - 1) > _MAX_SCALE_ERROR:
        return undetermined
    direction = abs(rotation) / rotation
    position = offset * direction
    yaw_gradient = np.array([rotation.imag, -rotation.real]) / abs(rotation) ** 2
    jacobian = np.zeros((3, 4))
    jacobian[:, :2] = np.outer([-position.imag, position.real, 1], yaw_gradient)
    jacobian[:2, 2:] = _make_multiplication_matrix(direction)
    deviations = np.sqrt((jacobian @ covariance @ jacobian.T).diagonal())
    return np.array([position.real, position.imag, cmath.phase(direction)]), deviations


def _find_motions(
    sequence: Sequence[MountObservation],
) -> Iterator[tuple[MountObservation, MountObservation]]:
    """Yield motions that do not overlap, so that their errors are nearly independent."""
    window: list[MountObservation] = []
    for end in sequence:
        if end.odometry is None:
            continue
        while window and not 0 < end.time_s - window[0].time_s <= _MAX_MOTION_DURATION_S:
            del window[0]
        if window and (start := window[0].odometry):
            distance_m = math.dist(start[:2], end.odometry[:2])
            angle_rad = math.remainder(end.odometry.yaw_rad - start.yaw_rad, math.tau)
            if distance_m > _MOTION_DISTANCE_M or abs(angle_rad) > _MOTION_ANGLE_RAD:
                yield window[0], end
                window = []
        window.append(end)


def _condition_pose(
    observation: MountObservation, vertical_pose: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Return the camera's x, y and yaw with their covariance, given its height, roll and pitch."""
    covariance, residual = (
        observation.covariance,
        vertical_pose - observation.pose[VERTICAL_INDEXES],
    )
    residual[1:] = wrap_angle(residual[1:])
    cross = covariance[np.ix_(PLANAR_INDEXES, VERTICAL_INDEXES)]
    # A driving robot rocks, so the condition is not exact.
    rocking = np.diag([0.003, math.radians(0.3), math.radians(0.3)]) ** 2
    gain = cross @ np.linalg.inv(covariance[np.ix_(VERTICAL_INDEXES, VERTICAL_INDEXES)] + rocking)
    return (
        observation.pose[PLANAR_INDEXES] + gain @ residual,
        covariance[np.ix_(PLANAR_INDEXES, PLANAR_INDEXES)] - gain @ cross.T,
    )


def _make_equation(
    start: MountObservation, end: MountObservation, vertical_pose: Float64Array
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return one motion's (2, 4) design matrix, the camera's displacement, and its covariance."""
    assert start.odometry and end.odometry  # noqa: PT018
    start_pose, start_covariance = _condition_pose(start, vertical_pose)
    end_pose, end_covariance = _condition_pose(end, vertical_pose)
    x_m, y_m, angle_rad = end_pose - start_pose
    to_camera = cmath.exp(-1j * start_pose[2])
    camera_motion = complex(x_m, y_m) * to_camera
    odometry_x_m, odometry_y_m, odometry_angle_rad = np.subtract(end.odometry, start.odometry)
    # On average, the odometry's heading had drifted by half of its final error.
    drift_rad = math.remainder(odometry_angle_rad - angle_rad, math.tau) / 2
    to_robot = cmath.exp(-1j * (start.odometry.yaw_rad + drift_rad))
    robot_motion = complex(odometry_x_m, odometry_y_m) * to_robot
    rotation = _make_multiplication_matrix(to_camera)
    start_jacobian = np.column_stack([-rotation, [camera_motion.imag, -camera_motion.real]])
    covariance = start_jacobian @ start_covariance @ start_jacobian.T
    covariance += rotation @ end_covariance[:2, :2] @ rotation.T
    covariance += np.eye(2) * (_ODOMETRY_STD_M + _ODOMETRY_STD_PER_M * abs(robot_motion)) ** 2
    factors = robot_motion, cmath.exp(1j * angle_rad) - 1
    design = np.hstack([_make_multiplication_matrix(factor) for factor in factors])
    return design, np.array([camera_motion.real, camera_motion.imag]), covariance


def _make_multiplication_matrix(factor: complex) -> Float64Array:
    return np.array([[factor.real, -factor.imag], [factor.imag, factor.real]])
