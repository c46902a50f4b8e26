"""Levenberg-Marquardt minimization of the reprojection error of tag corners, with priors.

The errors of a tag's corners are correlated: a misplaced tag shifts all four, and blur or glare
moves them all outward. So a tag's eight residuals are rotated into orthonormal modes, each with
its own weight: two translations, the scale, three other affine modes and two of perspective.

A step has six parameters: a translation, then a rotation vector about the field's axes through the
tags' centroid. About that pivot, the poorly determined orbit around the tags is a straight line.
"""

import math
from typing import NamedTuple

import numpy as np

from pipeline.convolution.least_squares import solve_normal_equations
from pipeline.localization.matrices import Matrix, compiled_helper, copy_matrix, multiply_column
from pipeline.system.jit import compiled

MODE_COUNT = 8
SCALE_MODE, FIRST_AFFINE_MODE, FIRST_PERSPECTIVE_MODE = 2, 3, 6
_RESIDUAL_COLUMN = 6
_MAX_ITERATION_COUNT = 15
_MAX_STEP_RAD = 0.4
_COST_TOLERANCE = 0.05
"""A fit has converged when a step lowers chi-squared by less than this."""


class TagViews(NamedTuple):
    """The tags of one fit. Each array has a row for each tag."""

    corners_m: Matrix
    """(tag_count, 4, 3) in the field's frame."""
    rays: Matrix
    """(tag_count, 4, 2): each corner's undistorted left and up coordinates at a depth of 1."""
    bases: Matrix
    """(tag_count, 8, 8): from residuals of `rays` to modes in pixels."""
    sides_px: Matrix
    """(tag_count,): each tag's mean side."""


class Priors(NamedTuple):
    """Gaussian priors on the robot's pose. A weight is an inverse variance, and 0 disables it."""

    height_m: float
    height_weight: float
    tilt_weight: float
    heading_rad: float
    heading_weight: float


class Workspace(NamedTuple):
    """The scratch arrays of a fit, which also hold its final linearization."""

    pivot_m: Matrix
    camera_to_robot: Matrix
    weights: Matrix
    """(tag_count, 8): the inverse variance of each mode."""
    rows: Matrix
    """(tag_count, 8, 8): for each mode, six derivatives, the residual, and a zero."""
    corner_rows: Matrix
    products: Matrix
    """(7, 8): the weighted products of the columns of `rows`."""
    hessian: Matrix
    factors: Matrix
    """The LDL decomposition of `hessian`."""
    gradient: Matrix
    step: Matrix
    previous_pose: Matrix


@compiled(no_cpython_wrapper=True)
def make_workspace(tag_count: int) -> Workspace:
    """Return a workspace with the pivot at the origin, and the camera as the robot."""
    camera_to_robot = np.zeros((4, 4))
    for axis in range(4):
        camera_to_robot[axis, axis] = 1.0
    return Workspace(
        np.zeros(3),
        camera_to_robot,
        np.zeros((tag_count, MODE_COUNT)),
        np.zeros((tag_count, MODE_COUNT, 8)),
        np.zeros((8, 8)),
        np.zeros((7, 8)),
        np.zeros((6, 6)),
        np.zeros((6, 6)),
        np.zeros(6),
        np.zeros(6),
        np.zeros((4, 4)),
    )


@compiled_helper
def build_mode_basis(corners_px: Matrix, rays: Matrix, basis: Matrix) -> float:
    """Fill one tag's (8, 8) `basis`, and return its mean side in pixels.

    The lens is taken as affine within a tag, so the two sets of corners give its Jacobian.
    """
    pixel_ax, pixel_bx = _compute_side_components(corners_px, 0)
    pixel_ay, pixel_by = _compute_side_components(corners_px, 1)
    ray_ax, ray_bx = _compute_side_components(rays, 0)
    ray_ay, ray_by = _compute_side_components(rays, 1)
    determinant = ray_ax * ray_by - ray_bx * ray_ay
    norm = math.sqrt(pixel_ax**2 + pixel_bx**2 + pixel_ay**2 + pixel_by**2)
    a, b, c, d = pixel_ax / norm, pixel_bx / norm, pixel_ay / norm, pixel_by / norm
    # The scale direction, and three that are orthogonal to it (quaternion multiplication).
    affine_modes = ((a, b, c, d), (-b, a, -d, c), (-c, d, a, -b), (-d, -c, b, a))
    for corner in range(4):
        right = 0.5 if corner in (1, 2) else -0.5
        top = 0.5 if corner >= 2 else -0.5
        for axis in range(2):
            inverse_a = (ray_by if axis == 0 else -ray_bx) / determinant
            inverse_b = (-ray_ay if axis == 0 else ray_ax) / determinant
            x = pixel_ax * inverse_a + pixel_bx * inverse_b
            y = pixel_ay * inverse_a + pixel_by * inverse_b
            column = 2 * corner + axis
            basis[0, column], basis[1, column] = x / 2, y / 2
            for index in range(4):
                ax, bx, ay, by = affine_modes[index]
                value = (ax * right + bx * top) * x + (ay * right + by * top) * y
                basis[SCALE_MODE + index, column] = value
            basis[FIRST_PERSPECTIVE_MODE, column] = 2 * right * top * x
            basis[FIRST_PERSPECTIVE_MODE + 1, column] = 2 * right * top * y
    return norm / math.sqrt(2)


