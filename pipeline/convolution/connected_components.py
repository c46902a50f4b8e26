"""Connected-component labelling of a binary mask, by run-length encoding and union-find."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.system.jit import compiled

# The columns of a run table. RUN_END is exclusive.
RUN_ROW, RUN_START, RUN_END, RUN_LABEL = range(4)
_RUN_COLUMN_COUNT = 4
_RUN_PARENT = RUN_LABEL  # Until labels are assigned, this column is the union-find parent.


@compiled()
def label_runs(mask: NDArray[np.uint8]) -> tuple[NDArray[np.int32], int]:
    """Label the 8-connected components of `mask`, a contiguous 2-D array of 0 and 1.

    Returns:
        The run table, with one row per horizontal run of ones, in row-major order; and the number
        of components.
    """
    runs = _encode_runs(mask)
    above = 0  # The first run of the previous row that can touch the current run.
    for run in range(len(runs)):
        row, start, end = runs[run, RUN_ROW], runs[run, RUN_START], runs[run, RUN_END]
        while runs[above, RUN_ROW] < row - 1 or (
            runs[above, RUN_ROW] < row and runs[above, RUN_END] < start
        ):
            above += 1
        neighbour = above
        while runs[neighbour, RUN_ROW] < row and runs[neighbour, RUN_START] <= end:
            root, neighbour_root = _find_root(runs, run), _find_root(runs, neighbour)
            runs[max(root, neighbour_root), _RUN_PARENT] = min(root, neighbour_root)
            neighbour += 1
    # A run's parent precedes it, so the parent's label is already assigned.
    label_count = 0
    for run in range(len(runs)):
        if runs[run, _RUN_PARENT] == run:
            runs[run, RUN_LABEL], label_count = label_count, label_count + 1
        else:
            runs[run, RUN_LABEL] = runs[runs[run, _RUN_PARENT], RUN_LABEL]
    return runs, label_count


@compiled(inline="always")
def _encode_runs(mask: Any) -> Any:
    """Return the run table of `mask`, in which each run is its own parent."""
    height, width = mask.shape
    flat_mask = mask.reshape(-1)
    max_run_count = height
    for i in range(flat_mask.size - 1):
        max_run_count += flat_mask[i + 1] > flat_mask[i]
    runs = np.empty((max_run_count + 1, _RUN_COLUMN_COUNT), np.int32)
    transitions = np.zeros((width + 8) // 8 * 8, np.uint8)
    # One 64-bit comparison skips eight pixels that have no transition.
    words, columns = transitions.view(np.uint64), np.empty(transitions.size + 1, np.int32)
    run_count = 0
    for row in range(height):
        line = mask[row]
        transitions[0], transitions[width] = line[0], line[width - 1]
        for x in range(width - 1):
            transitions[x + 1] = line[x] ^ line[x + 1]
        transition_count = np.uint64(0)
        for word in range(words.size):
            if words[word]:
                for x in range(8):  # Branchless, because a branch would often be mispredicted.
                    columns[transition_count] = 8 * word + x
                    transition_count += transitions[8 * word + x]
        for i in range(np.int64(transition_count) // 2):
            runs[run_count, RUN_ROW], runs[run_count, _RUN_PARENT] = row, run_count
            runs[run_count, RUN_START] = columns[2 * i]
            runs[run_count, RUN_END] = columns[2 * i + 1]
            run_count += 1
    return runs[:run_count]


@compiled(inline="always")
def _find_root(runs: Any, run: Any) -> Any:
    """Union-find lookup with path halving."""
    while runs[run, _RUN_PARENT] != run:
        runs[run, _RUN_PARENT] = runs[runs[run, _RUN_PARENT], _RUN_PARENT]
        run = runs[run, _RUN_PARENT]
    return run
