"""The GEMM micro-kernel: one tile of a matrix product, accumulated in vector registers.

numba's auto-vectorizer keeps the accumulators in memory, which is several times slower. This loop
is therefore emitted in LLVM's portable vector types, which compile to AVX-512, AVX2 or NEON.
`operations` defines the product and its offset tables.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

# The accumulators' initial value: zero, the bias, or the output's current value.
INIT_ZERO, INIT_BIAS, INIT_OUTPUT = range(3)
# The epilogue runs before the store. EPILOGUE_RELU_GRADIENT zeroes each value whose forward
# activation is not positive.
EPILOGUE_NONE, EPILOGUE_RELU, EPILOGUE_RELU_GRADIENT = range(3)


def _has_avx512() -> bool:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


# A tile must fit the registers: 512 floats with AVX-512, and 128 with AVX2 or NEON. The tile shape
# does not affect the summation order, so it does not affect results.
TILE_ROWS, TILE_WIDTH = (8, 32) if _has_avx512() else (6, 16)

_INT64, _INT32 = ir.IntType(64), ir.IntType(32)


class _VectorEmitter:
    """Emits LLVM IR for loads, stores and arithmetic on vectors of `width` float32 values."""

    def __init__(self, builder: Any, width: int) -> None:
        self.builder = builder
        self.vector_type = ir.VectorType(ir.FloatType(), width)
        self.zero = ir.Constant(self.vector_type, None)
        self._broadcast_mask = ir.Constant(ir.VectorType(_INT32, width), None)
        self._fma = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(self.vector_type, [self.vector_type] * 3),
            f"llvm.fmuladd.v{width}f32",
        )

    def offset_pointer(self, pointer: Any, *offsets: Any) -> Any:
        for offset in offsets:
            pointer = self.builder.gep(pointer, [offset], inbounds=True)
        return pointer

    def load_offset(self, table: Any, index: Any) -> Any:
        return self.builder.sext(self.builder.load(self.offset_pointer(table, index)), _INT64)

    def load_vector(self, pointer: Any) -> Any:
        return self.builder.load(self._cast_to_vector(pointer), align=4)

    def store_vector(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self._cast_to_vector(pointer), align=4)

    def accumulate_product(self, accumulator: Any, scalar_pointer: Any, vector: Any) -> None:
        builder = self.builder
        lane = builder.insert_element(self.zero, builder.load(scalar_pointer), _INT32(0))
        broadcast = builder.shuffle_vector(lane, self.zero, self._broadcast_mask)
        total = builder.call(self._fma, [broadcast, vector, builder.load(accumulator)])
        builder.store(total, accumulator)

    def mask_nonpositive(self, condition: Any, accumulator: Any) -> None:
        """Zero each lane of `accumulator` in which `condition` is not positive."""
        builder = self.builder
        is_positive = builder.fcmp_ordered(">", condition, self.zero)
        masked = builder.select(is_positive, builder.load(accumulator), self.zero)
        builder.store(masked, accumulator)

    def branch_if_equal(self, value: Any, expected: int) -> Any:
        return self.builder.if_then(self.builder.icmp_signed("==", value, _INT64(expected)))

    def _cast_to_vector(self, pointer: Any) -> Any:
        return self.builder.bitcast(pointer, self.vector_type.as_pointer())


def _emit_tile(emitter: _VectorEmitter, pointers: list[Any], scalars: list[Any]) -> None:
    builder = emitter.builder
    a, b, c, a_rows, a_columns, b_rows, c_rows = pointers
    row, last_row, column, first_term, end_term, init_mode, epilogue, auxiliary_offset = scalars
    sources, outputs, accumulators = [], [], []
    for tile_row in range(TILE_ROWS):
        # Rows past the end repeat the last row, so no remainder loop is needed.
        index = builder.add(row, _INT64(tile_row))
        index = builder.select(builder.icmp_signed("<", index, last_row), index, last_row)
        sources.append(emitter.offset_pointer(a, emitter.load_offset(a_rows, index)))
        outputs.append(emitter.offset_pointer(c, emitter.load_offset(c_rows, index), column))
        accumulators.append(cgutils.alloca_once_value(builder, emitter.zero))
    b = emitter.offset_pointer(b, column)
    with emitter.branch_if_equal(init_mode, INIT_BIAS):
        for accumulator in accumulators:
            bias = emitter.load_vector(emitter.offset_pointer(b, auxiliary_offset))
            builder.store(bias, accumulator)
    with emitter.branch_if_equal(init_mode, INIT_OUTPUT):
        for accumulator, output in zip(accumulators, outputs, strict=True):
            builder.store(emitter.load_vector(output), accumulator)
    with cgutils.for_range(builder, end_term, start=first_term) as loop:
        b_row = emitter.offset_pointer(b, emitter.load_offset(b_rows, loop.index))
        vector = emitter.load_vector(b_row)
        offset = emitter.load_offset(a_columns, loop.index)
        for accumulator, source in zip(accumulators, sources, strict=True):
            emitter.accumulate_product(accumulator, emitter.offset_pointer(source, offset), vector)
    with emitter.branch_if_equal(epilogue, EPILOGUE_RELU):
        for accumulator in accumulators:
            emitter.mask_nonpositive(builder.load(accumulator), accumulator)
    with emitter.branch_if_equal(epilogue, EPILOGUE_RELU_GRADIENT):
        for accumulator, output in zip(accumulators, outputs, strict=True):
            activation = emitter.load_vector(emitter.offset_pointer(output, auxiliary_offset))
            emitter.mask_nonpositive(activation, accumulator)
    for accumulator, output in zip(accumulators, outputs, strict=True):
        emitter.store_vector(builder.load(accumulator), output)


def _make_tile_intrinsic(width: int) -> Any:
    """Return a numba intrinsic for a (TILE_ROWS, `width`) tile. `_emit_tile` names its inputs."""

    def compute_tile(_typing_context: Any, arrays: Any, scalars: Any) -> Any:
        def generate_code(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
            array_values = cgutils.unpack_tuple(builder, arguments[0])
            pointers = [
                context.make_array(array_type)(context, builder, value).data
                for array_type, value in zip(arrays, array_values, strict=True)
            ]
            scalar_values = cgutils.unpack_tuple(builder, arguments[1])
            _emit_tile(_VectorEmitter(builder, width), pointers, scalar_values)

        return types.void(arrays, types.UniTuple(types.int64, 8)), generate_code

    return intrinsic(compute_tile)


compute_tile_8, compute_tile_16, compute_tile_32 = map(_make_tile_intrinsic, (8, 16, 32))
