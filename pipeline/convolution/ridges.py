"""An oriented ridge filter, which responds to a line that is brighter than both of its sides."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.system.jit import compiled

ORIENTATION_STEPS = ((0, 1), (-1, 1), (1, 0), (1, 1))
"""The (x, y) step along a ridge at 0, 45, 90 and 135 degrees clockwise from vertical."""

# The distance to the background pixel on each side, in steps. It suits bars up to 3 pixels wide.
# Wider bars are found in coarser octaves.
_BACKGROUND_DISTANCE = 2


@compiled()
def compute_ridge_response(image: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    """Compute the minimum contrast of three consecutive pixels with the background on both sides.

    Args:
        image: (height, width), contiguous.
        orientation: An index into `ORIENTATION_STEPS`.

    Returns:
        (height, width), in gray levels.
    """
    height, width = image.shape
    response = np.zeros((height, width), np.uint8)
    step_x, step_y = ORIENTATION_STEPS[orientation]
    along = abs(step_y * width + step_x)
    across = _BACKGROUND_DISTANCE * abs(step_x * width - step_y)
    # The image is processed flattened. Responses that wrap between rows are cleared afterwards.
    source, contrast = image.reshape(-1), np.zeros(image.size, np.uint8)
    centre, after, out = source[across:], source[2 * across :], contrast[across:]
    for i in range(image.size - 2 * across):
        background = max(source[i], after[i])
        out[i] = max(centre[i], background) - background
    centre, after, out = contrast[along:], contrast[2 * along :], response.reshape(-1)[along:]
    for i in range(image.size - 2 * along):
        out[i] = min(contrast[i], centre[i], after[i])
    _clear_side_columns(response, _BACKGROUND_DISTANCE * abs(step_y) + abs(step_x))
    return response


@compiled(inline="always")
def _clear_side_columns(response: Any, margin: int) -> None:
    width = response.shape[1]
    for row in range(len(response)):
        for x in range(min(margin, width)):
            response[row, x] = response[row, width - 1 - x] = 0
