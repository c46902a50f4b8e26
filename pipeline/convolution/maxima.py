"""Streaming search for all global maxima of a feature map that is computed row by row.

Only candidate rows, which may contain a maximum, are stored. The full map is never built.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.system.jit import compiled

# The columns of a position table.
POSITION_ROW, POSITION_COLUMN = range(2)


@compiled(inline="always")
def has_value_at_least(values: Any, threshold: Any) -> bool:
    """A vectorized test by which to skip a row. A floating-point maximum does not vectorize."""
    count = np.int32(0)
    for x in range(values.size):
        count = np.int32(count + (values[x] >= threshold))
    return bool(count)


@compiled(inline="always")
def allocate_candidate_rows(row_count: int, line: Any) -> Any:
    """Allocate `row_count` rows like `line`, and their indices. Unwritten pages use no memory."""
    return np.empty((row_count, line.size), line.dtype), np.empty(row_count, np.int64)


@compiled(inline="always")
def update_candidate_rows(
    candidates: Any,
    candidate_count: int,
    row: int,
    line: Any,
    row_max: Any,
    maximum: Any,
    tolerance: Any,
) -> tuple[Any, int]:
    """Store `line` if `row_max` is at least `maximum` - `tolerance`.

    Returns:
        The new `maximum` and `candidate_count`.
    """
    if row_max < maximum - tolerance:
        return maximum, candidate_count
    if row_max > maximum + tolerance:
        candidate_count = 0
    lines, row_indices = candidates
    row_indices[candidate_count] = row
    for x in range(line.size):
        lines[candidate_count, x] = line[x]
    return max(maximum, row_max), candidate_count + 1


@compiled()
def find_candidate_positions(
    candidates: Any, candidate_count: int, min_value: Any
) -> NDArray[np.int64]:
    """Return the (row, column) of each stored value >= `min_value`, in row-major order."""
    lines, row_indices = candidates
    flags = np.zeros((lines.shape[1] + 7) // 8 * 8, np.uint8)
    words = flags.view(np.uint64)
    position_count = 0
    for i in range(candidate_count):
        for x in range(lines.shape[1]):
            position_count += lines[i, x] >= min_value
    positions = np.empty((position_count, 2), np.int64)
    position_count = 0
    for i in range(candidate_count):
        for x in range(lines.shape[1]):
            flags[x] = lines[i, x] >= min_value
        for word in range(words.size):
            if words[word]:
                for x in range(8 * word, 8 * word + 8):
                    if flags[x]:
                        positions[position_count, POSITION_ROW] = row_indices[i]
                        positions[position_count, POSITION_COLUMN] = x
                        position_count += 1
    return positions
