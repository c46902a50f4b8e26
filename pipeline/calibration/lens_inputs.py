"""Collecting views of a board from recordings, videos and images."""

from collections.abc import Sequence

from pipeline.calibration.board import Board
from pipeline.calibration.board_detector import BoardDetector, BoardView
from pipeline.calibration.sampling import ProgressCallback, sample_frames
from pipeline.errors import WaldoError
from pipeline.sources.inputs import InputFrame, InputGroup, InputReport

_MAX_FRAME_COUNT = 200


def collect_board_views(
    groups: Sequence[InputGroup], board: Board, report: InputReport, on_progress: ProgressCallback
) -> tuple[list[BoardView], tuple[int, int]]:
    """Return the board's views, and the frames' width and height."""
    detector, views, first = BoardDetector(board), [], None
    for _, item in sample_frames(groups, _MAX_FRAME_COUNT, report, on_progress):
        view = None
        with report.catch_errors(item.path):
            view = detector.detect_frame(item.frame)
        if view:
            first = first or item
            if _describe_source(item) != _describe_source(first):
                raise WaldoError(
                    f"{item.path.name} ({_describe_source(item)}) differs from {first.path.name} "
                    f"({_describe_source(first)}); calibrate one camera, at one resolution"
                )
            views.append(view)
    if first is None:
        raise WaldoError(f"no frame shows a {board}; check --board, and count squares, not corners")
    return views, (first.frame.sensor_width, first.frame.sensor_height)


def _describe_source(item: InputFrame) -> str:
    size = f"{item.frame.sensor_width}x{item.frame.sensor_height}"
    return f"camera {item.record.spec.camera.name}, {size}" if item.record else size
