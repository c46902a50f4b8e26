"""Finding a calibration board's inner corners in an image."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.calibration.board import MARKER_RATIO, Board
from pipeline.calibration.board_image import make_charuco_board
from pipeline.imaging.frame import Frame, Pixels

MIN_CORNER_COUNT = 8

# PhotonVision's default first, then WPIcal's. A smaller dictionary is a prefix of these.
_DICTIONARY_IDS = (cv2.aruco.DICT_4X4_1000, cv2.aruco.DICT_5X5_1000, cv2.aruco.DICT_6X6_1000)
_MAX_SEARCH_SIDE_PX = 1400
_SUBPIXEL_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.005)


@dataclass(frozen=True, slots=True, eq=False)
class BoardView:
    """The corners that were found in one image."""

    board_points: NDArray[np.float32]
    """(corner_count, 3) in squares, with z = 0."""
    image_points: NDArray[np.float32]
    """(corner_count, 2) in pixels, with the top left pixel's centre at (0, 0)."""
    blur_px: float
    """The width of the squares' edges."""


class BoardDetector:
    """Detects one board. It learns a ChArUco board's dictionary and pattern from the images."""

    def __init__(self, board: Board) -> None:
        self._board = board
        parameters = cv2.aruco.DetectorParameters()
        parameters.adaptiveThreshWinSizeMin = parameters.adaptiveThreshWinSizeMax = 17
        self._marker_detectors = {
            dictionary_id: cv2.aruco.ArucoDetector(
                cv2.aruco.getPredefinedDictionary(dictionary_id), parameters
            )
            for dictionary_id in _DICTIONARY_IDS
        }

    def detect_frame(self, frame: Frame) -> BoardView | None:
        """Detect in the sensor's orientation, which is the one that a calibration describes."""
        return self.detect_board(frame.with_rotation(0).decode(color=False).pixels)

    def detect_board(self, image: Pixels) -> BoardView | None:
        """Return the board's corners in a gray image, or None if too few are visible."""
        factor = -(-max(image.shape) // _MAX_SEARCH_SIDE_PX)
        reduced = cv2.resize(image, None, None, 1 / factor, 1 / factor, cv2.INTER_AREA)
        is_charuco = self._board.kind == "charuco"
        matches = self._find_charuco(reduced) if is_charuco else self._find_chessboard(reduced)
        for board_points, image_points in matches:
            image_points = (image_points.reshape(-1, 2) + 0.5) * factor - 0.5
            # The window must not reach a marker, or on a chessboard the next corner.
            window_ratio = (1 - MARKER_RATIO) / 2 if is_charuco else 0.3
            if view := _refine_corners(image, board_points, image_points, window_ratio):
                return view
        return None

    def _find_chessboard(
        self, image: cv2.typing.MatLike
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        size = self._board.column_count - 1, self._board.row_count - 1
        flags = (
            cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
        )
        is_found, corners = cv2.findChessboardCorners(image, size, flags=flags)
        if is_found:
            rows, columns = np.indices(size[::-1]).reshape(2, -1)
            yield np.column_stack([columns, rows, 0 * rows]).astype(np.float32), corners

    def _find_charuco(
        self, image: cv2.typing.MatLike
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        size = self._board.column_count, self._board.row_count
        for dictionary_id, marker_detector in self._marker_detectors.items():
            markers, marker_ids, _ = marker_detector.detectMarkers(image)
            if len(markers) < MIN_CORNER_COUNT // 2:
                continue
            for layout in dict.fromkeys([size, size[::-1]]):
                for is_legacy in (False, True)[: 2 - layout[1] % 2]:
                    board = make_charuco_board(layout, dictionary_id, is_legacy=is_legacy)
                    if not _matches_markers(board, markers, marker_ids):
                        continue
                    self._marker_detectors = {dictionary_id: marker_detector}
                    corners, ids, _, _ = cv2.aruco.CharucoDetector(board).detectBoard(
                        image, None, None, markers, marker_ids
                    )
                    if ids is not None:
                        yield (
                            np.asarray(board.getChessboardCorners())[np.intp(ids.ravel())],
                            corners,
                        )


def _matches_markers(board: cv2.aruco.CharucoBoard, markers: Any, marker_ids: NDArray[Any]) -> bool:
    """Return whether most markers are where this layout puts them, allowing for distortion."""
    layout, ids = np.asarray(board.getObjPoints()), marker_ids.ravel()
    is_known = ids < len(layout)
    if is_known.sum() < MIN_CORNER_COUNT // 2:
        return False
    pixels, squares = np.reshape(markers, (-1, 4, 2))[is_known], layout[ids[is_known], :, :2]
    _, inliers = cv2.findHomography(
        pixels.reshape(-1, 2), squares.reshape(-1, 2), cv2.RANSAC, 0.4, maxIters=50
    )
    return inliers is not None and bool(inliers.mean() > 0.75)


def _refine_corners(
    image: Pixels, board_points: NDArray[Any], image_points: NDArray[Any], window_ratio: float
) -> BoardView | None:
    board_points = board_points.reshape(-1, 3)
    # Points on one or two lines barely constrain the board's pose.
    if len(board_points) < MIN_CORNER_COUNT or np.ptp(board_points[:, :2], axis=0).min() < 2:
        return None
    distances = np.linalg.norm(image_points[:, None] - image_points, axis=2)
    np.fill_diagonal(distances, np.inf)
    square_px = float(np.median(distances.min(axis=1)))
    radius = int(np.clip(round(window_ratio * square_px), 2, 12))
    refined: NDArray[Any] = cv2.cornerSubPix(
        image, image_points.astype(np.float32), (radius, radius), (-1, -1), _SUBPIXEL_CRITERIA
    ).reshape(-1, 2)
    return BoardView(board_points, refined, _measure_blur(image, refined, radius))


def _measure_blur(image: Pixels, corners: NDArray[Any], radius: int) -> float:
    """Return the contrast divided by the steepest gradient, in the more blurred direction."""
    side = 2 * radius + 3
    patches = np.array(
        [cv2.getRectSubPix(image, (side, side), corner.tolist()) for corner in corners], np.float32
    )
    contrast = np.ptp(patches, axis=(1, 2))
    gradients = [np.abs(np.diff(patches, axis=axis)).max(axis=(1, 2)) for axis in (1, 2)]
    return float(np.median(contrast / np.maximum(np.minimum(*gradients), 1)))