@compiled_helper
def _compute_side_components(corners: Matrix, axis: int) -> tuple[float, float]:
    """Return one coordinate of the mean horizontal side, and of the mean vertical side."""
    rising, falling = corners[2, axis] - corners[0, axis], corners[1, axis] - corners[3, axis]
    return (rising + falling) / 2, (rising - falling) / 2


@compiled_helper
def linearize_views(pose: Matrix, views: TagViews, work: Workspace) -> bool:
    """Fill `work.rows` at the camera's `pose`. Return False if a corner is behind the camera."""
    corner_rows, rows, pivot, bases = work.corner_rows, work.rows, work.pivot_m, views.bases
    for tag in range(len(views.sides_px)):
        for corner in range(4):
            point = views.corners_m[tag, corner]
            x, y, z = point[0] - pose[0, 3], point[1] - pose[1, 3], point[2] - pose[2, 3]
            depth = pose[0, 0] * x + pose[1, 0] * y + pose[2, 0] * z
            if not depth > 0:
                return False
            inverse_depth = 1 / depth
            arm_x, arm_y, arm_z = point[0] - pivot[0], point[1] - pivot[1], point[2] - pivot[2]
            for axis in range(1, 3):
                ray = (pose[0, axis] * x + pose[1, axis] * y + pose[2, axis] * z) * inverse_depth
                dx = (ray * pose[0, 0] - pose[0, axis]) * inverse_depth
                dy = (ray * pose[1, 0] - pose[1, axis]) * inverse_depth
                dz = (ray * pose[2, 0] - pose[2, axis]) * inverse_depth
                row = corner_rows[2 * corner + axis - 1]
                row[0], row[1], row[2] = dx, dy, dz
                row[3], row[4] = arm_y * dz - arm_z * dy, arm_z * dx - arm_x * dz
                row[5] = arm_x * dy - arm_y * dx
                row[_RESIDUAL_COLUMN] = views.rays[tag, corner, axis - 1] - ray
        for mode in range(MODE_COUNT):
            for column in range(7):
                total = 0.0
                for index in range(8):
                    total += bases[tag, mode, index] * corner_rows[index, column]
                rows[tag, mode, column] = total
    return True


@compiled_helper
def accumulate_views(views: TagViews, work: Workspace) -> None:
    """Fill `work.products` from `work.rows` and `work.weights`."""
    products, rows, weights = work.products, work.rows, work.weights
    tag_count = len(views.sides_px)
    for i in range(7):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = 0.0
        for tag in range(tag_count):
            for mode in range(MODE_COUNT):
                row = rows[tag, mode]
                value = weights[tag, mode] * row[i]
                s0, s1, s2 = s0 + value * row[0], s1 + value * row[1], s2 + value * row[2]
                s3, s4, s5 = s3 + value * row[3], s4 + value * row[4], s5 + value * row[5]
                s6 += value * row[6]
        sums = products[i]
        sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6] = s0, s1, s2, s3, s4, s5, s6
    # A tag that faces the camera changes only to second order as it rotates. This term bounds the
    # rotation's variance at the angle where that change equals the noise.
    curvature = 0.0
    for tag in range(tag_count):
        curvature += 0.5 * views.sides_px[tag] * math.sqrt(weights[tag, FIRST_AFFINE_MODE])
    for i in range(3, 6):
        products[i, i] += curvature


