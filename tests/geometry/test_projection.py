import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from pipeline.errors import WaldoError
from pipeline.geometry.intrinsics import CameraIntrinsics
from pipeline.geometry.projection import CameraModel
from pipeline.settings.camera import CameraSettings, Mount
from pipeline.targets import Field, make_targets

ANGLE_COLUMNS = [Field.YAW_LEFT_DEG, Field.PITCH_UP_DEG]
BARREL = CameraIntrinsics(
    fx=700, fy=705, cx=652, cy=391, size=(1280, 800),
    distortion=(-0.38, 0.17, 0.002, -0.001, -0.02, 0, 0, 0),
)  # fmt: skip
RATIONAL = BARREL.model_copy(update={"distortion": (0.9, 0.2, 0.001, 0.002, 0.01, 1.3, 0.45, 0.05)})


def locate_pixels(pixels, size=(1280, 800), intrinsics=None, height_m=0.0, **camera):
    targets = make_targets(*np.transpose(pixels), 10, 10, 1)
    settings = CameraSettings(name="front", source="0", **camera)
    CameraModel(settings, intrinsics, *size).locate_targets(targets, height_m)
    return targets


def project_rays(rays, intrinsics):
    """Project rays in the sensor's (forward, left, up) axes to pixels with OpenCV."""
    matrix = np.array(
        [[intrinsics.fx, 0, intrinsics.cx], [0, intrinsics.fy, intrinsics.cy], [0, 0, 1]]
    )
    points = np.column_stack([-rays[:, 1], -rays[:, 2], rays[:, 0]])
    distortion = np.array(intrinsics.distortion)
    pixels, _ = cv2.projectPoints(points, np.zeros(3), np.zeros(3), matrix, distortion)
    return pixels[:, 0]


def test_frame_edges_are_at_half_the_field_of_view():
    targets = locate_pixels([(-0.5, 399.5), (1279.5, 399.5), (639.5, -0.5)], fov_deg=90)
    assert targets[:, Field.YAW_LEFT_DEG] == pytest.approx([45, -45, 0])
    assert targets[2, Field.PITCH_UP_DEG] == pytest.approx(math.degrees(math.atan(400 / 640)))


@pytest.mark.parametrize("intrinsics", [BARREL, RATIONAL])
def test_angles_agree_with_opencv_through_a_distorted_lens(intrinsics):
    angles = np.random.default_rng(0).uniform((-50, -36), (50, 36), (500, 2))
    pixels = project_rays(np.column_stack([np.ones(500), np.tan(np.radians(angles))]), intrinsics)
    actual = locate_pixels(pixels, intrinsics=intrinsics)[:, ANGLE_COLUMNS]
    assert np.abs(actual - angles).max() < 1e-6


@given(
    yaw=st.floats(-180, 180),
    pitch=st.floats(-25, 10),
    roll=st.sampled_from([0, 90, 180, -90, 270]),
    tilt=st.floats(-20, 20),
    bearing=st.floats(-20, 20),
)
def test_target_at_four_metres_is_located_from_any_mount(yaw, pitch, roll, tilt, bearing):
    mount = Mount(x_m=0.3, y_m=-0.2, z_m=0.7, yaw_deg=yaw, pitch_up_deg=pitch, roll_deg=roll + tilt)
    heading = math.radians(yaw + bearing)
    piece = np.array([0.3 + 4 * math.cos(heading), -0.2 + 4 * math.sin(heading), 0.075])
    pose = Rotation.from_euler("ZYX", [yaw, -pitch, mount.roll_deg], degrees=True)
    x, y = project_rays(pose.inv().apply([piece - (0.3, -0.2, 0.7)]), BARREL)[0]
    size = (1280, 800)
    for _ in range(roll // 90 % 4):
        x, y, size = size[1] - 1 - y, x, size[::-1]
    actual = locate_pixels([(x, y)], size, BARREL, 0.075, mount=mount)[0]
    assert actual[[Field.X_M, Field.Y_M]] == pytest.approx(piece[:2], abs=1e-6)


def test_ray_that_misses_the_target_plane_gives_no_position():
    above_and_below = [(640, 100), (640, 700)]
    floor = locate_pixels(above_and_below, fov_deg=70, mount=Mount(z_m=0.5))
    high_goal = locate_pixels(above_and_below, fov_deg=70, height_m=2, mount=Mount(z_m=0.5))
    assert np.isnan(floor[:, Field.X_M]).tolist() == [True, False]
    assert np.isnan(high_goal[:, Field.X_M]).tolist() == [False, True]


def test_without_a_mount_there_is_no_position():
    assert np.isnan(locate_pixels([(640, 100)], fov_deg=70, height_m=2)[0, Field.X_M])


def test_scaled_resolution_gives_the_same_angles():
    full = locate_pixels([(200.5, 100.5)], intrinsics=BARREL)
    half = locate_pixels([(100, 50)], (640, 400), BARREL)
    assert half[0, ANGLE_COLUMNS] == pytest.approx(full[0, ANGLE_COLUMNS])


def test_calibration_with_another_aspect_ratio_is_rejected():
    with pytest.raises(WaldoError, match=r"\(1280x800\) differs from the frame's \(640x480\)"):
        locate_pixels([(1, 1)], (640, 480), BARREL)


def test_pixel_where_distortion_is_not_invertible_has_no_angle():
    non_invertible = CameraIntrinsics(
        fx=500, fy=500, cx=640, cy=400, distortion=(-0.4, 0, 0, 0, 0, 0, 0, 0)
    )
    assert np.isnan(locate_pixels([(0, 0)], intrinsics=non_invertible)[0, Field.YAW_LEFT_DEG])
