import numpy as np
import pytest

from pipeline.errors import WaldoError
from pipeline.targets import BOX_COLUMNS, CENTER_COLUMNS, SIZE_COLUMNS, Field
from tests.support.piece_scenes import read_case_frame
from tests.support.shapes import Canvas, find_nearest_target, make_detector


@pytest.mark.parametrize(
    ("width", "length", "settings"),
    [
        (24, 60, {}),
        (24, 300, {}),
        (12, 100, {}),
        (70, 300, {"polarity": "dark"}),
        (40, 300, {"polarity": "auto"}),
        (300, 700, {}),
        (8, 24, {"input": {"reduce": 1}}),
    ],
)
def test_bars_are_located_at_any_tilt_with_noise_and_light_falloff(width, length, settings):
    background, value = (200, 60) if settings.get("polarity") else (60, 200)
    for tilt in (0, 22, -44, 67, 90):
        frame = (
            Canvas(background=background)
            .draw_bar(633.3, 401.6, width, length, tilt, value)
            .to_frame(6, 0.5)
        )
        (target,) = make_detector("bar", **settings).detect(frame)
        assert np.hypot(target[Field.X] - 633.3, target[Field.Y] - 401.6) <= max(0.5, 0.02 * width)
        is_horizontal = abs(tilt) > 45
        assert target[SIZE_COLUMNS] == pytest.approx(
            [length, width] if is_horizontal else [width, length], rel=0.1
        )
        assert target[Field.TILT_DEG] == pytest.approx(tilt - 90 * is_horizontal, abs=1.5)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [200, 500, 1000]),
        ({"width_px": [40, 100]}, [500]),
        ({"length_px": [0, 200]}, [200]),
        ({"tilt_deg": -90, "tilt_tolerance_deg": 15}, [1000]),
        ({"tilt_deg": 30, "tilt_tolerance_deg": 5}, [500]),
        ({"polarity": "dark"}, []),
    ],
)
def test_width_length_tilt_and_polarity_filter_bars(settings, expected):
    canvas = (
        Canvas()
        .draw_bar(200, 400, 24, 150)
        .draw_bar(500, 400, 60, 300, 30)
        .draw_bar(1000, 400, 24, 300, 80)
    )
    assert (
        sorted(make_detector("bar", **settings).detect(canvas.to_frame(3))[:, Field.X].round())
        == expected
    )


def test_discs_squares_and_edges_are_not_bars():
    canvas = Canvas().draw_bar(1280, 400, 400, 2000).draw_bar(800, 600, 100, 100, 15)
    for index, size in enumerate((24, 40, 70, 120, 200)):
        canvas.draw_disc(60 + 170 * index, 200, size)
    assert len(make_detector("bar").detect(canvas.to_frame(3))) == 0


def test_a_bar_that_crosses_the_frame_is_one_target():
    (target,) = make_detector("bar").detect(Canvas().draw_bar(640.5, 400, 40, 2000).to_frame(3))
    assert target[BOX_COLUMNS] == pytest.approx([640.5, 399.5, 40, 800], rel=0.03)


def test_five_hundred_bars_are_all_located():
    centres = [(30 + 24.6 * column, 50 + 77.3 * row) for column in range(50) for row in range(10)]
    canvas = Canvas()
    for centre in centres:
        canvas.draw_bar(*centre, 10, 50)
    targets = make_detector("bar").detect(canvas.to_frame(3))
    assert len(targets) == 500
    assert (
        max(
            np.hypot(*(find_nearest_target(targets, *centre)[CENTER_COLUMNS] - centre))
            for centre in centres
        )
        < 1
    )


def test_reversed_range_is_rejected():
    with pytest.raises(WaldoError, match=r"width_px.*lower number first"):
        make_detector("bar", width_px=[50, 10])


def test_strips_with_one_end_hidden_are_bars():
    targets = make_detector("bar").detect(read_case_frame("clipped-tape/tape.png"))
    assert sorted(targets[:, Field.X]) == pytest.approx([113, 237], abs=3)
