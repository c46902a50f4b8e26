"""The fields of a recorded result that hold its clusters and the field map."""

from typing import Any

import numpy as np

from pipeline.messages.clusters import CLUSTER_COLUMN_COUNT, ClusterField, Clusters
from pipeline.messages.field_map import (
    EMPTY_MAP_STATE,
    ENTRY_COLUMN_COUNT,
    FieldMap,
    FieldMapState,
)
from pipeline.messages.result import Snapshot
from pipeline.messages.robot_state import Pose2d

PIECE_FIELD_TYPES = {
    "clusters": "bytes",
    "map_pieces": "bytes",
    "map_clusters": "bytes",
    "map_entries": "bytes",
    "map_time_us": "int64",
    "map_odometry": "double[]",
}
"""Part of the `Result` message, in which a field's number is its position. Never insert one."""

# A map is large and changes slowly, so few of the results that have no frame store it.
_MAP_INTERVAL_WITHOUT_FRAME = 8


def encode_pieces(snapshot: Snapshot, has_frame: bool) -> dict[str, Any]:
    """Return the message's fields. With a frame, they include the map as the frame found it."""
    result, fields = snapshot.result, dict[str, Any]()
    if len(result.clusters):
        fields["clusters"] = result.clusters.tobytes()
    if result.field_map and (has_frame or snapshot.sequence % _MAP_INTERVAL_WITHOUT_FRAME == 0):
        fields["map_pieces"] = result.field_map.pieces.astype(np.float32).tobytes()
        fields["map_clusters"] = result.field_map.clusters.tobytes()
    if result.field_map and has_frame:
        state = snapshot.tracker_state.field_map
        fields["map_entries"] = state.entries.tobytes()
        fields["map_time_us"], fields["map_odometry"] = state.time_us, state.odometry
    return fields


def decode_pieces(message: Any, class_count: int) -> tuple[Clusters, FieldMap | None]:
    """Return the clusters and the field map that were published."""
    clusters = np.frombuffer(message.clusters).reshape(-1, CLUSTER_COLUMN_COUNT)
    if not set(clusters[:, ClusterField.CLASS].tolist()) <= set(range(class_count)):
        raise ValueError(f"a cluster's class id is not below {class_count}")
    if not message.HasField("map_pieces"):
        return clusters, None
    pieces = np.frombuffer(message.map_pieces, np.float32).reshape(-1, 2).astype(np.float64)
    map_clusters = np.frombuffer(message.map_clusters).reshape(-1, CLUSTER_COLUMN_COUNT)
    return clusters, FieldMap(pieces, map_clusters)


def decode_map_state(message: Any) -> FieldMapState:
    """Return the map as the result's frame found it."""
    if not message.HasField("map_entries"):
        return EMPTY_MAP_STATE
    entries = np.frombuffer(message.map_entries, np.float32).reshape(-1, ENTRY_COLUMN_COUNT)
    return FieldMapState(entries.copy(), message.map_time_us, Pose2d(*message.map_odometry))
