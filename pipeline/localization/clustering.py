"""Single-linkage clustering of game pieces on the floor."""

import math

import numpy as np
from numpy.typing import NDArray

from pipeline.messages.clusters import (
    APPROACH_COST_M,
    CLUSTER_COLUMN_COUNT,
    ClusterField,
    Clusters,
    FloorPoints,
    PointField,
)
from pipeline.system.jit import compiled

MAX_GAP_M = 0.3
"""Pieces with at most this much floor between them are in one cluster."""


def find_clusters(
    points: FloorPoints, size_m: float, robot_x_m: float = 0.0, robot_y_m: float = 0.0
) -> tuple[Clusters, NDArray[np.float64]]:
    """Group pieces of diameter `size_m`, and pile samples, of the same class.

    Returns:
        The clusters, by most pieces per metre driven; and the count of each point's cluster.
    """
    clusters, costs, counts = _group_points(points, size_m, robot_x_m, robot_y_m)
    return clusters.take(costs.argsort(kind="stable"), axis=0), counts


@compiled()
def _group_points(
    points: FloorPoints, size_m: float, robot_x_m: float, robot_y_m: float
) -> tuple[Clusters, NDArray[np.float64], NDArray[np.float64]]:
    """Return the clusters, each cluster's metres per piece, and the count of each point's."""
    # A breadth-first search that swaps each point it reaches to the front. A cluster is then a
    # contiguous range, and each scan covers only the points that have no cluster yet.
    order, x, y = np.empty(len(points), np.int64), np.empty(len(points)), np.empty(len(points))
    for index in range(len(points)):
        order[index] = index
        x[index], y[index] = points[index, PointField.X_M], points[index, PointField.Y_M]
    clusters = np.empty((len(points), CLUSTER_COLUMN_COUNT))
    costs, counts = np.empty(len(points)), np.empty(len(points))
    max_squared_distance = (size_m + MAX_GAP_M) ** 2
    cluster_count = start = 0
    while start < len(points):
        class_id, head, end = points[order[start], PointField.CLASS], start, start + 1
        while head < end:
            head_x, head_y = x[head], y[head]
            for other in range(np.uint64(end), np.uint64(len(points))):
                is_near = (x[other] - head_x) ** 2 + (y[other] - head_y) ** 2 < max_squared_distance
                if is_near and points[order[other], PointField.CLASS] == class_id:
                    x[end], x[other], y[end], y[other] = x[other], x[end], y[other], y[end]
                    order[end], order[other] = order[other], order[end]
                    end += 1
            head += 1
        cluster = clusters[cluster_count]
        distance_m = _describe_cluster(
            points, order[start:end], size_m, robot_x_m, robot_y_m, cluster
        )
        costs[cluster_count] = (distance_m + APPROACH_COST_M) / cluster[ClusterField.COUNT]
        for member in range(start, end):
            counts[order[member]] = cluster[ClusterField.COUNT]
        cluster_count, start = cluster_count + 1, end
    return clusters[:cluster_count], costs[:cluster_count], counts


@compiled(allocates=False)
def _describe_cluster(
    points: FloorPoints,
    members: NDArray[np.int64],
    size_m: float,
    robot_x_m: float,
    robot_y_m: float,
    cluster: NDArray[np.float64],
) -> float:
    """Fill the row `cluster`, and return the distance from the robot to its nearest point."""
    piece_count = pile_count = sum_x = sum_y = total_weight = 0.0
    min_x = min_y = min_distance_m = math.inf
    max_x = max_y = -math.inf
    for member in members:
        piece_count += points[member, PointField.PILE_WEIGHT] == 0
        pile_count += points[member, PointField.PILE_WEIGHT]
    for member in members:
        x, y = points[member, PointField.X_M], points[member, PointField.Y_M]
        # The detected pieces of a pile are mostly its front row, so they would bias the centroid.
        weight = points[member, PointField.PILE_WEIGHT]
        weight = weight if pile_count > piece_count else 1.0 * (weight == 0)
        sum_x, sum_y, total_weight = sum_x + weight * x, sum_y + weight * y, total_weight + weight
        min_x, max_x, min_y, max_y = min(min_x, x), max(max_x, x), min(min_y, y), max(max_y, y)
        distance_m = math.sqrt((x - robot_x_m) ** 2 + (y - robot_y_m) ** 2)
        if distance_m < min_distance_m:
            min_distance_m = distance_m
            cluster[ClusterField.NEAR_X_M], cluster[ClusterField.NEAR_Y_M] = x, y
    cluster[ClusterField.X_M] = sum_x / total_weight
    cluster[ClusterField.Y_M] = sum_y / total_weight
    cluster[ClusterField.COUNT] = max(piece_count, np.rint(pile_count), 1.0)
    cluster[ClusterField.SIZE_X_M] = max_x - min_x + size_m
    cluster[ClusterField.SIZE_Y_M] = max_y - min_y + size_m
    cluster[ClusterField.CLASS] = points[members[0], PointField.CLASS]
    return min_distance_m
