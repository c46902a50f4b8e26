"""How far a fitted lens's rays may be from the true ones, across the image."""

import numpy as np

from pipeline.calibration.lens_fit import LensFit
from pipeline.calibration.robust_regression import Float64Array
from pipeline.geometry.projection import undistort_point

GRID_SHAPE = (9, 12)
"""The rows and columns of cells at whose centres the uncertainty is given."""


def list_grid_pixels(size: tuple[int, int]) -> Float64Array:
    """Return the (cell_count, 2) centres of the grid's cells, by rows."""
    rows, columns = np.indices(GRID_SHAPE).reshape(2, -1) + 0.5
    return np.asarray(np.column_stack([columns, rows]) / GRID_SHAPE[::-1] * size - 0.5)


def compute_grid_rays(fit: LensFit) -> Float64Array:
    """Return (cell_count, 3) unit rays. A row is NaN where the distortion is not invertible."""
    pixels = list_grid_pixels(fit.size)
    points = (pixels - fit.camera_matrix[:2, 2]) / fit.camera_matrix.diagonal()[:2]
    rays = np.array([(*undistort_point(x, y, fit.distortion), 1) for x, y in points.tolist()])
    return np.asarray(rays / np.linalg.norm(rays, axis=1, keepdims=True))


def estimate_ray_uncertainty(fit: LensFit, alternative: LensFit) -> Float64Array:
    """Return the RMS angular error in degrees, with shape `GRID_SHAPE`. It may be infinite.

    It propagates the parameters' covariance, and adds the difference from another model's rays,
    which grows where no board was seen.
    """
    rays = compute_grid_rays(fit)
    _, jacobian = fit.project_points(np.nan_to_num(rays, nan=1), np.zeros(6))
    jacobian = jacobian.reshape(len(rays), 2, -1)
    # The pseudo-inverse maps a pixel offset to the ray's tangent plane.
    ray_jacobian = np.linalg.pinv(jacobian[..., 3:6]) @ jacobian[..., _get_lens_columns(fit)]
    variances = [
        np.einsum("nij,jk,nik->n", ray_jacobian, covariance, ray_jacobian)
        for covariance in _estimate_covariances(fit)
    ]
    difference = np.sum((compute_grid_rays(alternative) - rays) ** 2, axis=1)
    variance = np.maximum(*variances) + np.nan_to_num(difference) + 0 * rays[:, 0]
    return np.reshape(np.degrees(np.sqrt(np.nan_to_num(variance, nan=np.inf))), GRID_SHAPE)


def _get_lens_columns(fit: LensFit) -> list[int]:
    return [6, 7, 8, 9, *(10 + index for index in fit.model.coefficient_indices)]


def _estimate_covariances(fit: LensFit) -> tuple[Float64Array, Float64Array]:
    """Return the lens parameters' covariance for independent corners, and by a jackknife.

    The jackknife leaves out one view at a time, so it also covers errors that a view's corners
    share, such as those of a bent board or a rolling shutter.
    """
    information, gradients, squared_error, degrees_of_freedom = [], [], 0.0, 0
    for view, pose in zip(fit.views, fit.poses, strict=True):
        pixels, jacobian = fit.project_points(view.board_points, pose)
        residuals = (pixels - view.image_points).ravel()
        # Project out what the board's own pose can explain (the Schur complement).
        pose_basis, _ = np.linalg.qr(jacobian[:, :6])
        lens_jacobian = jacobian[:, _get_lens_columns(fit)]
        lens_jacobian -= pose_basis @ (pose_basis.T @ lens_jacobian)
        information.append(lens_jacobian.T @ lens_jacobian)
        gradients.append(lens_jacobian.T @ residuals)
        squared_error += float(residuals @ residuals)
        degrees_of_freedom += len(residuals) - 6
    total = np.sum(information, axis=0)
    # The rational model's coefficients are nearly redundant.
    total += 1e-13 * np.diag(total.diagonal())
    steps = np.linalg.solve(total - np.array(information), np.array(gradients)[..., None])[..., 0]
    steps -= steps.mean(axis=0)
    return np.linalg.inv(total) * squared_error / degrees_of_freedom, steps.T @ steps
