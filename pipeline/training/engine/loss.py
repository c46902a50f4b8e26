"""The detection loss: quality focal loss on a Gaussian heatmap, and L1 loss on the boxes.

A `box` is one row of `Boxes`, in pixels of the crop. All (rows, columns) arrays have one element
per cell of the head.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.models.layers import (
    BOX_CHANNELS,
    CELL_SIZE_PX,
    LOG_WIDTH_CHANNEL,
    OFFSET_X_CHANNEL,
    REFERENCE_SIZE_PX,
    Float32Array,
)
from pipeline.system.jit import compiled
from pipeline.training.data.labels import Boxes, BoxField

IGNORED_CLASS = -1
"""The class of an object that is too occluded or too small to count for or against the model."""

_SIGMA_PER_BOX_SIZE = 0.16
_MIN_SIGMA_CELLS = 0.5
_MIN_ASSIGNMENT_HEAT = 0.02  # A cell above this heatmap value takes its object's loss weight.
_MIN_REGRESSION_HEAT = 0.2  # A cell above this heatmap value also regresses its object's box.
_BOX_LOSS_WEIGHT = 0.5
_MIN_GRADIENT = 1e-9  # Smaller gradients would decay to denormal numbers, which are slow.


@compiled()
def compute_loss_and_gradient(
    head: Float32Array, boxes: Boxes, class_count: int, gradient: Float32Array
) -> float:
    """Return the loss of one crop.

    Args:
        head: (rows, columns, channels) network output.
        boxes: The crop's labels, in pixels.
        gradient: Receives the gradient of the loss with respect to `head`, in the same shape.
    """
    row_count, column_count = head.shape[:2]
    heatmap = np.zeros((row_count, column_count, class_count))
    cell_weights = np.ones((row_count, column_count))
    assigned_boxes = np.full((row_count, column_count), -1)
    assigned_heat = np.zeros((row_count, column_count))
    for index in range(len(boxes)):
        if boxes[index, BoxField.CLASS.value] == IGNORED_CLASS:
            _mask_ignored_box(boxes[index], cell_weights)
    for index in range(len(boxes)):
        if boxes[index, BoxField.CLASS.value] != IGNORED_CLASS:
            _draw_heatmap(boxes[index], index, heatmap, cell_weights, assigned_boxes, assigned_heat)
    heat_sums = np.zeros(len(boxes))
    for row, column in np.ndindex(row_count, column_count):
        if assigned_boxes[row, column] >= 0:
            heat_sums[assigned_boxes[row, column]] += assigned_heat[row, column]
    loss = 0.0
    for row, column in np.ndindex(row_count, column_count):
        cell, cell_gradient = head[row, column], gradient[row, column]
        for channel in range(len(cell)):
            cell_gradient[channel] = 0
        for class_id in range(class_count):
            class_loss, derivative = _compute_focal_loss(
                cell[BOX_CHANNELS + class_id], heatmap[row, column, class_id]
            )
            loss += float(cell_weights[row, column]) * class_loss
            if abs(derivative) > _MIN_GRADIENT:
                cell_gradient[BOX_CHANNELS + class_id] = cell_weights[row, column] * derivative
        index = int(assigned_boxes[row, column])
        if index >= 0:
            box_weight = _BOX_LOSS_WEIGHT * assigned_heat[row, column] / heat_sums[index]
            loss += _compute_box_loss(cell, boxes[index], row, column, box_weight, cell_gradient)
    return loss


@compiled()
def _mask_ignored_box(box: NDArray[np.float64], cell_weights: NDArray[np.float64]) -> None:
    """Zero the loss weight of every cell within one cell of `box`."""
    x, y = box[BoxField.X.value], box[BoxField.Y.value]
    width, height = box[BoxField.WIDTH.value], box[BoxField.HEIGHT.value]
    for row, column in np.ndindex(cell_weights.shape):
        distance_x = abs(column * CELL_SIZE_PX - x) - width / 2
        distance_y = abs(row * CELL_SIZE_PX - y) - height / 2
        if max(distance_x, distance_y) < CELL_SIZE_PX:
            cell_weights[row, column] = 0


@compiled()
def _draw_heatmap(
    box: NDArray[np.float64],
    box_index: int,
    heatmap: NDArray[np.float64],
    cell_weights: NDArray[np.float64],
    assigned_boxes: NDArray[np.int64],
    assigned_heat: NDArray[np.float64],
) -> None:
    """Draw one object's Gaussian, and assign to the object each cell where it is the highest."""
    row_count, column_count = cell_weights.shape
    width, height = box[BoxField.WIDTH.value], box[BoxField.HEIGHT.value]
    gaussian_x = _compute_gaussian(column_count, box[BoxField.X.value], width)
    gaussian_y = _compute_gaussian(row_count, box[BoxField.Y.value], height)
    # A large object covers many cells, and would otherwise outweigh several small ones.
    object_weight = min(1.0, REFERENCE_SIZE_PX / math.sqrt(width * height))
    class_id = int(box[BoxField.CLASS.value])
    for row, column in np.ndindex(row_count, column_count):
        heat: Any = gaussian_y[row] * gaussian_x[column]
        heatmap[row, column, class_id] = max(heatmap[row, column, class_id], heat)
        if heat > max(assigned_heat[row, column], _MIN_ASSIGNMENT_HEAT):
            assigned_heat[row, column], cell_weights[row, column] = heat, object_weight
            assigned_boxes[row, column] = box_index if heat > _MIN_REGRESSION_HEAT else -1


