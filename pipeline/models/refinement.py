"""Coarse-to-fine inference: the resolutions at which a frame is searched.

A frame with large targets costs one pass. A second pass at twice the resolution runs only where
targets are small. Distant targets lie in a band of the frame, so it usually covers a fraction of
it. A large input, or an uncertain large target, also gets cheap passes at lower resolutions.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PIL import Image

from pipeline.imaging.frame import Frame, ImageRegion
from pipeline.models.inference import NetworkSession, decode_head, suppress_duplicates
from pipeline.models.score_fusion import InferencePass, fuse_scores
from pipeline.targets import CENTER_COLUMNS, Field, Targets

_MIN_CANDIDATE_SCORE, _CERTAIN_SCORE = 0.3, 0.6
_CONTEXT_MARGIN = 1.5  # Around the candidates, in multiples of the size limit.
_MAX_SINGLE_PASS_SIDE_PX = 400
_LARGE_SIZE_PX = 48  # From this size, a target is also sought at half the resolution.
_MAX_SIZE_PX = 144  # From this size, only that pass proposes it.
_NO_POINTS = np.empty((0, 2))
_SIZE_OVERLAP = 1.5  # Both passes propose the sizes from the limit to this multiple of it.


def detect_coarse_to_fine(
    session: NetworkSession,
    coarse: ImageRegion,
    load_fine: Callable[[], ImageRegion] | None,
    threshold: float,
    required_points_px: Targets = _NO_POINTS,
) -> Targets:
    """Return targets in pixels of the full frame, in descending order of score.

    Args:
        load_fine: Returns the area of `coarse` at twice the resolution. None disables that
            pass. A model without `refine_below_px` has only one pass.
        required_points_px: (point_count, 2) x and y that the second pass covers in any case.
    """
    if session.metadata.refine_below_px is None:
        return coarse.map_targets_to_frame(session.detect_targets(coarse.pixels, threshold))
    min_score = min(threshold, _MIN_CANDIDATE_SCORE)
    passes, targets = _search_pyramid(session, coarse, min_score, _CERTAIN_SCORE)
    limit_px = session.metadata.refine_below_px * coarse.scale
    is_small = _compute_sizes(targets) < limit_px
    is_candidate = is_small & (targets[:, Field.SCORE] > _MIN_CANDIDATE_SCORE)
    if load_fine and (is_candidate.any() or len(required_points_px)):
        centres_px = np.concatenate([targets[is_candidate, CENTER_COLUMNS], required_points_px])
        margin_px = _CONTEXT_MARGIN * limit_px
        fine = _crop_to_bounds(
            load_fine(), centres_px.min(axis=0) - margin_px, centres_px.max(axis=0) + margin_px
        )
        if fine.pixels.size:  # Otherwise the required points are outside `input.crop`.
            fine_pass, fine_targets = _run_pass(session, fine, min_score, _SIZE_OVERLAP * limit_px)
            passes.append(fine_pass)
            targets = np.concatenate([targets[~is_small], fine_targets])
    targets[:, Field.SCORE] = fuse_scores(passes, targets, coarse.scale)
    return suppress_duplicates(targets[targets[:, Field.SCORE] > threshold])


def halve_region(region: ImageRegion) -> ImageRegion:
    halved = Frame.from_pixels(region.pixels).decode(color=region.pixels.ndim == 3, reduction=2)
    return replace(region, pixels=halved.pixels, scale=region.scale * halved.scale)


def double_region(region: ImageRegion) -> ImageRegion:
    image = Image.fromarray(region.pixels)
    image = image.resize((2 * image.width, 2 * image.height), Image.Resampling.BICUBIC)
    return replace(region, pixels=np.asarray(image), scale=region.scale / 2)


def _run_pass(
    session: NetworkSession, region: ImageRegion, min_score: float, max_size_px: float = np.inf
) -> tuple[InferencePass, Targets]:
    """Return the pass, and its candidates below `max_size_px`, in pixels of the full frame."""
    head = session.compute_head(region.pixels)
    targets = region.map_targets_to_frame(decode_head(head, min_score, *region.pixels.shape[:2]))
    if max_size_px < np.inf:
        targets = targets[_compute_sizes(targets) < max_size_px]
    return InferencePass(region, head, max_size_px), targets


def _search_pyramid(
    session: NetworkSession, region: ImageRegion, min_score: float, certain_score: float
) -> tuple[list[InferencePass], Targets]:
    """Search `region`, and at half size if it is large, or a large target is uncertain."""
    first_pass, targets = _run_pass(session, region, min_score)
    large_size_px, sides_px = _LARGE_SIZE_PX * region.scale, region.pixels.shape[:2]
    needs_pass = max(sides_px) > _MAX_SINGLE_PASS_SIDE_PX or any(
        _MIN_CANDIDATE_SCORE < score < certain_score and max(width, height) >= large_size_px
        for width, height, score in targets[:, Field.WIDTH : Field.SCORE + 1].tolist()
    )
    if not needs_pass or min(sides_px) < _LARGE_SIZE_PX:
        return [first_pass], targets
    # A further pass has a sixteenth of the pixels, so any large target justifies it.
    passes, large_targets = _search_pyramid(session, halve_region(region), min_score, 1.0)
    large_targets = large_targets[_compute_sizes(large_targets) >= large_size_px]
    targets = targets[_compute_sizes(targets) < _MAX_SIZE_PX * region.scale]
    return [first_pass, *passes], np.concatenate([targets, large_targets])


def _compute_sizes(targets: Targets) -> Targets:
    return np.maximum(targets[:, Field.WIDTH], targets[:, Field.HEIGHT])


def _crop_to_bounds(region: ImageRegion, top_left: Targets, bottom_right: Targets) -> ImageRegion:
    """The corners are (x, y) in pixels of the full frame, and are clipped to `region`."""
    corners = (np.array([top_left, bottom_right]) - (region.left_px, region.top_px)) / region.scale
    (left, top), (right, bottom) = np.maximum(corners, 0).astype(int).tolist()
    return ImageRegion(
        region.pixels[top:bottom, left:right],
        region.scale,
        region.left_px + left * region.scale,
        region.top_px + top * region.scale,
    )
