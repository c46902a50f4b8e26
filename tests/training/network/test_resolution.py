import numpy as np
import pytest
from PIL import Image

from pipeline.training.data.dataset import Example
from pipeline.training.network.resolution import select_long_side_px


@pytest.mark.parametrize(
    ("frame_width_px", "label_size_px", "expected_px"),
    [(1280, 200, 360), (1280, 32, 640), (640, 4, 640), (3840, 8, 1440), (160, 8, 360)],
)
def test_small_labels_raise_the_resolution(tmp_path, frame_width_px, label_size_px, expected_px):
    Image.new("L", (frame_width_px, frame_width_px // 2)).save(tmp_path / "a.jpg")
    fraction = label_size_px / frame_width_px
    example = Example(tmp_path / "a.jpg", np.array([[0, 0.5, 0.5, fraction, 2 * fraction]]))
    assert select_long_side_px([example]) == expected_px
