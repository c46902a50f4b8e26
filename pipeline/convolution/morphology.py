"""Binary morphology with a 3x3 square structuring element."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.system.jit import compiled


def open_mask(mask: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Erode and then dilate a 2-D mask of 0 and 1, removing features narrower than 3 pixels."""
    return _dilate_value(_dilate_value(mask, 0), 1)


@compiled()
def _dilate_value(mask: Any, value: int) -> NDArray[np.uint8]:
    """Dilate the pixels that equal `value`: 1 is a dilation of `mask`, and 0 an erosion."""
    height, width = mask.shape
    dilated, columns = np.empty((height, width), np.uint8), np.zeros(width + 2, np.uint8)
    invert = np.uint8(1 - value)
    for row in range(height):
        above, line, below = mask[max(row - 1, 0)], mask[row], mask[min(row + 1, height - 1)]
        for x in range(width):
            columns[x + 1] = (above[x] ^ invert) | (line[x] ^ invert) | (below[x] ^ invert)
        for x in range(width):
            dilated[row, x] = (columns[x] | columns[x + 1] | columns[x + 2]) ^ invert
    return dilated
