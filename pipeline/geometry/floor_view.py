"""How a game piece of known size appears at each position on the floor."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.geometry.projection import CameraModel, undistort_point
from pipeline.geometry.transforms import Transform
from pipeline.system.jit import compiled
from pipeline.targets import Field, Targets

FloorView = NDArray[np.float64]
"""A lens, a mount and a piece's size as one vector, for compiled code and for recordings."""

# Offsets of the camera-to-robot rotation, the lens position, two (2, 3) affine transforms between
# upright pixels and normalized coordinates, and the distortion coefficients.
_ROTATION, ORIGIN_X, ORIGIN_Y, _ORIGIN_Z = 0, 9, 10, 11
_TO_NORMALIZED, _TO_PIXEL, _DISTORTION = 12, 18, 24
FOCAL_PX, FRAME_WIDTH, FRAME_HEIGHT, _MAX_SQUARED_RADIUS, PIECE_SIZE_M, CAMERA_HEIGHT_M = range(
    32, 38
)
"""`CAMERA_HEIGHT_M` is measured from the height of the pieces' centres."""
FLOOR_VIEW_LENGTH = 38

MAX_PITCH_ERROR_RAD = math.radians(3.5)
"""How far the robot may pitch before the size of a piece contradicts its floor position."""
# Limits on measured size / expected size. They cover a loose box, and a partly hidden piece.
MIN_SIZE_RATIO, _MAX_SIZE_RATIO = 0.7, 1.35
# Near the horizon, the pitch allowance alone accepts any distance. A position is limited to the
# diagonal of an FRC field, and to a multiple of the distance that the apparent size implies.
_MAX_DISTANCE_M, _MAX_DISTANCE_RATIO = 18.5, 3.0
_LIMIT_ROW_STEP, _LIMIT_COLUMN_COUNT = 8, 5


@dataclass(frozen=True, slots=True, eq=False)
class FloorGeometry:
    """One camera's view of one kind of piece, for frames of one size."""

    model: CameraModel
    height_m: float
    view: FloorView
    radius_limits: NDArray[np.float64]
    """See `compute_radius_limits`."""
    first_row: int
    """No piece on the floor reaches above this row."""

    def locate_pieces(self, targets: Targets) -> NDArray[np.bool_]:
        """Set the targets' angles and positions, and return which of them are on the floor.

        A target gets no position if its size contradicts it, or if it exceeds `_MAX_DISTANCE_M`.
        """
        self.model.locate_targets(targets, self.height_m)
        return _clear_contradicted_positions(self.view, targets)


def make_floor_geometry(
    model: CameraModel, robot_to_camera: Transform, size_m: float, height_m: float
) -> FloorGeometry:
    """Describe pieces of diameter `size_m` whose centres are `height_m` above the floor."""
    view = _make_floor_view(model, robot_to_camera, size_m, height_m)
    limits = compute_radius_limits(view)
    max_radii = limits[:, 1]
    tops = (np.arange(model.height) - max_radii)[max_radii > 0]
    return FloorGeometry(model, height_m, view, limits, int(tops.min(initial=model.height)))


def _make_floor_view(
    model: CameraModel, robot_to_camera: Transform, size_m: float, height_m: float
) -> FloorView:
    to_pixel = np.linalg.inv(np.vstack([model.pixel_to_normalized, [0, 0, 1]]))[:2].round(9)
    (a, b, _), (c, d, _) = to_pixel.tolist()
    # A distortion polynomial can fold rays from outside the field of view back into the frame.
    corners = [(x, y, 1) for x in (0, model.width) for y in (0, model.height)]
    points = [(model.pixel_to_normalized * corner).sum(axis=1) for corner in corners]
    radii = [math.hypot(*undistort_point(x, y, model.distortion)) for x, y in points]
    max_radius = max((radius for radius in radii if radius > 0), default=math.hypot(*points[0]))
    return np.concatenate(
        [
            robot_to_camera[:3, :3].ravel(),
            robot_to_camera[:3, 3],
            model.pixel_to_normalized.ravel(),
            to_pixel.ravel(),
            model.distortion,
            (math.sqrt(abs(a * d - b * c)), model.width, model.height, 1.2 * max_radius**2),
            (size_m, robot_to_camera[2, 3] - height_m),
        ]
    )


@compiled(allocates=False)
def project_piece(view: FloorView, x_m: float, y_m: float) -> tuple[float, float, float]:
    """Return the pixel and radius of a piece at a robot-frame position. NaN if far out of view."""
    dx, dy, dz = x_m - view[ORIGIN_X], y_m - view[ORIGIN_Y], -view[CAMERA_HEIGHT_M]
    forward = view[_ROTATION] * dx + view[_ROTATION + 3] * dy + view[_ROTATION + 6] * dz
    x = -(view[_ROTATION + 1] * dx + view[_ROTATION + 4] * dy + view[_ROTATION + 7] * dz) / forward
    y = -(view[_ROTATION + 2] * dx + view[_ROTATION + 5] * dy + view[_ROTATION + 8] * dz) / forward
    r2 = x * x + y * y
    if not (forward > 0 and r2 <= view[_MAX_SQUARED_RADIUS]):
        return math.nan, math.nan, math.nan
    radial = _compute_radial_factor(view, r2)
    p1, p2 = view[_DISTORTION + 2], view[_DISTORTION + 3]
    right = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    down = y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
    return (
        _apply_affine_row(view, _TO_PIXEL, right, down),
        _apply_affine_row(view, _TO_PIXEL + 3, right, down),
        _compute_unit_depth_radius(view, r2) / forward,
    )


