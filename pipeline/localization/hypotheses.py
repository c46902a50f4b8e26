"""The search for every plausible explanation of a frame's tags.

A hypothesis is a noise level, a surface, whether the heading is right, and which tag, if any, is
misplaced. Each is fitted from both of a tag's poses, and scored by its evidence: the marginal
likelihood, in Laplace's approximation. One linearization predicts that score, so only the promising
hypotheses are fitted.
"""

import math
from typing import NamedTuple

import numpy as np

from pipeline.localization.matrices import (
    Matrix,
    compiled_helper,
    compose_transforms,
    compute_distance,
    compute_rotation_difference,
    copy_matrix,
    invert_transform_into,
)
from pipeline.localization.noise_model import (
    FLOOR,
    SCALE_DEGREES_OF_FREEDOM,
    UNCONSTRAINED,
    fill_mode_weights,
    make_priors,
)
from pipeline.localization.reprojection import (
    MODE_COUNT,
    Priors,
    TagViews,
    Workspace,
    accumulate_views,
    build_system,
    fit_pose,
    linearize_views,
    solve_step,
    sum_squared_errors,
)
from pipeline.system.jit import compiled

# The columns of `Hypotheses.values`.
EVIDENCE, LEVEL, SURFACE, USES_HEADING, OUTLIER, VARIANCE_SCALE, ERROR_PX = range(7)
_COLUMN_COUNT = 7

ALL_INPUTS, WITHOUT_HEADING, TAGS_ONLY = range(3)
"""The estimates. Each one's hypotheses are a subset of the previous one's."""

_EVIDENCE_MARGIN = 10.0
"""A hypothesis is fitted if its predicted log evidence is within this of the best."""
_MAX_HYPOTHESIS_COUNT = 128
_SAME_MINIMUM_RAD = 0.01


class Problem(NamedTuple):
    """The inputs of a search, other than the views."""

    field_to_tag: Matrix
    """(tag_count, 4, 4)."""
    camera_to_tag: Matrix
    """(tag_count, 2, 4, 4)."""
    distances_m: Matrix
    widths_px: Matrix
    tag_size_m: float
    noise_levels: Matrix
    has_mount: bool
    heading_rad: float
    heading_weight: float
    """0 without a heading."""


class Hypotheses(NamedTuple):
    """The fitted hypotheses. An unused row has an evidence of minus infinity."""

    values: Matrix
    poses: Matrix
    """Each one's `field_to_camera`."""
    hessians: Matrix
    best_evidences: Matrix
    """(3,): by estimate."""


@compiled(no_cpython_wrapper=True)
def search_hypotheses(problem: Problem, views: TagViews, work: Workspace) -> Hypotheses:
    """Fit the plausible hypotheses."""
    tag_count, capacity = len(views.sides_px), _MAX_HYPOTHESIS_COUNT
    found = Hypotheses(
        np.empty((capacity, _COLUMN_COUNT)),
        np.empty((capacity, 4, 4)),
        np.empty((capacity, 6, 6)),
        np.empty(3),
    )
    found.best_evidences.fill(-math.inf)
    for index in range(capacity):
        found.values[index, EVIDENCE] = -math.inf
    starts, predictions = np.empty((3, 4, 4)), np.empty((len(problem.noise_levels), 3, 2))
    outlier_evidences = np.empty(tag_count)
    outlier_evidences.fill(-math.inf)
    no_outlier = int(np.int64(-1))  # numba would compile the callees again for a literal.
    _search_from_largest_tag(no_outlier, starts, predictions, problem, views, work, found)
    if tag_count == 1:
        return found
    for tag in range(tag_count if linearize_views(starts[0], views, work) else 0):
        outlier_evidences[tag] = _predict_outlier_evidence(tag, starts[0], problem, views, work)
    # Of two tags that disagree, either can be the misplaced one, so both must be tried.
    for attempt in range(2):
        suspect = int(np.int64(0))
        for tag in range(tag_count):
            suspect = tag if outlier_evidences[tag] > outlier_evidences[suspect] else suspect
        is_plausible = outlier_evidences[suspect] >= found.best_evidences[TAGS_ONLY] - 4
        if not (is_plausible or (attempt == 1 and tag_count == 2)):
            break
        outlier_evidences[suspect] = -math.inf
        _search_from_largest_tag(suspect, starts, predictions, problem, views, work, found)
    return found


