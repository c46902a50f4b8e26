"""Fixed-length float32 SIMD vectors, for compiled functions only.

numba vectorizes a short loop poorly: it checks for aliasing at run time, and passes every
intermediate result through memory. These are LLVM's portable vectors, which stay in AVX or NEON
registers. Operations are neither fused nor reordered, so every processor gives the same result.

Arithmetic, `min`, `max`, `>` and `>=` apply to each lane, and broadcast a scalar operand. A
comparison gives 1 or 0 in each lane. No index is checked.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise, repeat
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

Vector = Any
intrinsic: Callable[..., Any] = extending.intrinsic(prefer_literal=True)

# LLVM generates scalar code for a length such as 24, so a vector is an array of 8-lane blocks.
_BLOCK_LANE_COUNT = 8
_INT16, _INT32 = ir.IntType(16), ir.IntType(32)
_BLOCK = ir.VectorType(ir.FloatType(), _BLOCK_LANE_COUNT)
_INTEGER_BLOCK = ir.VectorType(_INT32, _BLOCK_LANE_COUNT)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, block_count: int) -> None:
        self.block_count = block_count
        super().__init__(f"Vector{block_count * _BLOCK_LANE_COUNT}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, ir.ArrayType(_BLOCK, vector_type.block_count))


def _shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(lanes))(list(lanes)))


def _broadcast(builder: Any, scalar: Any) -> Any:
    lane = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _INT32(0))
    return _shuffle(builder, lane, lane, [0] * _BLOCK_LANE_COUNT)


def _map_blocks(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator that calls `emit(builder, *blocks)` for each block of the result."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            cgutils.unpack_tuple(builder, value)
            if isinstance(value_type, _VectorType)
            else repeat(
                _broadcast(builder, context.cast(builder, value, value_type, types.float32))
            )
            for value_type, value in zip(signature.args, values, strict=True)
        ]
        return cgutils.pack_array(builder, list(map(partial(emit, builder), *operands)))

    return generate_code


def _call_llvm(name: str, builder: Any, block: Any) -> Any:
    name, function_type = f"llvm.{name}.v{_BLOCK_LANE_COUNT}f32", ir.FunctionType(_BLOCK, [_BLOCK])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, name), [block]
    )


def _compare(symbol: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.uitofp(builder.fcmp_ordered(symbol, left, right), _BLOCK)


def _choose(symbol: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(symbol, left, right), left, right)


def _infer_result_type(left: Any, right: Any) -> _VectorType | None:
    result, other = (left, right) if isinstance(left, _VectorType) else (right, left)
    is_valid = other == result or isinstance(other, types.Number)
    return result if is_valid and isinstance(result, _VectorType) else None


for _function, _emit in (
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
    (operator.gt, partial(_compare, ">")),
    (operator.ge, partial(_compare, ">=")),
    (max, partial(_choose, ">")),
    (min, partial(_choose, "<")),
):
    type_callable(_function)(lambda _context: _infer_result_type)
    lower_builtin(_function, _VectorType, _VectorType)(_map_blocks(_emit))
    lower_builtin(_function, _VectorType, types.Number)(_map_blocks(_emit))
    lower_builtin(_function, types.Number, _VectorType)(_map_blocks(_emit))


def _list_block_pointers(builder: Any, array: Any, index: Any, block_count: int) -> list[Any]:
    data = builder.bitcast(array.data, _BLOCK.as_pointer())
    start = builder.gep(data, [builder.mul(index, index.type(block_count))], source_etype=_BLOCK)
    return [
        builder.gep(start, [_INT32(block)], source_etype=_BLOCK) for block in range(block_count)
    ]


@intrinsic
def load_vector(_context: Any, array: Any, index: Any, lane_count: Any) -> Any:
    """Read vector `index` of a contiguous float32 array. `lane_count` is a constant, 8 * n."""
    block_count = lane_count.literal_value // _BLOCK_LANE_COUNT

    def generate_code(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        pointers = _list_block_pointers(builder, source, values[1], block_count)
        blocks = [builder.load(pointer, align=4, typ=_BLOCK) for pointer in pointers]
        return cgutils.pack_array(builder, blocks)

    return _VectorType(block_count)(array, types.intp, types.intp), generate_code


@intrinsic
def store_vector(_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write vector `index` of a contiguous float32 array."""

    def generate_code(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        destination = context.make_array(array)(context, builder, values[0])
        pointers = _list_block_pointers(builder, destination, values[1], vector.block_count)
        for block, pointer in zip(cgutils.unpack_tuple(builder, values[2]), pointers, strict=True):
            builder.store(block, pointer, align=4)

    return types.void(array, types.intp, vector), generate_code


@intrinsic
def select_lanes(_context: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """`numpy.where`, for a `mask` from a comparison."""

    def emit(builder: Any, flags: Any, *options: Any) -> Any:
        return builder.select(builder.fcmp_ordered("!=", flags, _BLOCK(None)), *options)

    return mask(mask, if_true, if_false), _map_blocks(emit)


@intrinsic
def floor_lanes(_context: Any, vector: Any) -> Any:
    return vector(vector), _map_blocks(partial(_call_llvm, "floor"))


@intrinsic
def abs_lanes(_context: Any, vector: Any) -> Any:
    return vector(vector), _map_blocks(partial(_call_llvm, "fabs"))


@intrinsic
def rotate_lanes(_context: Any, vector: Any) -> Any:
    """`numpy.roll` by one lane."""

    def generate_code(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        blocks = cgutils.unpack_tuple(builder, values[0])
        lanes = range(_BLOCK_LANE_COUNT - 1, 2 * _BLOCK_LANE_COUNT - 1)
        pairs = pairwise([blocks[-1], *blocks])
        return cgutils.pack_array(builder, [_shuffle(builder, *pair, lanes) for pair in pairs])

    return vector(vector), generate_code


@intrinsic
def sum_lanes(_context: Any, vector: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        total = reduce(builder.fadd, cgutils.unpack_tuple(builder, values[0]))
        while half := total.type.count // 2:
            halves = range(half), range(half, 2 * half)
            total = builder.fadd(*(_shuffle(builder, total, total, lanes) for lanes in halves))
        return builder.extract_element(total, _INT32(0))

    return types.float32(vector), generate_code


def _gather_block(builder: Any, image: Any, rows: Any, columns: Any) -> tuple[Any, Any]:
    y, x = builder.fptosi(rows, _INTEGER_BLOCK), builder.fptosi(columns, _INTEGER_BLOCK)
    width = builder.trunc(builder.extract_value(image.shape, 1), _INT32)
    offsets = builder.add(builder.mul(y, _broadcast(builder, width)), x)
    pairs = ir.VectorType(_INT16, _BLOCK_LANE_COUNT)(None)
    for lane in map(_INT32, range(_BLOCK_LANE_COUNT)):
        offset = builder.zext(builder.extract_element(offsets, lane), cgutils.intp_t)
        pointer = builder.bitcast(builder.gep(image.data, [offset]), _INT16.as_pointer())
        pairs = builder.insert_element(pairs, builder.load(pointer, align=1, typ=_INT16), lane)
    pairs = builder.zext(pairs, _INTEGER_BLOCK)
    left, right = builder.and_(pairs, _INTEGER_BLOCK(255)), builder.lshr(pairs, _INTEGER_BLOCK(8))
    return builder.sitofp(left, _BLOCK), builder.sitofp(right, _BLOCK)


@intrinsic
def gather_pixel_pairs(_context: Any, image: Any, rows: Any, columns: Any) -> Any:
    """Return `image[rows, columns]` and `image[rows, columns + 1]`, for contiguous uint8."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        gather = partial(
            _gather_block, builder, context.make_array(image)(context, builder, values[0])
        )
        pairs = map(gather, *(cgutils.unpack_tuple(builder, value) for value in values[1:]))
        vectors = [cgutils.pack_array(builder, blocks) for blocks in zip(*pairs, strict=True)]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(rows, 2)(image, rows, columns), generate_code
