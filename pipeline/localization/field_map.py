"""Updates of the field map. Each is a pure function of the previous state and one frame."""

import math
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.geometry.floor_view import (
    CAMERA_HEIGHT_M,
    FRAME_HEIGHT,
    FRAME_WIDTH,
    ORIGIN_X,
    ORIGIN_Y,
    PIECE_SIZE_M,
    FloorView,
    project_piece,
)
from pipeline.localization.clustering import find_clusters
from pipeline.messages.clusters import (
    MAX_PUBLISHED_CLUSTER_COUNT,
    POINT_COLUMN_COUNT,
    FloorPoints,
    PointField,
)
from pipeline.messages.field_map import (
    ENTRY_COLUMN_COUNT,
    EntryField,
    FieldMap,
    FieldMapState,
    MapEntries,
)
from pipeline.messages.robot_state import Pose2d
from pipeline.settings.pipeline import PipelineSettings
from pipeline.system.jit import compiled

MAX_ENTRY_COUNT = 1024
_MAX_RANGE_M = 10.0
# Every detector is expected to find a piece within this range. Beyond it, a piece is removed only
# from nearer than it was detected.
_RELIABLE_RANGE_M = 6.5
_REMOVAL_DELAY_S = 0.12
# An older miss is forgotten: the piece then left the view before it could be removed.
_MISS_TIMEOUT_S = 0.7
# Values of `MISSING_S`. Until a second detection confirms an entry, one miss removes it.
_CONFIRMED, _UNCONFIRMED = -1.0, -2.0
# A piece counts as looked at only if its centre is this many radii inside the searched area.
_VIEW_MARGIN_RADII = 1.5
# A piece this near to the robot's centre is under or inside it.
_ROBOT_RADIUS_M = 0.35
# Standard deviations of an observation: at the camera, of its bearing, and of its pitch.
_BASE_STD_M, _BEARING_STD_RAD, _PITCH_STD_RAD = 0.03, 0.008, 0.003
# Pieces roll, and odometry drifts.
_VARIANCE_GROWTH_M2_PER_S, _MAX_GROWN_VARIANCE_M2 = 0.1, 0.01
_GATES_STD = (1.5, 3.0)
# A piece is hidden by a nearer one whose centre is within this many radii in the image.
_OCCLUSION_RADII = 1.5
# A frame's pile samples are one `size_m` apart. Nearer than this fraction of it, two overlap.
_MIN_SAMPLE_SPACING_RATIO = 0.85
# Odometry that changes faster than a robot can move was reset, which invalidates the map.
_MAX_JUMP_M, _MAX_SPEED_M_PER_S = 1.0, 7.0
_MAX_JUMP_RAD, _MAX_TURN_RAD_PER_S = 0.35, 15.0
_MAX_CAMERA_LAG_S = 2.0


class MapSource(NamedTuple):
    """What one pipeline can detect, and where."""

    label_keys: NDArray[np.float64]
    """`EntryField.LABEL_KEY` by class id, or -1 for a class that is filtered out."""
    regions: NDArray[np.float64]
    """(1 + ignored region count, 4): the crop, then the ignored regions, in frame fractions."""
    timeout_s: float


def describe_map_source(pipeline: PipelineSettings, classes: tuple[str, ...]) -> MapSource:
    labels = [label.casefold() for label in classes]
    selected = {label.casefold() for label in pipeline.filter.labels} or set(labels)
    # 24 bits are exact in single precision.
    keys = [zlib.crc32(label.encode()) >> 8 if label in selected else -1 for label in labels]
    regions = np.array([pipeline.input.crop, *pipeline.input.ignore], np.float64)
    return MapSource(np.array(keys, np.float64), regions, float(pipeline.target.map_timeout_s))


