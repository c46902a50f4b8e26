"""The demo's 2026 field, with its tags and fuel, as a camera on a driving robot sees it."""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from pipeline.convolution.tags.families import load_tag_bits
from pipeline.geometry.intrinsics import CameraIntrinsics
from pipeline.geometry.transforms import (
    Transform,
    convert_euler_pose_to_transform,
    convert_mount_to_transform,
    invert_transform,
)
from pipeline.imaging.frame import Pixels
from pipeline.localization.layout_files import load_built_in_layout
from pipeline.messages.robot_state import Pose2d
from pipeline.settings.camera import Mount
from pipeline.settings.field import FieldSettings
from pipeline.sources.synthetic import BALL_RADIUS_M, FOV_DEG, Ball, draw_ball

LAYOUT_NAME = "2026-rebuilt-welded"
MOUNT = Mount(x_m=0.2, z_m=0.6, pitch_up_deg=-4)
PERIOD_S = 24.0

Points = NDArray[np.float64]
Color = tuple[int, int, int]

_NEAR_PLANE_M = 0.2
_TEXELS_PER_CELL = 8
_TAG_CELL_COUNT = 10  # The black square's 8, and the white margin.
_COVERAGE_TABLE = [0] + [255] * 255  # No texel is 0, which fills the outside of a warped texture.
_BACKGROUND, _CARPET, _RAIL, _TAPE = (22, 26, 38), (62, 66, 74), (44, 50, 64), (120, 122, 128)
_BLUE, _RED = (38, 62, 128), (128, 44, 52)
_SINGLE_BALLS_M = [
    (6.0, 2.6), (6.1, 5.3), (7.4, 6.6), (7.9, 1.4), (8.3, 4.0),
    (9.1, 6.8), (9.6, 1.7), (10.4, 3.3), (10.6, 5.0),
]  # fmt: skip
_PILE_CENTERS_M = [(5.9, 3.8), (10.3, 6.1)]
BALL_POSITIONS_M = _SINGLE_BALLS_M + [
    (x + 0.17 * row, y + 0.17 * (column - row / 2))
    for x, y in _PILE_CENTERS_M
    for row in range(3)
    for column in range(row + 1)
]


def compute_robot_pose(time_s: float) -> Pose2d:
    """Return the true pose: an ellipse in the neutral zone, turning from one hub to the other."""
    phase_rad = math.tau * (time_s / PERIOD_S % 1)
    yaw_rad = math.remainder(phase_rad - 0.42 * math.sin(2 * phase_rad), math.tau)
    return Pose2d(8.27 + 1.1 * math.sin(phase_rad), 4.03 - 1.5 * math.cos(phase_rad + 0.9), yaw_rad)


