import numpy as np
import pytest

from pipeline.targets import SIZE_COLUMNS, Field
from tests.support.shapes import Canvas, make_detector


@pytest.mark.parametrize("kernel", ["sobel", "prewitt"])
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [(490.3, 400), (790.3, 400)]),
        ({"sign": "rising"}, [(490.3, 400)]),
        ({"sign": "falling"}, [(790.3, 400)]),
        ({"direction": "horizontal", "sign": "falling"}, [(640.3, 600)]),
        ({"direction": "both", "sign": "rising"}, [(490.3, 400), (640.3, 200)]),
    ],
)
def test_each_side_of_a_box_is_one_target(kernel, settings, expected):
    frame = Canvas().draw_bar(640.3, 400, 300, 400).to_frame(noise=6, light_falloff=0.4)
    targets = make_detector("edge", kernel=kernel, **settings).detect(frame)
    assert len(targets) == len(expected)
    for target, (x, y) in zip(targets[np.argsort(targets[:, Field.X])], expected, strict=True):
        is_vertical = target[Field.HEIGHT] > target[Field.WIDTH]
        assert target[Field.X] == pytest.approx(x, abs=0.5 if is_vertical else 4)
        assert target[Field.Y] == pytest.approx(y, abs=4 if is_vertical else 0.5)
        assert target[SIZE_COLUMNS].max() == pytest.approx(400 if is_vertical else 300, rel=0.05)


@pytest.mark.parametrize("tilt", [-30, 10, 44, 46])
def test_a_tilted_edge_is_one_target_with_its_tilt(tilt):
    frame = Canvas().draw_bar(640, 400, 100, 2000, tilt).to_frame(3)
    targets = make_detector("edge", direction="both").detect(frame)
    assert targets[:, Field.TILT_DEG] == pytest.approx([tilt - 90 * (tilt > 45)] * 2, abs=0.5)


def test_a_curved_edge_is_reported_on_the_edge():
    targets = make_detector("edge").detect(Canvas().draw_disc(640, 400, 400).to_frame(3))
    assert np.hypot(targets[:, Field.X] - 640, targets[:, Field.Y] - 400) == pytest.approx(
        [200, 200], abs=1
    )


def test_stronger_edge_is_ranked_first():
    frame = (
        Canvas().draw_bar(300, 400, 100, 2000, value=110).draw_bar(900, 400, 100, 2000).to_frame()
    )
    assert make_detector("edge", sign="rising").detect(frame)[:, Field.X] == pytest.approx(
        [850, 250], abs=0.5
    )
