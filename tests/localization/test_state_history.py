import math

import pytest

from pipeline.localization.state_history import RobotStateHistory
from pipeline.messages.robot_state import Pose2d, RobotState
from pipeline.settings.camera import Mount


def make_history(count=10):
    """A robot at 2 m/s and 3 rad/s, whose yaw passes pi, sampled every 20 ms from 1 s."""
    history = RobotStateHistory()
    for index in range(count):
        history.add_odometry(1_000_000 + 20_000 * index, get_true_pose(0.02 * index))
    return history


def get_true_pose(time_s):
    return Pose2d(2 * time_s, 1.0, math.remainder(3 + 3 * time_s, math.tau))


@pytest.mark.parametrize("time_ms", [1, 7, 45, 50, 180, 195, 225])
def test_odometry_is_interpolated_or_extrapolated_to_the_capture_time(time_ms):
    state = make_history().interpolate_state(1_000_000 + 1000 * time_ms)
    assert state.odometry == pytest.approx(get_true_pose(time_ms / 1000))
    assert state.heading_rad == state.odometry.yaw_rad
    assert state.yaw_rate_rad_per_s == pytest.approx(3)


def test_stale_odometry_is_unknown_and_another_heading_replaces_it():
    history = make_history()
    history.add_heading(1_190_000, 0.5)
    assert history.interpolate_state(1_190_000).odometry is not None
    assert history.interpolate_state(1_335_000) == RobotState(heading_rad=0.5)
    assert history.interpolate_state(1_400_000) == RobotState()
    assert history.interpolate_state(500_000) == RobotState()


def test_a_reset_of_the_estimate_is_not_extrapolated():
    history = make_history()
    history.add_odometry(1_200_000, Pose2d(8, 4, 0))
    history.add_odometry(1_210_000, Pose2d(math.nan, 4, 0))
    assert history.interpolate_state(1_215_000).odometry == (8, 4, 0)


def test_a_mount_is_interpolated_the_short_way_and_holds_until_it_is_cleared():
    history, last_mount = RobotStateHistory(), Mount(z_m=0.5, yaw_deg=-178, pitch_up_deg=20)
    history.add_mount(1_000_000, Mount(z_m=0.5, yaw_deg=176, pitch_up_deg=20))
    history.add_mount(1_020_000, last_mount)
    mount = history.interpolate_state(1_010_000).mount
    assert (mount.z_m, mount.yaw_deg, mount.pitch_up_deg) == pytest.approx((0.5, 179, 20))
    assert history.interpolate_state(60_000_000).mount == last_mount
    history.add_mount(61_000_000, None)
    assert history.interpolate_state(61_000_000).mount is None
