from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.config import operations
from pipeline.config.loader import parse_config_text
from pipeline.config.toml_editor import edit_config_text
from pipeline.errors import WaldoError

COMMENTED_CONFIG = """\
# Our robot.
version = 1

[networktables]
server = "127.0.0.1"  # the simulator

# On the intake.
[[camera]]
name = "front"
source = "demo"
pipeline = "ball"
mount = { z_m = 0.5 }  # measured

# For the floor.
[[pipeline]]
name = "ball"
detector = "blob"
threshold = 0.5  # tuned at home

# Leave out the bumper.
[pipeline.input]
crop = [0, 0, 1, 0.9]

# For the far goal.
[[pipeline]]
name = "far"
detector = "blob"

# For shadows.
[[pipeline]]
name = "dark"
detector = "blob"
polarity = "dark"
"""
NONCANONICAL_CONFIG = """\
[Camera]\r
Name = "Front"\r
Source = "demo"\r
mount.z_m = 0.5\r
[Pipeline]   # only one\r
Name = " ball "\r
Detector = "Blob"\r
Min-Contrast = "20"\r
filter = { min_size_px = 4 }"""
INLINE_CONFIG = """\
camera = [{ name = "front", source = "demo" }]
pipeline = [{ name = "ball", detector = "blob" }, { name = "far", detector = "blob" }]
"""


def parse_text(text):
    return parse_config_text(text, Path("waldo.toml"))


def update_table(config, table, table_name, **values):
    old = operations.get_table(config, table, table_name).to_dict()
    return operations.replace_table(config, table, table_name, old | values)


def apply_edit(text, change):
    return edit_config_text(text, parse_text(text), change(parse_text(text)))


def test_changing_a_value_changes_no_other_character():
    text = apply_edit(
        COMMENTED_CONFIG, lambda config: update_table(config, "pipeline", "ball", threshold=0.7)
    )
    assert text == COMMENTED_CONFIG.replace("0.5  # tuned", "0.7  # tuned")


def test_removing_a_pipeline_preserves_other_comments_and_indexes():
    text = apply_edit(COMMENTED_CONFIG, lambda config: operations.remove_pipeline(config, "far"))
    assert "far goal" not in text
    assert '# For shadows.\n[[pipeline]]\nname = "dark"' in text
    assert parse_text(text).get_pipeline("dark").index == 2


def test_renaming_a_pipeline_preserves_comments_and_updates_its_camera():
    text = apply_edit(
        COMMENTED_CONFIG, lambda config: update_table(config, "pipeline", "ball", name="fuel")
    )
    assert '# For the floor.\n[[pipeline]]\nname = "fuel"' in text
    assert parse_text(text).cameras[0].pipeline == "fuel"


def test_concurrent_file_edit_is_preserved():
    old = parse_text(COMMENTED_CONFIG)
    new = update_table(old, "pipeline", "ball", threshold=0.7)
    config = parse_text(
        edit_config_text(COMMENTED_CONFIG.replace("z_m = 0.5", "z_m = 0.6"), old, new)
    )
    assert (config.cameras[0].mount.z_m, config.pipelines[0].threshold) == (0.6, 0.7)


def test_key_spelling_and_line_endings_are_preserved():
    text = apply_edit(
        NONCANONICAL_CONFIG,
        lambda config: update_table(config, "pipeline", "ball", min_contrast=30),
    )
    assert "Min-Contrast = 30.0\r\n" in text
    assert "\n" not in text.replace("\r\n", "")


def test_initial_pipeline_of_a_camera_cannot_be_removed():
    with pytest.raises(WaldoError, match="front starts with ball"):
        operations.remove_pipeline(parse_text(COMMENTED_CONFIG), "ball")


def test_clearing_the_last_key_of_a_subtable_preserves_a_key_added_by_hand():
    text = '[[pipeline]]\nname = "a"\ndetector = "blob"\n[pipeline.filter]\nmin_size_px = 9\n'
    old = parse_text(text)
    new = old.replace(pipelines=[{"name": "a", "detector": "blob"}])
    edited = parse_text(edit_config_text(text + "max_aspect = 2\n", old, new))
    assert edited.pipelines[0].to_dict()["filter"] == {"max_aspect": 2}


NAMES = st.sampled_from(["ball", "far", "Far", 'say "hi" # [x]', "caf\u00e9 \\ 2", "#\u2191"])
PIPELINE_VALUES = st.one_of(
    st.fixed_dictionaries({"name": NAMES}),
    st.fixed_dictionaries({"index": st.integers(0, 4)}),
    st.fixed_dictionaries({"exposure": st.sampled_from([None, "auto", 5])}),
    st.fixed_dictionaries({"filter": st.sampled_from([{}, {"max_size_px": 50}])}),
    st.fixed_dictionaries({"input": st.sampled_from([{}, {"ignore": [[0, 0, 0.5, 0.5]]}])}),
)
CAMERA_VALUES = st.sampled_from([{"mount": None}, {"mount": {"x_m": 1}}, {"fov_deg": 60}])


@given(st.sampled_from([COMMENTED_CONFIG, NONCANONICAL_CONFIG, INLINE_CONFIG]), st.data())
def test_any_sequence_of_edits_round_trips_through_the_text(text, data):
    old = new = parse_text(text)
    for _ in range(data.draw(st.integers(1, 6))):
        table_name = data.draw(st.sampled_from([pipeline.name for pipeline in new.pipelines]))
        operation = data.draw(st.sampled_from(["pipeline", "add", "remove", "camera", "recording"]))
        try:
            if operation == "pipeline":
                new = update_table(new, operation, table_name, **data.draw(PIPELINE_VALUES))
            elif operation == "add":
                values = {"name": table_name, "detector": "blob", **data.draw(PIPELINE_VALUES)}
                new = operations.add_pipeline(new, values)
            elif operation == "remove":
                new = operations.remove_pipeline(new, table_name)
            elif operation == "camera":
                new = update_table(new, operation, new.cameras[0].name, **data.draw(CAMERA_VALUES))
            else:
                new = update_table(new, operation, "", quota_gb=3)
        except WaldoError:
            continue
    assert parse_text(edit_config_text(text, old, new)) == new