class FieldScene:
    """Renders the field through a pinhole camera with `FOV_DEG` and `MOUNT`."""

    def __init__(self, width: int = 1280, height: int = 800) -> None:
        self.width, self.height = width, height
        focal_px = width / 2 / math.tan(math.radians(FOV_DEG) / 2)
        cx, cy = (width - 1) / 2, (height - 1) / 2
        self.calibration = CameraIntrinsics(
            fx=focal_px, fy=focal_px, cx=cx, cy=cy, size=(width, height)
        )
        self._projection = np.array([[cx, -focal_px, 0, 0], [cy, 0, -focal_px, 0], [1, 0, 0, 0]])
        self._robot_to_camera = convert_mount_to_transform(MOUNT)
        layout = load_built_in_layout(LAYOUT_NAME)
        self._tags = layout.compute_tag_transforms()
        self._ground, self._boxes = _build_field(layout.length_m, layout.width_m, self._tags)

    def render_pixels(self, pose: Pose2d) -> Pixels:
        """Return the view from a robot at `pose`, as (height, width, 3) uint8 RGB."""
        field_to_robot = convert_euler_pose_to_transform(
            (pose.x_m, pose.y_m, 0, 0, 0, math.degrees(pose.yaw_rad))
        )
        field_to_camera = field_to_robot @ self._robot_to_camera
        projection, eye = (
            self._projection @ invert_transform(field_to_camera),
            field_to_camera[:3, 3],
        )
        image = Image.new("RGB", (self.width, self.height), _BACKGROUND)
        for corners, color in self._ground:
            _draw_polygon(image, corners @ projection.T, color)
        # The painter's algorithm. A tag is sorted with the box that carries it, and drawn after it.
        drawings: list[tuple[float, Callable[[], None]]] = []
        for box in self._boxes:
            draw_box = partial(self._draw_box, image, box, projection, eye)
            drawings.append((math.dist(box.center_m, eye[:2]), draw_box))
        for position_m in BALL_POSITIONS_M:
            draw = partial(self._draw_ball, image, position_m, projection)
            drawings.append((math.dist(position_m, eye[:2]), draw))
        for _, draw_object in sorted(drawings, key=lambda drawing: -drawing[0]):
            draw_object()
        return np.asarray(image)

    def _draw_box(self, image: Image.Image, box: "_Box", projection: Points, eye: Points) -> None:
        for corners, normal, color in box.faces:
            if normal @ (eye - corners[0, :3]) > 0:
                _draw_polygon(image, corners @ projection.T, color)
        cell_m = FieldSettings().get_tag_size_m() / (_TAG_CELL_COUNT - 2)
        texel_m, half_side_m = cell_m / _TEXELS_PER_CELL, cell_m * _TAG_CELL_COUNT / 2
        texture_to_tag = [
            [0, 0, 0],
            [texel_m, 0, -half_side_m],
            [0, -texel_m, half_side_m],
            [0, 0, 1],
        ]
        for tag_id in box.tag_ids:
            field_to_tag = self._tags[tag_id]
            if field_to_tag[:3, 0] @ (eye - field_to_tag[:3, 3]) > 0.1:
                _draw_tag(image, tag_id, projection @ field_to_tag @ np.array(texture_to_tag))

    def _draw_ball(
        self, image: Image.Image, position_m: tuple[float, float], projection: Points
    ) -> None:
        x, y, depth_m = (projection @ (*position_m, BALL_RADIUS_M, 1)).tolist()
        if depth_m < _NEAR_PLANE_M:
            return
        x, y, radius_px = x / depth_m, y / depth_m, BALL_RADIUS_M * self.calibration.fx / depth_m
        left, top, side = int(x - radius_px) - 2, int(y - radius_px) - 2, int(2 * radius_px) + 5
        if -side < left < self.width and -side < top < self.height:
            patch = np.array(image.crop((left, top, left + side, top + side)))
            draw_ball(patch, Ball(x - left, y - top, 2 * radius_px, *position_m))
            image.paste(Image.fromarray(patch), (left, top))


class _Box:
    """An axis-aligned box, and the tags that are on it."""

    def __init__(
        self, low_m: Points, high_m: Points, color: Color, tags: dict[int, Transform]
    ) -> None:
        self.center_m = (low_m[:2] + high_m[:2]) / 2
        self.tag_ids = [
            tag_id
            for tag_id, pose in tags.items()
            if np.all((low_m - 0.02 < pose[:3, 3]) & (pose[:3, 3] < high_m + 0.02))
        ]
        self.faces: list[tuple[Points, Points, Color]] = []
        corners = np.array([(*point, 1) for point in product(*zip(low_m, high_m, strict=True))])
        for (axis, brightness), sign in product(enumerate((1.0, 0.8, 1.2)), (-1, 1)):
            face = corners[corners[:, axis] == (high_m if sign > 0 else low_m)[axis]][[0, 1, 3, 2]]
            red, green, blue = (round(brightness * value) for value in color)
            self.faces.append((face, sign * np.eye(3)[axis], (red, green, blue)))