@compiled_helper
def _search_from_largest_tag(
    outlier: int,
    starts: Matrix,
    predictions: Matrix,
    problem: Problem,
    views: TagViews,
    work: Workspace,
    found: Hypotheses,
) -> None:
    """Start from both poses of the largest tag but `outlier`. Leave the better in `starts[0]`."""
    tag_count, largest = len(views.sides_px), 1 if outlier == 0 else 0
    for tag in range(tag_count):
        if tag != outlier and views.sides_px[tag] > views.sides_px[largest]:
            largest = tag
    first_cost = second_cost = 0.0
    for index in range(2):
        invert_transform_into(problem.camera_to_tag[largest, index], starts[2])
        compose_transforms(problem.field_to_tag[largest], starts[2], starts[index])
        if tag_count > 1:
            _set_noise_level(len(problem.noise_levels) - 1, outlier, problem, views, work)
            cost = fit_pose(starts[index], views, Priors(0.0, 0.0, 0.0, 0.0, 0.0), work)
            first_cost, second_cost = (cost, second_cost) if index == 0 else (first_cost, cost)
    if second_cost < first_cost:
        copy_matrix(starts[0], starts[2])
        copy_matrix(starts[1], starts[0])
        copy_matrix(starts[2], starts[1])
    is_same = compute_rotation_difference(starts[0], starts[1]) < _SAME_MINIMUM_RAD
    for index in range(1 if is_same else 2):
        if linearize_views(starts[index], views, work):
            _predict_evidences(outlier, starts[index], predictions, problem, views, work)
            _fit_predictions(outlier, starts[index], predictions, problem, views, work, found)


@compiled_helper
def _set_noise_level(
    level: int, outlier: int, problem: Problem, views: TagViews, work: Workspace
) -> float:
    return fill_mode_weights(
        problem.noise_levels[level],
        views.sides_px,
        problem.widths_px,
        problem.tag_size_m,
        problem.distances_m,
        outlier,
        work.weights,
    )


@compiled_helper
def _predict_outlier_evidence(
    outlier: int, pose: Matrix, problem: Problem, views: TagViews, work: Workspace
) -> float:
    best = -math.inf
    for level in range(len(problem.noise_levels)):
        log_factor = _set_noise_level(level, outlier, problem, views, work)
        accumulate_views(views, work)
        surface = int(np.int64(UNCONSTRAINED))
        priors, log_prior = make_priors(problem.noise_levels[level], surface, 0.0, 0.0)
        cost = build_system(pose, priors, work) - solve_step(work)
        best = max(best, log_factor + log_prior + _compute_evidence(cost, priors, work)[0])
    return best


@compiled_helper
def _predict_evidences(
    outlier: int,
    pose: Matrix,
    predictions: Matrix,
    problem: Problem,
    views: TagViews,
    work: Workspace,
) -> None:
    """Fill `predictions`, by level, surface and use of the heading, from the linearization."""
    for level in range(len(problem.noise_levels)):
        log_factor = _set_noise_level(level, outlier, problem, views, work)
        accumulate_views(views, work)
        for surface in range(FLOOR, UNCONSTRAINED + 1):
            for uses_heading in range(2):
                predictions[level, surface, uses_heading] = -math.inf
                weight = uses_heading * problem.heading_weight
                if (surface < UNCONSTRAINED and not problem.has_mount) or uses_heading > weight:
                    continue
                priors, log_prior = make_priors(
                    problem.noise_levels[level], surface, problem.heading_rad, weight
                )
                cost = build_system(pose, priors, work) - solve_step(work)
                evidence = log_factor + log_prior + _compute_evidence(cost, priors, work)[0]
                predictions[level, surface, uses_heading] = evidence


