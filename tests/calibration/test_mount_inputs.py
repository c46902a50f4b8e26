import json

import numpy as np
import pytest

from pipeline.config.overrides import ConfigOverrides
from pipeline.messages.pipeline_spec import PipelineSpec
from tests.support.commands import run_waldo
from tests.support.field_views import LAYOUT_NAME, MOUNT
from tests.support.mount_drive import record_drive, write_mount_config
from tests.support.pages import run_web_command


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A config, and a recording that was made without its calibration and layout."""
    directory = tmp_path_factory.mktemp("mount")
    spec = ConfigOverrides(write_mount_config(directory)).load_spec()
    camera = spec.camera.model_copy(update={"calibration": None})
    spec = PipelineSpec(camera, spec.pipeline)
    record_drive(directory / "drive.mcap", np.random.default_rng(0), 6, spec)
    return directory


def test_review_fits_with_the_calibration_and_layout_of_the_candidate(directory):
    lens_bytes = (directory / "lens.json").read_bytes()
    with run_web_command("review", directory / "drive.mcap", cwd=directory) as client:
        calibration = client.request_json("review/calibration", lens_bytes, name="lens.json")
        request = {"name": "drive.mcap"}
        trial = client.request_json("review/start", request | {"time_s": 0})["trial"]
        for key, value in (("calibration", calibration), ("layout", LAYOUT_NAME)):
            error = client.request_error("review/mount", request | {"trial": trial})
            assert f"use Try a {key}" in error
            geometry = {"trial": trial, key: value}
            trial = client.request_json("review/use-geometry", geometry)["trial"]
        fit = client.request_json("review/mount", request | {"trial": trial})
    new_values = {value["key"]: value["new"] for value in fit["values"]}
    assert new_values["pitch_up_deg"] == pytest.approx(MOUNT.pitch_up_deg, abs=0.3)


def test_command_prefers_the_tag_pipeline_that_the_camera_runs(directory):
    config_text = (directory / "waldo.toml").read_text()
    config_path = directory / "two_tag_pipelines.toml"
    config_path.write_text(
        config_text.replace("mount = ", 'concurrent_pipelines = ["tags"]\nmount = ')
        + '[[pipeline]]\nname = "aim"\ndetector = "apriltag"\nids = [500]\n'
        + '[[pipeline]]\nname = "tags"\ndetector = "apriltag"\n'
    )
    arguments = directory / "drive.mcap", "--config", config_path, "--json"
    mount = json.loads(run_waldo("calibrate", "mount", *arguments).stdout)
    assert mount["pitch_up_deg"] == pytest.approx(MOUNT.pitch_up_deg, abs=0.3)
