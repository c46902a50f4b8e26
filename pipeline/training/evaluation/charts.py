"""The figures of the training report: line charts, kernels and feature maps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pipeline.imaging.frame import Pixels
from pipeline.models.layers import (
    BOX_CHANNELS,
    HEAD_NAME,
    INPUT_NAME,
    PIXEL_MEAN,
    PIXEL_STD,
    Float32Array,
)
from pipeline.models.network import NetworkModel
from pipeline.training.engine.passes import ExecutionPlan
from pipeline.training.engine.weights import NetworkWeights

_CHART_WIDTH, _CHART_HEIGHT = 360, 220
_PLOT_LEFT, _PLOT_TOP, _PLOT_RIGHT, _PLOT_BOTTOM = 44, 16, _CHART_WIDTH - 16, _CHART_HEIGHT - 40
_GRID_GAP_COLOR = "rgb(90, 90, 90)"


def render_line_chart(
    x_values: Sequence[float],
    y_values: Sequence[float],
    x_label: str,
    max_y: float,
    marker_x: float,
) -> str:
    """Return an SVG chart whose y axis spans 0 to `max_y`, with a dashed line at `marker_x`."""
    max_x = max(x_values)

    def scale_x(x: float) -> float:
        return round(_PLOT_LEFT + (_PLOT_RIGHT - _PLOT_LEFT) * x / max_x, 1)

    def scale_y(y: float) -> float:
        return round(_PLOT_BOTTOM - (_PLOT_BOTTOM - _PLOT_TOP) * min(y / max_y, 1), 1)

    elements = []
    for fraction in (0, 0.25, 0.5, 0.75, 1):
        tick = fraction * max_y
        elements.append(f'<path class="grid" d="M{_PLOT_LEFT} {scale_y(tick)}H{_PLOT_RIGHT}"/>')
        elements.append(f'<text x="{_PLOT_LEFT - 22}" y="{scale_y(tick) + 4}">{tick:.3g}</text>')
    for tick in (0, max_x / 2, max_x):
        elements.append(f'<text x="{scale_x(tick)}" y="{_PLOT_BOTTOM + 16}">{tick:g}</text>')
    points = " ".join(f"{scale_x(x)},{scale_y(y)}" for x, y in zip(x_values, y_values, strict=True))
    return (
        f'<svg viewBox="0 0 {_CHART_WIDTH} {_CHART_HEIGHT}" role="img">{"".join(elements)}'
        f'<text x="{scale_x(max_x / 2)}" y="{_CHART_HEIGHT - 4}">{x_label}</text>'
        f'<path class="marker" d="M{scale_x(marker_x)} {_PLOT_TOP}V{_PLOT_BOTTOM}"/>'
        f'<polyline points="{points}"/></svg>'
    )


def render_kernels(model: NetworkModel) -> Image.Image:
    """Render the first layer's kernels in one row. Mid-gray is a weight of 0."""
    layer = model.metadata.layers[0]
    weights = model.matrices[layer.name][:-1]  # The last row is the bias.
    kernels = weights.T.reshape(layer.output_channels, 3, 3, layer.input_channels)
    tiles = 0.5 + 0.5 * _normalize_tiles(kernels)
    return _render_grid(tiles, layer.output_channels, zoom=30, gap_px=14)


def compute_feature_maps(model: NetworkModel, pixels: Pixels) -> dict[str, Float32Array]:
    """Return each layer's (height, width, channel_count) activations for preprocessed `pixels`."""
    weights = NetworkWeights(model.metadata.layers)
    for name, matrix in model.matrices.items():
        weights.matrices[name][:] = matrix
    plan = ExecutionPlan(weights, *pixels.shape[:2])
    workspace = plan.allocate_workspace()
    normalized_pixels = (np.atleast_3d(pixels) - PIXEL_MEAN) / PIXEL_STD
    plan.activations[INPUT_NAME].get_view(workspace)[:] = normalized_pixels
    plan.forward.run(workspace, weights.flat, weights.flat)
    return {name: plan.activations[name].get_view(workspace) for name in model.matrices}


def render_feature_maps(
    layer_name: str, activations: Float32Array, class_count: int
) -> Image.Image:
    """Render one layer's channels as a grid. For the head, render only the class scores."""
    channels = activations.transpose(2, 0, 1)[..., None]
    if layer_name == HEAD_NAME:
        logits = channels[BOX_CHANNELS : BOX_CHANNELS + class_count]
        tiles: NDArray[np.floating] = 0.5 + 0.5 * np.tanh(logits / 2)  # The sigmoid.
        column_count = 4
    else:
        tiles = _normalize_tiles(channels)
        column_count = 8 if len(channels) <= 16 else 16
    zoom = max(1, 1100 // column_count // max(activations.shape[:2]))
    return _render_grid(tiles, min(column_count, len(tiles)), zoom)


def _normalize_tiles(tiles: Float32Array) -> Float32Array:
    """Divide each tile by its maximum absolute value."""
    return np.asarray(tiles / (np.abs(tiles).max(axis=(1, 2, 3), keepdims=True) + 1e-9), np.float32)


def _render_grid(
    tiles: NDArray[np.floating], column_count: int, zoom: int, gap_px: int = 2
) -> Image.Image:
    """Render (tile_count, height, width, 1 or 3) values from 0 to 1, enlarged `zoom` times."""
    tiles = tiles.repeat(zoom, axis=1).repeat(zoom, axis=2)
    tile_count, height, width, channel_count = tiles.shape
    stride_x, stride_y = width + gap_px, height + gap_px
    size = column_count * stride_x - gap_px, -(-tile_count // column_count) * stride_y - gap_px
    grid = Image.new("RGB" if channel_count == 3 else "L", size, _GRID_GAP_COLOR)
    for index, tile in enumerate(np.round(tiles * 255).astype(np.uint8)):
        row, column = divmod(index, column_count)
        image = Image.fromarray(tile if channel_count == 3 else tile[:, :, 0])
        grid.paste(image, (column * stride_x, row * stride_y))
    return grid
