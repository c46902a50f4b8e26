"""A differential drive and its camera's view of game pieces, for RobotPy 2026 and 2027.

It imports nothing of Waldo's, whose 2026 libraries cannot share a process with those of 2027.
"""

import io
import math

from PIL import Image, ImageDraw
from waldo_wpilib import IS_2027, ChassisVelocities, Rotation2d, Transform2d

if IS_2027:
    from wpimath import DifferentialDrivePoseEstimator
else:
    from wpimath.estimator import DifferentialDrivePoseEstimator
    from wpimath.kinematics import DifferentialDriveKinematics

WIDTH, HEIGHT = 640, 400


def get_method(target, name):
    """Return the attribute with the 2027 name `name`, which 2026 spells in camel case."""
    first, *others = name.split("_")
    return getattr(target, name if IS_2027 else first + "".join(map(str.title, others)))


class SimulatedDrive:
    """The true pose, and an estimator whose sensors have the given errors."""

    def __init__(self, pose, initial_estimate=None, wheel_scale=1.0, gyro_drift_rad_per_m=0.0):
        self.pose, self.velocities, self.travelled_m = pose, ChassisVelocities(), 0.0
        self._wheel_scale, self._gyro_drift_rad_per_m = wheel_scale, gyro_drift_rad_per_m
        arguments = (pose.rotation(), 0, 0, initial_estimate or pose)
        kinematics = () if IS_2027 else (DifferentialDriveKinematics(0.6),)
        self.estimator = DifferentialDrivePoseEstimator(*kinematics, *arguments)
        self.get_estimate = get_method(self.estimator, "get_estimated_position")
        self.move(0, 0)

    def set_velocities(self, velocities):
        self.velocities = velocities

    def move(self, forward_m, rotation_rad):
        half_rotation = Rotation2d(rotation_rad / 2)
        self.pose += Transform2d(0, 0, half_rotation) + Transform2d(forward_m, 0, half_rotation)
        self.travelled_m += forward_m
        gyro = self.pose.rotation() + Rotation2d(self._gyro_drift_rad_per_m * self.travelled_m)
        self.estimator.update(gyro, *[self._wheel_scale * self.travelled_m] * 2)

    def get_estimate_error_m(self):
        return self.get_estimate().translation().distance(self.pose.translation())


def render_pieces(offsets, camera, radius_m):
    """Return the JPEG of balls at `offsets` from the robot, for the settings in `camera`."""
    image, mount = Image.new("L", (2 * WIDTH, 2 * HEIGHT), 60), camera["mount"]
    focal_px = WIDTH / math.tan(math.radians(camera["fov_deg"]) / 2)
    pitch_rad = math.radians(mount["pitch_up_deg"])
    for offset in offsets:
        forward_m, up_m = offset.x - mount["x_m"], radius_m - mount["z_m"]
        depth_m = forward_m * math.cos(pitch_rad) + up_m * math.sin(pitch_rad)
        height_m = up_m * math.cos(pitch_rad) - forward_m * math.sin(pitch_rad)
        if depth_m > 0.2:
            scale = focal_px / depth_m
            center = WIDTH - offset.y * scale, HEIGHT - height_m * scale
            ImageDraw.Draw(image).circle(center, radius_m * scale, 220)
    image.reduce(2).save(output := io.BytesIO(), "JPEG", quality=90)
    return output.getvalue()
