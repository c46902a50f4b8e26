"""Reads one Waldo camera's targets."""

from typing import NamedTuple

from waldo_wpilib import ArraySubscriber, create_publisher


def split_rows(values: list[float]) -> list[list[float]] | None:
    """Return the rows of a `frame`, `pose` or `clusters` array, or None if it is not valid."""
    # Each begins with: version, header_length, row_length, row_count.
    if len(values) < 4 or values[0] != 1:
        return None
    header_length, row_length, row_count = map(int, values[1:4])
    starts = range(header_length, header_length + row_count * row_length, row_length)
    return [values[start : start + row_length] for start in starts]


class Target(NamedTuple):
    """Pixels, degrees from the camera's axis, and metres from the robot. Unknown values are NaN."""

    x: float
    y: float
    width: float
    height: float
    score: float
    class_id: float
    track_id: float
    tag_id: float
    yaw_left_deg: float
    pitch_up_deg: float
    x_m: float
    y_m: float


class Result(NamedTuple):
    """The targets of one frame, best first."""

    capture_time_s: float
    """On the robot's clock, already corrected for latency."""
    pipeline: int
    targets: list[Target]


class WaldoCamera:
    def __init__(self, name: str, concurrent_pipeline: str | None = None) -> None:
        """Read the selected pipeline, or the one of `concurrent_pipelines` with this name."""
        subtable = f"/pipelines/{concurrent_pipeline}" if concurrent_pipeline else ""
        self._frame = ArraySubscriber(f"/waldo/{name}{subtable}/frame")
        self._pipeline = create_publisher(f"/waldo/{name}/pipeline")

    def latest(self) -> Result | None:
        """Return the newest result, or None if vision has stopped."""
        values, capture_time_s = self._frame.get_latest()
        if (rows := split_rows(values)) is None:
            return None
        targets = [Target(*row[: len(Target._fields)]) for row in rows]
        return Result(capture_time_s, int(values[6]), targets)

    def best(self) -> Target | None:
        """Return the best target, or None if there is none or vision has stopped."""
        result = self.latest()
        return result.targets[0] if result and result.targets else None

    def set_pipeline(self, index: int) -> None:
        self._pipeline.set(index)