@compiled_helper
def build_system(pose: Matrix, priors: Priors, work: Workspace) -> float:
    """Fill the Hessian and gradient from `work.products` and `priors`, and return chi-squared."""
    for i in range(6):
        work.gradient[i] = work.products[i, _RESIDUAL_COLUMN]
        for j in range(6):
            work.hessian[i, j] = work.products[i, j]
    cost: float = work.products[_RESIDUAL_COLUMN, _RESIDUAL_COLUMN]
    if priors.tilt_weight > 0:
        x, y, z = multiply_column(pose, work.camera_to_robot, 3)
        derivatives = (0.0, 0.0, 1.0, y - work.pivot_m[1], work.pivot_m[0] - x, 0.0)
        cost += _add_prior(derivatives, priors.height_m - z, priors.height_weight, work)
        x, y, z = multiply_column(pose, work.camera_to_robot, 2)
        cost += _add_prior((0.0, 0.0, 0.0, 0.0, z, -y), -x, priors.tilt_weight, work)
        cost += _add_prior((0.0, 0.0, 0.0, -z, 0.0, x), -y, priors.tilt_weight, work)
        cost += priors.tilt_weight * min(z, 0.0) ** 2 * 4  # Upside down is not level.
    if priors.heading_weight > 0:
        x, y, z = multiply_column(pose, work.camera_to_robot, 0)
        error_rad = (priors.heading_rad - math.atan2(y, x) + math.pi) % math.tau - math.pi
        slope = -z / (x * x + y * y + 1e-9)
        derivatives = (0.0, 0.0, 0.0, slope * x, slope * y, 1.0)
        cost += _add_prior(derivatives, error_rad, priors.heading_weight, work)
    return cost


@compiled_helper
def _add_prior(
    derivatives: tuple[float, ...], residual: float, weight: float, work: Workspace
) -> float:
    for i in range(2, 6):
        work.gradient[i] += weight * derivatives[i] * residual
        for j in range(2, 6):
            work.hessian[i, j] += weight * derivatives[i] * derivatives[j]
    return weight * residual * residual


@compiled_helper
def solve_step(work: Workspace) -> float:
    """Fill `work.step`, and return the predicted decrease of chi-squared, or NaN if singular."""
    for i in range(6):
        work.step[i] = work.gradient[i]
    copy_matrix(work.hessian, work.factors)
    if not solve_normal_equations(work.factors, work.step):
        return math.nan
    decrease = 0.0
    for i in range(6):
        decrease += work.step[i] * work.gradient[i]
    return decrease


@compiled_helper
def fit_pose(pose: Matrix, views: TagViews, priors: Priors, work: Workspace) -> float:
    """Refine the camera's (4, 4) `pose` in place, and return chi-squared or infinity."""
    best_cost, step_scale = math.inf, 1.0
    for _ in range(_MAX_ITERATION_COUNT):
        cost = math.inf
        if linearize_views(pose, views, work):
            accumulate_views(views, work)
            cost = build_system(pose, priors, work)
        if cost < best_cost:
            decrease = solve_step(work)
            if not decrease >= 0:
                return math.inf
            if decrease < _COST_TOLERANCE * (1 + cost / 100):
                _apply_step(pose, 1.0, work)
                return max(cost - decrease, 0.0)
            copy_matrix(pose, work.previous_pose)
            angle = math.sqrt(work.step[3] ** 2 + work.step[4] ** 2 + work.step[5] ** 2)
            best_cost, step_scale = cost, min(1.0, 3 * step_scale, _MAX_STEP_RAD / angle)
        elif best_cost == math.inf:
            return math.inf
        else:
            copy_matrix(work.previous_pose, pose)
            step_scale /= 3
        _apply_step(pose, step_scale, work)
    copy_matrix(work.previous_pose, pose)
    return best_cost


@compiled_helper
def _apply_step(pose: Matrix, scale: float, work: Workspace) -> None:
    """Rotate by the Cayley transform of the step's rotation vector, and then translate."""
    step, pivot = work.step, work.pivot_m
    a, b, c = scale * step[3] / 2, scale * step[4] / 2, scale * step[5] / 2
    gain = 2 / (1 + a * a + b * b + c * c)
    for axis in range(3):
        pose[axis, 3] -= pivot[axis]
    for column in range(4):
        x, y, z = pose[0, column], pose[1, column], pose[2, column]
        cross_x, cross_y, cross_z = b * z - c * y, c * x - a * z, a * y - b * x
        pose[0, column] = x + gain * (cross_x + b * cross_z - c * cross_y)
        pose[1, column] = y + gain * (cross_y + c * cross_x - a * cross_z)
        pose[2, column] = z + gain * (cross_z + a * cross_y - b * cross_x)
    for axis in range(3):
        pose[axis, 3] += pivot[axis] + scale * step[axis]


@compiled_helper
def sum_squared_errors(tag: int, work: Workspace) -> float:
    """Return the sum of a tag's squared corner errors in pixels, at the last linearization."""
    total = 0.0
    for mode in range(MODE_COUNT):
        total += work.rows[tag, mode, _RESIDUAL_COLUMN] ** 2
    return total
