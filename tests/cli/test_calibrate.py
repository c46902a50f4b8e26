import json
import re
import tomllib

import numpy as np
import pytest
from PIL import Image

from pipeline.calibration.board import Board
from pipeline.calibration.board_detector import BoardDetector
from pipeline.geometry.calibration_files import read_calibration
from tests.support.commands import run_expecting_error, run_waldo
from tests.support.field_views import MOUNT
from tests.support.mount_drive import record_drive, write_mount_config


def test_board_prints_at_its_stated_size(tmp_path):
    message = run_waldo("calibrate", "board", "--out", tmp_path / "board.png").stderr
    square_mm = int(re.search(r"each (\d+) mm", message)[1])
    page = Image.open(tmp_path / "board.png")
    view = BoardDetector(Board()).detect_board(np.array(page.convert("L").reduce(6)))
    assert len(view.image_points) == 49
    sides_mm = np.ptp(view.image_points, axis=0) * 6 / page.info["dpi"][0] * 25.4 / 6
    assert sides_mm == pytest.approx([square_mm] * 2, abs=0.02)

    run_waldo("calibrate", "board", "--out", tmp_path / "board.pdf")
    media_box = re.search(
        rb"/MediaBox \[ 0 0 (\S+) (\S+) \]", (tmp_path / "board.pdf").read_bytes()
    )
    assert [float(points) / 72 * 25.4 for points in media_box.groups()] == pytest.approx([210, 279])
    assert "--overwrite" in run_expecting_error(
        "calibrate", "board", "--out", tmp_path / "board.pdf"
    )


def test_lens_writes_a_calibration_that_waldo_reads(data_directory, tmp_path):
    images = data_directory / "calibration" / "charuco-legacy-640"
    process = run_waldo("calibrate", "lens", images, "--out", tmp_path / "lens.json")
    assert "Uncertainty in degrees" in process.stderr
    lens = read_calibration(tmp_path / "lens.json")
    assert (lens.size, lens.fx) == ((640, 480), pytest.approx(686, rel=0.01))


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("untilted-charuco.mp4", ["--squares", "12x8"], "tilt the board by 30 degrees"),
        ("chessboard-640/img0.png", ["--board", "chessboard", "--squares", "12x12"], "not corners"),
        ("charuco-1280", ["--squares", "8"], "such as 8x8"),
    ],
)
def test_lens_refuses_with_the_cause(data_directory, tmp_path, name, options, expected):
    arguments = data_directory / "calibration" / name, "--out", tmp_path / "lens.json", *options
    assert expected in run_expecting_error("calibrate", "lens", *arguments)
    assert list(tmp_path.iterdir()) == []


def test_mount_is_fitted_from_a_rendered_drive(tmp_path):
    recording = record_drive(tmp_path / "drive.mcap", np.random.default_rng(0), 32)
    arguments = "calibrate", "mount", recording, "--config", write_mount_config(tmp_path)
    mount = json.loads(run_waldo(*arguments, "--json").stdout)
    tolerances = {"x_m": 0.02, "y_m": 0.02, "z_m": 0.01, "yaw_deg": 0.3}
    for key, expected in MOUNT.model_dump().items():
        assert mount[key] == pytest.approx(expected, abs=tolerances.get(key, 0.1)), key
    assert tomllib.loads(run_waldo(*arguments).stdout) == {"camera": {"mount": mount}}