def update_field_map(
    state: FieldMapState,
    points: FloorPoints,
    view: FloorView,
    source: MapSource,
    odometry: Pose2d,
    time_us: int,
) -> tuple[FieldMap, FieldMapState]:
    """Merge one frame's `points`, in the robot frame, into the map.

    Cameras differ in latency, so `time_us` may be earlier than `state.time_us`.
    """
    elapsed_s, entries = (time_us - state.time_us) / 1e6, state.entries
    if elapsed_s < -_MAX_CAMERA_LAG_S or _is_jump(state.odometry, odometry, abs(elapsed_s)):
        entries, elapsed_s = entries[:0], 0.0
    x_m, y_m, yaw_rad = map(float, odometry)
    pose = x_m, y_m, math.cos(yaw_rad), math.sin(yaw_rad)
    entries = _update_entries(entries, points, view, *source, pose, elapsed_s)
    if elapsed_s < 0:
        time_us, odometry = state.time_us, state.odometry
    x_m, y_m = float(odometry.x_m), float(odometry.y_m)
    map_points = entries[:, :POINT_COLUMN_COUNT].astype(np.float64)
    clusters, _ = find_clusters(map_points, view[PIECE_SIZE_M], x_m, y_m)
    pieces = map_points[map_points[:, PointField.PILE_WEIGHT] == 0, :2]
    squared_distances = (pieces[:, 0] - x_m) ** 2 + (pieces[:, 1] - y_m) ** 2
    pieces = pieces.take(squared_distances.argsort(kind="stable"), axis=0)
    field_map = FieldMap(pieces, clusters[:MAX_PUBLISHED_CLUSTER_COUNT])
    return field_map, FieldMapState(entries, time_us, odometry)


def _is_jump(before: Pose2d, after: Pose2d, elapsed_s: float) -> bool:
    distance_m = math.hypot(after.x_m - before.x_m, after.y_m - before.y_m)
    turn_rad = abs(math.remainder(after.yaw_rad - before.yaw_rad, math.tau))
    return (
        distance_m > _MAX_JUMP_M + _MAX_SPEED_M_PER_S * elapsed_s
        or turn_rad > _MAX_JUMP_RAD + _MAX_TURN_RAD_PER_S * elapsed_s
    )


# The columns of a table of sightings: how a point or an entry appears from the camera.
_X, _Y, _PIXEL_X, _PIXEL_Y, _RADIUS_PX, _DISTANCE, _IS_IN_VIEW = range(7)


@compiled()
def _update_entries(
    previous: MapEntries,
    points: FloorPoints,
    view: FloorView,
    label_keys: NDArray[np.float64],
    regions: NDArray[np.float64],
    timeout_s: float,
    pose: tuple[float, float, float, float],
    elapsed_s: float,
) -> MapEntries:
    """`pose` is the robot's x, y, and the cosine and sine of its yaw."""
    robot_x, robot_y, cos, sin = pose
    step_s, lag_s, old_count = max(elapsed_s, 0.0), max(-elapsed_s, 0.0), len(previous)
    entries = np.zeros((old_count + len(points), ENTRY_COLUMN_COUNT), np.float32)
    expected, seen = (
        np.empty((old_count, _IS_IN_VIEW + 1)),
        np.empty((len(points), _IS_IN_VIEW + 1)),
    )
    for index in range(old_count):
        entry = entries[index]
        _age_entry(previous[index], step_s, entry)
        dx, dy = entry[EntryField.X_M] - robot_x, entry[EntryField.Y_M] - robot_y
        _describe_sighting(view, regions, cos * dx + sin * dy, cos * dy - sin * dx, expected[index])
    for index, point in enumerate(points):
        _describe_sighting(view, regions, point[PointField.X_M], point[PointField.Y_M], seen[index])
    matches = _match_points(entries, expected, points, seen, view, label_keys)
    is_retained, is_matched = np.zeros(len(entries), np.bool_), np.zeros(old_count, np.bool_)
    for index, point in enumerate(points):
        row, distance_m = matches[index], seen[index, _DISTANCE]
        # Samples of a pile are added only where the next frame replaces them.
        is_mappable = (
            seen[index, _IS_IN_VIEW] > 0
            if point[PointField.PILE_WEIGHT]
            else distance_m <= _MAX_RANGE_M
        )
        x, y = seen[index, _X], seen[index, _Y]
        if is_mappable and point[PointField.PILE_WEIGHT]:
            label_key = label_keys[int(point[PointField.CLASS])]
            is_mappable = not _overlaps_retained_sample(entries, expected, x, y, label_key, view)
        if row < 0 and not is_mappable:
            continue
        field_x, field_y = robot_x + cos * x - sin * y, robot_y + sin * x + cos * y
        variance = _compute_variances(view, distance_m)[0]
        entry = entries[row if row >= 0 else old_count + index]
        if row >= 0:
            is_matched[row] = True
            gain = entry[EntryField.VARIANCE_M2] / (entry[EntryField.VARIANCE_M2] + variance)
            entry[EntryField.X_M] += gain * (field_x - entry[EntryField.X_M])
            entry[EntryField.Y_M] += gain * (field_y - entry[EntryField.Y_M])
            # Successive errors are correlated, so the variance falls by at most half.
            entry[EntryField.VARIANCE_M2] = min(
                entry[EntryField.VARIANCE_M2], variance * max(gain, 0.5)
            )
            entry[EntryField.AGE_S] = min(entry[EntryField.AGE_S], lag_s)
            entry[EntryField.MISSING_S] = _CONFIRMED
        else:
            entry[EntryField.X_M], entry[EntryField.Y_M] = field_x, field_y
            entry[EntryField.PILE_WEIGHT] = point[PointField.PILE_WEIGHT]
            entry[EntryField.LABEL_KEY] = label_keys[int(point[PointField.CLASS])]
            entry[EntryField.VARIANCE_M2], entry[EntryField.AGE_S] = variance, lag_s
            entry[EntryField.MISSING_S] = _UNCONFIRMED
        entry[EntryField.CLASS], entry[EntryField.TIMEOUT_S] = point[PointField.CLASS], timeout_s
        entry[EntryField.RANGE_M] = max(entry[EntryField.RANGE_M], distance_m)
        is_retained[row if row >= 0 else old_count + index] = True
    for index in range(old_count):
        if not is_matched[index]:
            is_retained[index] = _check_undetected(
                entries[index], expected[index], seen, view, label_keys, lag_s
            )
    count = 0
    for index in range(len(entries)):
        if is_retained[index]:
            for column in range(ENTRY_COLUMN_COUNT):
                entries[count, column] = entries[index, column]
            count += 1
    return entries[max(count - MAX_ENTRY_COUNT, 0) : count]


