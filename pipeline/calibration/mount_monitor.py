"""The alert for a bumped camera: tags that consistently disagree with the mount."""

import math
from collections import deque

import numpy as np
from numpy.typing import NDArray

from pipeline.calibration.mount_observation import (
    VERTICAL_INDEXES,
    convert_to_radians,
    make_mount_observation,
    wrap_angle,
)
from pipeline.geometry.transforms import convert_transform_to_euler_pose
from pipeline.messages.result import Snapshot
from pipeline.system.alerts import AlertRegistry

_WINDOW_SAMPLE_COUNT = 40
"""Four seconds with tags in view, at one sample for each tick. Crossing a ramp takes less."""
_MIN_AGREEING_FRACTION = 0.9
_MIN_RETAINED_FRACTION = 0.6
"""Hysteresis: an error near its tolerance would otherwise toggle the alert repeatedly."""
_MIN_DEVIATIONS = 3.0
_TOLERANCES = np.array([0.05, math.radians(1), math.radians(1)])
_MAX_STD = np.array([0.1, math.radians(2), math.radians(2)])


class MountMonitor:
    """A `Sink` that keeps the latest tag result. `update_alert` evaluates it."""

    def __init__(self, camera_name: str, alerts: AlertRegistry) -> None:
        self._camera_name, self._alerts = camera_name, alerts
        self._snapshot: Snapshot | None = None
        self._settings: object = None
        self._samples: deque[NDArray[np.float64]] = deque(maxlen=_WINDOW_SAMPLE_COUNT)
        self._is_consistent = np.zeros(len(_TOLERANCES), np.bool_)

    def send(self, snapshot: Snapshot) -> None:
        if snapshot.result.localization is not None:
            self._snapshot = snapshot

    def close(self) -> None:
        """Do nothing: the monitor holds no resources."""

    def update_alert(self) -> None:
        """Sample the latest result. Call it ten times a second."""
        snapshot, self._snapshot = self._snapshot, None
        if snapshot is None or (localization := snapshot.result.localization) is None:
            return
        spec = snapshot.spec
        if (settings := (spec.camera.mount, spec.calibration, spec.layout)) != self._settings:
            self._settings = settings
            self._samples.clear()
            self._is_consistent[:] = False
        observation = make_mount_observation(localization, 0.0)
        if observation and localization.robot_to_camera is not None:
            mount = convert_to_radians(
                convert_transform_to_euler_pose(localization.robot_to_camera)
            )
            errors = (observation.pose - mount)[VERTICAL_INDEXES]
            errors[1:] = wrap_angle(errors[1:])
            deviations = np.sqrt(observation.covariance.diagonal()[VERTICAL_INDEXES])
            if np.all(deviations < _MAX_STD):
                limits = np.maximum(_TOLERANCES, _MIN_DEVIATIONS * deviations)
                self._samples.append(np.array([errors, np.sign(errors) * (abs(errors) > limits)]))
        self._alerts.set_alert(f"{self._camera_name}/mount", self._describe_error(), "warning")

    def _describe_error(self) -> str | None:
        if len(self._samples) < _WINDOW_SAMPLE_COUNT:
            return None
        errors, signs = np.transpose(self._samples, (1, 0, 2))
        min_fractions = np.where(
            self._is_consistent, _MIN_RETAINED_FRACTION, _MIN_AGREEING_FRACTION
        )
        self._is_consistent = is_consistent = abs(signs.mean(axis=0)) >= min_fractions
        if not is_consistent.any():
            return None
        height_m, roll_rad, pitch_down_rad = np.median(errors, axis=0)
        descriptions = (
            f"z_m by {height_m:+.2f}",
            f"roll_deg by {math.degrees(roll_rad):+.1f}",
            f"pitch_up_deg by {-math.degrees(pitch_down_rad):+.1f}",
        )
        differences = " and ".join(np.array(descriptions)[is_consistent])
        return (
            f"camera {self._camera_name} may have been bumped: the tags would change its mount's "
            f"{differences}. Unless the robot is tilted, check the camera and calibrate its mount"
        )
