"""Projection from pixels to angles, and to positions in the robot frame."""

import math

import numpy as np
from numpy.typing import NDArray

from pipeline.geometry.intrinsics import CameraIntrinsics, compute_intrinsics
from pipeline.settings.camera import CameraSettings, Mount
from pipeline.system.jit import compiled
from pipeline.targets import Field, Targets

_UNKNOWN_INTRINSICS = CameraIntrinsics.model_construct(fx=math.nan, fy=math.nan, cx=0.0, cy=0.0)
"""Its NaN propagates to every angle and position."""


class CameraModel:
    """One camera's lens and mount, for frames of one size."""

    def __init__(
        self,
        camera: CameraSettings,
        calibration: CameraIntrinsics | None,
        width: int,
        height: int,
        mount: Mount | None = None,
    ) -> None:
        """`width` and `height` are those of the upright frame.

        `mount` overrides the camera's, which still decides how frames are rotated.
        """
        self.width, self.height = width, height
        if camera.quarter_turns % 2:
            width, height = height, width  # Intrinsics describe the unrotated sensor.
        intrinsics = compute_intrinsics(camera, calibration, width, height) or _UNKNOWN_INTRINSICS
        upright_to_sensor = (
            [[1, 0, 0], [0, 1, 0]],
            [[0, 1, 0], [-1, 0, height - 1]],
            [[-1, 0, width - 1], [0, -1, height - 1]],
            [[0, -1, width - 1], [1, 0, 0]],
        )[camera.quarter_turns]
        principal_point = np.array([[0, 0, intrinsics.cx], [0, 0, intrinsics.cy]])
        centered = np.array(upright_to_sensor) - principal_point
        self.pixel_to_normalized = centered / np.array([[intrinsics.fx], [intrinsics.fy]])
        self.distortion = np.array(intrinsics.distortion)
        mount = mount or camera.mount or Mount()
        self._roll_rad = math.radians(mount.roll_deg)
        self._camera_to_robot = _compute_mount_rotation(mount)
        # An unknown height is NaN, which propagates to every position.
        z_m = math.nan if mount.z_m is None else mount.z_m
        self._origin_m = np.array([mount.x_m, mount.y_m, z_m])

    def locate_targets(self, targets: Targets, height_m: float) -> None:
        """Set each target's angles, and the intersection of its ray with z = `height_m`."""
        _locate_targets(
            targets,
            self.pixel_to_normalized,
            self.distortion,
            self._roll_rad,
            self._camera_to_robot,
            self._origin_m,
            height_m,
        )


def _compute_mount_rotation(mount: Mount) -> NDArray[np.float64]:
    """Return the (3, 3) rotation from the camera's roll-free (forward, left, up) to robot axes."""
    yaw, pitch = math.radians(mount.yaw_deg), math.radians(mount.pitch_up_deg)
    forward = np.array([math.cos(yaw), math.sin(yaw), 0])
    left = np.array([-math.sin(yaw), math.cos(yaw), 0])
    up = np.array([0, 0, 1])
    cos, sin = math.cos(pitch), math.sin(pitch)
    return np.column_stack([cos * forward + sin * up, left, cos * up - sin * forward])


@compiled()
def _locate_targets(
    targets: Targets,
    pixel_to_normalized: NDArray[np.float64],
    distortion: NDArray[np.float64],
    roll_rad: float,
    camera_to_robot: NDArray[np.float64],
    origin_m: NDArray[np.float64],
    height_m: float,
) -> None:
    cos, sin = math.cos(roll_rad), math.sin(roll_rad)
    for target in targets:
        x, y = target[Field.X], target[Field.Y]
        right, down = undistort_point(
            _apply_affine_row(pixel_to_normalized, 0, x, y),
            _apply_affine_row(pixel_to_normalized, 1, x, y),
            distortion,
        )
        left, up = down * sin - right * cos, -right * sin - down * cos
        target[Field.YAW_LEFT_DEG] = math.degrees(math.atan(left))
        target[Field.PITCH_UP_DEG] = math.degrees(math.atan(up))
        ray_z = camera_to_robot[2, 0] + camera_to_robot[2, 1] * left + camera_to_robot[2, 2] * up
        ray_scale = (height_m - origin_m[2]) / ray_z
        if not 0 < ray_scale < math.inf:
            ray_scale = math.nan
        for axis, column in ((0, Field.X_M), (1, Field.Y_M)):
            ray_component = (
                camera_to_robot[axis, 0]
                + camera_to_robot[axis, 1] * left
                + camera_to_robot[axis, 2] * up
            )
            target[column] = origin_m[axis] + ray_scale * ray_component


@compiled(inline="always")
def _apply_affine_row(affine: NDArray[np.float64], row: int, x: float, y: float) -> float:
    """Return one coordinate of the (2, 3) transform `affine` applied to (x, y)."""
    return float(affine[row, 0] * x + affine[row, 1] * y + affine[row, 2])


@compiled()
def undistort_point(
    distorted_x: float, distorted_y: float, distortion: NDArray[np.float64]
) -> tuple[float, float]:
    """Invert the rational Brown-Conrady distortion model with damped Newton iterations.

    The usual fixed-point iteration has errors of several degrees in the image corners.

    Args:
        distorted_x, distorted_y: Normalized image coordinates.
        distortion: (8,) k1, k2, p1, p2, k3, k4, k5, k6.

    Returns:
        Undistorted normalized coordinates, or NaN where the model is not invertible.
    """
    k1, k2, p1, p2, k3, k4, k5, k6 = distortion
    if math.isnan(distorted_x + distorted_y):  # No lens model.
        return math.nan, math.nan
    x = y = 0.0
    for _ in range(60):
        r2 = x * x + y * y
        numerator = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        denominator = 1 + r2 * (k4 + r2 * (k5 + r2 * k6))
        radial = numerator / denominator
        radial_gradient = (
            k1 + r2 * (2 * k2 + 3 * r2 * k3) - radial * (k4 + r2 * (2 * k5 + 3 * r2 * k6))
        )
        radial_gradient *= 2 / denominator
        jacobian_xx = radial + radial_gradient * x * x + 2 * p1 * y + 6 * p2 * x
        jacobian_yy = radial + radial_gradient * y * y + 6 * p1 * y + 2 * p2 * x
        jacobian_xy = radial_gradient * x * y + 2 * p1 * x + 2 * p2 * y
        determinant = jacobian_xx * jacobian_yy - jacobian_xy * jacobian_xy
        if not (determinant > 0 and radial > 0):
            break  # The model is not invertible here, so this pixel has no ray.
        error_x = distorted_x - (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x))
        error_y = distorted_y - (y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y)
        if abs(error_x) + abs(error_y) < 1e-11:
            return x, y
        step_x = (jacobian_yy * error_x - jacobian_xy * error_y) / determinant
        step_y = (jacobian_xx * error_y - jacobian_xy * error_x) / determinant
        # Limit the step, so that it cannot cross a singularity to a spurious solution.
        step_scale = min(1.0, 0.25 * (1 + r2) / math.hypot(step_x, step_y))
        x += step_scale * step_x
        y += step_scale * step_y
    return math.nan, math.nan
