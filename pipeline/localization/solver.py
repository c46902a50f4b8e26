"""The poses of the robot and the camera from all tags, as mixtures of the fitted hypotheses."""

import math

import numpy as np
from numpy.typing import NDArray

from pipeline.localization.hypotheses import (
    ALL_INPUTS,
    ERROR_PX,
    EVIDENCE,
    OUTLIER,
    SURFACE,
    TAGS_ONLY,
    USES_HEADING,
    VARIANCE_SCALE,
    Hypotheses,
    Problem,
    get_last_estimate,
    search_hypotheses,
)
from pipeline.localization.matrices import (
    Matrix,
    compiled_helper,
    compose_transforms,
    compute_distance,
    copy_matrix,
    invert_transform_into,
)
from pipeline.localization.reprojection import TagViews, Workspace, make_workspace, solve_step
from pipeline.system.jit import compiled

# The columns of a summary that follow those of its most probable hypothesis.
PROBABILITY_OF_OUTLIER, PROBABILITY_ELSEWHERE = ERROR_PX + 1, ERROR_PX + 2

_MIN_WEIGHT = 1e-4
_ELSEWHERE_MIN_M, _ELSEWHERE_STD_COUNT = 0.12, 4.0
"""A hypothesis is a different pose, not an error of the same pose, beyond both these distances."""
_SPACING_TOLERANCE_M, _SPACING_TOLERANCE_PER_M = 0.4, 0.08


@compiled()
def find_consistent_tags(field_to_tag: Matrix, camera_to_tag: Matrix) -> NDArray[np.bool_]:
    """Mask out the tags whose distances to the others grossly contradict the layout.

    The tags with the most contradictions are removed until none remains, so a tie removes both.
    """
    tag_count = len(field_to_tag)
    is_consistent, conflict_counts = np.empty(tag_count, np.bool_), np.empty(tag_count, np.int64)
    is_consistent.fill(True)
    while True:
        max_count = 0
        for i in range(tag_count):
            conflict_counts[i], first = 0, camera_to_tag[i, 0]
            for j in range(tag_count if is_consistent[i] else 0):
                second = camera_to_tag[j, 0]
                expected_m = compute_distance(field_to_tag[i], field_to_tag[j])
                error_m = abs(compute_distance(first, second) - expected_m)
                depth_m = max(first[0, 3], second[0, 3])
                tolerance_m = _SPACING_TOLERANCE_M + _SPACING_TOLERANCE_PER_M * depth_m
                conflict_counts[i] += is_consistent[j] and error_m > tolerance_m
            max_count = max(max_count, conflict_counts[i])
        if max_count == 0:
            return is_consistent
        for i in range(tag_count):
            is_consistent[i] &= conflict_counts[i] < max_count


@compiled()
def solve_poses(
    corners_m: Matrix,
    rays: Matrix,
    bases: Matrix,
    sides_px: Matrix,
    field_to_tag: Matrix,
    camera_to_tag: Matrix,
    tag_size_m: float,
    noise_levels: Matrix,
    robot_to_camera: Matrix,
    heading_rad: float,
    heading_weight: float,
) -> tuple[Matrix, Matrix, Matrix]:
    """Solve the three estimates: `ALL_INPUTS`, `WITHOUT_HEADING` and `TAGS_ONLY`.

    The arguments are the fields of `TagViews` and `Problem`. `robot_to_camera` is NaN if unknown.

    Returns:
        For each estimate, a (4, 4) pose, a (6, 6) covariance and a summary. The pose of `TAGS_ONLY`
        is the camera's. A summary's evidence is minus infinity if no hypothesis could be fitted.
    """
    tag_count = len(sides_px)
    work = make_workspace(tag_count)
    distances_m, widths_px = np.empty(tag_count), np.empty(tag_count)
    for tag in range(tag_count):
        # `camera_to_robot` is still the identity.
        distances_m[tag] = compute_distance(camera_to_tag[tag, 0], work.camera_to_robot)
        cosine = 0.0
        for axis in range(3):
            work.pivot_m[axis] += field_to_tag[tag, axis, 3] / tag_count
            cosine -= camera_to_tag[tag, 0, axis, 0] * camera_to_tag[tag, 0, axis, 3]
        cosine = max(cosine / distances_m[tag], 0.05)
        widths_px[tag] = sides_px[tag] * cosine * math.sqrt(2 / (1 + cosine**2))
    camera_to_camera = np.empty((4, 4))
    copy_matrix(work.camera_to_robot, camera_to_camera)
    has_mount = not math.isnan(robot_to_camera[0, 0])
    if has_mount:
        invert_transform_into(robot_to_camera, work.camera_to_robot)
    problem = Problem(
        field_to_tag,
        camera_to_tag,
        distances_m,
        widths_px,
        tag_size_m,
        noise_levels,
        has_mount,
        heading_rad,
        heading_weight if has_mount else 0.0,
    )
    found = search_hypotheses(problem, TagViews(corners_m, rays, bases, sides_px), work)
    poses, covariances = np.zeros((3, 4, 4)), np.zeros((3, 6, 6))
    summaries = np.zeros((3, PROBABILITY_ELSEWHERE + 1))
    for estimate in range(ALL_INPUTS, TAGS_ONLY + 1):
        camera_to_body = camera_to_camera if estimate == TAGS_ONLY else work.camera_to_robot
        pose, covariance, summary = poses[estimate], covariances[estimate], summaries[estimate]
        _mix_hypotheses(estimate, found, camera_to_body, work, pose, covariance, summary)
    return poses, covariances, summaries


