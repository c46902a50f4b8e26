"""The result topics that both NetworkTables and an exported WPILib data log carry."""

from typing import Any

from pipeline.targets import CENTER_COLUMNS, Targets, encode_frame_array

TRANSLATION2D_SCHEMA = ("struct:Translation2d", "structschema", "double x;double y")
"""The name, type and definition of the WPILib struct in `points`."""

RESULT_TOPIC_TYPES = {
    "frame": "double[]",
    "classes": "string[]",
    "points": "struct:Translation2d[]",
    "tv": "double",
}
"""The NT4 type of each topic, by its name under `/waldo/<camera>/`."""


def get_concurrent_table(pipeline_name: str) -> str:
    """Return the table of a concurrent pipeline's topics, relative to `/waldo/<camera>/`."""
    return f"pipelines/{pipeline_name}"


def make_result_topic_values(
    targets: Targets,
    classes: tuple[str, ...],
    sequence: int,
    latency_ms: float,
    pipeline_index: int,
) -> dict[str, Any]:
    """Return one result's value for each topic in `RESULT_TOPIC_TYPES`."""
    return {
        "frame": encode_frame_array(targets, sequence, latency_ms, pipeline_index),
        "classes": list(classes),
        "points": targets[:, CENTER_COLUMNS].tobytes(),
        "tv": float(len(targets) > 0),
    }
