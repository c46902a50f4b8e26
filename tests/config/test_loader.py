from pathlib import Path

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.config.loader import load_pipeline_spec, parse_config_text, read_config
from pipeline.config.root import parse_config
from pipeline.detectors import DETECTORS, get_detector_class, parse_pipeline
from pipeline.errors import WaldoError
from pipeline.settings.camera import CameraSettings
from pipeline.settings.networktables import NetworkTablesSettings
from tests.support.fuzzing import corrupt_bytes, json_values

CANONICAL_CONFIG = """\
[networktables]
team = 1234

[[camera]]
name = "front"
source = "0"
pipeline = "fuel"
calibration = "lenses/front.json"

[[pipeline]]
name = "fuel"
detector = "blob"

[pipeline.target]
sort = "nearest"
max_count = 4
"""


def parse_text(text):
    return parse_config_text(text, Path("waldo.toml"))


def test_alternative_spellings_and_encodings_parse_to_the_same_config(tmp_path):
    text = CANONICAL_CONFIG
    for canonical, variant in {
        "[networktables]": "version = 1\n[NetworkTables]",
        "1234": '"1234"',
        "[[camera]]": "[camera]",
        '"0"': "0",
        'detector = "blob"': 'Detector = "Blob"',
        '"nearest"': '" Nearest"',
        "max_count = 4": "max-count = 4.0",
        '"lenses/front.json"': r"'lenses\front.json'",
    }.items():
        text = text.replace(canonical, variant)
    path = tmp_path / "waldo.toml"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_config(path) == parse_config_text(CANONICAL_CONFIG, path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("team", "teem", "networktables.teem: unknown key; did you mean 'team'?"),
        ("1234", "99999", "networktables.team: should be less than or equal to 25599"),
        ("1234", "true", "team: cannot be true or false"),
        ("1234", '1234\nserver = "127.0.0.1"', "team or server, not both"),
        ("team = 1234", 'server = "127.0.0.1:5810"', "a port goes in `port`"),
        ("team = 1234", "team = 1\nTeam = 2", "given twice"),
        ("[networktables]", "[network]", "did you mean 'networktables'?"),
        ("[networktables]", "version = 2\n[networktables]", "version: is 2"),
        ('"blob"', '"blub"', "pipeline['fuel'].detector: 'blub' is unknown; did you mean 'blob'?"),
        (
            '"nearest"',
            '"neerest"',
            "target.sort: 'neerest' is not a choice; did you mean 'nearest'?",
        ),
        (
            "max_count = 4",
            "max_count = 0",
            "target.max_count: should be greater than or equal to 1",
        ),
        ("max_count = 4", "height_m = nan", "target.height_m"),
        ('pipeline = "fuel"', 'pipeline = "feul"', "none is named 'feul'; did you mean 'fuel'?"),
        ('source = "0"', "", "camera['front'].source: is required"),
        ('"0"', '"rtsp://127.0.0.1/a"', "MJPEG stream"),
        ('"0"', '"0"\nwidth = 640', "both width and height"),
        ('"0"', '"0"\nexposure = "high"', "exposure: should be 'auto' or an integer"),
        ('"front"', '"a/b"', "cannot contain /"),
        ('"front"', "\u201cfront\u201d", "curly quotes"),
        ('"front"', "front", 'text needs "quotes"'),
        ("lenses/front", "lenses\\front", "write / instead of \\"),
        ("lenses/front", "C:\\Users\\front", "Windows path"),
        (
            "max_count = 4",
            '[[pipeline]]\nname = "b"\ndetector = "blob"\nindex = 0',
            "0 is used twice",
        ),
        ("max_count = 4", "[pipeline.input]\ncrop = [0, 400, 1280, 800]", "fractions of the frame"),
        ("= 4", "= " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:24],
)
def test_error_names_the_file_the_key_and_the_fix(old, new, message):
    with pytest.raises(WaldoError) as error:
        parse_text(CANONICAL_CONFIG.replace(old, new, 1))
    assert str(error.value).startswith("waldo.toml")
    assert message in str(error.value)


def test_index_defaults_to_the_position_in_the_file():
    pipelines = [{"name": "a", "index": 5}, {"name": "b"}, {"name": "c"}]
    text = tomlkit.dumps({"pipeline": [p | {"detector": "blob"} for p in pipelines]})
    assert [pipeline.index for pipeline in parse_text(text).pipelines] == [5, 1, 2]


def test_team_number_determines_the_controller_addresses():
    hosts = [host for host, port in NetworkTablesSettings(team=10207).addresses if port == 5810]
    assert hosts[:3] == ["10.102.7.2", "172.22.11.2", "roboRIO-10207-FRC.local"]
    assert NetworkTablesSettings(team=1, protocol="nt3").addresses[0] == ("10.0.1.2", 1735)
    assert NetworkTablesSettings().addresses == []


@settings(max_examples=300)
@given(corrupt_bytes(CANONICAL_CONFIG.encode()))
def test_corrupt_text_is_parsed_or_rejected(data):
    try:
        config = parse_text(data.decode(errors="replace"))
    except WaldoError as error:
        config = str(error).startswith("waldo.toml")
    assert config


@settings(max_examples=400)
@given(st.sampled_from(list(DETECTORS)), st.data(), json_values)
def test_any_value_for_any_key_is_parsed_or_rejected(detector, data, value):
    camera, pipeline = {"name": "a", "source": "0"}, {"name": "a", "detector": detector}
    table, model = data.draw(
        st.sampled_from(
            [(camera, CameraSettings), (pipeline, get_detector_class(detector).settings_class)]
        )
    )
    table[data.draw(st.sampled_from(list(model.model_fields)))] = value
    try:
        result = parse_config({"camera": [camera], "pipeline": [pipeline]})
    except WaldoError as error:
        result = str(error).startswith(("camera", "pipeline"))
    assert result


def test_replace_validates_the_new_fields_and_their_consistency():
    config = parse_text(CANONICAL_CONFIG)
    assert config.replace(web={"Port": 5801}).web.port == 5801
    with pytest.raises(WaldoError, match=r"camera\['rear'\]\.source: is required"):
        config.replace(cameras=[*config.cameras, {"name": "rear"}])
    with pytest.raises(WaldoError, match="'front' is used twice"):
        config.replace(cameras=config.cameras * 2)


def test_load_pipeline_spec_rereads_only_assets_whose_path_changed(tmp_path):
    camera = CameraSettings(name="front", source="0")
    first, second = (
        parse_pipeline({"name": "a", "detector": "kernel", "model": name})
        for name in ("first.json", "second.json")
    )
    (tmp_path / "first.json").write_bytes(b"first")
    (tmp_path / "second.json").write_bytes(b"second")
    cached = load_pipeline_spec(camera, first, tmp_path)
    (tmp_path / "first.json").unlink()
    assert load_pipeline_spec(camera, first, tmp_path, cached).assets == {"model": b"first"}
    assert load_pipeline_spec(camera, second, tmp_path, cached).model == b"second"