@compiled(allocates=False)
def _age_entry(previous: Any, step_s: float, entry: Any) -> None:
    for column in range(ENTRY_COLUMN_COUNT):
        entry[column] = previous[column]
    entry[EntryField.AGE_S] += step_s
    if entry[EntryField.MISSING_S] >= 0:
        entry[EntryField.MISSING_S] += step_s
    grown = entry[EntryField.VARIANCE_M2] + _VARIANCE_GROWTH_M2_PER_S * step_s
    entry[EntryField.VARIANCE_M2] = max(
        entry[EntryField.VARIANCE_M2], min(grown, _MAX_GROWN_VARIANCE_M2)
    )


@compiled(allocates=False)
def _describe_sighting(view: FloorView, regions: Any, x_m: float, y_m: float, row: Any) -> None:
    """Fill `row` for a piece at a robot-frame position. It is in view if it is wholly searched."""
    x, y, radius = project_piece(view, x_m, y_m)
    distance_m = math.sqrt((x_m - view[ORIGIN_X]) ** 2 + (y_m - view[ORIGIN_Y]) ** 2)
    is_in_view = distance_m <= _MAX_RANGE_M and radius > 0
    margin = _VIEW_MARGIN_RADII * radius
    left, right = (x - margin) / view[FRAME_WIDTH], (x + margin) / view[FRAME_WIDTH]
    top, bottom = (y - margin) / view[FRAME_HEIGHT], (y + margin) / view[FRAME_HEIGHT]
    for index in range(len(regions)):
        min_x, min_y, max_x, max_y = regions[index]
        if index == 0:
            is_in_view &= left >= min_x and top >= min_y and right <= max_x and bottom <= max_y
        else:
            is_in_view &= right < min_x or bottom < min_y or left > max_x or top > max_y
    row[_X], row[_Y], row[_PIXEL_X], row[_PIXEL_Y] = x_m, y_m, x, y
    row[_RADIUS_PX], row[_DISTANCE], row[_IS_IN_VIEW] = radius, distance_m, is_in_view


@compiled(allocates=False)
def _overlaps_retained_sample(
    entries: Any, expected: Any, x_m: float, y_m: float, label_key: float, view: FloorView
) -> bool:
    """Return whether a pile sample that has left the view already covers a robot-frame position.

    Without this check, a pile that crosses the view's border gains a row of samples in each frame.
    """
    min_spacing_m = _MIN_SAMPLE_SPACING_RATIO * view[PIECE_SIZE_M]
    for row in range(len(expected)):
        if (
            not expected[row, _IS_IN_VIEW]
            and (expected[row, _X] - x_m) ** 2 + (expected[row, _Y] - y_m) ** 2 < min_spacing_m**2
            and entries[row, EntryField.PILE_WEIGHT]
            and entries[row, EntryField.LABEL_KEY] == label_key
        ):
            return True
    return False