@compiled_helper
def _fit_predictions(
    outlier: int,
    start: Matrix,
    predictions: Matrix,
    problem: Problem,
    views: TagViews,
    work: Workspace,
    found: Hypotheses,
) -> None:
    """Fit the hypotheses in the order of their predictions, and add them to `found`."""
    count, flat_predictions = 0, predictions.flat
    while count < _MAX_HYPOTHESIS_COUNT and found.values[count, EVIDENCE] > -math.inf:
        count += 1
    while count < _MAX_HYPOTHESIS_COUNT:
        choice, prediction = 0, -math.inf
        for index in range(predictions.size):
            if flat_predictions[index] > prediction:
                choice, prediction = index, flat_predictions[index]
        if prediction == -math.inf:
            return
        level, surface, uses_heading = choice // 6, choice // 2 % 3, choice % 2
        predictions[level, surface, uses_heading] = -math.inf
        last_estimate = get_last_estimate(surface, uses_heading)
        if prediction < found.best_evidences[last_estimate] - _EVIDENCE_MARGIN:
            continue
        pose, values = found.poses[count], found.values[count]
        copy_matrix(start, pose)
        log_factor = _set_noise_level(level, outlier, problem, views, work)
        weight = uses_heading * problem.heading_weight
        priors, log_prior = make_priors(
            problem.noise_levels[level], surface, problem.heading_rad, weight
        )
        evidence, variance_scale = _compute_evidence(
            fit_pose(pose, views, priors, work), priors, work
        )
        evidence += log_factor + log_prior
        values[LEVEL], values[SURFACE], values[USES_HEADING] = level, surface, uses_heading
        values[OUTLIER], values[VARIANCE_SCALE] = outlier, variance_scale
        if evidence == -math.inf or _is_duplicate(count, problem, found):
            continue
        values[EVIDENCE], values[ERROR_PX] = evidence, _compute_error_px(outlier, work)
        copy_matrix(work.hessian, found.hessians[count])
        for estimate in range(last_estimate + 1):
            found.best_evidences[estimate] = max(found.best_evidences[estimate], evidence)
        count += 1


@compiled_helper
def get_last_estimate(surface: int, uses_heading: int) -> int:
    """Return the last of the estimates that a hypothesis contributes to."""
    if uses_heading:
        return ALL_INPUTS
    return TAGS_ONLY if surface == UNCONSTRAINED else WITHOUT_HEADING


@compiled_helper
def _is_duplicate(index: int, problem: Problem, found: Hypotheses) -> bool:
    """Return whether an earlier row is the same hypothesis, at the same minimum."""
    tolerance_m = _SAME_MINIMUM_RAD * problem.distances_m[0]
    for other in range(index):
        is_same = compute_distance(found.poses[index], found.poses[other]) < tolerance_m
        for column in range(LEVEL, OUTLIER + 1):
            is_same &= found.values[index, column] == found.values[other, column]
        if is_same:
            return True
    return False


@compiled_helper
def _compute_evidence(cost: float, priors: Priors, work: Workspace) -> tuple[float, float]:
    """Return the part of the log evidence that depends on the fit, and the covariance's scale."""
    if not cost < math.inf:
        return -math.inf, math.inf
    prior_count = 3 * (priors.tilt_weight > 0) + (priors.heading_weight > 0)
    redundancy = MODE_COUNT * len(work.weights) + prior_count - 6
    determinant, cost, nu = 1.0, max(cost, 0.0), SCALE_DEGREES_OF_FREEDOM
    for i in range(6):
        determinant *= work.factors[i, i]
    evidence = math.lgamma((nu + redundancy) / 2) - redundancy / 2 * math.log(nu * math.pi)
    evidence -= ((nu + redundancy) * math.log(1 + cost / nu) + math.log(determinant)) / 2
    return evidence, (nu + cost) / (nu + redundancy - 2)


@compiled_helper
def _compute_error_px(outlier: int, work: Workspace) -> float:
    total, corner_count = 0.0, 0
    for tag in range(len(work.weights)):
        if tag != outlier:
            total, corner_count = total + sum_squared_errors(tag, work), corner_count + 4
    return math.sqrt(total / corner_count)
