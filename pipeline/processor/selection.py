"""Filtering and ranking of targets."""

import numpy as np
from numpy.typing import NDArray

from pipeline.messages.clusters import APPROACH_COST_M
from pipeline.settings.pipeline import PipelineSettings, TargetSettings
from pipeline.targets import CENTER_COLUMNS, Field, Targets

BEST_TARGET_SWITCH_RATIO = 1.5


def filter_targets(
    targets: Targets, pipeline: PipelineSettings, classes: tuple[str, ...], width: int, height: int
) -> Targets:
    """Drop the targets that fail a filter, or whose centres are in ignored regions."""
    limits = pipeline.filter
    masks = []
    if limits.min_size_px is not None:
        masks.append(_get_size_px(targets) >= limits.min_size_px)
    if limits.max_size_px is not None:
        masks.append(_get_size_px(targets) <= limits.max_size_px)
    if limits.min_aspect is not None:
        masks.append(targets[:, Field.WIDTH] >= limits.min_aspect * targets[:, Field.HEIGHT])
    if limits.max_aspect is not None:
        masks.append(targets[:, Field.WIDTH] <= limits.max_aspect * targets[:, Field.HEIGHT])
    if limits.min_score is not None:
        masks.append(targets[:, Field.SCORE] >= limits.min_score)
    if limits.labels:
        labels = {label.casefold() for label in limits.labels}
        is_selected_class = np.array([name.casefold() in labels for name in classes])
        masks.append(is_selected_class[targets[:, Field.CLASS].astype(np.intp)])
    if pipeline.input.ignore:
        masks.append(~is_ignored(targets[:, CENTER_COLUMNS], pipeline, width, height))
    return targets[np.all(masks, axis=0)] if masks else targets


def is_ignored(
    pixels: NDArray[np.float64], pipeline: PipelineSettings, width: int, height: int
) -> NDArray[np.bool_]:
    """Return whether each of the (count, 2) `pixels` is in an ignored region."""
    x, y = np.clip((pixels + 0.5) / (width, height), 0, 1).T
    mask = np.zeros(len(pixels), np.bool_)
    for left, top, right, bottom in pipeline.input.ignore:
        mask |= (x >= left) & (x <= right) & (y >= top) & (y <= bottom)
    return mask


def rank_targets(
    targets: Targets,
    settings: TargetSettings,
    held_id: int,
    width: int,
    height: int,
    cluster_counts: NDArray[np.float64] | None = None,
) -> Targets:
    """Sort the targets, best first, with hysteresis.

    The track `held_id` stays first until another rates `BEST_TARGET_SWITCH_RATIO` times higher.
    `cluster_counts` is the number of pieces in each target's cluster, if that is known.
    """
    if len(targets) < 2:
        return targets
    if settings.sort == "cluster" and cluster_counts is not None:
        distance_m = np.hypot(targets[:, Field.X_M], targets[:, Field.Y_M])
        ratings = cluster_counts / (distance_m + APPROACH_COST_M)
    else:
        ratings = _compute_ratings(targets, settings, width, height)
    if settings.hold:
        is_competitive = ratings * BEST_TARGET_SWITCH_RATIO >= ratings.max()
        ratings = np.where(
            (targets[:, Field.TRACK_ID] == held_id) & is_competitive, np.inf, ratings
        )
    return targets.take((-ratings).argsort(kind="stable"), axis=0)


def prioritize_tag(targets: Targets, tag_id: int | None) -> Targets:
    """Move the tag that robot code asks for to the front, if it is in view."""
    if tag_id is None or len(targets) < 2:
        return targets
    is_other: NDArray[np.bool_] = targets[:, Field.TAG_ID] != tag_id
    return targets.take(is_other.argsort(kind="stable"), axis=0)


def _compute_ratings(
    targets: Targets, settings: TargetSettings, width: int, height: int
) -> NDArray[np.float64]:
    """Return a non-negative rating for each target, so that ratios of ratings are meaningful."""
    ratings: NDArray[np.float64]
    if settings.sort == "score":
        ratings = targets[:, Field.SCORE]
    elif settings.sort == "size":
        ratings = np.sqrt(targets[:, Field.WIDTH] * targets[:, Field.HEIGHT])
    elif settings.sort in ("nearest", "cluster"):
        distance_m = np.hypot(targets[:, Field.X_M], targets[:, Field.Y_M])
        if np.isnan(distance_m).all():
            ratings = np.maximum(targets[:, Field.Y], 0)
        else:
            ratings = np.nan_to_num(1 / (distance_m + 1e-6))
    else:
        x = targets[:, Field.X] + 0.5 - settings.crosshair[0] * width
        y = targets[:, Field.Y] + 0.5 - settings.crosshair[1] * height
        # The offset stops two targets that are both near the crosshair from swapping ranks.
        ratings = 1 / (np.hypot(x, y) + 0.05 * width)
    return ratings


def _get_size_px(targets: Targets) -> NDArray[np.float64]:
    size: NDArray[np.float64] = np.maximum(targets[:, Field.WIDTH], targets[:, Field.HEIGHT])
    return size
