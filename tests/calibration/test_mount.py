import math
from dataclasses import replace

import numpy as np
import pytest

from pipeline.calibration.mount import fit_mount
from pipeline.calibration.mount_monitor import MountMonitor
from pipeline.calibration.mount_observation import make_mount_observation
from pipeline.messages.localization import Localization, PoseEstimate, PoseStatus
from pipeline.messages.robot_state import Pose2d
from pipeline.system.alerts import AlertRegistry
from tests.support.field_views import MOUNT, make_mount_transform, make_transform
from tests.support.mount_drive import WRONG_MOUNT, generate_drive
from tests.support.recordings import generate_snapshots

STD_M, STD_DEG = 0.003, 0.05


def make_localization(rng, pose, mount=MOUNT, configured=MOUNT, ramp_deg=0.0):
    field_to_robot = make_transform(*pose[:2], 0, 0, ramp_deg, math.degrees(pose[2]))
    noise = make_transform(*rng.normal(0, STD_M, 3), *rng.normal(0, STD_DEG, 3))
    covariance = np.diag(np.repeat([STD_M, math.radians(STD_DEG)], 3) ** 2)
    estimate = PoseEstimate(
        field_to_robot @ make_mount_transform(mount) @ noise, covariance, (1, 2), 0.1
    )
    return Localization(
        PoseStatus.SOLVED, camera_pose=estimate, robot_to_camera=make_mount_transform(configured)
    )


def observe_drive(seed, mount=MOUNT, **options):
    rng = np.random.default_rng(seed)
    return [
        make_mount_observation(make_localization(rng, pose, mount), time_s, odometry)
        for time_s, (pose, odometry) in enumerate(generate_drive(rng, 60, **options))
    ]


def assert_matches_mount(settings, mount):
    for key, value in settings.items():
        error = value - getattr(mount, key)
        assert abs(error if key.endswith("_m") else math.remainder(error, 360)) < (
            0.02 if key.endswith("_m") else 0.3
        ), key


@pytest.mark.parametrize("seed", range(8))
def test_any_mount_is_recovered_with_drifting_odometry(seed):
    rng = np.random.default_rng(seed)
    angles = {"yaw_deg": rng.uniform(-180, 180), "pitch_up_deg": rng.uniform(-40, 40)}
    mount = MOUNT.model_copy(update=angles | {"roll_deg": 90.0 * seed - 360})
    settings = fit_mount([observe_drive(seed, mount)], WRONG_MOUNT).get_fitted_settings()
    assert len(settings) == 6
    assert_matches_mount(settings, mount)


def test_odometry_reset_and_ramp_do_not_bias_the_fit():
    observations, rng = observe_drive(0), np.random.default_rng(0)
    for index, observation in enumerate(observations[30:], 30):
        x, y, yaw = observation.odometry
        observations[index] = replace(observation, odometry=Pose2d(x + 3, y - 1, yaw))
    ramp = [
        make_mount_observation(make_localization(rng, (x, 1, 0), ramp_deg=12), 0) for x in range(5)
    ]
    settings = fit_mount([observations, ramp], WRONG_MOUNT).get_fitted_settings()
    assert len(settings) == 6
    assert_matches_mount(settings, MOUNT)


def test_values_that_the_motion_does_not_determine_are_left_alone():
    vertical_keys = {"z_m", "pitch_up_deg", "roll_deg"}
    straight = fit_mount([observe_drive(0, turns=False)], WRONG_MOUNT)
    assert straight.get_fitted_settings().keys() == {*vertical_keys, "yaw_deg"}
    assert_matches_mount(straight.get_fitted_settings(), MOUNT)
    assert "turn in place" in straight.advice
    no_odometry = fit_mount([[replace(each, odometry=None) for each in observe_drive(0)]], None)
    assert no_odometry.get_fitted_settings().keys() == vertical_keys
    assert "/waldo/odometry" in no_odometry.advice


def test_alert_needs_a_consistent_disagreement_and_says_how_much():
    alerts, rng = AlertRegistry(), np.random.default_rng(0)
    monitor, snapshot = MountMonitor("front", alerts), next(generate_snapshots(1))

    def run_ticks(count, **options):
        for _ in range(count):
            result = replace(
                snapshot.result, localization=make_localization(rng, (2, 3, 1), **options)
            )
            monitor.send(replace(snapshot, result=result))
            monitor.update_alert()
        return [alert.message for alert in alerts.get_alerts()]

    assert run_ticks(50) == []
    assert run_ticks(20, ramp_deg=15) == []
    assert run_ticks(40) == []
    (message,) = run_ticks(40, mount=MOUNT.model_copy(update={"pitch_up_deg": 9.0}))
    assert "pitch_up_deg by -3.0." in message
    assert "roll_deg" not in message
    assert len(run_ticks(10)) == 1, "a few agreeing views must not clear the alert"
    assert run_ticks(10) == []
