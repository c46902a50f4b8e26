"""Both poses of a single tag, by IPPE (Collins and Bartoli, 2014) and least squares."""

import math

import numpy as np

from pipeline.geometry.field_layout import UNIT_TAG_CORNERS
from pipeline.localization.matrices import (
    Matrix,
    compiled_helper,
    compute_rotation_difference,
    copy_matrix,
    invert_transform_into,
)
from pipeline.localization.reprojection import (
    FIRST_AFFINE_MODE,
    FIRST_PERSPECTIVE_MODE,
    MODE_COUNT,
    Priors,
    TagViews,
    Workspace,
    build_mode_basis,
    fit_pose,
    linearize_views,
    make_workspace,
    sum_squared_errors,
)
from pipeline.system.jit import compiled

_CORNER_STD_PX = 0.1
_ASPECT_STD = 0.003
"""Printing, calibration and rolling shutters stretch and shear a tag by about this fraction. That
resembles a rotation, so a large tag's angle rests on its perspective instead."""
_SAME_SOLUTION_RAD = 0.02


@compiled()
def solve_tag_poses(
    corners_px: Matrix, rays: Matrix, tag_size_m: float
) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """Solve each tag on its own.

    Args:
        corners_px, rays: (tag_count, 4, 2) corners, as detected and as in `TagViews.rays`.

    Returns:
        `camera_to_tag` and `errors_px` of `TagPoses`, and `bases` and `sides_px` of `TagViews`.
    """
    tag_count = len(rays)
    camera_to_tag, errors_px = np.empty((tag_count, 2, 4, 4)), np.empty((tag_count, 2))
    bases, sides_px = np.empty((tag_count, MODE_COUNT, 8)), np.empty(tag_count)
    corners_m, initial, poses = np.empty((1, 4, 3)), np.zeros((2, 4, 4)), np.empty((2, 4, 4))
    for corner in range(4):
        for axis in range(3):
            corners_m[0, corner, axis] = tag_size_m * UNIT_TAG_CORNERS[corner, axis]
    work, no_priors = make_workspace(1), Priors(0.0, 0.0, 0.0, 0.0, 0.0)
    work.weights.fill(_CORNER_STD_PX**-2)
    for tag in range(tag_count):
        sides_px[tag] = build_mode_basis(corners_px[tag], rays[tag], bases[tag])
        for mode in range(FIRST_AFFINE_MODE, FIRST_PERSPECTIVE_MODE):
            work.weights[0, mode] = 1 / (_CORNER_STD_PX**2 + (_ASPECT_STD * sides_px[tag]) ** 2)
        end = tag + 1
        views = TagViews(corners_m, rays[tag:end], bases[tag:end], sides_px[tag:end])
        errors, is_solved = errors_px[tag], _solve_ippe(rays[tag], tag_size_m, initial)
        for index in range(2 if is_solved else 0):
            invert_transform_into(initial[index], poses[index])
            fit_pose(poses[index], views, no_priors, work)
            errors[index] = _compute_error_px(poses[index], views, work)
        if not (is_solved and min(errors[0], errors[1]) < math.inf):
            camera_to_tag[tag].fill(math.nan)
            errors.fill(math.nan)
            continue
        best = 0 if errors[0] <= errors[1] else 1
        invert_transform_into(poses[best], camera_to_tag[tag, 0])
        invert_transform_into(poses[1 - best], camera_to_tag[tag, 1])
        errors[0], errors[1] = errors[best], errors[1 - best]
        if compute_rotation_difference(poses[0], poses[1]) < _SAME_SOLUTION_RAD:
            # There is one minimum, so the alternate is the IPPE solution that is farther from it.
            differences = (
                compute_rotation_difference(initial[0], camera_to_tag[tag, 0]),
                compute_rotation_difference(initial[1], camera_to_tag[tag, 0]),
            )
            copy_matrix(initial[int(differences[1] > differences[0])], camera_to_tag[tag, 1])
            invert_transform_into(camera_to_tag[tag, 1], poses[0])
            errors[1] = max(_compute_error_px(poses[0], views, work), errors[0])
    return camera_to_tag, errors_px, bases, sides_px