@compiled(no_cpython_wrapper=True)
def _mix_hypotheses(
    estimate: int,
    found: Hypotheses,
    camera_to_body: Matrix,
    work: Workspace,
    pose: Matrix,
    covariance: Matrix,
    summary: Matrix,
) -> None:
    """Fill the most probable pose, and the second moment about it of the hypotheses near it."""
    weights, count, best = np.zeros(len(found.values)), 0, -1
    while count < len(weights) and found.values[count, EVIDENCE] > -math.inf:
        values = found.values[count]
        if get_last_estimate(int(values[SURFACE]), int(values[USES_HEADING])) >= estimate:
            weights[count] = math.exp(values[EVIDENCE] - found.best_evidences[estimate])
            best = count if weights[count] == 1 else best
        count += 1
    summary[EVIDENCE] = -math.inf
    if best < 0:
        return
    for column in range(ERROR_PX + 1):
        summary[column] = found.values[best, column]
    other_pose, other_covariance, offset = np.empty((4, 4)), np.empty((6, 6)), np.empty(6)
    compose_transforms(found.poses[best], camera_to_body, pose)
    _compute_covariance(found, best, pose, work, other_covariance)
    std_m = math.sqrt(other_covariance[0, 0] + other_covariance[1, 1])
    radius_m = max(_ELSEWHERE_MIN_M, _ELSEWHERE_STD_COUNT * std_m)
    near_weight = far_weight = outlier_weight = 0.0
    for index in range(count):
        weight = weights[index]
        if weight < _MIN_WEIGHT:
            continue
        outlier_weight += weight * (found.values[index, OUTLIER] == summary[OUTLIER])
        compose_transforms(found.poses[index], camera_to_body, other_pose)
        _compute_offset(pose, other_pose, offset)
        if math.hypot(offset[0], offset[1]) > radius_m:
            far_weight += weight
            continue
        near_weight += weight
        _compute_covariance(found, index, other_pose, work, other_covariance)
        for i in range(6):
            for j in range(6):
                covariance[i, j] += weight * (other_covariance[i, j] + offset[i] * offset[j])
    for i in range(6):
        for j in range(6):
            covariance[i, j] /= near_weight
    summary[PROBABILITY_OF_OUTLIER] = outlier_weight / (near_weight + far_weight)
    summary[PROBABILITY_ELSEWHERE] = far_weight / (near_weight + far_weight)


@compiled_helper
def _compute_offset(pose: Matrix, other_pose: Matrix, offset: Matrix) -> None:
    """Fill the translation and the small rotation, about the field's axes, to `other_pose`."""
    for axis in range(3):
        i, j = (axis + 1) % 3, (axis + 2) % 3
        offset[axis], offset[3 + axis] = other_pose[axis, 3] - pose[axis, 3], 0.0
        for k in range(3):
            offset[3 + axis] += (pose[i, k] * other_pose[j, k] - pose[j, k] * other_pose[i, k]) / 2


@compiled_helper
def _compute_covariance(
    found: Hypotheses, index: int, pose: Matrix, work: Workspace, covariance: Matrix
) -> None:
    """Invert a hypothesis's Hessian, and move its pivot to the origin of `pose`."""
    copy_matrix(found.hessians[index], work.hessian)
    pivot = work.pivot_m
    arm = (pose[0, 3] - pivot[0], pose[1, 3] - pivot[1], pose[2, 3] - pivot[2])
    for column in range(6):
        work.gradient.fill(0.0)
        work.gradient[column] = found.values[index, VARIANCE_SCALE]
        if column < 3:
            i, j = (column + 1) % 3, (column + 2) % 3
            work.gradient[3 + i] = arm[j] * work.gradient[column]
            work.gradient[3 + j] = -arm[i] * work.gradient[column]
        solve_step(work)
        step = work.step
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            covariance[axis, column] = step[axis] + step[3 + i] * arm[j] - step[3 + j] * arm[i]
            covariance[3 + axis, column] = step[3 + axis]
