import json

import pytest
from hypothesis import given

from pipeline.errors import WaldoError
from pipeline.geometry.calibration_files import parse_calibration, read_calibration
from tests.support.fuzzing import json_values

MATRIX = [[900.0, 0, 640.5], [0, 905.0, 400.25], [0, 0, 1]]
FLAT_MATRIX = [value for row in MATRIX for value in row]
DISTORTION = [0.1, -0.2, 0.001, 0.002, 0.05]
PHOTONVISION_EXPORT = {
    "resolution": {"width": 1280.0, "height": 800.0},
    "cameraIntrinsics": {"rows": 3, "cols": 3, "type": 6, "data": FLAT_MATRIX},
    "distCoeffs": {"rows": 1, "cols": 8, "type": 6, "data": [*DISTORTION, 0, 0, 0]},
    "observations": [{"snapshotName": "img0.png"}],
    "lensmodel": "LENSMODEL_OPENCV",
}


def write_and_read_calibration(directory, document):
    path = directory / "lens.json"
    path.write_text(json.dumps(document, indent=1), encoding="utf-8-sig", newline="\r\n")
    return read_calibration(path)


@pytest.mark.parametrize(
    "document",
    [
        PHOTONVISION_EXPORT,
        {"camera_matrix": MATRIX, "distortion": [DISTORTION], "width": 1280, "height": 800},
        {"camera_matrix": MATRIX, "dist_coeffs": DISTORTION, "image_size": [1280, 800]},
        {"mtx": FLAT_MATRIX, "dist": DISTORTION, "image_width": 1280, "image_height": 800},
    ],
)
def test_common_formats_give_the_same_intrinsics(tmp_path, document):
    intrinsics = write_and_read_calibration(tmp_path, document)
    assert (intrinsics.fx, intrinsics.fy, intrinsics.cx, intrinsics.cy) == (900, 905, 640.5, 400.25)
    assert (intrinsics.distortion, intrinsics.size) == ((*DISTORTION, 0, 0, 0), (1280, 800))


def test_calibration_without_a_size_requires_a_central_principal_point(tmp_path):
    intrinsics = write_and_read_calibration(
        tmp_path, {"camera_matrix": MATRIX, "distortion": DISTORTION}
    )
    assert intrinsics.scale_to_frame(1280, 800) == intrinsics
    with pytest.raises(WaldoError, match="add the width and height"):
        intrinsics.scale_to_frame(640, 400)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([], "should be an object"),
        ({"distortion": DISTORTION}, "no camera_matrix"),
        ({"camera_matrix": MATRIX}, "no distortion"),
        ({"camera_matrix": list(zip(*MATRIX, strict=True)), "distortion": DISTORTION}, "should be"),
        ({"camera_matrix": MATRIX, "distortion": DISTORTION[:3]}, "3 distortion coefficients"),
        ({"camera_matrix": [0, *FLAT_MATRIX[1:]], "distortion": DISTORTION}, "fx"),
        (PHOTONVISION_EXPORT | {"lensmodel": "LENSMODEL_STEREOGRAPHIC"}, "lens model"),
    ],
)
def test_invalid_calibration_error_names_the_file_and_the_cause(tmp_path, document, cause):
    with pytest.raises(WaldoError, match=rf"lens\.json.*{cause}"):
        write_and_read_calibration(tmp_path, document)


@given(resolution=json_values, matrix=json_values, distortion=json_values)
def test_any_json_is_parsed_or_rejected(tmp_path, resolution, matrix, distortion):
    for change in (
        {"resolution": resolution},
        {"cameraIntrinsics": matrix},
        {"distCoeffs": distortion},
    ):
        try:
            intrinsics = write_and_read_calibration(tmp_path, PHOTONVISION_EXPORT | change)
        except WaldoError:
            continue
        assert intrinsics.fx == 900


def test_calibration_is_parsed_from_bytes_and_errors_name_the_source():
    assert parse_calibration(json.dumps(PHOTONVISION_EXPORT).encode(), "upload.json").fx == 900
    with pytest.raises(WaldoError, match=r"^upload\.json is not UTF-8"):
        parse_calibration("{}".encode("utf-16"), "upload.json")