@compiled()
def project_pieces(view: FloorView, points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the (count, 2) pixels of `points`, whose first two columns are x and y in metres."""
    pixels = np.empty((len(points), 2))
    for index, point in enumerate(points):
        pixels[index, 0], pixels[index, 1], _ = project_piece(view, point[0], point[1])
    return pixels


@compiled()
def compute_radius_limits(view: FloorView) -> NDArray[np.float64]:
    """Return (frame height, 2): the minimum and maximum radius of a piece centred in each row.

    In a row that sees no floor, the minimum is infinite and the maximum is 0.
    """
    width, height = view[FRAME_WIDTH], int(view[FRAME_HEIGHT])
    limits = np.empty((height, 2))
    for top in range(0, height, _LIMIT_ROW_STEP):
        low, high = math.inf, 0.0
        for y in (top, top + _LIMIT_ROW_STEP):
            for column in range(_LIMIT_COLUMN_COUNT):
                x = column * (width - 1) / (_LIMIT_COLUMN_COUNT - 1)
                min_radius, max_radius = _compute_radius_range(view, x, float(y))
                if max_radius > 0:
                    low, high = min(low, min_radius), max(high, max_radius)
        for row in range(top, min(top + _LIMIT_ROW_STEP, height)):
            limits[row, 0], limits[row, 1] = low, high
    return limits


@compiled()
def _clear_contradicted_positions(view: FloorView, targets: Targets) -> NDArray[np.bool_]:
    is_on_floor = np.empty(len(targets), np.bool_)
    for index, target in enumerate(targets):
        x, y = target[Field.X], target[Field.Y]
        half_width, half_height = target[Field.WIDTH] / 2, target[Field.HEIGHT] / 2
        min_radius, max_radius = _compute_radius_range(view, x, y)
        margin_x = min(x, view[FRAME_WIDTH] - 1 - x) - half_width
        margin_y = min(y, view[FRAME_HEIGHT] - 1 - y) - half_height
        if min(margin_x, margin_y) < 1:  # The frame's border clips the box.
            min_radius /= 2
        radius, x_m, y_m = max(half_width, half_height), target[Field.X_M], target[Field.Y_M]
        is_too_far = (
            math.hypot(x_m - view[ORIGIN_X], y_m - view[ORIGIN_Y]) > _MAX_DISTANCE_M
            or radius > _MAX_DISTANCE_RATIO * project_piece(view, x_m, y_m)[2]
        )
        is_on_floor[index] = min_radius <= radius <= max_radius and not is_too_far
        if not is_on_floor[index]:
            target[Field.X_M] = target[Field.Y_M] = math.nan
    return is_on_floor


@compiled()
def _compute_radius_range(view: FloorView, x: float, y: float) -> tuple[float, float]:
    """Return the radii that a piece centred at a pixel can have, or NaN if its ray misses."""
    right, down = undistort_point(
        _apply_affine_row(view, _TO_NORMALIZED, x, y),
        _apply_affine_row(view, _TO_NORMALIZED + 3, x, y),
        view[_DISTORTION : _DISTORTION + 8],
    )
    ray_z = view[_ROTATION + 6] - view[_ROTATION + 7] * right - view[_ROTATION + 8] * down
    inverse_depth = -ray_z / view[CAMERA_HEIGHT_M]
    if not inverse_depth > 0:
        return math.nan, math.nan
    r2 = right * right + down * down
    error = MAX_PITCH_ERROR_RAD * math.sqrt(1 + r2) / abs(view[CAMERA_HEIGHT_M])
    radius = _compute_unit_depth_radius(view, r2)
    return (
        MIN_SIZE_RATIO * radius * max(inverse_depth - error, 0.0),
        _MAX_SIZE_RATIO * radius * (inverse_depth + error),
    )


@compiled(inline="always")
def _compute_unit_depth_radius(view: FloorView, r2: float) -> float:
    """Return a piece's radius in pixels at a depth of 1 m, `r2` (squared) from the optical axis.

    Off the axis a sphere appears as an ellipse, so this is the mean of its two radii.
    """
    tangential = _compute_radial_factor(view, r2)
    radial = (1.01 * _compute_radial_factor(view, 1.0201 * r2) - tangential) / 0.01
    mean_scale = (tangential + radial * math.sqrt(1 + r2)) / 2
    return float(view[FOCAL_PX] * view[PIECE_SIZE_M] / 2 * mean_scale)


@compiled(inline="always")
def _compute_radial_factor(view: FloorView, r2: float) -> float:
    k = _DISTORTION
    numerator = 1 + r2 * (view[k] + r2 * (view[k + 1] + r2 * view[k + 4]))
    return float(numerator / (1 + r2 * (view[k + 5] + r2 * (view[k + 6] + r2 * view[k + 7]))))


@compiled(inline="always")
def _apply_affine_row(view: FloorView, offset: int, x: float, y: float) -> float:
    return float(view[offset] * x + view[offset + 1] * y + view[offset + 2])
