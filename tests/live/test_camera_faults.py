"""Cameras that are missing, frozen, slow or faulty."""

import time
from itertools import pairwise

import pytest

from pipeline.system.clock import get_time_us
from tests.support.camera import MjpegCamera
from tests.support.commands import start_waldo, wait_until
from tests.support.recordings import render_scene_jpegs
from tests.support.robot import RobotServer, write_config


@pytest.fixture(scope="module")
def two_camera_run(tmp_path_factory):
    """A front camera that is missing at the start, and a rear camera that is always connected."""
    with RobotServer() as robot, MjpegCamera(render_scene_jpegs(), connected=False) as camera:
        front = {"source": camera.url, "width": 1280, "height": 800, "fps": 120, "exposure": 20}
        rear = {"name": "rear", "source": "demo", "width": 320, "height": 200, "fps": 20}
        config = write_config(
            tmp_path_factory.mktemp("two_cameras"), robot.get_settings(), [front, rear]
        )
        with start_waldo("run", "--config", config) as process:
            robot.wait_for_alert("camera front is disconnected")
            camera.connect()
            yield robot, camera
            assert process.poll() is None


@pytest.mark.parametrize("fault", ["unplugged", "frozen"])
def test_a_disconnected_camera_publishes_empty_results_until_it_reconnects(two_camera_run, fault):
    robot, camera = two_camera_run
    robot.wait_for_result()
    fault_us = get_time_us()
    if fault == "unplugged":
        camera.disconnect()
    camera.frozen = True
    assert robot.wait_for_result(lambda result: not result.targets).time_us - fault_us < 500_000
    wait_until(lambda: robot.get_value("/waldo/front/tv") == 0, 0.2)
    assert robot.get_value("/waldo/front/status/connected") is False
    robot.read_results("rear")
    empty_results = robot.collect_results(1.5)
    assert 12 <= len(empty_results) <= 17
    assert not any(result.targets for result in empty_results)
    rear_results = robot.read_results("rear")
    assert len(rear_results) > 15
    assert all(result.targets for result in rear_results)
    assert robot.wait_for_alert("camera front is disconnected")

    camera.frozen, restored_us = False, get_time_us()
    if fault == "unplugged":
        camera.connect()
    assert 0 < robot.wait_for_result().time_us - restored_us < 2_000_000
    wait_until(lambda: not any("disconnected" in alert for alert in robot.get_alerts()))
    assert robot.get_value("/waldo/front/status/connected") is True


def test_the_measured_mode_and_an_ignored_control_are_reported(two_camera_run):
    robot, _ = two_camera_run
    assert "gives 640x400 at " in robot.wait_for_alert("not 1280x800 at 120 fps")
    assert 20 < robot.get_value("/waldo/front/status/fps") < 35
    assert robot.wait_for_alert("exposure cannot be set")


def test_truncated_frames_are_dropped_and_counted(two_camera_run):
    robot, camera = two_camera_run
    valid_jpeg = render_scene_jpegs()[0]
    padded_jpeg = valid_jpeg[:-2] + bytes(40) + valid_jpeg[-2:] + bytes(100)
    robot.wait_for_result()
    camera.jpegs, sent_count = (
        [valid_jpeg, valid_jpeg[: len(valid_jpeg) // 2], padded_jpeg],
        camera.sent_count,
    )
    time.sleep(0.1)
    results = robot.collect_results(1.0)
    camera.jpegs, sent_count = render_scene_jpegs(), camera.sent_count - sent_count
    assert all(len(result.targets) == 3 for result in results)
    assert all(current.sequence == previous.sequence + 1 for previous, current in pairwise(results))
    assert len(results) > sent_count / 2
    assert "damaged JPEG" in robot.wait_for_alert("bad frames")
    assert sent_count / 5 < robot.get_value("/waldo/front/status/dropped") <= sent_count / 3 + 2
