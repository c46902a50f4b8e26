from dataclasses import replace

import numpy as np

from pipeline.imaging.annotation import BEST_TARGET_COLOR, OTHER_TARGET_COLOR
from pipeline.sinks.stream.overlay import render_driver_image
from pipeline.targets import Field


def test_the_best_target_is_drawn_in_a_distinct_color(snapshot):
    pixels = np.array(render_driver_image(snapshot, 320))
    assert pixels.shape == (200, 320, 3)
    for index, target in enumerate(snapshot.result.targets):
        left = (target[Field.X] - target[Field.WIDTH] / 2) / 2
        edge = pixels[round(target[Field.Y] / 2), round(left) - 2 : round(left) + 3].tolist()
        assert list(OTHER_TARGET_COLOR if index else BEST_TARGET_COLOR) in edge
    assert pixels[100, 160].tolist() == [255, 255, 255]
    assert pixels[:20, :40].max() > 200


def test_an_undecodable_frame_renders_the_no_camera_image(snapshot):
    truncated = replace(snapshot.frame, data=snapshot.frame.data[:2000])
    assert render_driver_image(replace(snapshot, frame=truncated), 320) == render_driver_image(
        None, 320
    )
