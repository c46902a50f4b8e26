import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from pipeline.localization.clustering import find_clusters
from pipeline.messages.clusters import ClusterField


@given(st.integers(0, 1000), st.integers(0, 80))
def test_clusters_match_scipy_components_and_are_sorted_by_pieces_per_metre(seed, count):
    rng = np.random.default_rng(seed)
    positions, class_ids = rng.uniform(-2, 2, (count, 2)), rng.integers(0, 2, count)
    clusters, counts = find_clusters(np.column_stack([positions, class_ids, np.zeros(count)]), 0.15)
    is_linked = np.linalg.norm(positions[:, None] - positions, axis=2) < 0.45
    cluster_count, labels = connected_components(is_linked & (class_ids[:, None] == class_ids))
    assert len(clusters) == cluster_count
    assert counts.tolist() == np.bincount(labels)[labels].tolist()
    distances_m = np.hypot(clusters[:, ClusterField.NEAR_X_M], clusters[:, ClusterField.NEAR_Y_M])
    assert (np.diff(clusters[:, ClusterField.COUNT] / (distances_m + 1)) <= 1e-9).all()


def test_a_cluster_has_its_centroid_count_nearest_piece_and_extent():
    points = np.array([[2.0, 1, 3, 0], [2.3, 1, 3, 0], [2.3, 1.3, 3, 0]])
    (cluster,), _ = find_clusters(points, 0.15, 5.0, 0.0)
    assert cluster == pytest.approx([2.2, 1.1, 3, 2.3, 1, 0.45, 0.45, 3])
