"""The topics of clusters and the field map, for NetworkTables and exported data logs."""

from collections.abc import Iterator
from typing import Any

from pipeline.messages.clusters import MAX_PUBLISHED_CLUSTER_COUNT, encode_cluster_array
from pipeline.messages.result import DetectionResult

FIELD_PIECES_TOPIC = "/waldo/field/pieces"
FIELD_CLUSTERS_TOPIC = "/waldo/field/clusters"


def generate_piece_topic_values(
    topic_root: str,
    result: DetectionResult,
    sequence: int,
    latency_ms: float,
    max_count: int = MAX_PUBLISHED_CLUSTER_COUNT,
) -> Iterator[tuple[str, str, Any]]:
    """Yield each topic's full name, NT4 type and value. `max_count` limits the clusters."""
    header = sequence, latency_ms, max_count
    yield f"{topic_root}/clusters", "double[]", encode_cluster_array(result.clusters, *header)
    if field_map := result.field_map:
        yield FIELD_CLUSTERS_TOPIC, "double[]", encode_cluster_array(field_map.clusters, *header)
        yield FIELD_PIECES_TOPIC, "struct:Translation2d[]", field_map.pieces.tobytes()
