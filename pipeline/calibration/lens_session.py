"""Guided lens calibration: takes views from a live camera, and says where to hold the board."""

from dataclasses import dataclass

import numpy as np

from pipeline.calibration.board import Board
from pipeline.calibration.board_detector import BoardDetector, BoardView
from pipeline.calibration.coverage import (
    MIN_VIEW_DISTANCE,
    compute_max_blur,
    describe_view,
    measure_coverage,
)
from pipeline.calibration.lens import LensCalibration, UndeterminedLensError, calibrate_lens
from pipeline.imaging.frame import Frame

TARGET_VIEW_COUNT = 20
_VIEWS_PER_CELL = 2
_VIEWS_PER_FIT = 4
_MAX_STORED_VIEW_COUNT = 200


@dataclass(frozen=True, slots=True)
class LensProgress:
    """What the page shows. Positions are fractions of the sensor's width and height."""

    instruction: str
    view_count: int = 0
    cell_view_counts: tuple[int, ...] = (0,) * 9
    target_cell: int | None = None
    visible_points: tuple[tuple[float, ...], ...] = ()
    """The corners in the latest frame."""
    calibration: LensCalibration | None = None
    """Set once the views cover the image and determine the lens."""


class LensSession:
    """Call `add_frame` from one thread. Any thread may read `progress`."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self.progress = LensProgress(f"show the camera the {board}")
        self._detector = BoardDetector(board)
        self._reset_views((0, 0))

    def add_frame(self, frame: Frame) -> None:
        size = frame.sensor_width, frame.sensor_height
        if size != self._size:
            self._reset_views(size)
        view = self._detector.detect_frame(frame)
        if view and self._is_new(view):
            self._views.append(view)
            self._descriptors.append(describe_view(view, size))
            self._coverage = measure_coverage(self._views, size)
            self._update_calibration()
        missing_cells = self._coverage.list_missing_cells(_VIEWS_PER_CELL)
        instructions = self._coverage.list_instructions(_VIEWS_PER_CELL)
        if not self._views:
            instruction = f"show the camera the {self.board}"
        elif self._calibration:
            instruction = "done: apply the calibration, or add more views"
        else:
            instruction = next(iter(instructions), self._refusal or "add other tilts and distances")
        self.progress = LensProgress(
            instruction,
            len(self._views),
            tuple(self._coverage.cell_view_counts.ravel().tolist()),
            missing_cells[0][0] if missing_cells else None,
            tuple(map(tuple, (view.image_points / size).round(4).tolist())) if view else (),
            self._calibration,
        )

    def _reset_views(self, size: tuple[int, int]) -> None:
        self._size = size
        self._views: list[BoardView] = []
        self._descriptors: list[np.ndarray] = []
        self._coverage = measure_coverage([], size)
        self._calibration: LensCalibration | None = None
        self._refusal = ""
        self._next_fit_count = TARGET_VIEW_COUNT

    def _is_new(self, view: BoardView) -> bool:
        if not self._views:
            return True
        offsets = np.array(self._descriptors) - describe_view(view, self._size)
        return (
            len(self._views) < _MAX_STORED_VIEW_COUNT
            and view.blur_px <= compute_max_blur(self._views)
            and np.linalg.norm(offsets, axis=1).min() > MIN_VIEW_DISTANCE
        )

    def _update_calibration(self) -> None:
        is_covered = not self._coverage.list_instructions(_VIEWS_PER_CELL)
        if is_covered and len(self._views) >= self._next_fit_count:
            self._next_fit_count = len(self._views) + _VIEWS_PER_FIT
            try:
                self._calibration = calibrate_lens(self._views, self._size)
            except UndeterminedLensError as error:
                self._calibration, self._refusal = None, str(error)
