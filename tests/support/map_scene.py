"""A still robot whose front and rear cameras see different balls, and that sends its odometry."""

import struct
import tomllib
from contextlib import contextmanager

import numpy as np

from tests.support.camera import MjpegCamera
from tests.support.commands import find_free_port
from tests.support.floor_renderer import FloorScene, PinholeCamera
from tests.support.piece_scenes import FUEL_CONFIG_PATH

ODOMETRY = 5.0, 3.0, np.pi / 2
FRONT_BALLS, REAR_BALLS = [(1.9, 0.15), (2.1, -0.15)], [(-3.0, 0.5)]
EXPECTED_PIECES = np.array([(4.85, 4.9), (5.15, 5.1), (4.5, 0.0)])
"""In the field frame, nearest to the robot first."""


def _render_jpegs(camera, centres):
    return [FloorScene(camera, np.random.default_rng(0)).draw_balls(centres).to_frame().data]


@contextmanager
def open_map_cameras(robot):
    """Yield the cameras' and the pipelines' settings, and a function that takes the rear ball."""
    front, rear = PinholeCamera(640, 400), PinholeCamera(640, 400, x_m=-0.3, yaw_deg=180)
    with (
        MjpegCamera(_render_jpegs(front, FRONT_BALLS)) as front_source,
        MjpegCamera(_render_jpegs(rear, REAR_BALLS)) as rear_source,
    ):

        def take_rear_piece():
            rear_source.jpegs = _render_jpegs(rear, [])

        def send_odometry():
            robot.set_value("/waldo/odometry", struct.pack("<3d", *ODOMETRY))

        send_odometry()
        front_source.on_send = rear_source.on_send = send_odometry
        cameras = [
            {
                "name": name,
                "source": source.url,
                "stream_port": find_free_port(),
                **camera.get_settings(),
            }
            for name, source, camera in (
                ("front", front_source, front),
                ("rear", rear_source, rear),
            )
        ]
        try:
            yield cameras, tomllib.loads(FUEL_CONFIG_PATH.read_text())["pipeline"], take_rear_piece
        finally:
            front_source.on_send = rear_source.on_send = lambda: None
