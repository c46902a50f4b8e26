"""The camera loop's state handling, with a scripted source."""

import json
import threading
import time

import pytest

from pipeline.config.root import parse_config
from pipeline.imaging.frame import Frame
from pipeline.live.camera_loop import CameraLoop
from pipeline.live.pipeline_set import load_pipeline_set
from pipeline.networktables.factory import create_nt_client
from pipeline.networktables.robot_subscriber import RobotSubscriber
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.system.alerts import AlertRegistry
from pipeline.system.clock import get_time_us
from tests.support.commands import wait_until
from tests.support.recordings import render_scene_jpegs


class ScriptedSource:
    failure_reason, modes, fps, control_errors = "unplugged", (), None, ()

    def __init__(self):
        self.connected, self.frozen_time_us, self.applied_controls = True, None, []

    def read_frame(self, timeout_s):
        time.sleep(0.005)
        return (
            Frame.from_jpeg(render_scene_jpegs(1)[0], self.frozen_time_us or get_time_us())
            if self.connected
            else None
        )

    def apply_controls(self, settings):
        self.applied_controls.append((settings.exposure, settings.gain))

    def close(self):
        self.connected = False


def make_pipeline_set(directory, **camera):
    document = {
        "camera": {"name": "front", "source": "0", "exposure": 50, "gain": 3, **camera},
        "pipeline": [
            {"name": "a", "detector": "blob"},
            {"name": "b", "detector": "blob", "exposure": 5},
        ],
    }
    config = parse_config(document, directory / "waldo.toml")
    return load_pipeline_set(config, config.cameras[0])


@pytest.fixture
def running_loop(tmp_path, robot):
    pipeline_set, source, alerts = make_pipeline_set(tmp_path), ScriptedSource(), AlertRegistry()
    client = create_nt_client(NetworkTablesSettings(**robot.get_settings()), "test")
    loop = CameraLoop(
        pipeline_set, lambda _: source, RobotSubscriber(client, pipeline_set.camera), [], alerts
    )
    thread = threading.Thread(target=loop.run)
    thread.start()
    wait_until(lambda: source.applied_controls)
    yield loop, source, alerts
    loop.stop()
    thread.join()
    client.close()


def test_controls_follow_the_pipeline_and_are_reapplied_after_a_reconnection(running_loop):
    loop, source, _ = running_loop
    loop.select_pipeline(1)
    wait_until(lambda: len(source.applied_controls) == 2)
    source.connected = False
    wait_until(lambda: loop.latest_snapshot.frame is None)
    source.connected = True
    wait_until(lambda: len(source.applied_controls) == 3)
    assert source.applied_controls == [(50, 3), (5, 3), (5, 3)]


def test_a_camera_that_repeats_its_last_frame_times_out(running_loop):
    loop, source, _ = running_loop
    source.frozen_time_us = get_time_us()
    assert wait_until(lambda: loop.latest_snapshot.frame is None, 2)


def test_enabling_the_robot_restores_the_pipeline_that_robot_code_selected(running_loop, robot):
    loop = running_loop[0]
    robot.set_value("/waldo/front/pipeline", 1)
    wait_until(lambda: loop.latest_snapshot.spec.pipeline.index == 1)
    loop.select_pipeline(0)
    wait_until(lambda: loop.latest_snapshot.spec.pipeline.index == 0)
    robot.set_enabled(True)
    assert wait_until(lambda: loop.latest_snapshot.spec.pipeline.index == 1)


def test_record_button_outlasts_the_robots_request_and_its_absence(tmp_path, robot):
    pipeline_set, clock_s = make_pipeline_set(tmp_path), [0.0]
    with robot.connect_client() as client:
        subscriber = RobotSubscriber(client, pipeline_set.camera, lambda: clock_s[0])
        loop = CameraLoop(pipeline_set, lambda _: ScriptedSource(), subscriber, [], AlertRegistry())
        thread = threading.Thread(target=loop.run)
        thread.start()
        try:
            robot.set_value("/waldo/record", True)
            robot.set_enabled(True)
            wait_until(lambda: loop.latest_snapshot and loop.latest_snapshot.match.enabled)
            loop.set_recording(True)
            robot.stop()
            wait_until(lambda: not client.is_connected())
            # The match state resets, with robot code's request, after 20 s without a robot.
            wait_until(lambda: clock_s.insert(0, clock_s[0] + 30) or not subscriber.match.enabled)
            sequence = loop.latest_snapshot.sequence
            wait_until(lambda: loop.latest_snapshot.sequence > sequence + 2)
            assert loop.latest_snapshot.record_requested
            loop.set_recording(False)
            wait_until(lambda: not loop.latest_snapshot.record_requested)
        finally:
            loop.stop()
            thread.join()


def test_driver_mode_publishes_frames_without_targets(running_loop, robot):
    loop = running_loop[0]
    robot.set_value("/waldo/front/driver_mode", True)
    snapshot = wait_until(lambda: loop.latest_snapshot.driver_mode and loop.latest_snapshot)
    assert (snapshot.frame.width, len(snapshot.result.targets)) == (640, 0)


def test_a_calibration_of_another_aspect_ratio_gives_no_targets_and_an_alert(
    running_loop, tmp_path
):
    loop, _, alerts = running_loop
    calibration = {"camera_matrix": [500, 0, 320, 0, 500, 240, 0, 0, 1], "distortion": [0] * 4}
    (tmp_path / "lens.json").write_text(json.dumps(calibration | {"resolution": [640, 480]}))
    loop.replace_pipeline_set(make_pipeline_set(tmp_path, calibration="lens.json"))
    message = wait_until(alerts.get_alerts)[0].message
    assert "(640x480) differs from the frame's (640x400)" in message
    assert len(loop.latest_snapshot.result.targets) == 0
