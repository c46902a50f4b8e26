import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from robotpy_apriltag import AprilTagField, AprilTagFieldLayout

from pipeline.config.backup import make_backup, restore_backup
from pipeline.config.loader import read_config
from pipeline.errors import WaldoError
from pipeline.live.pipeline_set import DisabledPipeline, load_pipeline_set
from pipeline.localization.layout_files import load_built_in_layout, load_layout, parse_layout
from pipeline.settings.field import BUILT_IN_LAYOUTS, FieldSettings
from tests.support.robot import write_config


def make_tag(tag_id=1, x=1.0, **quaternion):
    rotation = {"quaternion": {"W": 0, "X": 0, "Y": 0, "Z": 1} | quaternion}
    return {"ID": tag_id, "pose": {"translation": {"x": x, "y": 2, "z": 0.5}, "rotation": rotation}}


def encode_layout(*tags, length=16):
    return json.dumps({"field": {"length": length, "width": 8}, "tags": tags}).encode()


def test_every_layout_that_wpilib_ships_has_a_name():
    members = {name for name in AprilTagField.__members__ if name.startswith("k20")}
    assert set(BUILT_IN_LAYOUTS.values()) == members


def test_wpilibs_own_file_equals_the_built_in_layout(tmp_path):
    wpilib_layout = AprilTagFieldLayout.loadField(AprilTagField.k2025ReefscapeAndyMark)
    wpilib_layout.serialize(str(tmp_path / "field.json"))
    layout = load_layout(FieldSettings(layout="field.json"), tmp_path)
    assert np.allclose(layout.tags, load_built_in_layout("2025-reefscape-andymark").tags)
    assert layout.compute_tag_transforms()[4] == pytest.approx(
        wpilib_layout.getTagPose(4).toMatrix()
    )
    assert not layout.is_centered


def test_the_2027_schema_with_a_centred_origin_is_read():
    size = {"length": 16, "width": 8}
    document = {
        "name": "x",
        "season": 2027,
        "field-dimensions": size,
        "field-tags": [make_tag(7, -7.5)],
    }
    layout = parse_layout(b"\xef\xbb\xbf" + json.dumps(document).encode(), "next.json")
    assert layout.is_centered
    # The tag faces -X, so its bottom left corner is at +Y.
    assert layout.compute_tag_corners(0.2)[7][0] == pytest.approx([-7.5, 2.1, 0.4])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"{", "is not valid JSON"),
        (b"[" * 100_000, "is not valid JSON"),
        (b'{"camera_matrix": []}', 'a list of "tags" or "field-tags"'),
        (encode_layout(make_tag(), length=651.2), "give it in metres"),
        (encode_layout(make_tag(), make_tag(x=2)), "tag 1 is listed twice"),
        (
            encode_layout(make_tag(), make_tag(2, x=None)),
            r"tags\[1\]: it has no pose.translation.x",
        ),
        (encode_layout(make_tag(x="1,5")), "pose.translation.x should be a number"),
        (encode_layout(make_tag(x=float("nan"))), "should be a number"),
        (encode_layout(make_tag(1.5)), "ID 1.5 is not an integer"),
        (encode_layout(make_tag(Z=180)), "quaternion has a length of 180"),
        (b" " * 3_000_000, "larger than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_file_is_refused_with_the_cause(data, message):
    with pytest.raises(WaldoError, match=f"^field.json.*{message}"):
        parse_layout(data, "field.json")


@given(
    st.recursive(st.none() | st.floats() | st.text(max_size=3), st.lists, max_leaves=3),
    st.sampled_from(["tag_id", "x", "W"]),
)
def test_any_value_is_read_or_refused(value, key):
    try:
        layout = parse_layout(encode_layout(make_tag(**{key: value})), "field.json")
    except WaldoError:
        return
    assert np.isfinite(list(layout.compute_tag_transforms().values())).all()


def test_a_name_is_normalized_but_never_guessed():
    for spelling in ("2026-Rebuilt-Welded", "k2026RebuiltWelded", "2026_rebuilt_welded"):
        assert FieldSettings.parse({"layout": spelling}).layout == "2026-rebuilt-welded"
    with pytest.raises(WaldoError, match="choose from 2026-rebuilt-welded, 2026-rebuilt-andymark"):
        FieldSettings.parse({"layout": "2026-rebuilt"})


def test_a_backup_contains_the_layout_and_a_missing_one_disables_only_poses(tmp_path):
    path = write_config(tmp_path, {}, [{"source": "demo"}], field={"layout": "shop.json"})
    config = read_config(path)
    pipeline_set = load_pipeline_set(config, config.cameras[0])
    assert "shop.json" in pipeline_set.error_messages[0]
    assert not isinstance(pipeline_set.pipelines[0], DisabledPipeline)
    (tmp_path / "shop.json").write_bytes(encode_layout(make_tag(9)))
    restored = restore_backup(make_backup(path), tmp_path / "other" / "waldo.toml")
    assert load_layout(restored.field, restored.directory).tags[0][0] == 9
