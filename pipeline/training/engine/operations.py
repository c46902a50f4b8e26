"""The primitive operations of training, and the interpreter that runs a list of them.

Nearly all the work is an indirect GEMM, a matrix product addressed through offset tables:

    c[c_rows[m] + n] = sum over k of a[a_rows[m] + a_columns[k]] * b[b_rows[k] + n]

With pixels as `m` and taps as `k`, it computes a convolution or its input gradient. With the two
exchanged, it computes the weight gradient. No im2col copy is made. A whole pass is one compiled
call, so threads rarely contend for the GIL.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.models.layers import Float32Array
from pipeline.system.jit import compiled
from pipeline.training.engine.gemm_kernel import (
    EPILOGUE_NONE,
    EPILOGUE_RELU_GRADIENT,
    INIT_OUTPUT,
    INIT_ZERO,
    TILE_ROWS,
    TILE_WIDTH,
    compute_tile_8,
    compute_tile_16,
    compute_tile_32,
)

Offsets = NDArray[np.int32]
Indices = NDArray[np.integer]

# OP_CONVOLVE multiplies the workspace by the weights. OP_WEIGHT_GRADIENT multiplies the workspace
# by itself, into the gradient. OP_SUM has no `b`: it sums the pixels at a_rows[m] + a_columns[k].
OP_CONVOLVE, OP_WEIGHT_GRADIENT, OP_SUM = range(3)

# The columns of a program's operation table. _A_ROWS to _TABLES_END are indices into its offsets,
# where each table ends at the start of the next.
_COLUMN_COUNT = 10
(
    _OPCODE,
    _A_ROWS,
    _A_COLUMNS,
    _B_ROWS,
    _C_ROWS,
    _TABLES_END,
    _WIDTH,
    _INIT_MODE,
    _EPILOGUE,
    _AUXILIARY_OFFSET,
) = range(_COLUMN_COUNT)

FLOATS_PER_CACHE_LINE = 16
_TERMS_PER_BLOCK = 128  # A sum over all pixels is split into blocks whose operands fit in L1.


def allocate_aligned_zeros(count: int) -> Float32Array:
    """Return `count` zeros aligned to a cache line, so that no vector load spans two lines."""
    memory = np.zeros(count + FLOATS_PER_CACHE_LINE, np.float32)
    return memory[-(memory.ctypes.data // memory.itemsize) % FLOATS_PER_CACHE_LINE :][:count]


class Program:
    """A list of operations, with the offset tables that they read."""

    def __init__(self) -> None:
        self._offsets: Offsets = np.empty(0, np.int32)
        self._operations = np.empty((0, _COLUMN_COUNT), np.int64)

    def add_operation(
        self,
        opcode: int,
        tables: Sequence[Indices],
        width: int,
        init_mode: int = INIT_ZERO,
        epilogue: int = EPILOGUE_NONE,
        auxiliary_offset: int = 0,
    ) -> None:
        """Append an operation on `tables` (a_rows, a_columns, b_rows, c_rows) and `width` columns.

        With INIT_BIAS, `auxiliary_offset` is the offset of the bias in `b`. With
        EPILOGUE_RELU_GRADIENT, it is the offset from each output to its forward activation.
        """
        table_bounds = len(self._offsets) + np.cumsum([0, *(table.size for table in tables)])
        flat_tables = [table.ravel() for table in tables]
        self._offsets = np.concatenate([self._offsets, *flat_tables]).astype(np.int32)
        operation = [opcode, *table_bounds, width, init_mode, epilogue, auxiliary_offset]
        self._operations = np.vstack([self._operations, operation])

    def run(self, workspace: Float32Array, weights: Float32Array, gradient: Float32Array) -> None:
        _run_operations(self._operations, self._offsets, workspace, weights, gradient)


@compiled()
def multiply_matrices(
    a: Float32Array,
    b: Float32Array,
    c: Float32Array,
    tables: tuple[Offsets, Offsets, Offsets, Offsets],
    parameters: tuple[int, int, int, int, int, int],
) -> None:
    """Compute the indirect GEMM of the module docstring on the flat arrays `a`, `b` and `c`.

    Args:
        tables: (a_rows, a_columns, b_rows, c_rows).
        parameters: (width, first_term, end_term, init_mode, epilogue, auxiliary_offset). `n` ranges
            over `width`, a multiple of 8, and `k` over [first_term, end_term).
    """
    width, first_term, end_term, init_mode, epilogue, auxiliary_offset = parameters
    a_rows, a_columns, b_rows, c_rows = tables
    arrays = (a, b, c, a_rows, a_columns, b_rows, c_rows)
    last_row = len(a_rows) - 1
    for row in range(0, len(a_rows), TILE_ROWS):
        column = 0
        while column < width:
            tile = (
                row,
                last_row,
                column,
                first_term,
                end_term,
                init_mode,
                epilogue,
                auxiliary_offset,
            )
            if TILE_WIDTH >= 32 and width - column >= 32:
                compute_tile_32(arrays, tile)
                column += 32
            elif width - column >= 16:
                compute_tile_16(arrays, tile)
                column += 16
            else:
                compute_tile_8(arrays, tile)
                column += 8


@compiled()
def _run_operations(
    operations: NDArray[np.int64],
    offsets: Offsets,
    workspace: Float32Array,
    weights: Float32Array,
    gradient: Float32Array,
) -> None:
    for operation in operations:
        opcode, width = operation[_OPCODE], operation[_WIDTH]
        init_mode, epilogue = operation[_INIT_MODE], operation[_EPILOGUE]
        auxiliary_offset = operation[_AUXILIARY_OFFSET]
        a_rows = offsets[operation[_A_ROWS] : operation[_A_COLUMNS]]
        a_columns = offsets[operation[_A_COLUMNS] : operation[_B_ROWS]]
        b_rows = offsets[operation[_B_ROWS] : operation[_C_ROWS]]
        c_rows = offsets[operation[_C_ROWS] : operation[_TABLES_END]]
        tables, term_count = (a_rows, a_columns, b_rows, c_rows), len(a_columns)
        if opcode == OP_CONVOLVE:
            parameters = (width, 0, term_count, init_mode, epilogue, auxiliary_offset)
            multiply_matrices(workspace, weights, workspace, tables, parameters)
        elif opcode == OP_WEIGHT_GRADIENT:
            for first_term in range(0, term_count, _TERMS_PER_BLOCK):
                end_term = min(first_term + _TERMS_PER_BLOCK, term_count)
                parameters = (width, first_term, end_term, init_mode, EPILOGUE_NONE, 0)
                multiply_matrices(workspace, workspace, gradient, tables, parameters)
                init_mode = INIT_OUTPUT
        else:
            sum_parameters = (width, init_mode, epilogue, auxiliary_offset)
            _sum_pixels(workspace, a_rows, a_columns, c_rows, sum_parameters)


@compiled()
def _sum_pixels(
    workspace: Float32Array,
    a_rows: Offsets,
    a_columns: Offsets,
    c_rows: Offsets,
    parameters: tuple[int, int, int, int],
) -> None:
    width, init_mode, epilogue, auxiliary_offset = parameters
    for index in range(len(a_rows)):
        output = workspace[c_rows[index] : c_rows[index] + width]
        if init_mode == INIT_ZERO:
            output[:] = 0
        for term_offset in a_columns:
            source = workspace[a_rows[index] + term_offset :]
            for column in range(width):
                output[column] += source[column]
        if epilogue == EPILOGUE_RELU_GRADIENT:
            activation = workspace[c_rows[index] + auxiliary_offset :]
            for column in range(width):
                output[column] = output[column] if activation[column] > 0 else np.float32(0)
