"""What LimelightHelpers and LimelightLib 2 publish, as it reaches the robot state."""

import math
import time

import pytest

from pipeline.networktables.robot_subscriber import RobotSubscriber
from pipeline.settings.camera import CameraSettings
from pipeline.system.clock import get_time_us
from tests.support.commands import wait_until

CAMERA = CameraSettings(name="front", source="demo", table="limelight")


@pytest.fixture
def protocol():
    return "nt4"


@pytest.fixture
def wait_for_state(robot, protocol):
    """A function that polls until the robot state satisfies a predicate, and returns that state."""
    with robot.connect_client(protocol) as client:
        subscriber = RobotSubscriber(client, CAMERA)

        def poll_state(predicate):
            subscriber.poll_commands()
            state = subscriber.history.interpolate_state(get_time_us())
            return state if predicate(state) else None

        yield lambda predicate: wait_until(lambda: poll_state(predicate), 10)


def set_entry(robot, topic, value):
    """Publish as the libraries do, with the default options."""
    entry = robot.instance.getEntry(topic)
    (entry.setDoubleArray if isinstance(value, list) else entry.setDouble)(value)
    robot.instance.flush()


def has_heading(yaw_deg):
    return lambda state: state.heading_rad == pytest.approx(math.radians(yaw_deg))


@pytest.mark.parametrize("protocol", ["nt4", "nt3"])
def test_the_inputs_hold_until_the_robot_disconnects(robot, wait_for_state):
    set_entry(robot, "/limelight/robot_orientation_set", [30, 0, 0, 0, 0, 0])
    set_entry(robot, "/limelight/priorityid", 7)
    set_entry(robot, "/limelight/fiducial_id_filters_set", [10, 9, 9])
    wait_for_state(lambda state: state.tag_filter and state.priority_tag_id and state.heading_rad)
    time.sleep(0.3)  # Longer than a heading is fresh. A robot at rest sends no duplicates.
    state = wait_for_state(has_heading(30))
    assert (state.priority_tag_id, state.tag_filter) == (7, (9, 10))
    robot.stop()
    state = wait_for_state(lambda state: state.heading_rad is None and not state.tag_filter)
    assert state.priority_tag_id is None


def test_the_shared_heading_applies_until_the_camera_opts_out(robot, wait_for_state):
    set_entry(robot, "/limelightshared/robot_orientation_set", [-90, 0, 0, 0, 0, 0])
    wait_for_state(has_heading(-90))
    set_entry(robot, "/limelight/robot_orientation_set", [45, 0, 0, 0, 0, 0])
    set_entry(robot, "/limelight/priorityid", 1)
    assert has_heading(-90)(wait_for_state(lambda state: state.priority_tag_id))
    robot.set_value("/limelight/robot_orientation_ignoreshared_set", 1)
    set_entry(robot, "/limelight/robot_orientation_set", [46, 0, 0, 0, 0, 0])
    wait_for_state(has_heading(46))


def test_the_mount_has_the_signs_of_the_controllers_year_and_zeros_clear_it(robot, wait_for_state):
    set_entry(robot, "/limelight/camerapose_robotspace_set", [0.3, 0.1, 0.5, 2, 20, 40])
    mount = wait_for_state(lambda state: state.mount).mount
    expected = {"x_m": 0.3, "y_m": -0.1, "z_m": 0.5, "roll_deg": 2, "pitch_up_deg": 20}
    assert mount.model_dump() == pytest.approx(expected | {"yaw_deg": 40})
    robot.set_value("/DriverStation/ControlWord", bytes(8))
    wait_for_state(
        lambda state: (state.mount.y_m, state.mount.pitch_up_deg) == pytest.approx((0.1, -20))
    )
    set_entry(robot, "/limelight/camerapose_robotspace_set", [0] * 6)
    wait_for_state(lambda state: state.mount is None)
