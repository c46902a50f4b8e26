"""One score for each target, from the network's passes at several resolutions.

A game piece scores high at every resolution at which it is visible, and a false positive usually
at only one. The mean separates them better than any single pass, or than the maximum.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.imaging.frame import ImageRegion
from pipeline.models.layers import BOX_CHANNELS, CELL_SIZE_PX, Float32Array
from pipeline.system.jit import compiled
from pipeline.targets import Field, Targets

# A pass has its full weight for these sizes in its own pixels, and an eighth an octave beyond.
_MIN_RELIABLE_SIZE_PX, _MAX_RELIABLE_SIZE_PX, _WEIGHT_EXPONENT = 24.0, 128.0, 3
# The peaks of two passes differ by up to this fraction of the box, and at least by this many cells.
_SEARCH_RADIUS_RATIO, _MIN_SEARCH_RADIUS_CELLS = 0.15, 0.75
# The network scores small targets too high, and large ones too low, for one threshold to suit both.
# The correction is added to the log-odds, for each octave of size in the first pass.
_LOGIT_PER_OCTAVE, _NEUTRAL_SIZE_PX = 0.17, 40.0
_MIN_CORRECTED_SIZE_PX, _MAX_CORRECTED_SIZE_PX = 24.0, 160.0


class InferencePass(NamedTuple):
    region: ImageRegion
    head: Float32Array
    """From `NetworkSession.compute_head`."""
    max_size_px: float
    """The pass does not score a larger target. In pixels of the full frame."""


def fuse_scores(
    passes: Sequence[InferencePass], targets: Targets, first_scale: float
) -> NDArray[np.float64]:
    """Return the targets' weighted mean scores, corrected for their sizes.

    Args:
        targets: In pixels of the full frame.
        first_scale: The `ImageRegion.scale` of the first pass.
    """
    sums = np.zeros((len(targets), 2))
    for region, head, max_size_px in passes:
        placement = float(region.scale), float(region.left_px), float(region.top_px)
        _accumulate_scores(head, placement, max_size_px, targets, sums)
    return _compute_corrected_means(sums, targets, float(first_scale))


@compiled()
def _accumulate_scores(
    head: Float32Array,
    placement: tuple[float, float, float],
    max_size_px: float,
    targets: Targets,
    sums: NDArray[np.float64],
) -> None:
    """Add the weighted score and the weight to each target's row of `sums`."""
    scale, left_px, top_px = placement
    _, row_count, column_count = head.shape
    for index, target in enumerate(targets):
        width, height = target[Field.WIDTH.value] / scale, target[Field.HEIGHT.value] / scale
        x = (target[Field.X.value] - left_px + 0.5) / scale - 0.5
        y = (target[Field.Y.value] - top_px + 0.5) / scale - 0.5
        left, right = _find_search_range(x, width, column_count)
        top, bottom = _find_search_range(y, height, row_count)
        size = max(width, height)
        if left >= right or top >= bottom or size * scale >= max_size_px:
            continue
        logits, logit = head[BOX_CHANNELS + int(target[Field.CLASS.value])], -np.inf
        for row in range(top, bottom):
            for column in range(left, right):
                logit = max(logit, logits[row, column])
        ratio = min(size / _MIN_RELIABLE_SIZE_PX, 1.0, _MAX_RELIABLE_SIZE_PX / size)
        weight = ratio**_WEIGHT_EXPONENT
        sums[index, 0] += weight / (1 + math.exp(-logit))
        sums[index, 1] += weight


@compiled()
def _find_search_range(centre_px: float, size_px: float, cell_count: int) -> tuple[int, int]:
    """Return [start, end) of the cells around a centre. It is empty outside the pass's region."""
    centre = centre_px / CELL_SIZE_PX
    if not -0.5 < centre < cell_count:
        return 0, 0
    radius = max(_SEARCH_RADIUS_RATIO * size_px / CELL_SIZE_PX, _MIN_SEARCH_RADIUS_CELLS)
    start = min(max(math.ceil(centre - radius), 0), cell_count - 1)
    return start, min(math.floor(centre + radius) + 1, cell_count)


@compiled()
def _compute_corrected_means(
    sums: NDArray[np.float64], targets: Targets, first_scale: float
) -> NDArray[np.float64]:
    scores = np.empty(len(targets))
    for index, target in enumerate(targets):
        size = max(target[Field.WIDTH.value], target[Field.HEIGHT.value]) / first_scale
        size = min(max(size, _MIN_CORRECTED_SIZE_PX), _MAX_CORRECTED_SIZE_PX)
        mean = sums[index, 0] / sums[index, 1]
        weighted = mean * math.exp(_LOGIT_PER_OCTAVE * math.log2(size / _NEUTRAL_SIZE_PX))
        scores[index] = weighted / (weighted + 1 - mean)
    return scores