def _build_field(
    length_m: float, width_m: float, tags: dict[int, Transform]
) -> tuple[list[tuple[Points, Color]], list[_Box]]:
    """Return the polygons that hide nothing, and the boxes."""

    def make_strip(x_m: float, half_width_m: float) -> Points:
        left, right = x_m - half_width_m, x_m + half_width_m
        return np.array(
            [[left, 0, 0, 1], [right, 0, 0, 1], [right, width_m, 0, 1], [left, width_m, 0, 1]]
        )

    ground = [
        (make_strip(length_m / 2, length_m / 2), _CARPET),
        (make_strip(length_m / 2, 0.025), _TAPE),
    ]
    for y_m in (0, width_m):
        rail = [[0, y_m, 0, 1], [length_m, y_m, 0, 1], [length_m, y_m, 0.5, 1], [0, y_m, 0.5, 1]]
        ground.append((np.array(rail), _RAIL))
    # The blue alliance's wall, hub and trenches. The red side is its rotation about the centre.
    blue_extents = np.array(
        [
            [[-0.1, 0, 0], [0.008, width_m, 1.9]],
            [[4.022, 3.431, 0], [5.229, 4.638, 1.5]],
            [[4.588, 0, 0.72], [4.663, 1.4, 1.06]],
            [[4.588, width_m - 1.4, 0.72], [4.663, width_m, 1.06]],
            [[4.3, 1.3, 0], [4.95, 1.6, 1.06]],
            [[4.3, width_m - 1.6, 0], [4.95, width_m - 1.3, 1.06]],
        ]
    )
    red_extents = np.sort(blue_extents * (-1, -1, 1) + (length_m, width_m, 0), axis=1)
    boxes = []
    for extents, color in ((blue_extents, _BLUE), (red_extents, _RED)):
        ground.append((make_strip(extents[1, :, 0].mean(), 0.025), color))
        boxes += [_Box(low_m, high_m, color, tags) for low_m, high_m in extents]
    return ground, boxes


def _draw_polygon(image: Image.Image, corners: Points, color: Color) -> None:
    """Fill a convex polygon of homogeneous pixel coordinates, clipped at the near plane."""
    points, vertices = [], corners.tolist()
    for start, end in zip(vertices, vertices[1:] + vertices[:1], strict=True):
        if start[2] > _NEAR_PLANE_M:
            points.append((start[0] / start[2], start[1] / start[2]))
        if (start[2] > _NEAR_PLANE_M) != (end[2] > _NEAR_PLANE_M):
            fraction = (_NEAR_PLANE_M - start[2]) / (end[2] - start[2])
            x, y = (start[axis] + fraction * (end[axis] - start[axis]) for axis in range(2))
            points.append((x / _NEAR_PLANE_M, y / _NEAR_PLANE_M))
    xs = [x for x, _ in points]
    if points and max(xs) >= 0 and min(xs) < image.width:
        ImageDraw.Draw(image).polygon(points, color)


def _draw_tag(image: Image.Image, tag_id: int, texture_to_image: Points) -> None:
    """Warp a tag's texture by a homography, with supersampling."""
    texture = _make_tag_texture(tag_id)
    corners = np.array([(*point, 1) for point in product((0, texture.width), repeat=2)])
    corners = corners @ texture_to_image.T
    if corners[:, 2].min() < _NEAR_PLANE_M:
        return
    corners_px = corners[:, :2] / corners[:, 2:]
    left, top = np.maximum(corners_px.min(axis=0) - 1, 0).astype(int).tolist()
    right, bottom = np.minimum(corners_px.max(axis=0) + 2, image.size).astype(int).tolist()
    if right <= left or bottom <= top:
        return
    factor = min(max(round(100 / (np.ptp(corners_px[:, 1]) + 1)), 1), 4)
    # Pillow puts pixel centres at half-integers.
    patch_to_image = [[1 / factor, 0, left - 0.5], [0, 1 / factor, top - 0.5], [0, 0, 1]]
    homography = np.linalg.solve(texture_to_image, np.array(patch_to_image))
    patch = texture.transform(
        (factor * (right - left), factor * (bottom - top)),
        Image.Transform.PERSPECTIVE,
        (homography / homography[2, 2]).ravel()[:8].tolist(),
        Image.Resampling.BILINEAR,
    )
    mask = patch.point(_COVERAGE_TABLE).reduce(factor)
    image.paste(patch.reduce(factor), (left, top), mask)


@cache
def _make_tag_texture(tag_id: int) -> Image.Image:
    cells = np.pad(np.pad(load_tag_bits("36h11")[tag_id], 1), 1, constant_values=1)
    texels = np.kron(20 + 185 * cells, np.ones((_TEXELS_PER_CELL, _TEXELS_PER_CELL)))
    return Image.fromarray(texels.astype(np.uint8))
