"""Each key that determines the lens model or the image size is used or rejected, never ignored."""

import json
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import WaldoError
from pipeline.geometry.calibration_files import parse_calibration, read_calibration
from pipeline.geometry.intrinsics import CameraIntrinsics
from tests.conftest import CASES_DIRECTORY

LENS = {
    "camera_matrix": [[900, 0, 640], [0, 900, 360], [0, 0, 1]],
    "distortion": [-0.1, 0.05, 0, 0],
}
EXPECTED = CameraIntrinsics(
    fx=900, fy=900, cx=640, cy=360, distortion=(-0.1, 0.05, 0, 0, 0, 0, 0, 0), size=(1280, 720)
)
ROS_YAML = """image_width: 1280
image_height: 720
camera_name: narrow_stereo
camera_matrix: {rows: 3, cols: 3, data: [900, 0, 640, 0, 900, 360, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-1e-01, 5e-02, 0, 0, 0]}
"""


def parse_lens(**keys):
    return parse_calibration(json.dumps(LENS | keys).encode(), "lens.json")


@pytest.mark.parametrize(
    "name",
    [
        "calibdb-size/calibdb.json",
        "calibdb-size/control.json",
        "calibration-formats/opencv.yml",
        "calibration-formats/opencv.xml",
    ],
)
def test_each_format_gives_the_same_intrinsics(name):
    assert read_calibration(CASES_DIRECTORY / name) == EXPECTED
    data = (CASES_DIRECTORY / name).read_bytes()
    assert parse_calibration(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"), name) == EXPECTED


def test_ros_yaml_and_the_opencv_4_directive_are_read():
    assert parse_calibration(ROS_YAML.encode(), "ost.yaml") == EXPECTED
    assert parse_calibration(f"%YAML:1.0\n---\n{ROS_YAML}".encode(), "out.yml") == EXPECTED


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
@pytest.mark.parametrize("is_fisheye", [0, 1])
def test_output_of_opencv_file_storage_is_read_with_its_fisheye_flag(tmp_path, suffix, is_fisheye):
    path = tmp_path / f"camera{suffix}"
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write("calibration_time", "Fri Jan 8 09:00:00 2027")
    storage.write("board_width", 9)
    storage.write("square_size", 0.025)
    storage.write("fisheye_model", is_fisheye)
    storage.write("cameraResolution", np.array([1280.0, 720.0]))
    storage.write("cameraMatrix", np.array(LENS["camera_matrix"], float))
    storage.write("dist_coeffs", np.array(LENS["distortion"], float))
    storage.release()
    if is_fisheye:
        with pytest.raises(WaldoError, match="fisheye_model = 1"):
            read_calibration(path)
    else:
        assert read_calibration(path) == EXPECTED


@pytest.mark.parametrize(
    "keys",
    [
        {"img_size": [1280, 720]},
        {"Frame Size": "1280 x 720"},
        {"resolution": {"Width": 1280, "Height": 720}, "calobjectSize": {"width": 8, "height": 8}},
        {"image_shape": [720, 1280, 3]},
        {"RES_X": 1280, "RES_Y": 720},
        {"w": 1280, "h": 720, "size": [1280, 720], "model": "C920"},
    ],
)
def test_image_size_is_found_under_each_common_key(keys):
    assert parse_lens(**keys) == EXPECTED


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"fisheye": True}, "lens model"),
        ({"camera_model": "OPENCV_FISHEYE"}, "lens model"),
        ({"distortion_model": "kb4"}, "lens model"),
        ({"xi": 0.9}, "lens model"),
        ({"binning_x": 2}, "binning_x"),
        ({"roi": {"x_offset": 100}}, "roi"),
        ({"camera_matrix": [[900, 20, 640], [0, 900, 360], [0, 0, 1]]}, "skew"),
        ({"mtx": [[800, 0, 640], [0, 800, 360], [0, 0, 1]]}, "differ"),
        ({"width": 1280}, "width and height"),
        ({"img_size": [1280, 720], "width": 1280, "height": 800}, "different image sizes"),
        ({"capture_resolution": [1280, 720]}, "capture_resolution may be its image size"),
        ({"width": 640, "height": 360}, "principal point"),
    ],
)
def test_key_that_cannot_be_applied_is_rejected(keys, cause):
    with pytest.raises(WaldoError, match=rf"lens\.json.*{cause}"):
        parse_lens(**keys)


def test_calibration_scales_only_to_its_own_aspect_ratio():
    intrinsics = read_calibration(CASES_DIRECTORY / "calibdb-size/calibdb.json")
    assert intrinsics.scale_to_frame(640, 360).fx == 450
    with pytest.raises(WaldoError, match=r"\(1280x720\) differs"):
        intrinsics.scale_to_frame(1280, 800)


@pytest.mark.parametrize("cy", [345, 360, 380])
def test_calibration_without_a_size_is_not_applied_to_a_similar_size(cy):
    intrinsics = parse_lens(camera_matrix=[[900, 0, 655], [0, 900, cy], [0, 0, 1]])
    with pytest.raises(WaldoError, match="add the width and height"):
        intrinsics.scale_to_frame(1280, 800)
    if cy <= 360:
        assert intrinsics.scale_to_frame(1280, 720) == intrinsics


def test_photonvision_database_error_says_how_to_export(tmp_path):
    with closing(sqlite3.connect(tmp_path / "photon.sqlite")) as database:
        database.execute("create table cameras (unique_name, config_json)")
    with pytest.raises(WaldoError, match=r"PhotonVision's database.*Cameras tab.*export"):
        read_calibration(tmp_path / "photon.sqlite")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: &a [1, 1]\nmtx: [*a, *a]", "aliases"),
        ("a: " + "[" * 100_000, "nested too deeply"),
        ("<a>" * 50_000 + "</a>" * 50_000, "nested too deeply"),
        ("a: 1\n" * 300_000, "1 MB"),
        ("<opencv_storage>", "not valid XML"),
        ("a: [1", "not JSON, XML or YAML"),
    ],
    ids=range(6),
)
def test_malformed_or_oversized_text_is_rejected(text, cause):
    with pytest.raises(WaldoError, match=cause):
        parse_calibration(text.encode(), "lens")


@given(
    name=st.sampled_from(["opencv.yml", "opencv.xml"]), start=st.integers(0, 470), text=st.text()
)
def test_any_edit_of_a_file_is_parsed_or_rejected(name, start, text):
    data = (CASES_DIRECTORY / "calibration-formats" / name).read_bytes()
    try:
        intrinsics = parse_calibration(data[:start] + text.encode() + data[start + 3 :], name)
    except WaldoError:
        return
    assert intrinsics.fx > 0
