"""Zhang's lens calibration, with outlier rejection and a cross-validated distortion model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.calibration.board_detector import MIN_CORNER_COUNT, BoardView
from pipeline.calibration.robust_regression import Float64Array
from pipeline.geometry.intrinsics import CameraIntrinsics

_FOLD_COUNT = 4
# Held-out errors are noisy, so another model must beat the standard one by this factor.
_MIN_IMPROVEMENT = 0.97
_OUTLIER_RATIO = 4.5
"""Of a corner's error to the median. For Gaussian noise, one corner in a million exceeds it."""
_MIN_OUTLIER_PX = 0.3
_VIEW_OUTLIER_RATIO = 3.0
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 60, 1e-9)


@dataclass(frozen=True, slots=True)
class DistortionModel:
    name: str
    flags: int
    coefficient_indices: tuple[int, ...]
    """The free ones among k1, k2, p1, p2, k3, k4, k5 and k6."""


DISTORTION_MODELS = (
    DistortionModel("k1 k2", cv2.CALIB_FIX_K3 | cv2.CALIB_ZERO_TANGENT_DIST, (0, 1)),
    DistortionModel("k1 k2 p1 p2", cv2.CALIB_FIX_K3, (0, 1, 2, 3)),
    DistortionModel("k1 k2 p1 p2 k3", 0, (0, 1, 2, 3, 4)),
    DistortionModel("rational", cv2.CALIB_RATIONAL_MODEL, tuple(range(8))),
)
STANDARD_MODEL = DISTORTION_MODELS[2]


@dataclass(frozen=True, slots=True)
class LensFit:
    model: DistortionModel
    size: tuple[int, int]
    camera_matrix: Float64Array
    distortion: Float64Array
    """(8,) in OpenCV's order."""
    views: Sequence[BoardView]
    poses: Float64Array
    """(view_count, 6): each board's rotation vector and translation in OpenCV's camera frame."""

    def to_intrinsics(self) -> CameraIntrinsics:
        (fx, _, cx), (_, fy, cy), _ = self.camera_matrix.tolist()
        distortion = tuple(self.distortion.tolist())
        return CameraIntrinsics(fx=fx, fy=fy, cx=cx, cy=cy, distortion=distortion, size=self.size)

    def project_points(
        self, points: NDArray[np.floating], pose: Float64Array
    ) -> tuple[Float64Array, Float64Array]:
        """Return (n, 2) pixels, and their (2n, 18) derivatives by pose, fx, fy, cx, cy and k."""
        pixels, jacobian = cv2.projectPoints(
            points.astype(np.float64), pose[:3], pose[3:], self.camera_matrix, self.distortion
        )
        return np.asarray(pixels, np.float64).reshape(-1, 2), np.asarray(jacobian, np.float64)

    def compute_errors(self, view: BoardView, pose: Float64Array | None = None) -> Float64Array:
        """Return each corner's reprojection error in pixels. Without `pose`, it is fitted."""
        if pose is None:
            _, rotation, translation = cv2.solvePnP(
                view.board_points, view.image_points, self.camera_matrix, self.distortion
            )
            pose = np.concatenate([rotation, translation], axis=None)
        offsets = self.project_points(view.board_points, pose)[0] - view.image_points
        return np.hypot(offsets[:, 0], offsets[:, 1])


def fit_lens(
    views: Sequence[BoardView],
    size: tuple[int, int],
    model: DistortionModel,
    initial: LensFit | None = None,
) -> LensFit:
    """Minimize the reprojection error. Raises `cv2.error` if the views are degenerate."""
    flags, camera_matrix, distortion = model.flags | cv2.CALIB_USE_LU, np.eye(3), np.zeros(8)
    if initial:
        flags |= cv2.CALIB_USE_INTRINSIC_GUESS
        camera_matrix = initial.camera_matrix.copy()
        if set(initial.model.coefficient_indices) <= set(model.coefficient_indices):
            distortion = initial.distortion.copy()
    _, matrix, coefficients, rotations, translations = cv2.calibrateCamera(
        [view.board_points for view in views],
        [view.image_points for view in views],
        size,
        camera_matrix,
        distortion,
        flags=flags,
        criteria=_CRITERIA,
    )
    poses = np.hstack([np.reshape(vectors, (-1, 3)) for vectors in (rotations, translations)])
    padded = np.concatenate([coefficients, np.zeros(8)], axis=None, dtype=np.float64)[:8]
    return LensFit(model, size, matrix.astype(np.float64), padded, views, poses.astype(np.float64))


def remove_outliers(fit: LensFit) -> list[BoardView]:
    """Return the views without misplaced corners, and without the views that fit far worse."""
    errors = [fit.compute_errors(*pair) for pair in zip(fit.views, fit.poses, strict=True)]
    median_px = float(np.median(np.concatenate(errors)))
    inlier_views = []
    for view, view_errors in zip(fit.views, errors, strict=True):
        view_median_px = float(np.median(view_errors))
        limit_px = max(_OUTLIER_RATIO * max(median_px, view_median_px), _MIN_OUTLIER_PX)
        is_inlier = view_errors < limit_px
        is_consistent = view_median_px < max(_VIEW_OUTLIER_RATIO * median_px, _MIN_OUTLIER_PX)
        if is_consistent and is_inlier.sum() >= MIN_CORNER_COUNT:
            board_points, image_points = view.board_points[is_inlier], view.image_points[is_inlier]
            inlier_views.append(replace(view, board_points=board_points, image_points=image_points))
    return inlier_views


def compute_held_out_error(fit: LensFit) -> float:
    """Return the RMS reprojection error in pixels, by k-fold cross-validation over the views."""
    errors = []
    for fold in range(_FOLD_COUNT):
        training_views = [view for i, view in enumerate(fit.views) if i % _FOLD_COUNT != fold]
        fold_fit = fit_lens(training_views, fit.size, fit.model, fit)
        errors += [fold_fit.compute_errors(view) for view in fit.views[fold::_FOLD_COUNT]]
    return float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))


def select_model(fits: Sequence[LensFit]) -> tuple[LensFit, float]:
    """Return the fit with the lowest held-out error, and that error."""
    return min(
        ((fit, compute_held_out_error(fit)) for fit in fits),
        key=lambda pair: pair[1] * (_MIN_IMPROVEMENT if pair[0].model is STANDARD_MODEL else 1),
    )
