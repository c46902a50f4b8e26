"""`waldo run` on two USB cameras, through the real cscore and a mock of the V4L2 driver."""

import statistics
from itertools import pairwise
from types import SimpleNamespace

import pytest

from pipeline.system.clock import get_time_us
from pipeline.system.files import write_atomically
from tests.support.commands import run_expecting_error, start_waldo, wait_until
from tests.support.robot import RobotServer, write_config
from tests.support.usb_camera import MockUsbCamera, build_mock_environment

FRONT_CONTROLS = {
    "Auto Exposure": 1,
    "Exposure Time, Absolute": 20,
    "Exposure, Dynamic Framerate": 0,
    "Focus, Automatic Continuous": 0,
    "Focus, Absolute": 0,
    "White Balance, Automatic": 0,
    "White Balance Temperature": 4000,
}
PIPELINES = [
    {"name": "ball", "detector": "blob"},
    {"name": "bright", "detector": "blob", "exposure": 200, "gain": 300},
]


@pytest.fixture(scope="module")
def usb_run(tmp_path_factory):
    """`front` asks for 30 fps. `slow` runs at 10 fps, and is unplugged at the start."""
    directory = tmp_path_factory.mktemp("usb")
    environment = build_mock_environment(directory)
    front, slow = MockUsbCamera(directory / "front"), MockUsbCamera(directory / "slow")
    slow.configure(delay_ms=98)
    slow.unplug()
    common = {"width": 320, "height": 200, "fov_deg": 70}
    cameras = [
        {"source": front.source, "fps": 30, "exposure": 20, "white_balance": 4000, **common},
        {"name": "slow", "source": slow.source, "fps": 10, "focus": "auto", **common},
    ]
    with RobotServer() as robot:
        config = write_config(directory, robot.get_settings(), cameras, PIPELINES)
        with start_waldo("run", "--config", config, env=environment) as process:
            robot.wait_for_alert("is not plugged in")
            slow.plug_in()
            yield SimpleNamespace(robot=robot, front=front, slow=slow, config=config)
            assert process.poll() is None
    assert process.returncode == 0


def get_longest_gap_s(results):
    return max(after.time_us - before.time_us for before, after in pairwise(results)) / 1e6


def test_slow_mode_is_published_with_the_timestamps_of_the_driver(usb_run):
    usb_run.robot.wait_for_result(camera="slow", timeout_s=20)
    results = usb_run.robot.collect_results(1, "slow")
    assert "stream YUYV 320 200 10" in usb_run.slow.read_log()
    assert len(results) >= 8
    assert all(len(result.targets) == 3 for result in results)
    assert 98 <= statistics.median(result.latency_ms for result in results) < 150


def test_a_mode_that_reaches_the_frame_rate_is_preferred_to_a_closer_slower_one(usb_run):
    usb_run.robot.wait_for_result()
    streams = [line for line in usb_run.front.read_log() if line.startswith("stream")]
    assert streams == ["stream MJPG 320 200 100"]


def test_exposure_mode_is_cycled_and_automatic_focus_and_frame_rate_are_disabled(usb_run):
    wait_until(lambda: usb_run.front.read_controls() == FRONT_CONTROLS, 20)
    writes = [
        line for line in usb_run.front.read_log() if line.startswith(("Auto E", "Exposure T"))
    ]
    assert [int(line.split(" = ")[1]) for line in writes[:4]] == [1, 3, 1, 20]
    expected = {"Exposure, Dynamic Framerate": 0, "Focus, Automatic Continuous": 1}
    wait_until(lambda: usb_run.slow.read_controls() == expected, 20)


def test_controls_of_a_pipeline_are_checked_and_undone_with_it(usb_run):
    robot = usb_run.robot
    robot.set_value("/waldo/front/pipeline", 1)
    alert = robot.wait_for_alert("exposure = 200 was not applied")
    assert "allows 1 to 75" in alert
    assert "gain = 300 was not applied: the camera reports 255" in alert
    robot.set_value("/waldo/front/pipeline", 0)
    wait_until(lambda: not any("not applied" in alert for alert in robot.get_alerts()))
    assert usb_run.front.read_controls() == FRONT_CONTROLS | {"Gain": 0}


@pytest.mark.parametrize("fault", ["unplugged", "frozen"])
def test_lost_camera_is_reported_and_resumes_with_its_controls(usb_run, fault):
    robot, front = usb_run.robot, usb_run.front
    robot.wait_for_result()
    front.unplug() if fault == "unplugged" else front.configure(frozen=1, log="")
    fault_us = get_time_us()
    empty_result = robot.wait_for_result(lambda result: not result.targets)
    robot.wait_for_alert("camera front is disconnected")
    robot.wait_for_result(camera="slow")
    if fault == "frozen":
        wait_until(lambda: "stream MJPG 320 200 100" in front.read_log())  # It was reopened.
    front.plug_in() if fault == "unplugged" else front.configure(frozen=0)
    restored_us = get_time_us()
    assert robot.wait_for_result().time_us - restored_us < 2_000_000
    assert empty_result.time_us - fault_us < 500_000
    wait_until(lambda: front.read_controls() == FRONT_CONTROLS, 20)


def test_timestamp_in_the_future_does_not_block_later_frames(usb_run):
    robot = usb_run.robot
    usb_run.front.configure(delay_ms=-60_000)
    results = robot.collect_results(0.3)
    usb_run.front.configure(delay_ms=0)
    assert robot.wait_for_result(timeout_s=5)
    assert max(result.time_us for result in results) < get_time_us() + 100_000


def test_uncompressed_frame_of_the_wrong_size_is_dropped(usb_run):
    robot, frame_path = usb_run.robot, usb_run.slow.directory / "YUYV"
    frame = frame_path.read_bytes()
    write_atomically(frame_path, frame[:1000])
    assert "has 1000 bytes, but its mode needs 128000" in robot.wait_for_alert("bad frames")
    write_atomically(frame_path, frame)
    assert robot.wait_for_result(camera="slow")


@pytest.mark.parametrize("ioctl", ["STREAMON", "S_FMT", "S_CTRL"])
def test_blocked_driver_call_delays_neither_camera_loop(usb_run, ioctl):
    robot, slow, hang_file = usb_run.robot, usb_run.slow, f"hang_{ioctl}"
    robot.wait_for_result(camera="slow")
    slow.unplug()
    robot.wait_for_alert("is not plugged in")
    slow.configure(**{hang_file: 1500})
    robot.read_results(), robot.read_results("slow")
    slow.plug_in()
    wait_until(lambda: hang_file in slow.read_log())
    slow.configure(**{hang_file: 0})
    slow.unplug()  # The device is closed while the call blocks.
    front_results = robot.collect_results(1.6)
    slow_results = robot.read_results("slow")
    slow.plug_in()
    assert get_longest_gap_s(front_results) < 0.5
    assert all(result.targets for result in front_results)
    assert get_longest_gap_s(slow_results) < 1
    assert robot.wait_for_result(camera="slow")


def test_second_run_of_the_same_cameras_is_refused(usb_run, tmp_path):
    copy_path = tmp_path / "copy.toml"
    copy_path.write_text(usb_run.config.read_text().replace("127.0.0.1", "localhost"))
    for path in (usb_run.config, copy_path):
        message = run_expecting_error("run", "--config", path, "--seconds", 1)
        assert "already runs camera front" in message
