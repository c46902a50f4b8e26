from pathlib import Path

import pytest

from pipeline.config.overrides import ConfigOverrides
from pipeline.errors import WaldoError
from tests.support.recordings import make_scene_spec
from tests.support.robot import write_config


@pytest.fixture
def config_path(tmp_path):
    cameras = [{"source": "0"}, {"name": "rear", "source": "1", "pipeline": "far", "fov_deg": 50}]
    pipelines = [
        {"name": "near", "detector": "blob", "filter": {"min_size_px": 30}},
        {"name": "far", "detector": "blob", "input": {"crop": [0, 0, 1, 0.5]}},
    ]
    return write_config(tmp_path, {}, cameras, pipelines)


def test_camera_selects_its_pipeline_and_pipeline_selects_its_camera(config_path):
    for overrides in (
        ConfigOverrides(config_path, camera="rear"),
        ConfigOverrides(config_path, pipeline="far"),
    ):
        spec = overrides.load_spec()
        assert (spec.camera.fov_deg, spec.pipeline.name, spec.pipeline.index) == (50, "far", 1)
    assert ConfigOverrides(config_path).load_spec().pipeline.name == "near"


def test_assignments_override_any_table_and_preserve_other_keys(config_path):
    assignments = (
        "filter.max_size_px=90",
        "target.sort=size",
        "camera.mount.z_m=0.4",
        "web.port=5801",
    )
    changed = ConfigOverrides(config_path, camera="front", assignments=assignments).load_config()
    (camera,), pipeline = changed.cameras, changed.pipelines[0]
    assert (pipeline.filter.min_size_px, pipeline.filter.max_size_px) == (30, 90)
    assert (pipeline.target.sort, camera.mount.z_m, changed.web.port) == ("size", 0.4, 5801)


def test_detector_override_keeps_the_recorded_camera_and_target_settings():
    recorded = make_scene_spec(filter={"min_score": 0.9})
    spec = ConfigOverrides(detector="edge").load_spec(recorded)
    assert (spec.camera, spec.pipeline.target) == (recorded.camera, recorded.pipeline.target)
    assert (spec.pipeline.detector, spec.pipeline.filter.min_score) == ("edge", None)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (ConfigOverrides(assignments=("reduce",)), "KEY=VALUE"),
        (ConfigOverrides(assignments=("input.reduse=2",)), "did you mean 'reduce'"),
        (ConfigOverrides(camera="front"), "add --config"),
        (ConfigOverrides(model=Path("none.onnx")), "cannot read"),
    ],
)
def test_invalid_option_error_names_the_fix(overrides, message):
    with pytest.raises(WaldoError, match=message):
        overrides.load_spec()
