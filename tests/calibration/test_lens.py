from dataclasses import replace

import cv2
import numpy as np
import pytest

from pipeline.calibration.board import Board
from pipeline.calibration.board_detector import BoardDetector
from pipeline.calibration.coverage import estimate_tilt
from pipeline.calibration.lens import UndeterminedLensError, calibrate_lens
from pipeline.calibration.lens_uncertainty import list_grid_pixels
from pipeline.imaging.frame import Frame
from tests.support.board_renderer import BoardCamera, compute_ray_errors_deg, make_lens


@pytest.fixture(scope="module")
def camera():
    return BoardCamera(make_lens(90, (800, 500)))


def detect_views(jpegs, board=Board()):  # noqa: B008
    views = map(BoardDetector(board).detect_frame, map(Frame.from_jpeg, jpegs))
    return [view for view in views if view]


@pytest.fixture(scope="module")
def views(camera):
    return detect_views(camera.capture_sweep(24, np.random.default_rng(0)))


def compute_max_error_deg(calibration, camera, views):
    pixels = np.concatenate([view.image_points for view in views])
    return compute_ray_errors_deg(calibration.intrinsics, camera.lens, pixels).max()


def test_rays_match_the_true_lens_within_the_reported_uncertainty(camera, views):
    calibration = calibrate_lens(views, camera.size)
    assert compute_max_error_deg(calibration, camera, views) < 0.1
    pixels = list_grid_pixels(camera.size)
    errors_deg = compute_ray_errors_deg(calibration.intrinsics, camera.lens, pixels)
    assert np.mean(errors_deg < 2 * calibration.uncertainty_deg.ravel()) >= 0.9
    assert np.median(calibration.uncertainty_deg) < 0.1


def test_misplaced_corners_and_a_warped_view_are_dropped(camera, views):
    shifted = views[3].image_points.copy()
    shifted[5] += 6
    warped = views[8].image_points + 3 * np.sin(views[8].board_points[:, :2])
    corrupted = [*views]
    corrupted[3] = replace(views[3], image_points=shifted)
    corrupted[8] = replace(views[8], image_points=warped)
    calibration = calibrate_lens(corrupted, camera.size)
    assert calibration.view_count < calibrate_lens(views, camera.size).view_count
    assert compute_max_error_deg(calibration, camera, views) < 0.1


def test_untilted_or_repeated_views_are_refused_with_instructions(camera, views):
    rng = np.random.default_rng(1)
    centers = rng.uniform(0.47, 0.53, (9, 2))
    jpegs = [camera.capture_board(center, 0.7, (2, -2, 5), rng) for center in centers]
    with pytest.raises(UndeterminedLensError, match=r"tilted by at most.*left edge nearer"):
        calibrate_lens(detect_views(jpegs), camera.size)
    with pytest.raises(UndeterminedLensError, match="only 3 are sharp and distinct"):
        calibrate_lens(views[:3] * 10, camera.size)


@pytest.mark.parametrize(
    ("rotation_deg", "expected_signs"), [((0, 30, 0), [1, 0]), ((30, 0, 0), [0, -1])]
)
def test_tilt_is_positive_with_the_right_or_bottom_edge_nearer(
    camera, rotation_deg, expected_signs
):
    # In OpenCV's axes, a positive rotation about y brings +x nearer, and about x takes +y away.
    jpeg = camera.capture_board((0.5, 0.5), 0.6, rotation_deg, np.random.default_rng(0))
    tilt_deg = estimate_tilt(detect_views([jpeg])[0], camera.size)
    assert np.sign(np.trunc(np.divide(tilt_deg, 20))).tolist() == expected_signs


@pytest.mark.parametrize(
    ("name", "board", "expected_focal_px"),
    [
        ("charuco-1280", Board(), 1128),
        ("charuco-legacy-640", Board(), 686),
        ("chessboard-640", Board("chessboard", 11, 11), 708),
    ],
)
def test_real_boards_give_the_focal_length_that_opencv_finds(
    data_directory, name, board, expected_focal_px
):
    paths = sorted((data_directory / "calibration" / name).iterdir())
    images = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]
    views = list(map(BoardDetector(board).detect_board, images))
    calibration = calibrate_lens(views, images[0].shape[::-1])
    assert calibration.intrinsics.fx == pytest.approx(expected_focal_px, rel=0.01)
    assert calibration.held_out_error_px < 0.4