@compiled_helper
def _compute_error_px(tag_to_camera: Matrix, views: TagViews, work: Workspace) -> float:
    if not linearize_views(tag_to_camera, views, work):
        return math.inf
    return math.sqrt(sum_squared_errors(0, work) / 4)


@compiled_helper
def _solve_ippe(rays: Matrix, tag_size_m: float, camera_to_tag: Matrix) -> bool:
    """Fill the (2, 4, 4) `camera_to_tag`. Return False unless the corners are a convex quad."""
    # The tag's centre is where the diagonals cross, and their ratios give the corners' depths.
    rising_u, rising_v = rays[2, 0] - rays[0, 0], rays[2, 1] - rays[0, 1]
    falling_u, falling_v = rays[3, 0] - rays[1, 0], rays[3, 1] - rays[1, 1]
    bottom_u, bottom_v = rays[1, 0] - rays[0, 0], rays[1, 1] - rays[0, 1]
    cross = rising_u * falling_v - rising_v * falling_u
    s = (bottom_u * falling_v - bottom_v * falling_u) / cross
    t = (bottom_u * rising_v - bottom_v * rising_u) / cross
    if not (0 < s < 1 and 0 < t < 1):
        return False
    u, v = rays[0, 0] + s * rising_u, rays[0, 1] + s * rising_v
    rising_gain, falling_gain = 2 * s * (1 - s) / tag_size_m, 2 * t * (1 - t) / tag_size_m
    # The homography's Jacobian at the centre, by the tag's Y and Z.
    j00, j01 = rising_gain * rising_u - falling_gain * falling_u, rising_gain * rising_u
    j10, j11 = rising_gain * rising_v - falling_gain * falling_v, rising_gain * rising_v
    j01, j11 = j01 + falling_gain * falling_u, j11 + falling_gain * falling_v
    # The axes of a camera that is rotated to look at the centre.
    norm = math.sqrt(1 + u * u + v * v)
    x, y, z = 1 / norm, u / norm, v / norm
    forward = (x, y, z)
    left, up = (
        (-y, 1 - y * y / (1 + x), -y * z / (1 + x)),
        (-z, -y * z / (1 + x), 1 - z * z / (1 + x)),
    )
    b00, b01 = left[1] - u * left[0], up[1] - u * up[0]
    b10, b11 = left[2] - v * left[0], up[2] - v * up[0]
    determinant = b00 * b11 - b01 * b10
    a00, a01 = (b11 * j00 - b01 * j10) / determinant, (b11 * j01 - b01 * j11) / determinant
    a10, a11 = (b00 * j10 - b10 * j00) / determinant, (b00 * j11 - b10 * j01) / determinant
    # The larger singular value is the inverse depth.
    gamma = (math.hypot(a00 + a11, a10 - a01) + math.hypot(a00 - a11, a10 + a01)) / 2
    a00, a01, a10, a11 = a00 / gamma, a01 / gamma, a10 / gamma, a11 / gamma
    depth_y = math.sqrt(max(1 - a00 * a00 - a10 * a10, 0.0))
    depth_z = math.sqrt(max(1 - a01 * a01 - a11 * a11, 0.0))
    depth_z = math.copysign(depth_z, -(a00 * a01 + a10 * a11))
    for index in range(2):
        pose, sign = camera_to_tag[index], 1 - 2 * index
        for axis in range(3):
            pose[axis, 1] = a00 * left[axis] + a10 * up[axis] + sign * depth_y * forward[axis]
            pose[axis, 2] = a01 * left[axis] + a11 * up[axis] + sign * depth_z * forward[axis]
            pose[axis, 3] = forward[axis] * norm / gamma
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            pose[axis, 0] = pose[i, 1] * pose[j, 2] - pose[j, 1] * pose[i, 2]
        pose[3, 3] = 1.0
    return True
