"""The Python examples, unchanged, on the real RobotPy of each year."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import field_views
from tests.support.commands import find_free_port, start_waldo
from tests.support.robot import write_config
from tests.support.robot_libraries import install_robotpy_2027
from tests.support.tag_cameras import write_calibration
from tests.support.tag_renderer import Degradation

CHECKOUT = Path(__file__).parents[2]
PIECE_CAMERA = {"fov_deg": 70, "mount": {"x_m": 0.3, "z_m": 0.5, "pitch_up_deg": -20}}
PIECE_RADIUS_M = 0.075
START_POSE = (0.9, 3.2, math.radians(25))
STEP = (0.02, math.radians(-0.3))
"""Metres forward, and radians to the left."""


@pytest.fixture(scope="module")
def drive_frames(tmp_path_factory):
    """The paths of the frames of a drive toward the blue hub, and the last true pose."""
    directory, rng = tmp_path_factory.mktemp("frames"), np.random.default_rng(0)
    tag_transforms, (x_m, y_m, yaw_rad), paths = field_views.load_tag_transforms(), START_POSE, []
    for index in range(50):
        pose = field_views.make_transform(x_m, y_m, yaw_deg=math.degrees(yaw_rad))
        paths.append(directory / f"{index}.jpg")
        view = field_views.make_view(pose, tag_transforms)
        paths[-1].write_bytes(view.render_jpeg(Degradation(), rng))
        x_m += STEP[0] * math.cos(yaw_rad + STEP[1] / 2)
        y_m += STEP[0] * math.sin(yaw_rad + STEP[1] / 2)
        yaw_rad += STEP[1]
    return paths, pose


def write_robot_config(directory, port, webcam_ports):
    urls = {name: f"http://127.0.0.1:{port}/stream.mjpg" for name, port in webcam_ports.items()}
    tag_camera = {
        "name": "tags",
        "source": urls["tags"],
        "pipeline": "tags",
        "calibration": write_calibration(directory),
        "mount": field_views.MOUNT.model_dump(),
        "table": "limelight",
        "photonlib": True,
    }
    cameras = [{"source": urls["front"], **PIECE_CAMERA}, tag_camera]
    target = {"height_m": PIECE_RADIUS_M, "sort": "nearest"}
    pipelines = [
        {"name": "mapped", "detector": "blob", "target": target | {"size_m": 2 * PIECE_RADIUS_M}},
        {"name": "unmapped", "detector": "blob", "target": target},
        {"name": "tags", "detector": "apriltag"},
    ]
    networktables = {"server": "127.0.0.1", "port": port}
    field = {"layout": field_views.LAYOUT_NAME}
    return write_config(directory, networktables, cameras, pipelines, field=field)


@pytest.fixture(scope="module", params=[2026, 2027])
def year(request):
    return request.param


@pytest.fixture(scope="module")
def report(request, year, drive_frames, tmp_path_factory):
    python_command, import_paths = [sys.executable], [CHECKOUT / "deploy/examples"]
    if year == 2027:
        python_command, library_directory = install_robotpy_2027(request.config.cache)
        import_paths.append(library_directory)
    directory = tmp_path_factory.mktemp("simulation")
    port, webcam_ports = find_free_port(), {name: find_free_port() for name in ("front", "tags")}
    config = write_robot_config(directory, port, webcam_ports)
    with start_waldo("run", "--config", config) as waldo_process:
        scenario = {
            "port": port,
            "webcam_ports": webcam_ports,
            "waldo_pid": waldo_process.pid,
            "camera": PIECE_CAMERA,
            "radius_m": PIECE_RADIUS_M,
            "start_pose": START_POSE,
            "step": STEP,
            "frame_paths": list(map(str, drive_frames[0])),
        }
        (directory / "scenario.json").write_text(json.dumps(scenario))
        process = subprocess.run(
            [*python_command, "-m", "tests.examples.simulation", directory / "scenario.json"],
            cwd=CHECKOUT,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, import_paths))},
            capture_output=True,
            text=True,
        )
    assert process.returncode == 0, process.stderr
    line = next(line for line in process.stdout.splitlines() if line.startswith("{"))
    print(line)
    return json.loads(line)


def test_a_robot_with_drifting_odometry_stays_within_5_cm(report):
    assert report["localization"]["error_without_vision_m"] > 0.14
    assert report["localization"]["max_error_m"] < 0.05
    assert report["localization"]["uses_heading"] == 1


def test_the_vendor_outputs_have_the_controllers_format_and_clock(report, year, drive_frames):
    vendor = report["vendor"]
    hashes = {2026: "4b2ff16a964b5e2bf04be0c1454d91c4", 2027: "fd353b11f3a818e9c5b457c7dc5a8f5c"}
    assert vendor["photon_type"] == f"photonstruct:PhotonPipelineResult:{hashes[year]}"
    assert 0 < vendor["photon_age_s"] < 1
    assert ("limelight_pose" in vendor) == (year == 2027)
    if year == 2027:
        assert 0 < vendor["limelight_age_s"] < 1
        assert vendor["limelight_pose"][:3] == pytest.approx(drive_frames[1][:3, 3], abs=0.05)


def test_stale_target_of_a_frozen_coprocessor_is_ignored(report):
    assert report["frozen"]["stale_target_count"] >= 1
    assert report["frozen"]["best"] is None


def test_robot_stops_early_when_vision_freezes(report):
    assert report["frozen"]["distance_m"] > 1.2
    assert report["frozen"]["speed_m_per_s"] == 0


def test_robot_reaches_a_piece_that_has_left_the_bottom_of_the_frame(report):
    assert report["arrived"]["distance_m"] < 0.35
    assert report["arrived"]["position_error_m"] < 0.15
    assert report["arrived"]["speed_m_per_s"] == 0


def test_robot_collects_every_piece_on_the_field_map(report):
    expected = {"remaining_piece_count": 0, "is_finished": True, "speed_m_per_s": 0}
    assert report["collected"] == expected
