import numpy as np
import pytest

from pipeline.detectors.color import estimate_hsv_range
from pipeline.errors import WaldoError
from pipeline.targets import BOX_COLUMNS, Field
from tests.support.piece_scenes import read_case_frame
from tests.support.shapes import Canvas, make_detector

ORANGE, GRAY = (250, 110, 20), (90, 90, 90)
# One on each side of hue 0.
REDS = (230, 20, 50), (230, 50, 20)


def test_regions_are_ranked_by_area_including_holes():
    canvas = (
        Canvas(background=GRAY).draw_disc(300, 300, 100, ORANGE).draw_disc(100, 100, 12, ORANGE)
    )
    frame = canvas.draw_disc(800, 400, 200, ORANGE).draw_disc(800, 400, 180, GRAY).to_frame(3)
    boxes = make_detector("color").detect(frame)[:, BOX_COLUMNS]
    assert boxes.ravel() == pytest.approx([800, 400, 200, 200, 300, 300, 100, 100], abs=6)


def test_hue_wraps_through_red():
    canvas = (
        Canvas(background=GRAY).draw_disc(300, 300, 90, REDS[0]).draw_disc(600, 300, 60, REDS[1])
    )
    frame = canvas.draw_disc(900, 300, 90, (20, 200, 40)).to_frame()
    assert make_detector("color", hue=[170, 10]).detect(frame)[:, Field.X] == pytest.approx(
        [300, 600], abs=2
    )
    assert make_detector("color", hue=[10, 170]).detect(frame)[:, Field.X] == pytest.approx(
        [900], abs=2
    )


def test_classes_label_several_colours():
    frame = (
        Canvas(background=GRAY)
        .draw_disc(300, 300, 60, ORANGE)
        .draw_disc(600, 300, 90, (0, 0, 250))
        .to_frame()
    )
    detector = make_detector(
        "color", classes=[{"name": "note"}, {"name": "cargo", "hue": [110, 130]}]
    )
    assert [
        detector.classes[int(class_id)] for class_id in detector.detect(frame)[:, Field.CLASS]
    ] == ["cargo", "note"]


def test_uniform_frame_gives_no_target():
    assert len(make_detector("color").detect(Canvas(background=ORANGE).to_frame(3))) == 0


@pytest.mark.parametrize("sampled_colors", [[ORANGE], REDS, [(250, 250, 245)], [(5, 5, 5)]])
def test_estimated_hsv_range_detects_the_sampled_colour(sampled_colors):
    canvas = (
        Canvas(background=GRAY)
        .draw_disc(300, 300, 90, sampled_colors[0])
        .draw_disc(900, 300, 90, (20, 200, 40))
    )
    (target,) = make_detector(
        "color", **estimate_hsv_range(np.array(sampled_colors, np.uint8))
    ).detect(canvas.to_frame(3))
    assert target[Field.X] == pytest.approx(300, abs=2)


def test_hue_in_degrees_is_rejected_with_the_valid_range():
    with pytest.raises(WaldoError, match=r"hue.*0 to 180"):
        make_detector("color", hue=[200, 260])


@pytest.mark.parametrize(("name", "tilt_deg"), [("m30.png", -30), ("p30.png", 30)])
def test_a_rotated_strip_has_its_tilt(name, tilt_deg):
    detector = make_detector("color", hue=[0, 180], saturation=[0, 60], value=[150, 255])
    (target,) = detector.detect(read_case_frame(f"color-no-tilt/{name}"))
    assert target[Field.TILT_DEG] == pytest.approx(tilt_deg, abs=1.5)
    assert target[Field.WIDTH] > 2.5 * target[Field.HEIGHT]


@pytest.mark.parametrize("tilt_deg", [-44, -20, -5, 0, 7, 38])
@pytest.mark.parametrize("size", [(80, 300), (300, 80), (200, 200)])
def test_a_rectangle_gets_the_same_rotated_box_as_from_bar(size, tilt_deg):
    canvas = Canvas(background=GRAY).draw_bar(600, 400, *size, tilt_deg, ORANGE)
    (target,) = make_detector("color").detect(canvas.to_frame())
    assert target[BOX_COLUMNS] == pytest.approx([600, 400, *size], abs=7)
    assert target[Field.TILT_DEG] == pytest.approx(tilt_deg, abs=1.5)


def test_a_disc_has_no_tilt():
    frame = Canvas(background=GRAY).draw_disc(600, 400, 150, ORANGE).to_frame(3)
    assert make_detector("color").detect(frame)[:, Field.TILT_DEG].tolist() == [0]
