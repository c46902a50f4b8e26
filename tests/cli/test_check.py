import json
from pathlib import Path

import pytest

from pipeline.config.loader import read_config
from pipeline.live.validation import validate_config_files
from tests.support.commands import run_expecting_error, run_waldo
from tests.support.recordings import render_scene_jpegs
from tests.support.robot import write_config

EXAMPLES = sorted((Path(__file__).parents[2] / "config").glob("*.toml"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_each_example_is_valid_and_sets_no_team_number(path):
    config = read_config(path)
    validate_config_files(config)
    assert config.networktables.team is None


def test_check_opens_no_camera(tmp_path):
    path = write_config(tmp_path, {}, [{"source": "/dev/v4l/by-path/usb-0:1"}])
    assert "pipeline 0: ball (blob)" in run_waldo("check", "--config", path).stderr


@pytest.mark.parametrize(
    ("camera", "pipeline", "cause"),
    [
        ({"calibration": "lens.json"}, {}, "lens.json"),
        ({"source": "match.mp4"}, {}, "match.mp4 does not exist"),
        ({}, {"detector": "network", "model": "fuel.onnx"}, "fuel.onnx"),
    ],
)
def test_missing_file_is_an_error(tmp_path, camera, pipeline, cause):
    pipelines = [{"name": "a", "detector": "blob"} | pipeline]
    path = write_config(tmp_path, {}, [{"source": "0"} | camera], pipelines)
    assert cause in run_expecting_error("check", "--config", path)


def test_run_rejects_an_invalid_config_or_a_missing_source(tmp_path):
    path = write_config(tmp_path, {}, [{"source": "0", "fov": 70}])
    assert "did you mean 'fov_deg'" in run_expecting_error("run", "--config", path)
    assert "does not exist" in run_expecting_error("run", "--source", tmp_path / "none.mp4")
    assert "--config FILE" in run_expecting_error("run")


def test_calibration_aspect_ratio_must_match_a_file_source(tmp_path):
    (tmp_path / "a.jpg").write_bytes(render_scene_jpegs(1, (400, 640))[0])
    calibration = {
        "camera_matrix": [[900, 0, 640], [0, 900, 400], [0, 0, 1]],
        "distortion": [0] * 5,
        "width": 1280,
        "height": 800,
    }
    (tmp_path / "lens.json").write_text(json.dumps(calibration))
    path = write_config(tmp_path, {}, [{"source": "a.jpg", "calibration": "lens.json"}])
    assert "1280x800" in run_expecting_error("check", "--config", path)


def test_error_names_the_txt_suffix_that_notepad_adds(tmp_path):
    (tmp_path / "robot.toml.txt").touch()
    assert "without the .txt" in run_expecting_error("check", "--config", tmp_path / "robot.toml")
