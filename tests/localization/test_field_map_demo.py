"""The demo's ball pipeline and field map, on rendered frames with the true odometry."""

import numpy as np
import pytest

from pipeline.imaging.frame import Frame
from pipeline.imaging.jpeg import encode_jpeg
from pipeline.messages.clusters import ClusterField
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import TrackerState
from pipeline.messages.robot_state import RobotState
from pipeline.processor.frame_processor import Processor
from pipeline.settings.camera import CameraSettings
from pipeline.sources.field_scene import MOUNT, FieldScene, compute_robot_pose
from tests.support.shapes import make_detector

FPS = 30
PILE_CENTER_M, PILE_BALL_COUNT = (6.1, 3.8), 6


@pytest.fixture(scope="module")
def results():
    """Return the results of 2 s in which a pile leaves the view across its bottom border."""
    scene, state, results = FieldScene(), TrackerState(), []
    camera = CameraSettings(name="demo", source="demo", fov_deg=70, mount=MOUNT)
    target = {"size_m": 0.15, "height_m": 0.075}
    pipeline = make_detector("blob", input={"channel": "yellow"}, target=target).settings
    processor = Processor(PipelineSpec(camera, pipeline))
    for time_s in np.arange(410, 470) / FPS:
        pose = compute_robot_pose(time_s)
        frame = Frame.from_jpeg(encode_jpeg(scene.render_pixels(pose), 85), round(time_s * 1e6))
        result, state = processor.process_frame(frame, state, RobotState(pose))
        results.append(result)
    return results


def test_a_pile_that_leaves_the_view_keeps_its_count(results):
    for result in results:
        clusters = result.field_map.clusters
        (pile,) = clusters[np.linalg.norm(clusters[:, :2] - PILE_CENTER_M, axis=1) < 0.8]
        assert pile[ClusterField.COUNT] == pytest.approx(PILE_BALL_COUNT, abs=1)


def test_no_ball_of_a_pile_is_detected_twice(results):
    # The view contains the pile and one single ball.
    assert max(len(result.targets) for result in results) == PILE_BALL_COUNT + 1
