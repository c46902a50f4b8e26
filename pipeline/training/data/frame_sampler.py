"""Selection of diverse frames for labelling."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pipeline.imaging.frame import Frame

Thumbnail = NDArray[np.uint8]
"""(3600,): a frame resized to 40x30 RGB, flattened."""

_THUMBNAIL_WIDTH, _THUMBNAIL_HEIGHT = 40, 30
# In gray levels. A thumbnail pixel averages out sensor noise, but not a ball that has moved.
_MAX_DUPLICATE_DIFFERENCE = 14
_NEIGHBOUR_COUNT = 8


def make_thumbnail(frame: Frame) -> Thumbnail:
    reduction = 8 if min(frame.width, frame.height) >= 8 * 2 * _THUMBNAIL_HEIGHT else 1
    image = Image.fromarray(frame.decode(color=True, reduction=reduction).pixels)
    size = _THUMBNAIL_WIDTH, _THUMBNAIL_HEIGHT
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR)).reshape(-1)


def select_diverse_frames(
    candidates: list[Thumbnail], existing: list[Thumbnail], max_count: int
) -> list[int]:
    """Select frames by farthest-point sampling, skipping near-duplicates.

    Each iteration takes the candidate with the largest squared distance to its nearest existing or
    selected frame. After the first third of `max_count`, that distance is weighted by the distance
    in time; otherwise one fast rotation of the robot would supply every frame.

    Args:
        candidates: The frames to select from, in time order.
        existing: The frames that are already in the data set.

    Returns:
        Up to `max_count` indices into `candidates`, ascending.
    """
    if not candidates:
        return []
    points = np.array(candidates + existing, np.float32)
    points -= points.mean(axis=1, keepdims=True)  # Ignore changes in exposure.
    squared_norms = np.einsum("ij,ij->i", points, points)
    candidate_count = len(candidates)
    candidate_points, existing_points = np.split(points, [candidate_count])
    candidate_norms, existing_norms = np.split(squared_norms, [candidate_count])
    distances = candidate_norms[:, None] + existing_norms - 2 * candidate_points @ existing_points.T
    min_distances = distances.min(axis=1, initial=np.inf)
    min_frame_gaps = np.full(candidate_count, candidate_count)
    selected: list[int] = []
    while len(selected) < max_count and min_distances.max() > -np.inf:
        weight_by_time = len(selected) > max(2, max_count / 3)
        index = int((min_distances * min_frame_gaps if weight_by_time else min_distances).argmax())
        min_distances[index] = -np.inf
        references = [*range(candidate_count, len(points)), *selected]
        if not _is_near_duplicate(points[index], points[references], squared_norms[references]):
            selected.append(index)
            distances = (
                candidate_norms + squared_norms[index] - 2 * candidate_points @ points[index]
            )
            min_distances = np.minimum(min_distances, distances)
            frame_gaps = np.abs(np.arange(candidate_count) - index).clip(1)
            min_frame_gaps = np.minimum(min_frame_gaps, frame_gaps)
    return sorted(selected)


def _is_near_duplicate(
    point: NDArray[np.float32], references: NDArray[np.float32], squared_norms: NDArray[np.float32]
) -> bool:
    """Whether one of the nearest `references` is close to `point` in Chebyshev distance."""
    neighbours = references[np.argsort(squared_norms - 2 * references @ point)[:_NEIGHBOUR_COUNT]]
    return bool((np.abs(neighbours - point).max(axis=1) <= _MAX_DUPLICATE_DIFFERENCE).any())
