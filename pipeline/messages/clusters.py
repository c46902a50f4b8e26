"""Points on the floor, clusters of game pieces, and their wire format."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray


class PointField(IntEnum):
    """The columns of `FloorPoints`. Recordings rely on this order."""

    X_M = 0
    Y_M = 1
    CLASS = 2
    PILE_WEIGHT = 3
    """0 for a detected piece. For a sample of a pile's area, the pieces that fit in that area."""


class ClusterField(IntEnum):
    """The columns of `Clusters`. Robot code and recordings rely on this order, so only append."""

    X_M = 0
    Y_M = 1
    COUNT = 2
    NEAR_X_M = 3
    """The centre of the piece that is nearest to the robot."""
    NEAR_Y_M = 4
    SIZE_X_M = 5
    SIZE_Y_M = 6
    CLASS = 7


POINT_COLUMN_COUNT = len(PointField)
CLUSTER_COLUMN_COUNT = len(ClusterField)
APPROACH_COST_M = 1.0
"""Added to the distance of each cluster, for the time that turning and collecting take."""
CLUSTERS_VERSION = 1
MAX_PUBLISHED_CLUSTER_COUNT = 64
_HEADER_LENGTH = 6
_JSON_KEYS = [field.name.lower() for field in ClusterField]

FloorPoints = NDArray[np.float64]
"""Shape (point_count, POINT_COLUMN_COUNT)."""
Clusters = NDArray[np.float64]
"""Shape (cluster_count, CLUSTER_COLUMN_COUNT), best first."""

NO_POINTS: FloorPoints = np.empty((0, POINT_COLUMN_COUNT))
NO_CLUSTERS: Clusters = np.empty((0, CLUSTER_COLUMN_COUNT))


def encode_cluster_array(
    clusters: Clusters,
    sequence: int,
    latency_ms: float,
    max_count: int = MAX_PUBLISHED_CLUSTER_COUNT,
) -> list[float]:
    """Encode a `clusters` topic: a header, then the columns of each of the best clusters."""
    clusters = clusters[:max_count]
    layout = (CLUSTERS_VERSION, _HEADER_LENGTH, CLUSTER_COLUMN_COUNT, len(clusters))
    return [*map(float, (*layout, sequence, latency_ms)), *clusters.ravel().tolist()]


def convert_clusters_to_dicts(clusters: Clusters, classes: tuple[str, ...]) -> list[dict[str, Any]]:
    """Return a JSON-serializable dict for each cluster."""
    dicts = [dict(zip(_JSON_KEYS, row, strict=True)) for row in clusters.tolist()]
    for cluster in dicts:
        cluster["count"], cluster["class"] = int(cluster["count"]), int(cluster["class"])
        cluster["label"] = classes[cluster["class"]]
    return dicts
