import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image, ImageDraw

from tests.conftest import skip_outside_ci
from tests.support.robot_libraries import install_photonlibpy
from tests.support.tag_cameras import HUB_VIEW_POSE

UNSHARE_COMMAND = ["unshare", "--net", "--map-root-user"]
# ntcore cannot reach 127.0.0.1 while that is the only address.
LOOPBACK_SCRIPT = 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec "$@"'


def draw_two_balls():
    """Draw a 60 px ball centred 160 px left of and 100 px above the axis, and a smaller one."""
    image = Image.new("L", (640, 400), 40)
    ImageDraw.Draw(image).ellipse((130, 70, 189, 129), 220)
    ImageDraw.Draw(image).ellipse((450, 250, 479, 279), 220)
    return image


@pytest.fixture(scope="module")
def summary(request, tmp_path_factory):
    """The robot program's summary. It runs in a network namespace, as PhotonLib binds 0.0.0.0."""
    if (
        sys.platform != "linux"
        or subprocess.run([*UNSHARE_COMMAND, "sh", "-c", LOOPBACK_SCRIPT]).returncode
    ):
        skip_outside_ci("needs a network namespace, and `ip`")
    directory = tmp_path_factory.mktemp("photon")
    draw_two_balls().save(directory / "frame.jpg", quality=95)
    robot_command = [sys.executable, "-m", "tests.sinks.networktables.photon_robot", directory]
    process = subprocess.run(
        [*UNSHARE_COMMAND, "sh", "-c", LOOPBACK_SCRIPT, "sh", *robot_command],
        cwd=Path(__file__).parents[3],
        env={**os.environ, "PYTHONPATH": str(install_photonlibpy(request.config.cache))},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return {
        "output": process.stdout + process.stderr,
        **json.loads((directory / "summary.json").read_text()),
    }


def test_photonlib_reads_results_sends_commands_and_detects_disconnection_without_warnings(summary):
    assert [line for line in summary["output"].splitlines() if not line.startswith("NT:")] == []


def test_a_target_at_the_upper_left_has_photonvisions_signs_and_units(summary):
    yaw, pitch, area, tag = summary["best"]
    assert yaw == pytest.approx(-math.degrees(math.atan2(160, 320)), abs=0.2)
    assert pitch == pytest.approx(math.degrees(math.atan2(100, math.hypot(160, 320))), abs=0.2)
    assert area == pytest.approx(100 * 60 * 60 / (640 * 400), rel=0.15)
    assert (summary["targets"], tag, summary["class"][0]) == (2, -1, 0)
    assert summary["corners"][0] == pytest.approx([129.5, 69.5], abs=3)
    assert summary["corners"][2] == pytest.approx([189.5, 129.5], abs=3)


def test_java_and_python_get_the_same_capture_time_on_the_robots_clock(summary):
    assert abs(summary["java_minus_python_time_s"]) < 0.001
    assert 0 < summary["ages_s"][len(summary["ages_s"]) // 2] < 0.25


@pytest.mark.parametrize("camera_name", ["calibrated", "inverted", "both-tags", "unmounted"])
def test_every_pose_strategy_gives_the_true_pose(summary, camera_name):
    poses = summary["poses"][camera_name]
    assert len(poses) >= 3
    x_m, y_m, *_, yaw_deg = HUB_VIEW_POSE
    for strategy, pose in poses.items():
        assert pose[:2] == pytest.approx([x_m, y_m], abs=0.05), strategy
        assert pose[2] == pytest.approx(yaw_deg, abs=1), strategy


def test_without_a_calibration_no_strategy_gives_a_pose(summary):
    assert set(summary["poses"]["uncalibrated"].values()) == {None}
