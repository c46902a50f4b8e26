"""Without a lens model or a mount height, the values that depend on it are unknown."""

import math
from dataclasses import replace
from pathlib import Path

import pytest

from pipeline.config.overrides import ConfigOverrides
from pipeline.recordings.reader import Recording
from pipeline.replay.job import ReplayJob
from pipeline.settings.camera import CameraSettings, Mount
from pipeline.targets import Field
from tests.conftest import VERSION_1_DIRECTORY
from tests.support.camera import MjpegCamera
from tests.support.commands import start_waldo, wait_until
from tests.support.recordings import generate_snapshots, make_scene_spec, render_scene_jpegs
from tests.support.robot import write_config

SHIPPED_CONFIGS = sorted((Path(__file__).parents[2] / "config").glob("*.toml"))


def test_camera_without_a_lens_model_publishes_no_angles_and_an_alert(tmp_path, robot):
    with MjpegCamera(render_scene_jpegs(1), fps=10) as webcam:
        cameras = [
            {"source": webcam.url, "mount": {"z_m": 0.6, "pitch_up_deg": -15}},
            {"name": "rear", "source": webcam.url, "table": "limelight", "photonlib": True},
            {"name": "drawn", "source": "demo", "width": 320, "height": 200, "fps": 10},
        ]
        with start_waldo("run", "--config", write_config(tmp_path, robot.get_settings(), cameras)):
            target = robot.wait_for_result().targets[0]
            assert all(math.isnan(target[key]) for key in ("yaw_left_deg", "pitch_up_deg", "x_m"))
            assert "set fov_deg" in robot.wait_for_alert("camera front has no fov_deg")
            assert wait_until(lambda: robot.get_value("/waldo/front/px"))
            assert [robot.get_value(f"/waldo/front/{name}") for name in ("tx", "ty")] == [None] * 2

            for _ in range(2):
                robot.wait_for_result(camera="rear")
            assert robot.get_value("/limelight/tv") == 0
            assert robot.get_value("/photonvision/rear/hasTarget") is False
            # The synthetic scene's field of view is known.
            assert abs(robot.wait_for_result(camera="drawn").targets[0]["yaw_left_deg"]) < 35


def test_mount_without_a_height_gives_angles_but_no_positions():
    camera = CameraSettings(name="front", source="0", fov_deg=70, mount=Mount(roll_deg=2))
    spec = replace(make_scene_spec(target={"height_m": 0.075, "sort": "nearest"}), camera=camera)
    targets = next(generate_snapshots(1, spec=spec)).result.targets
    assert [math.isnan(value) for value in targets[:, Field.X_M]] == [True] * 3
    assert not any(map(math.isnan, targets[:, Field.YAW_LEFT_DEG]))
    assert targets[0, Field.Y] == targets[:, Field.Y].max()


def test_version_1_recording_keeps_the_lens_that_it_assumed():
    path = VERSION_1_DIRECTORY / "assumed-lens.mcap"
    without_fov, without_size = Recording(path).read_records()
    assert (without_fov.spec.camera.fov_deg, without_size.spec.calibration.size) == (70, None)
    assert "hunter2" not in without_fov.spec.camera.source
    report = ReplayJob((path,), ConfigOverrides()).run(None, float)
    assert any("reproduced the recorded targets of every frame" in line for line in report.lines)


@pytest.mark.parametrize("path", SHIPPED_CONFIGS, ids=lambda path: path.stem)
def test_shipped_config_guesses_no_lens_and_takes_that_of_a_recording(path):
    overrides = ConfigOverrides(config_path=path)
    assert not overrides.load_spec().camera.has_lens_model
    camera = CameraSettings(name="front", source="0", fov_deg=95, mount=Mount(roll_deg=90))
    replayed_camera = overrides.load_spec(replace(make_scene_spec(), camera=camera)).camera
    assert replayed_camera.fov_deg == 95
    assert replayed_camera.mount == (overrides.load_spec().camera.mount or camera.mount)
