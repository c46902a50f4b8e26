"""Calibration: `python -m benchmarks.calibration [PART...]`, of rendered, real, mount and speed."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np

from benchmarks.timing import DATA_DIRECTORY, decode_gray, measure_command, print_table
from pipeline.calibration.board import Board
from pipeline.calibration.board_detector import BoardDetector
from pipeline.calibration.lens import calibrate_lens
from pipeline.calibration.lens_uncertainty import list_grid_pixels
from tests.support.board_renderer import (
    BoardCamera,
    compute_ray_errors_deg,
    get_camera_matrix,
    make_lens,
)
from tests.support.commands import run_waldo
from tests.support.field_views import MOUNT
from tests.support.mount_drive import record_drive, write_mount_config

REAL_SETS = {
    "charuco-1280": Board(),
    "charuco-legacy-640": Board(),
    "chessboard-640": Board("chessboard", 11, 11),
}


def detect_views(board, images):
    return [view for view in map(BoardDetector(board).detect_board, images) if view]


def evaluate_rendered_lens(fov_deg: int) -> tuple[object, ...]:
    camera = BoardCamera(make_lens(fov_deg))
    jpegs = camera.capture_sweep(40, np.random.default_rng(fov_deg))
    views = detect_views(Board(), (decode_gray(jpeg)[..., 0] for jpeg in jpegs))
    calibration = calibrate_lens(views, camera.size)
    seen_pixels = np.concatenate([view.image_points for view in views])
    seen_errors_deg, grid_errors_deg = (
        compute_ray_errors_deg(calibration.intrinsics, camera.lens, pixels)
        for pixels in (seen_pixels, list_grid_pixels(camera.size))
    )
    fraction = np.mean(grid_errors_deg < 2 * calibration.uncertainty_deg.ravel())
    median_deg = float(np.median(calibration.uncertainty_deg))
    return fov_deg, calibration.model_name, seen_errors_deg.max(), median_deg, f"{fraction:.0%}"


def compute_squared_errors(view, camera_matrix, distortion):
    _, *pose = cv2.solvePnP(view.board_points, view.image_points, camera_matrix, distortion)
    pixels, _ = cv2.projectPoints(view.board_points, *pose, camera_matrix, distortion)
    return np.sum((pixels.reshape(-1, 2) - view.image_points) ** 2, axis=1)


def evaluate_real_set(name: str) -> tuple[object, ...]:
    """Hold out each view in turn. Both methods get the same corners."""
    paths = sorted((DATA_DIRECTORY / "calibration" / name).iterdir())
    images = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]
    views, size = detect_views(REAL_SETS[name], images), images[0].shape[::-1]
    waldo_errors, opencv_errors = [], []
    for held_out in views:
        others = [view for view in views if view is not held_out]
        lens = calibrate_lens(others, size).intrinsics
        waldo_model = get_camera_matrix(lens), np.array(lens.distortion)
        waldo_errors.extend(compute_squared_errors(held_out, *waldo_model))
        points = [view.board_points for view in others], [view.image_points for view in others]
        opencv_model = cv2.calibrateCamera(*points, size, None, None)[1:3]
        opencv_errors.extend(compute_squared_errors(held_out, *opencv_model))
    errors_px = (f"{np.sqrt(np.mean(errors)):.4f}" for errors in (waldo_errors, opencv_errors))
    return name, *errors_px, float(np.median(calibrate_lens(views, size).uncertainty_deg))


def evaluate_mount(seed: int) -> tuple[object, ...]:
    """Return each key's error, starting 5 degrees and 0.1 m out."""
    with TemporaryDirectory() as directory:
        recording = record_drive(Path(directory, "drive.mcap"), np.random.default_rng(seed), 60)
        config = write_mount_config(Path(directory))
        process = run_waldo("calibrate", "mount", recording, "--config", config, "--json")
    mount = json.loads(process.stdout)
    return seed, *(f"{mount[key] - value:+.3f}" for key, value in MOUNT.model_dump().items())


def benchmark_speed() -> None:
    """Time the whole command on 900 frames of H.264, which show 150 poses."""
    with TemporaryDirectory() as directory:
        video_path = Path(directory, "board.mp4")
        with av.open(video_path, "w") as video:
            stream = video.add_stream("libx264", 30, {"preset": "veryfast"})
            stream.cctx.width, stream.cctx.height = 1280, 800
            for jpeg in BoardCamera(make_lens(70)).capture_sweep(150, np.random.default_rng(0)):
                for _ in range(6):
                    video.mux(
                        stream.encode(av.VideoFrame.from_ndarray(decode_gray(jpeg)[..., 0], "gray"))
                    )
            video.mux(stream.encode())
        arguments = "calibrate", "lens", video_path, "--out", Path(directory, "lens.json")
        print_table(("30 s of video, s", "MB"), [measure_command(*arguments)])


if __name__ == "__main__":
    parts = sys.argv[1:] or ("rendered", "real", "mount", "speed")
    if "rendered" in parts:
        header = ("fov", "model", "worst error where seen", "median uncertainty", "within twice it")
        print_table(header, map(evaluate_rendered_lens, (50, 70, 90, 110)))
    if "real" in parts:
        header = ("set", "held-out error, px", "OpenCV's", "median uncertainty, degrees")
        print_table(header, map(evaluate_real_set, REAL_SETS))
    if "mount" in parts:
        print_table(("seed", *MOUNT.model_dump()), map(evaluate_mount, range(1, 4)))
    if "speed" in parts:
        benchmark_speed()
