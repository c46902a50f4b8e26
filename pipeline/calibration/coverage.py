"""Which views of a board are worth keeping, and which are still missing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.calibration.board_detector import BoardView

COVERAGE_SHAPE = (3, 3)
MIN_TILT_DEG = 15
MIN_VIEW_DISTANCE = 0.12
"""Views whose descriptors are closer than this are duplicates."""

_MIN_CORNERS_PER_CELL = 4
_MAX_BLUR_RATIO = 2.5
_CELL_NAMES = (
    *("top left", "top", "top right", "left", "centre"),
    *("right", "bottom left", "bottom", "bottom right"),
)
_TILTED_EDGES = ("left", "right", "top", "bottom")


@dataclass(frozen=True, slots=True)
class Coverage:
    """What a set of views has shown of the lens."""

    cell_view_counts: NDArray[np.int64]
    """For each cell of `COVERAGE_SHAPE`, the number of views with several corners in it."""
    max_tilts_deg: tuple[float, ...]
    """The largest tilt with the board's left, right, top and bottom edge nearest the camera."""

    def list_instructions(self, min_view_count: int = 1) -> list[str]:
        """Return how to hold the board for each kind of view that is missing."""
        return [instruction for _, instruction in self.list_missing_cells(min_view_count)] + [
            f"tilt the board by 30 degrees, with its {edge} edge nearer the camera"
            for edge, tilt_deg in zip(_TILTED_EDGES, self.max_tilts_deg, strict=True)
            if tilt_deg < MIN_TILT_DEG
        ]

    def list_missing_cells(self, min_view_count: int = 1) -> list[tuple[int, str]]:
        """Return the flat index of each cell with too few views, and an instruction."""
        counts = self.cell_view_counts.ravel()
        return [
            (index, f"hold the board at the {_CELL_NAMES[index]} of the image")
            for index in np.argsort(counts, kind="stable").tolist()
            if counts[index] < min_view_count
        ]


def estimate_tilt(view: BoardView, size: tuple[int, int]) -> tuple[float, float]:
    """Return the board's tilt in degrees, positive with its right and its bottom edge nearer.

    It comes from the perspective alone, for a lens of 65 degrees, so it needs no calibration.
    """
    center, focal_px = view.image_points.mean(axis=0), 0.8 * max(size)
    board_points = view.board_points[:, :2] - view.board_points[:, :2].mean(axis=0)
    homography, _ = cv2.findHomography((view.image_points - center) / focal_px, board_points)
    if homography is None:
        return 0.0, 0.0
    # The last row of the image-to-board homography is proportional to the board's normal.
    return math.degrees(math.atan(homography[2, 0])), math.degrees(math.atan(homography[2, 1]))


def describe_view(view: BoardView, size: tuple[int, int]) -> NDArray[np.float64]:
    """Return the board's position, size and tilt, scaled so that distances are comparable."""
    points = view.image_points / max(size)
    tilt = np.radians(estimate_tilt(view, size)) / 2
    return np.concatenate([1.5 * points.mean(axis=0), 3 * points.std(axis=0), tilt])


def compute_max_blur(views: Sequence[BoardView]) -> float:
    """Return the largest `blur_px` that counts as sharp among these views."""
    return _MAX_BLUR_RATIO * float(np.median([view.blur_px for view in views]))


def select_views(
    views: Sequence[BoardView], size: tuple[int, int], max_count: int
) -> list[BoardView]:
    """Return sharp, varied views by farthest-point sampling, with no near duplicates."""
    if not views:
        return []
    max_blur_px = compute_max_blur(views)
    views = [view for view in views if view.blur_px <= max_blur_px]
    descriptors = np.array([describe_view(view, size) for view in views])
    quality = np.array([math.sqrt(len(view.image_points)) / view.blur_px for view in views])
    distances, indices = np.full(len(views), 1e3), list[int]()
    while len(indices) < max_count and distances.max() > MIN_VIEW_DISTANCE / 4:
        index = int(np.argmax(np.where(distances > MIN_VIEW_DISTANCE / 4, distances * quality, 0)))
        indices.append(index)
        distances = np.minimum(distances, np.linalg.norm(descriptors - descriptors[index], axis=1))
    return [views[index] for index in indices]


def measure_coverage(views: Sequence[BoardView], size: tuple[int, int]) -> Coverage:
    counts, max_tilts_deg = np.zeros(COVERAGE_SHAPE, np.int64), np.zeros(4)
    for view in views:
        x, y = view.image_points.T
        histogram, _, _ = np.histogram2d(y, x, COVERAGE_SHAPE, [(0, size[1]), (0, size[0])])
        counts += histogram >= _MIN_CORNERS_PER_CELL
        right_deg, bottom_deg = estimate_tilt(view, size)
        max_tilts_deg = np.maximum(max_tilts_deg, [-right_deg, right_deg, -bottom_deg, bottom_deg])
    return Coverage(counts, tuple(max_tilts_deg.tolist()))
