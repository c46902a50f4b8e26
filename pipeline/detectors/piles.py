"""The floor area of piles whose balls hide each other, or are too far away to be told apart.

A flood fill over a grid on the floor starts at each detected ball. A cell belongs to the pile if a
ball placed there would lie inside the pile's silhouette.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.disc_table import paint_disc
from pipeline.convolution.interpolation import sample_nearest
from pipeline.convolution.pyramid import GrayImage
from pipeline.geometry.floor_view import (
    CAMERA_HEIGHT_M,
    ORIGIN_X,
    ORIGIN_Y,
    PIECE_SIZE_M,
    FloorView,
    project_piece,
)
from pipeline.messages.clusters import POINT_COLUMN_COUNT, FloorPoints, PointField
from pipeline.system.jit import compiled
from pipeline.targets import Field, Targets

# The grid is centred on the camera, and a cell's side is one ball radius.
_GRID_SIDE = 400
_UNVISITED, _FILLED, _DISCARDED, _MERGED = range(4)
_MAX_CELL_COUNT = 4096
# A loosely packed ball takes a square of its own diameter. The silhouette test erodes a pile, so
# each exposed side of a cell adds some area back.
_BALLS_PER_CELL = 0.23
_BALLS_PER_EXPOSED_SIDE = 0.11
# A silhouette is a pile if detected balls leave part of it unexplained, or could hide others.
_MIN_HIDDEN_CELL_COUNT = 4
_MIN_OCCLUDING_BALL_COUNT = 3
# The values of the coverage mask, by distance from a detected ball.
_NEAR_BALL, _BALL_RIM, _INSIDE_BALL = np.uint8(1), np.uint8(2), np.uint8(3)
_NEAR_BALL_RADII = 4.0
_MIN_CONTRAST = 35
_MIN_RADIUS_PX = 2.5


@compiled()
def find_pile_points(
    image: GrayImage,
    placement: tuple[float, float, float],
    balls: Targets,
    view: FloorView,
    is_hue: bool,
) -> FloorPoints:
    """Return weighted points that cover the piles in which `balls` do not account for the area.

    Args:
        image: Bright balls on a dark floor.
        placement: The scale, left and top of `image` in the frame, as in `ImageRegion`.
        balls: Targets with positions, nearest first.
        is_hue: Whether `image` is a hue channel. Many things are as bright as a ball, so in a
            gray image a pile extends only a little beyond its detected balls.
    """
    if not len(balls):
        return np.empty((0, POINT_COLUMN_COUNT))
    coverage = np.zeros(image.shape, np.uint8)
    for ball in balls:
        x, y, radius = _convert_ball(ball, placement)
        if not is_hue:
            paint_disc(coverage, x, y, _NEAR_BALL_RADII * radius, _NEAR_BALL)
        paint_disc(coverage, x, y, 1.1 * radius + 1, _BALL_RIM)
        paint_disc(coverage, x, y, radius, _INSIDE_BALL)
    grid = np.zeros(_GRID_SIDE * _GRID_SIDE, np.uint8)
    cells = np.empty(_MAX_CELL_COUNT + 16, np.int64)
    points, point_count = np.empty((_MAX_CELL_COUNT, POINT_COLUMN_COUNT)), 0
    seeds = np.empty(len(balls), np.int64)
    for index, ball in enumerate(balls):
        seeds[index] = _find_cell(view, ball[Field.X_M], ball[Field.Y_M])
    for index, seed in enumerate(seeds):
        threshold = _estimate_threshold(image, *_convert_ball(balls[index], placement), is_hue)
        if not seed or grid[seed] != _UNVISITED or threshold < 0:
            continue
        if not (is_hue or _has_neighbour(balls, index)):
            continue
        count, hidden_count = _fill_pile(
            image, coverage, placement, view, threshold, is_hue, seed, grid, cells
        )
        ball_count = 0
        for other_seed in seeds:
            ball_count += grid[other_seed] == _FILLED
        if hidden_count >= _MIN_HIDDEN_CELL_COUNT or ball_count >= _MIN_OCCLUDING_BALL_COUNT:
            point_count = _append_points(view, grid, cells[:count], points, point_count)
        for cell in cells[:count]:
            grid[cell] = _MERGED
    return points[:point_count].copy()


@compiled(allocates=False)
def _fill_pile(
    image: Any,
    coverage: Any,
    placement: tuple[float, float, float],
    view: FloorView,
    threshold: float,
    is_hue: bool,
    seed: Any,
    grid: Any,
    cells: Any,
) -> tuple[int, int]:
    """Fill `cells` from `seed`. Return their number, and how many no detected ball explains."""
    grid[seed], cells[0] = _FILLED, seed
    head, count, is_bounded = 0, 1, True
    hidden_count: Any = 0
    while head < count and is_bounded:
        # The first step is longer, because the seed's own position is approximate.
        for step in (1, -1, _GRID_SIDE, -_GRID_SIDE, 2, -2, 2 * _GRID_SIDE, -2 * _GRID_SIDE):
            cell = cells[head] + step
            if head and step == 2:
                break
            if grid[cell] == _DISCARDED:
                is_bounded = False
            if grid[cell] != _UNVISITED:
                continue
            x_m, y_m = _get_cell_position(view, cell)
            x, y, radius = project_piece(view, x_m, y_m)
            x, y, radius = _convert_disc(x, y, radius, placement)
            if not (0 <= x < image.shape[1] and 0 <= y < image.shape[0]):
                continue
            if not is_hue and not coverage[int(y), int(x)]:
                continue
            # Seen at a low angle, one radius along the floor is a small step in the image.
            distance_m = math.sqrt((x_m - view[ORIGIN_X]) ** 2 + (y_m - view[ORIGIN_Y]) ** 2)
            reach = radius * max(0.92 - 0.5 * abs(view[CAMERA_HEIGHT_M]) / distance_m, 0.5)
            if (
                _count_ball_pixels(image, coverage, threshold, x, y - reach, 0.35 * radius) >= 2
                and _count_ball_pixels(image, coverage, threshold, x, y + reach, 0.35 * radius) >= 2
                and _count_ball_pixels(image, coverage, threshold, x, y, 0.55 * radius) >= 2
            ):
                grid[cell], cells[count] = _FILLED, cell
                count += 1
                hidden_count += sample_nearest(coverage, x, y - reach) < _BALL_RIM and (
                    sample_nearest(image, x, y - reach) >= threshold
                )
                row, column = divmod(cell, _GRID_SIDE)
                # A fill that approaches the horizon is on a wall.
                is_bounded &= min(row, column) > 2 and max(row, column) < _GRID_SIDE - 3
                is_bounded &= count < _MAX_CELL_COUNT and radius >= _MIN_RADIUS_PX
        head += 1
    if not is_bounded:
        for index in range(count):
            grid[cells[index]] = _DISCARDED
        return 0, 0
    return count, hidden_count


@compiled(allocates=False)
def _append_points(view: FloorView, grid: Any, cells: Any, points: Any, point_count: int) -> int:
    """Merge each 2x2 block of filled `cells` into one point. Return the new `point_count`."""
    for cell in cells:
        if grid[cell] != _FILLED or point_count == len(points):
            continue
        row, column = divmod(cell, _GRID_SIDE)
        corner = row // 2 * 2 * _GRID_SIDE + column // 2 * 2
        sum_x = sum_y = member_count = weight = 0.0
        for member in (corner, corner + 1, corner + _GRID_SIDE, corner + _GRID_SIDE + 1):
            if grid[member] == _FILLED:
                grid[member] = _MERGED
                x_m, y_m = _get_cell_position(view, member)
                sum_x, sum_y, member_count = sum_x + x_m, sum_y + y_m, member_count + 1
                weight += _BALLS_PER_CELL
                for step in (1, -1, _GRID_SIDE, -_GRID_SIDE):
                    weight += _BALLS_PER_EXPOSED_SIDE * (grid[member + step] == _UNVISITED)
        points[point_count, PointField.X_M] = sum_x / member_count
        points[point_count, PointField.Y_M] = sum_y / member_count
        points[point_count, PointField.CLASS] = 0
        points[point_count, PointField.PILE_WEIGHT] = weight
        point_count += 1
    return point_count


@compiled(allocates=False)
def _estimate_threshold(image: Any, x: float, y: float, radius: float, is_hue: bool) -> float:
    """Return a level between a ball's and the floor's before it, or -1 if they are too close."""
    ball_level, floor_level = 0.0, 255.0
    for side in (-1, 0, 1):
        ball_level += sample_nearest(image, x + 0.4 * side * radius, y - 0.3 * radius) / 3
        floor_level = min(
            floor_level, sample_nearest(image, x + 1.5 * side * radius, y + 2 * radius)
        )
    contrast = ball_level - floor_level
    # In a hue channel, even a ball's unlit side is brighter than the floor.
    return floor_level + (0.27 if is_hue else 0.5) * contrast if contrast >= _MIN_CONTRAST else -1.0


@compiled(inline="always")
def _has_neighbour(balls: Targets, index: int) -> bool:
    x, y, size = balls[index, Field.X], balls[index, Field.Y], balls[index, Field.WIDTH]
    count = 0
    for other in range(len(balls)):
        count += (balls[other, Field.X] - x) ** 2 + (balls[other, Field.Y] - y) ** 2 < 6 * size**2
    return count > 1


@compiled(allocates=False)
def _count_ball_pixels(
    image: Any, coverage: Any, threshold: float, x: float, y: float, spacing: float
) -> int:
    """Return how many of three samples in a row are as bright as a ball, or inside a known one."""
    count = 0
    for sample_x in (x - spacing, x, x + spacing):
        is_bright = sample_nearest(image, sample_x, y) >= threshold
        count += is_bright or sample_nearest(coverage, sample_x, y) == _INSIDE_BALL
    return count


@compiled(inline="always")
def _find_cell(view: FloorView, x_m: float, y_m: float) -> int:
    """Return the cell at a robot-frame position, or 0 if that is beyond the grid's interior."""
    row = (x_m - view[ORIGIN_X]) * 2 / view[PIECE_SIZE_M] + _GRID_SIDE / 2
    column = (y_m - view[ORIGIN_Y]) * 2 / view[PIECE_SIZE_M] + _GRID_SIDE / 2
    is_inside = min(row, column) > 3 and max(row, column) < _GRID_SIDE - 4
    return round(row) * _GRID_SIDE + round(column) if is_inside else 0


@compiled(inline="always")
def _get_cell_position(view: FloorView, cell: int) -> tuple[float, float]:
    row, column = divmod(cell, _GRID_SIDE)
    radius_m = view[PIECE_SIZE_M] / 2
    return (
        view[ORIGIN_X] + (row - _GRID_SIDE / 2) * radius_m,
        view[ORIGIN_Y] + (column - _GRID_SIDE / 2) * radius_m,
    )


@compiled(inline="always")
def _convert_ball(
    ball: NDArray[np.float64], placement: tuple[float, float, float]
) -> tuple[float, float, float]:
    radius = (ball[Field.WIDTH] + ball[Field.HEIGHT]) / 4
    return _convert_disc(ball[Field.X], ball[Field.Y], radius, placement)


@compiled(inline="always")
def _convert_disc(
    x: float, y: float, radius: float, placement: tuple[float, float, float]
) -> tuple[float, float, float]:
    """Convert from pixels of the frame to pixels of the image."""
    scale, left, top = placement
    return (x - left + 0.5) / scale - 0.5, (y - top + 0.5) / scale - 0.5, radius / scale
