import numpy as np
import pytest

from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.targets import CENTER_COLUMNS
from tests.support.shapes import Canvas, make_detector


@pytest.mark.parametrize("noise", [0, 5])
def test_blur_gives_one_target_at_the_centre_of_each_plateau(noise):
    frame = Canvas().draw_disc(300, 300, 120, 160).draw_disc(900.5, 500, 60, 240).to_frame(noise)
    targets = make_detector("kernel").detect(frame)
    assert targets[:, CENTER_COLUMNS].ravel() == pytest.approx([900.5, 500, 300, 300], abs=2.5)


def test_sharpen_locates_a_spot_with_subpixel_accuracy():
    (target,) = make_detector("kernel", preset="sharpen").detect(
        Canvas().draw_disc(401.5, 301.5, 7).to_frame()
    )
    assert target[CENTER_COLUMNS] == pytest.approx([401.5, 301.5], abs=0.5)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"preset": "sobel_x"}, (59.5, 49.5)),
        ({"preset": "sobel_x", "operation": "convolve"}, (99.5, 49.5)),
        ({"preset": "sobel_y"}, (79.5, 29.5)),
        ({"weights": [[-1, 1]]}, (59.5, 49.5)),
        ({"weights": [[0.001], [-0.001]]}, (79.5, 69.5)),
    ],
)
def test_weights_and_operation_select_the_edge_of_a_rectangle(settings, expected):
    pixels = np.zeros((120, 160), np.uint8)
    pixels[30:70, 60:100] = 200
    (target,) = make_detector("kernel", **settings).detect(Frame.from_pixels(pixels))
    assert target[CENTER_COLUMNS] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"weights": [[1, 2], [3]]}, "same length"),
        ({"weights": [[0, 0]]}, "all zero"),
        ({"weights": [[1] * 32]}, "at most 31"),
        ({"weights": [[1]], "model": "a.json"}, "remove one"),
        ({"threshold": 0.5}, "min_contrast"),
    ],
)
def test_invalid_settings_are_rejected_with_the_cause(settings, cause):
    with pytest.raises(WaldoError, match=cause):
        make_detector("kernel", **settings)
