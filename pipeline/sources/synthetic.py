"""The synthetic demo scene: balls rolling on a carpet, with exact ground truth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.imaging.frame import Frame, Pixels
from pipeline.imaging.jpeg import encode_jpeg
from pipeline.settings.camera import Mount
from pipeline.sources.base import FileSource

FOV_DEG = 70.0
_LENS_HEIGHT_M = 0.6
MOUNT = Mount(z_m=_LENS_HEIGHT_M, pitch_up_deg=-15)
BALL_RADIUS_M = 0.075
FPS = 60
PERIOD_FRAMES = 12 * FPS

_BALL_RGB = np.array([250, 215, 40], np.float32)


class _Trajectory(NamedTuple):
    """An ellipse in the robot's frame, with x forward and y left."""

    center_x_m: float
    center_y_m: float
    radius_x_m: float
    radius_y_m: float
    cycles_per_period: int


_TRAJECTORIES = (
    _Trajectory(1.25, 0.0, 0.08, 0.55, 1),
    _Trajectory(1.9, 0.55, 0.15, 0.35, -2),
    _Trajectory(2.5, -0.75, 0.35, 0.45, 2),
)


@dataclass(frozen=True, slots=True)
class Ball:
    """A ball's true position, in image pixels and in the robot's frame."""

    x: float
    y: float
    diameter_px: float
    x_m: float
    y_m: float


class DemoScene:
    """Renders the scene through a pinhole camera with `FOV_DEG` and `MOUNT`."""

    def __init__(self, width: int = 1280, height: int = 800) -> None:
        self.width, self.height = width, height
        self._focal_length_px = width / 2 / math.tan(math.radians(FOV_DEG) / 2)
        self._background = self._render_background()

    def locate_balls(self, frame_index: int) -> list[Ball]:
        """Return one frame's ground truth."""
        balls = []
        for phase_rad, trajectory in enumerate(_TRAJECTORIES):
            cycle_count = trajectory.cycles_per_period
            angle_rad = 2 * math.pi * cycle_count * frame_index / PERIOD_FRAMES + phase_rad
            x_m = trajectory.center_x_m + trajectory.radius_x_m * math.cos(angle_rad)
            y_m = trajectory.center_y_m + trajectory.radius_y_m * math.sin(angle_rad)
            x, y, px_per_m = self._project_point(x_m, y_m, BALL_RADIUS_M)
            balls.append(Ball(x, y, 2 * BALL_RADIUS_M * px_per_m, x_m, y_m))
        return balls

    def render_pixels(self, frame_index: int) -> Pixels:
        """Return one frame as (height, width, 3) uint8 RGB."""
        pixels = self._background.copy()
        for ball in self.locate_balls(frame_index):
            draw_ball(pixels, ball)
        return pixels

    def render_jpeg(self, frame_index: int) -> bytes:
        """Return one frame, compressed at a typical camera's quality."""
        return encode_jpeg(self.render_pixels(frame_index), 85)

    def to_file_source(self) -> FileSource:
        """Return one period of the animation, which loops without a jump."""

        def read_frames() -> Iterator[tuple[str, Frame]]:
            for index in range(PERIOD_FRAMES):
                yield "demo", Frame.from_jpeg(self.render_jpeg(index), index * 1_000_000 // FPS)

        return FileSource(read_frames, PERIOD_FRAMES, is_continuous=True)

    def _project_point(self, x_m: float, y_m: float, z_m: float) -> tuple[float, float, float]:
        """Return the pixel x and y of a point in the robot's frame, and the pixels per metre."""
        pitch_rad, relative_z_m = math.radians(MOUNT.pitch_up_deg), z_m - _LENS_HEIGHT_M
        depth_m = x_m * math.cos(pitch_rad) + relative_z_m * math.sin(pitch_rad)
        up_m = relative_z_m * math.cos(pitch_rad) - x_m * math.sin(pitch_rad)
        px_per_m = self._focal_length_px / depth_m
        return (
            (self.width - 1) / 2 - y_m * px_per_m,
            (self.height - 1) / 2 - up_m * px_per_m,
            px_per_m,
        )

    def _render_background(self) -> Pixels:
        """Render a wall, a carpet and a tape line, with vignetting and noise."""
        rows = np.arange(self.height, dtype=np.float32)[:, None, None]
        wall_row, tape_top_row, tape_bottom_row = (
            self._project_point(x_m, 0, 0)[1] for x_m in (7.0, 5.2, 4.9)
        )
        carpet_colors = np.array([58, 62, 70]) * (0.8 + 0.4 * rows / self.height)
        row_colors = np.where(rows < wall_row, [26, 34, 58], carpet_colors).astype(np.float32)
        is_tape = (tape_top_row < rows) & (rows < tape_bottom_row)
        row_colors = np.where(is_tape, np.array([150, 45, 50], np.float32), row_colors)
        vignette = 1 - 0.25 * np.linspace(-1, 1, self.width, dtype=np.float32)[:, None] ** 2
        noise = np.random.default_rng(0).random((self.height, self.width, 1), np.float32)
        background: Pixels = (row_colors * vignette + 8 * noise).astype(np.uint8)
        return background


def draw_ball(pixels: Pixels, ball: Ball) -> None:
    """Alpha-blend a shaded, anti-aliased disc into `pixels`."""
    radius = ball.diameter_px / 2
    top, left = max(0, int(ball.y - radius) - 1), max(0, int(ball.x - radius) - 1)
    patch = pixels[top : max(0, int(ball.y + radius) + 3), left : max(0, int(ball.x + radius) + 3)]
    rows, columns = np.ogrid[: patch.shape[0], : patch.shape[1]]
    distance = np.hypot(rows + top - ball.y, columns + left - ball.x).astype(np.float32)[..., None]
    alpha = np.clip(radius + 0.5 - distance, 0, 1)
    shading = 1 - 0.2 * (distance / radius) ** 2
    patch[:] = patch + alpha * (shading * _BALL_RGB - patch) + 0.5
