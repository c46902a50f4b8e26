"""The robot program of `waldo demo`, which publishes odometry for the rendered field."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.messages.pose_topics import ODOMETRY_TOPIC, POSE2D_SCHEMAS, POSE2D_STRUCT
from pipeline.networktables.client import NtClient
from pipeline.sources.field_demo import compute_demo_pose
from pipeline.system.clock import get_time_us

_PERIOD_S = 0.02
_POSITION_ERROR_M, _HEADING_ERROR_RAD = 0.03, math.radians(0.3)
_ERROR_PERIOD_S = 17.0


@contextmanager
def publish_odometry(client: NtClient) -> Iterator[None]:
    """Publish the true pose with a slowly changing error, from a thread."""
    for schema in POSE2D_SCHEMAS:
        client.add_schema(*schema)
    set_odometry = client.create_publisher(ODOMETRY_TOPIC, "struct:Pose2d")
    stop_requested = threading.Event()

    def run_loop() -> None:
        while not stop_requested.wait(_PERIOD_S):
            time_us = get_time_us()
            x_m, y_m, yaw_rad = compute_demo_pose(time_us)
            phase_rad = math.tau * time_us / 1e6 / _ERROR_PERIOD_S
            x_m += _POSITION_ERROR_M * math.cos(phase_rad)
            y_m += _POSITION_ERROR_M * math.sin(phase_rad)
            yaw_rad += _HEADING_ERROR_RAD * math.sin(phase_rad)
            set_odometry(POSE2D_STRUCT.pack(x_m, y_m, yaw_rad), time_us)
            client.flush()

    thread = threading.Thread(target=run_loop, name="demo-robot", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_requested.set()
        thread.join()