@compiled()
def _compute_gaussian(cell_count: int, centre_px: float, size_px: float) -> NDArray[np.float64]:
    """Return a (cell_count,) Gaussian, scaled to exactly 1 at the cell nearest to `centre_px`."""
    centre = centre_px / CELL_SIZE_PX
    sigma = max(_SIGMA_PER_BOX_SIZE * size_px / CELL_SIZE_PX, _MIN_SIGMA_CELLS)
    nearest = min(max(round(centre), 0), cell_count - 1)
    gaussian = np.empty(cell_count)
    for cell in range(cell_count):
        gaussian[cell] = math.exp(((nearest - centre) ** 2 - (cell - centre) ** 2) / (2 * sigma**2))
    return gaussian


@compiled()
def _compute_focal_loss(logit: float, expected: float) -> tuple[float, float]:
    """Return the quality focal loss (beta = 2) and its derivative with respect to `logit`.

    It is the cross-entropy times the squared error, so the many easy cells contribute little.
    """
    if expected < 1e-4 and logit < -9:
        return 0.0, 0.0
    exponential = math.exp(-abs(float(logit)))  # At most 1, so the sigmoid cannot overflow.
    score = (1 if logit > 0 else exponential) / (1 + exponential)
    cross_entropy = max(logit, 0) - logit * expected + math.log1p(exponential)
    error = score - expected
    return cross_entropy * error**2, error**3 + 2 * cross_entropy * error * score * (1 - score)


@compiled()
def _compute_box_loss(
    cell: Float32Array,
    box: NDArray[np.float64],
    row: int,
    column: int,
    box_weight: float,
    cell_gradient: Float32Array,
) -> float:
    """Return the L1 loss of a cell's centre offset and log size, and write `cell_gradient`.

    The offset error has a lower weight for large objects.
    """
    loss = 0.0
    for axis in range(2):  # x, then y.
        size = box[BoxField.WIDTH.value + axis]
        offset = box[BoxField.X.value + axis] / CELL_SIZE_PX - (row if axis else column)
        for channel, expected, weight in (
            (OFFSET_X_CHANNEL + axis, offset, box_weight * min(1.0, 3 * CELL_SIZE_PX / size)),
            (LOG_WIDTH_CHANNEL + axis, math.log(size / REFERENCE_SIZE_PX), box_weight),
        ):
            error = cell[channel] - expected
            loss += weight * abs(error)
            cell_gradient[channel] = weight if error > 0 else -weight
    return loss
