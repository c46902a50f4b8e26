"""Poses from the real photos that have a known answer, for tests and benchmarks."""

import math
import re

import numpy as np
import robotpy_apriltag
import yaml
from PIL import Image

from pipeline.geometry.calibration_files import read_calibration
from pipeline.geometry.intrinsics import CameraIntrinsics
from pipeline.imaging.frame import Frame
from pipeline.messages.result import TrackerState
from pipeline.settings.camera import Mount
from tests.support.field_views import WPILIB_TO_OPENCV, make_tag_processor
from tests.support.tag_library import create_library_detector

TAPED_COORDINATES_M = {"Amp_85in": (1, 6.05), "SpeakerCenter_143in": (0, 12.03)}
"""For two photos of the 2024 field: an axis, and the camera's roughly taped coordinate on it."""


def solve_field_photos(data_directory):
    """Return each 2024 photo's robot pose, by name. The robot's origin is below the camera."""
    directory = data_directory / "tags" / "field-2024"
    calibration = read_calibration(directory / "lifecam.json")
    processor = make_tag_processor(Mount(z_m=0.75, pitch_up_deg=16), calibration, "2024-crescendo")
    return {
        path.stem: _localize(processor, Frame.from_jpeg(path.read_bytes())).robot_pose
        for path in sorted(directory.glob("*.jpg"))
    }


def measure_known_angle_errors(data_directory):
    """Return Waldo's and the library's absolute errors, in degrees, on a tag at known angles."""
    directory = data_directory / "tags" / "duckietown"
    info = yaml.safe_load((directory / "test_info.yaml").read_text())["rotation_test"]
    fx, _, cx, _, fy, cy, *_ = info["K"]
    calibration = CameraIntrinsics(fx=fx, fy=fy, cx=cx, cy=cy)
    processor = make_tag_processor(None, calibration, None, tag_size_m=info["tag_size"])
    estimator_class = robotpy_apriltag.AprilTagPoseEstimator
    # The library puts the top left pixel's centre at (0.5, 0.5).
    estimator = estimator_class(
        estimator_class.Config(info["tag_size"], fx, fy, cx + 0.5, cy + 0.5)
    )
    library, errors_deg = create_library_detector(1), []
    for name in info["files"]:
        pixels = np.array(Image.open(directory / name).convert("L"))
        camera_to_tag = _localize(processor, Frame.from_pixels(pixels)).tag_poses.camera_to_tag
        rotation = estimator.estimate(library.detect(pixels)[0]).rotation().toMatrix()
        inward_normals = (WPILIB_TO_OPENCV @ -camera_to_tag[0, 0, :3, 0], rotation[:, 2])
        expected_deg = int(re.search(r"-?\d+", name)[0])
        angles_deg = [math.degrees(math.atan2(-x, z)) for x, _, z in inward_normals]
        errors_deg.append([abs(angle_deg - expected_deg) for angle_deg in angles_deg])
    return np.transpose(errors_deg)


def _localize(processor, frame):
    return processor.process_frame(frame, TrackerState())[0].localization
