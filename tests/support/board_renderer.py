"""Calibration boards seen through a known lens."""

import math

import cv2
import numpy as np

from pipeline.calibration.board import Board
from pipeline.calibration.board_image import draw_board
from pipeline.geometry.intrinsics import CameraIntrinsics
from tests.support.tag_renderer import Degradation, capture_image

_SQUARE_PX = 48


def make_lens(fov_deg, size=(1280, 800)):
    """Return a lens whose barrel distortion grows with its horizontal field of view."""
    strength = (fov_deg / 110) ** 2
    k1, k2, k3, k4 = 0.05 - 0.1 * strength, 0.002, 0.0, 0.25 * strength
    edge = math.tan(math.radians(fov_deg) / 2)
    focal_px = size[0] / 2 / (edge * (1 + k1 * edge**2 + k2 * edge**4) / (1 + k4 * edge**2))
    return CameraIntrinsics(
        fx=focal_px,
        fy=focal_px * 1.001,
        cx=size[0] * 0.507,
        cy=size[1] * 0.49,
        distortion=(k1, k2, 0.0006, -0.0004, k3, k4, 0, 0),
        size=size,
    )


def get_camera_matrix(lens):
    return np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])


def compute_rays(lens, pixels):
    """Return (n, 3) rays with z = 1, by OpenCV's iteration, which is independent of Waldo's."""
    criteria = (cv2.TERM_CRITERIA_COUNT, 100, 0)
    arguments = np.float64(pixels)[:, None], get_camera_matrix(lens), np.array(lens.distortion)
    if hasattr(cv2, "undistortPointsIter"):  # OpenCV 4, on macOS.
        points = cv2.undistortPointsIter(*arguments, None, None, criteria)
    else:
        points = cv2.undistortPoints(*arguments, criteria=criteria)
    return np.column_stack([points.reshape(-1, 2), np.ones(len(pixels))])


def compute_ray_errors_deg(lens, true_lens, pixels):
    rays, true_rays = compute_rays(lens, pixels), compute_rays(true_lens, pixels)
    sines = np.linalg.norm(np.cross(rays, true_rays), axis=1)
    return np.degrees(np.arctan2(sines, np.sum(rays * true_rays, axis=1)))


class BoardCamera:
    """Renders at twice the resolution, and averages."""

    def __init__(self, lens, board=Board()):  # noqa: B008
        self.lens, self.size = lens, tuple(map(int, lens.size))
        texture = draw_board(board, _SQUARE_PX).astype(np.float32) * 0.8 + 20
        self._texture = np.pad(texture, _SQUARE_PX // 2, constant_values=224)
        self._side = max(board.column_count, board.row_count)
        # Rays are smooth, so they are solved on a coarse grid and interpolated.
        xs, ys = np.meshgrid(*(np.arange(-2.5, side + 4, 4) for side in self.size))
        rays = compute_rays(lens, np.column_stack([xs.ravel(), ys.ravel()]))
        coarse = rays.reshape(*xs.shape, 3).astype(np.float32)
        self._rays = cv2.resize(coarse, None, fx=8, fy=8)[8:-8, 8:-8].copy()

    def capture_board(self, center, size_fraction, tilt_deg, rng, defocus_px=0.8):
        """Return a JPEG of the board.

        `center` and `size_fraction` are fractions of the image. `tilt_deg` is the rotation about
        the image's x and y axes, and in its plane, from facing the camera.
        """
        (ray,) = compute_rays(self.lens, np.array([center]) * self.size)
        distance = self._side * self.lens.fx / (size_fraction * self.size[1])
        facing = np.cross([0, 0, 1], ray / np.linalg.norm(ray))
        rotation = cv2.Rodrigues(facing)[0] @ cv2.Rodrigues(np.radians(tilt_deg))[0]
        translation = ray / np.linalg.norm(ray) * distance
        to_board = np.linalg.inv(np.column_stack([rotation[:, 0], rotation[:, 1], translation]))
        middle_y, middle_x = (np.array(self._texture.shape) - 1) / 2
        to_texture = np.array([[_SQUARE_PX, 0, middle_x], [0, _SQUARE_PX, middle_y], [0, 0, 1]])
        xs, ys, depths = cv2.split(cv2.transform(self._rays, to_texture @ to_board))
        depths = np.maximum(depths, 1e-9)
        image = cv2.remap(self._texture, xs / depths, ys / depths, cv2.INTER_LINEAR, borderValue=90)
        image = cv2.resize(image, self.size, interpolation=cv2.INTER_AREA)
        return capture_image(image, Degradation(defocus_px, gamma=1.5), rng)

    def capture_sweep(self, view_count, rng, max_tilt_deg=35):
        """Yield JPEGs of a board that a student moves smoothly over the whole image."""
        phases = rng.uniform(0, math.tau, 6)
        for time in np.linspace(0, math.tau, view_count, endpoint=False):
            x, y, size, *tilt = np.sin(np.array([3, 5, 2, 7, 4, 1]) * time + phases)
            tilt_deg = np.multiply(tilt, [max_tilt_deg, max_tilt_deg, 20])
            yield self.capture_board(
                (0.5 + 0.4 * x, 0.5 + 0.33 * y), 0.6 + 0.12 * size, tilt_deg, rng
            )
