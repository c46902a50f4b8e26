import numpy as np
import pytest

from pipeline.messages.clusters import ClusterField
from pipeline.messages.field_map import EMPTY_MAP_STATE
from pipeline.messages.result import TrackerState
from pipeline.messages.robot_state import Pose2d, RobotState
from tests.support.match_simulation import CAMERAS, build_map_result, observe_pieces, simulate_match
from tests.support.piece_scenes import make_fuel_processor, read_case_frame

FACING_X, FACING_Y = Pose2d(1.0, 2.0, 0.0), Pose2d(1.0, 2.0, np.pi / 2)
PIECE = (4.0, 2.5)


class MapDriver:
    """Feeds exact detections of field positions to one map, at 20 frames a second."""

    def __init__(self):
        self.state, self.time_s = EMPTY_MAP_STATE, 1.0

    def observe(self, positions, pose=FACING_X, duration_s=0.1, camera=CAMERAS[0], **settings):
        processor = make_fuel_processor(camera, **settings)
        pixels, diameters, _, is_inside = observe_pieces(camera, positions, pose)
        for _ in range(round(duration_s * 20)):
            self.time_s += 0.05
            result, self.state = build_map_result(
                processor, pixels[is_inside], diameters[is_inside], self.state, pose, self.time_s
            )
        return result.field_map.pieces.round(2).tolist()


@pytest.fixture
def driver():
    driver = MapDriver()
    assert driver.observe([PIECE]) == [[*PIECE]]
    driver.time_s += 0.3  # Long enough for the robot to have turned or moved.
    return driver


def test_a_piece_stays_out_of_view_until_its_timeout(driver):
    assert driver.observe([], FACING_Y, duration_s=9) == [[*PIECE]]
    assert driver.observe([], FACING_Y, duration_s=1) == []


def test_a_piece_survives_a_missed_frame_and_goes_soon_after_it_is_taken(driver):
    assert driver.observe([], duration_s=0.1) == driver.observe([PIECE]) == [[*PIECE]]
    assert driver.observe([], duration_s=0.25) == []


def test_a_detection_in_one_frame_goes_with_the_next(driver):
    assert len(driver.observe([PIECE, (3, 1.5)], duration_s=0.05)) == 2
    assert driver.observe([PIECE], duration_s=0.05) == [[*PIECE]]


def test_a_second_camera_confirms_and_removes_the_same_piece(driver):
    backward = Pose2d(1.0, 2.0, np.pi)
    assert driver.observe([PIECE], backward, camera=CAMERAS[1]) == [[*PIECE]]
    assert driver.observe([], backward, 0.25, camera=CAMERAS[1]) == []


@pytest.mark.parametrize(
    "settings",
    [
        {"name": "cargo"},
        {"input": {"crop": [0, 0.6, 1, 1]}},
        {"input": {"ignore": [[0, 0, 1, 0.5]]}},
    ],
)
def test_a_pipeline_that_cannot_detect_a_piece_does_not_remove_it(driver, settings):
    assert driver.observe([], duration_s=1, **settings) == [[*PIECE]]


def test_a_piece_that_another_hides_stays(driver):
    assert driver.observe([(3.52, 2.41), PIECE]) == [[3.52, 2.41], [*PIECE]]
    assert len(driver.observe([(3.52, 2.41)], duration_s=1)) == 2


def test_a_piece_that_the_robot_drives_over_goes(driver):
    assert driver.observe([], Pose2d(3.9, 2.4, 0.0)) == []


def test_a_rolling_piece_leaves_no_trail(driver):
    for step in range(1, 20):
        pieces = driver.observe([(4.0, 2.5 - 0.08 * step)], duration_s=0.05)
        assert pieces == [pytest.approx((4.0, 2.5 - 0.08 * step), abs=0.1)]


def test_an_odometry_reset_clears_the_map(driver):
    assert driver.observe([], Pose2d(12.0, 6.0, 0.0)) == []


def test_a_far_pile_keeps_its_count_over_many_frames_and_out_of_view():
    processor, state = make_fuel_processor(), TrackerState()
    frame = read_case_frame("drawn-floor/pile_6m.jpg")
    for _ in range(5):
        result, state = processor.process_frame(frame, state, RobotState(FACING_Y))
    result, _ = build_map_result(processor, np.empty((0, 2)), 1, state.field_map, FACING_X, 1.0)
    (cluster,) = result.field_map.clusters
    assert cluster[:2] == pytest.approx((1, 8.5), abs=0.3)
    assert cluster[ClusterField.COUNT] == pytest.approx(60, rel=0.3)


def test_a_simulated_match_maps_each_piece_once_and_removes_taken_ones():
    score = simulate_match(duration_s=15)
    assert score.once_count > 0.95 * score.seen_count
    assert score.stray_count < 0.02 * score.seen_count
    assert len(score.removal_times_s) > 10
    assert max(score.removal_times_s) <= 0.3
