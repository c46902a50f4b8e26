import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.config.candidate import CandidateSettings, apply_candidate, list_differences
from pipeline.config.changes import copy_values, flatten_values, list_changed_paths
from pipeline.config.root import parse_config
from pipeline.errors import WaldoError

CAMERA = {"name": "front", "source": "demo", "mount": {"z_m": 0.5, "pitch_up_deg": -15}}
BALL = {"name": "ball", "detector": "blob"}
COLORS = {"name": "ball", "detector": "color"}


def make_config(pipeline, camera=CAMERA, path=None):
    return parse_config({"camera": camera, "pipeline": pipeline | {"index": 4}}, path)


def summarize_differences(config, candidate, model_sha256=None):
    rows = list_differences(config, candidate, model_sha256)
    return {".".join(row.path): (row.current, row.new, row.edited) for row in rows}


def apply_default_selection(config, candidate):
    paths = [row.path for row in list_differences(config, candidate, None) if row.edited]
    return apply_candidate(config, candidate, paths)


def test_only_edited_values_are_selected_and_the_others_are_listed():
    config = make_config(BALL | {"exposure": 30, "min_contrast": 9}, CAMERA | {"gain": 5})
    candidate = CandidateSettings(
        pipeline=BALL | {"threshold": 0.7}, camera=CAMERA, edited={"blob": [("threshold",)]}
    )
    assert summarize_differences(config, candidate) == {
        "pipeline.exposure": ("30", "not set", False),
        "pipeline.min_contrast": ("9", "16", False),
        "pipeline.threshold": ("0.4", "0.7", True),
    }
    expected = make_config(config.pipelines[0].to_dict() | {"threshold": 0.7}, CAMERA | {"gain": 5})
    assert apply_default_selection(config, candidate) == expected


def test_edit_of_one_class_preserves_the_later_tuning_of_the_classes():
    config = make_config(COLORS | {"classes": [{"name": "a.1", "hue": [1, 2]}, {"name": "b"}]})
    candidate = CandidateSettings(
        pipeline=COLORS | {"classes": [{"name": "b", "hue": [5, 6]}]},
        camera=CAMERA,
        edited={"color": [("classes", "b", "hue")]},
    )
    classes = apply_default_selection(config, candidate).pipelines[0].classes
    assert [(each.name, each.hue) for each in classes] == [("a.1", (1, 2)), ("b", (5, 6))]
    with pytest.raises(WaldoError, match="no class named b"):
        apply_default_selection(make_config(COLORS), candidate)


def test_setting_of_one_detector_is_not_applied_to_another():
    config = make_config({"name": "ball", "detector": "edge", "exposure": 30})
    candidate = CandidateSettings(
        pipeline=BALL | {"threshold": 0.7}, camera=CAMERA, edited={"blob": [("threshold",)]}
    )
    differences = summarize_differences(config, candidate)
    assert differences["pipeline.detector"] == ("edge", "blob, threshold 0.7", False)
    assert apply_default_selection(config, candidate) == config
    with pytest.raises(WaldoError, match="now uses the detector edge"):
        apply_candidate(config, candidate, [("pipeline", "threshold")])
    replaced = apply_candidate(config, candidate, [("pipeline", "detector")])
    assert replaced == make_config(BALL | {"threshold": 0.7, "exposure": 30})


def test_models_are_compared_by_content(tmp_path):
    (tmp_path / "a.onnx").write_bytes(b"on the robot")
    network = {"name": "ball", "detector": "network"}
    config = make_config(network | {"model": "a.onnx"}, path=tmp_path / "waldo.toml")
    for file_name, data, expected in [
        ("b.onnx", b"on the robot", []),
        ("a.onnx", b"retrained", ["pipeline.model"]),
    ]:
        candidate = CandidateSettings(pipeline=network | {"model": file_name}, camera=CAMERA)
        sha256 = hashlib.sha256(data).hexdigest()
        assert list(summarize_differences(config, candidate, sha256)) == expected


SUBTABLES = st.dictionaries(st.sampled_from("xy"), st.integers(0, 2), min_size=1)
NAMED_TABLES = st.dictionaries(st.sampled_from(["a", "a.b", "name"]), SUBTABLES, min_size=1).map(
    lambda tables: [{"name": name, **table} for name, table in tables.items()]
)
SETTINGS = st.fixed_dictionaries(
    {}, optional={"value": st.integers(0, 2), "input": SUBTABLES, "classes": NAMED_TABLES}
)


@given(SETTINGS, SETTINGS)
def test_copying_no_path_keeps_the_target_and_every_changed_path_gives_the_source(target, source):
    assert copy_values(target, source, []) == target
    paths = list_changed_paths(flatten_values(target), flatten_values(source))
    assert copy_values(target, source, paths) == source
