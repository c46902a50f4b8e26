"""Correlation of uint8 images with binary masks, by prefix sums down the columns.

A k by k disc costs 2k reads per pixel, not k squared. The sums are exact: a prefix sum may wrap
around, but the differences fit the dtype. Moving down one row adds at most one pixel to each run,
so the rows after one whose maximum is far below the current maximum are skipped.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.maxima import (
    allocate_candidate_rows,
    find_candidate_positions,
    update_candidate_rows,
)
from pipeline.system.jit import compiled

_BLOCK_SIZE = 32  # Rows are padded to a multiple of this, to avoid slow scalar loop tails.
# The columns of `run_bounds`. _END_ROW is exclusive.
_START_ROW, _END_ROW = range(2)


def encode_column_runs(mask: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Run-length encode the vertical runs of ones in `mask`.

    Returns:
        `run_bounds`, (run_count, 2), in the narrowest dtype that holds the pixel sum of four runs;
        and `run_columns`, (run_count,), in the narrowest that holds the pixel sum of the mask.
    """
    columns, rows = np.nonzero(np.diff(mask.T != 0, prepend=False, append=False))
    order = np.argsort(rows[::2], kind="stable")  # Runs that read the same rows share cache lines.
    run_bounds = rows.reshape(-1, 2)[order].astype(_select_sum_dtype(4 * len(mask)))
    return run_bounds, columns[::2][order].astype(_select_sum_dtype(int(np.count_nonzero(mask))))


def _select_sum_dtype(pixel_count: int) -> np.dtype[Any]:
    return np.promote_types(np.uint16, np.min_scalar_type(255 * pixel_count))


@compiled()
def find_mask_sum_maxima(
    image: NDArray[np.uint8], run_bounds: NDArray[Any], run_columns: NDArray[Any], mask_size: int
) -> NDArray[np.int64]:
    """Return each (row, column) at which the pixel sum under a square mask is the global maximum.

    `run_bounds` and `run_columns` describe the mask, and come from `encode_column_runs`.
    """
    height, width = image.shape
    valid_width = width - mask_size + 1
    line = np.zeros(_round_up_to_blocks(valid_width), run_columns.dtype)
    # A ring buffer of the last mask_size + 1 rows of prefix sums.
    sums = np.zeros((mask_size + 1, _round_up_to_blocks(line.size + mask_size)), run_bounds.dtype)
    candidates = allocate_candidate_rows(height - mask_size + 1, line[:valid_width])
    valid_bits = np.zeros_like(line)
    valid_bits[:valid_width] = np.iinfo(line.dtype).max
    maximum, candidate_count = _scan_rows(
        image, run_bounds, run_columns, sums, line, valid_bits, candidates
    )
    return find_candidate_positions(candidates, candidate_count, maximum)


@compiled(allocates=False)
def _scan_rows(
    image: Any,
    run_bounds: Any,
    run_columns: Any,
    sums: Any,
    line: Any,
    valid_bits: Any,
    candidates: Any,
) -> Any:
    (height, width), mask_size = image.shape, len(sums) - 1
    valid_width = width - mask_size + 1
    maximum, candidate_count, slot, next_bottom = line[0], 0, 0, mask_size - 1
    for bottom in range(height):
        previous_slot, slot = slot, _advance_slot(slot, 1, mask_size + 1)
        # Pixels read past the end of the row affect only the padding.
        for x in range(min(_round_up_to_blocks(width), (height - bottom) * width)):
            sums[slot, x] = sums[previous_slot, x] + image[bottom, x]
        if bottom >= next_bottom:
            _sum_runs(sums, _advance_slot(slot, 1, mask_size + 1), run_bounds, run_columns, line)
            row_max = line.dtype.type(0)
            for x in range(line.size):
                row_max = max(row_max, line.dtype.type(line[x] & valid_bits[x]))
            top = bottom - mask_size + 1
            maximum, candidate_count = update_candidate_rows(
                candidates, candidate_count, top, line[:valid_width], row_max, maximum, 0
            )
            max_increase_per_row = 255 * len(run_bounds)
            next_bottom = (
                bottom - int(np.int64(row_max) - np.int64(maximum)) // max_increase_per_row
            )
    return maximum, candidate_count


@compiled(inline="always")
def _sum_runs(sums: Any, top_slot: int, run_bounds: Any, run_columns: Any, line: Any) -> None:
    """Write the mask's sums to `line`. Adding four runs per pass reduces the number of stores."""
    wrap = sums.dtype.type
    start_0, end_0 = _get_run_prefix_sums(sums, top_slot, run_bounds, run_columns, 0)
    if len(run_bounds) < 5:
        for x in range(line.size):
            line[x] = wrap(end_0[x] - start_0[x])
    run = 1
    while len(run_bounds) - run >= 4:
        start_1, end_1 = _get_run_prefix_sums(sums, top_slot, run_bounds, run_columns, run)
        start_2, end_2 = _get_run_prefix_sums(sums, top_slot, run_bounds, run_columns, run + 1)
        start_3, end_3 = _get_run_prefix_sums(sums, top_slot, run_bounds, run_columns, run + 2)
        start_4, end_4 = _get_run_prefix_sums(sums, top_slot, run_bounds, run_columns, run + 3)
        for x in range(line.size):
            partial_sum = line[x] if run > 1 else line.dtype.type(wrap(end_0[x] - start_0[x]))
            pair_sum = end_1[x] - start_1[x] + end_2[x] - start_2[x]
            line[x] = partial_sum + wrap(pair_sum + end_3[x] - start_3[x] + end_4[x] - start_4[x])
        run += 4
    for remaining_run in range(run, len(run_bounds)):
        start, end = _get_run_prefix_sums(sums, top_slot, run_bounds, run_columns, remaining_run)
        for x in range(line.size):
            line[x] += wrap(end[x] - start[x])


@compiled(inline="always")
def _round_up_to_blocks(length: int) -> int:
    return (length + _BLOCK_SIZE - 1) // _BLOCK_SIZE * _BLOCK_SIZE


@compiled(inline="always")
def _get_run_prefix_sums(
    sums: Any, top_slot: int, run_bounds: Any, run_columns: Any, run: int
) -> tuple[Any, Any]:
    """Return the rows of prefix sums at the start and end of `run`, offset by its column."""
    start_slot = _advance_slot(top_slot, np.int64(run_bounds[run, _START_ROW]), len(sums))
    end_slot = _advance_slot(top_slot, np.int64(run_bounds[run, _END_ROW]), len(sums))
    column = np.int64(run_columns[run])
    return sums[start_slot, column:], sums[end_slot, column:]


@compiled(inline="always")
def _advance_slot(slot: Any, offset: Any, slot_count: int) -> Any:
    return slot + offset - slot_count if slot + offset >= slot_count else slot + offset