@compiled(inline="always")
def _compute_variances(view: FloorView, distance_m: float) -> tuple[float, float]:
    """Return an observation's variance along the line of sight, and across it."""
    across = (_BASE_STD_M + _BEARING_STD_RAD * distance_m) ** 2
    return across + (_PITCH_STD_RAD * distance_m**2 / view[CAMERA_HEIGHT_M]) ** 2, across


@compiled()
def _match_points(
    entries: Any, expected: Any, points: Any, seen: Any, view: FloorView, label_keys: Any
) -> NDArray[np.int64]:
    """Return each point's entry, or -1: greedily by Mahalanobis distance, the close pairs first."""
    matches, is_taken = np.empty(len(points), np.int64), np.zeros(len(expected), np.bool_)
    matches[:] = -1
    for gate in _GATES_STD:
        for index in range(len(points)):
            if matches[index] >= 0 or points[index, PointField.PILE_WEIGHT]:
                continue
            x, y, distance_m = seen[index, _X], seen[index, _Y], seen[index, _DISTANCE]
            cos, sin = (x - view[ORIGIN_X]) / distance_m, (y - view[ORIGIN_Y]) / distance_m
            along_variance, across_variance = _compute_variances(view, distance_m)
            label_key, min_cost = label_keys[int(points[index, PointField.CLASS])], gate * gate
            for row in range(len(expected)):
                dx, dy = expected[row, _X] - x, expected[row, _Y] - y
                variance = entries[row, EntryField.VARIANCE_M2]
                if dx * dx + dy * dy > min_cost * (along_variance + variance) or is_taken[row]:
                    continue
                cost = (cos * dx + sin * dy) ** 2 / (along_variance + variance)
                cost += (cos * dy - sin * dx) ** 2 / (across_variance + variance)
                # A piece that comes into view must not take the entry of one that has left it.
                cost *= 1 if expected[row, _IS_IN_VIEW] else 3
                if (
                    cost < min_cost
                    and entries[row, EntryField.LABEL_KEY] == label_key
                    and entries[row, EntryField.PILE_WEIGHT] == 0
                ):
                    min_cost, matches[index] = cost, row
            if matches[index] >= 0:
                is_taken[matches[index]] = True
    return matches


@compiled(allocates=False)
def _check_undetected(
    entry: Any, expected: Any, seen: Any, view: FloorView, label_keys: Any, lag_s: float
) -> bool:
    """Return whether an entry that this frame did not detect stays, and note if it is missing."""
    is_under_robot = expected[_X] ** 2 + expected[_Y] ** 2 < _ROBOT_RADIUS_M**2
    if is_under_robot or entry[EntryField.AGE_S] > entry[EntryField.TIMEOUT_S]:
        return False
    is_detectable = False
    for label_key in label_keys:
        is_detectable |= label_key == entry[EntryField.LABEL_KEY]
    if not (is_detectable and expected[_IS_IN_VIEW]):
        return True
    if entry[EntryField.PILE_WEIGHT]:  # This frame's samples of the pile replace it.
        return False
    if expected[_DISTANCE] > max(_RELIABLE_RANGE_M, entry[EntryField.RANGE_M] - 0.5):
        return True
    if entry[EntryField.AGE_S] < lag_s:  # Another camera detected it after this frame.
        return True
    for index in range(len(seen)):
        dx = seen[index, _PIXEL_X] - expected[_PIXEL_X]
        dy = seen[index, _PIXEL_Y] - expected[_PIXEL_Y]
        is_nearer = seen[index, _DISTANCE] < expected[_DISTANCE] - 0.7 * view[PIECE_SIZE_M]
        if is_nearer and dx * dx + dy * dy < (_OCCLUSION_RADII * seen[index, _RADIUS_PX]) ** 2:
            return True
    if entry[EntryField.MISSING_S] == _UNCONFIRMED:
        return False
    if not 0 <= entry[EntryField.MISSING_S] <= _MISS_TIMEOUT_S:
        entry[EntryField.MISSING_S] = lag_s
    return bool(entry[EntryField.MISSING_S] - lag_s < _REMOVAL_DELAY_S)
