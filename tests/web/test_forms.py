import pytest

from pipeline.detectors import DETECTORS, parse_pipeline
from pipeline.settings.base import SettingsError
from pipeline.settings.camera import CameraSettings
from pipeline.settings.web import WebSettings
from pipeline.web.color_picking import ColorPick, apply_picked_color
from pipeline.web.forms import apply_form_texts, build_form

BALL = parse_pipeline({"name": "ball", "detector": "blob", "polarity": "dark"})
REQUIRED_VALUES = {
    "network": {"model": "m.onnx"},
    "yolo": {"model": "m.onnx"},
    "kernel": {"model": "m.json"},
}


def edit_pipeline(settings, **texts):
    return parse_pipeline(apply_form_texts(settings, texts))


@pytest.mark.parametrize("detector", DETECTORS)
def test_every_field_has_help_and_displays_its_actual_default(detector):
    settings = parse_pipeline(
        {"name": "p", "detector": detector, **REQUIRED_VALUES.get(detector, {})}
    )
    form = build_form(settings)
    assert all(field["help"] for field in form)
    texts = {field["key"]: field["text"] or field["default"] for field in form}
    assert edit_pipeline(settings, **texts).model_dump() == settings.model_dump()


@pytest.mark.parametrize(
    "text", ["0, 0, 0.5, 1; .5 0 1 0.25", "[[0, 0, 0.5, 1], [0.5, 0, 1, 0.25]]"]
)
def test_regions_parse_from_form_syntax_and_toml_syntax(text):
    ignore = edit_pipeline(BALL, **{"input.ignore": text}).input.ignore
    assert ignore == ((0, 0, 0.5, 1), (0.5, 0, 1, 0.25))


def test_empty_field_restores_the_default():
    camera = CameraSettings.parse({"name": "c", "source": "0", "mount": {"z_m": 1}})
    assert apply_form_texts(camera, {"mount.z_m": " "}) == {"name": "c", "source": "0"}


def test_changing_the_detector_keeps_only_common_settings():
    edge = edit_pipeline(
        BALL, **{"detector": "edge", "target.sort": "size", "filter.min_score": "3"}
    )
    assert (edge.detector, edge.target.sort, edge.filter.min_score) == ("edge", "size", None)


@pytest.mark.parametrize("text", ["0,5", "nan", "2", "half"])
def test_invalid_value_error_names_its_field(text):
    with pytest.raises(SettingsError) as error:
        edit_pipeline(BALL, threshold=text)
    assert error.value.key == "threshold"


def test_labels_include_units():
    assert {"Stream size (px)", "Stream (Mbit/s)"} <= {
        field["label"] for field in build_form(WebSettings())
    }


def test_first_class_inherits_the_tuned_range_and_keeps_it_when_renamed():
    tuned = parse_pipeline({"name": "p", "detector": "color", "hue": [50, 70], "min_area_px": 9})
    with_classes = edit_pipeline(edit_pipeline(tuned, classes="cone"), classes="ball, cube")
    ball, cube = with_classes.classes
    assert (ball.hue, ball.min_area_px, cube.hue) == ((50, 70), 9, (0, 22))


@pytest.mark.parametrize(("rgb", "channel"), [((200, 30, 20), "#c81e14"), ((90, 99, 95), "gray")])
def test_click_picks_the_channel_of_a_shape_detector(rgb, channel):
    picked = parse_pipeline(apply_picked_color(BALL, ColorPick(pixels=[rgb, rgb, (0, 0, 255)])))
    assert picked.input.channel == channel
    assert picked.polarity == ("dark" if channel == "gray" else "auto")


def test_color_classes_can_be_named_picked_and_edited():
    color_pipeline = edit_pipeline(BALL, detector="color")
    color_pipeline = parse_pipeline(
        apply_picked_color(
            edit_pipeline(color_pipeline, classes="cone, cube"),
            ColorPick(pixels=[(0, 0, 200)], class_index=1),
        )
    )
    assert color_pipeline.classes[1].hue[0] < 120 < color_pipeline.classes[1].hue[1]
    tuned = edit_pipeline(color_pipeline, **{"classes.1.min_area_px": "50", "classes": "cone, box"})
    assert edit_pipeline(tuned, classes="box").classes == (
        color_pipeline.classes[1].model_copy(update={"name": "box", "min_area_px": 50}),
    )
