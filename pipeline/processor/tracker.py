"""Multi-target tracking: mutual nearest neighbour matching with a constant-velocity model."""

import math

import numpy as np
from numpy.typing import NDArray

from pipeline.messages.result import TRACK_COLUMN_COUNT, TrackField, Tracks
from pipeline.system.jit import compiled
from pipeline.targets import Field, Targets

_TRACK_TIMEOUT_S = 0.25
"""A target that reappears within this time keeps its id."""
_GATE_GROWTH_WIDTHS_PER_S = 4.0
"""How fast a target may leave its predicted path, in frame widths per second.

That corresponds to a robot that starts to turn at 280 degrees per second.
"""
_MAX_GATE_GROWTH_S = 0.035
_MAX_MATCH_ROUNDS = 4


@compiled()
def assign_track_ids(
    targets: Targets, tracks: Tracks, next_id: int, time_s: float, frame_width: int
) -> tuple[Tracks, int]:
    """Set each target's TRACK_ID in place. Return the updated tracks and the next unused id."""
    track_indexes = _match_tracks(targets, tracks, time_s, frame_width)
    is_matched = np.zeros(len(tracks), np.bool_)
    updated = np.zeros((len(targets) + len(tracks), TRACK_COLUMN_COUNT))
    for index, target in enumerate(targets):
        track = updated[index]
        track[TrackField.X], track[TrackField.Y] = target[Field.X], target[Field.Y]
        track[TrackField.SIZE] = max(target[Field.WIDTH], target[Field.HEIGHT])
        track[TrackField.CLASS] = target[Field.CLASS]
        track[TrackField.TAG_ID] = target[Field.TAG_ID]
        track[TrackField.LAST_SEEN_S] = time_s
        if track_indexes[index] < 0:
            track[TrackField.TRACK_ID] = next_id
            next_id += 1
        else:
            is_matched[track_indexes[index]] = True
            previous = tracks[track_indexes[index]]
            track[TrackField.TRACK_ID] = previous[TrackField.TRACK_ID]
            elapsed_s = max(time_s - previous[TrackField.LAST_SEEN_S], 1e-3)
            velocity_x = (track[TrackField.X] - previous[TrackField.X]) / elapsed_s
            velocity_y = (track[TrackField.Y] - previous[TrackField.Y]) / elapsed_s
            track[TrackField.VELOCITY_X] = (previous[TrackField.VELOCITY_X] + velocity_x) / 2
            track[TrackField.VELOCITY_Y] = (previous[TrackField.VELOCITY_Y] + velocity_y) / 2
        target[Field.TRACK_ID] = track[TrackField.TRACK_ID]
    track_count = len(targets)
    # Intermittent false detections must not accumulate, so only the most recently lost are kept.
    max_track_count = 2 * len(targets) + 32
    for index, previous in enumerate(tracks):
        is_recent = 0 <= time_s - previous[TrackField.LAST_SEEN_S] <= _TRACK_TIMEOUT_S
        if not is_matched[index] and is_recent and track_count < max_track_count:
            for column in range(TRACK_COLUMN_COUNT):
                updated[track_count, column] = previous[column]
            track_count += 1
    return updated[:track_count], next_id


@compiled()
def _match_tracks(
    targets: Targets, tracks: Tracks, time_s: float, frame_width: int
) -> NDArray[np.int64]:
    """Return each target's row in `tracks`, or -1. A pair are each other's nearest neighbours."""
    track_indexes = np.full(len(targets), -1)
    is_matched = np.zeros(len(tracks), np.bool_)
    # In order of x, the targets within a track's gate are one short range.
    order = targets[:, Field.X].argsort()
    sorted_x, sorted_y = targets[:, Field.X][order], targets[:, Field.Y][order]
    for _ in range(_MAX_MATCH_ROUNDS):
        nearest_track = np.full(len(targets), -1)
        min_target_costs = np.full(len(targets), np.inf)
        nearest_target = np.full(len(tracks), -1)
        for track_index, track in enumerate(tracks):
            elapsed_s = time_s - track[TrackField.LAST_SEEN_S]
            if is_matched[track_index] or elapsed_s < 0:
                continue
            prediction_s = min(elapsed_s, _TRACK_TIMEOUT_S)
            x = track[TrackField.X] + track[TrackField.VELOCITY_X] * prediction_s
            y = track[TrackField.Y] + track[TrackField.VELOCITY_Y] * prediction_s
            growth_s = min(elapsed_s, _MAX_GATE_GROWTH_S)
            gate_px = track[TrackField.SIZE] + frame_width * _GATE_GROWTH_WIDTHS_PER_S * growth_s
            min_track_cost = math.inf
            for rank in range(np.searchsorted(sorted_x, x - gate_px), len(order)):
                if sorted_x[rank] > x + gate_px:
                    break
                index, cost = order[rank], (sorted_x[rank] - x) ** 2 + (sorted_y[rank] - y) ** 2
                if (
                    cost > gate_px * gate_px
                    or track_indexes[index] >= 0
                    or not _is_similar(targets[index], track)
                ):
                    continue
                if (cost, index) < (min_track_cost, nearest_target[track_index]):
                    min_track_cost, nearest_target[track_index] = cost, index
                if cost < min_target_costs[index]:
                    min_target_costs[index], nearest_track[index] = cost, track_index
        match_count = 0
        for track_index, index in enumerate(nearest_target):
            if index >= 0 and nearest_track[index] == track_index:
                track_indexes[index], is_matched[track_index] = track_index, True
                match_count += 1
        if not match_count:
            break
    return track_indexes


@compiled(inline="always")
def _is_similar(target: NDArray[np.float64], track: NDArray[np.float64]) -> bool:
    size, track_size = max(target[Field.WIDTH], target[Field.HEIGHT]), track[TrackField.SIZE]
    tag_id = track[TrackField.TAG_ID]
    is_same_tag = math.isnan(tag_id) or target[Field.TAG_ID] == tag_id
    is_similar_size = size <= 2 * track_size and track_size <= 2 * size
    return bool(target[Field.CLASS] == track[TrackField.CLASS] and is_same_tag and is_similar_size)
