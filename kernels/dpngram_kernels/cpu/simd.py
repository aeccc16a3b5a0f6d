"""SIMD vectors of `LANE_COUNT` numbers for Numba, held in registers.

LLVM's loop vectoriser emits neither byte dot products nor saturating arithmetic, so the kernels use these
intrinsics. Only `accumulate_products` and `multiply_high` depend on the instruction set; the others are portable
LLVM IR. The second operand of a binary operation may be a scalar.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from dpngram_kernels.instruction_sets import INSTRUCTION_SET

LANE_COUNT, WORD_BYTES = INSTRUCTION_SET.lane_count, INSTRUCTION_SET.word_bytes
Word: Any = np.int16 if WORD_BYTES == 2 else np.int32  # the bytes of a frame that one lane multiplies at once

TRANSPOSED_WORDS = 16 // WORD_BYTES  # shuffles are fastest within 16 bytes

_I8, _I16, _I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)

Emitter = Callable[..., Any]
Vector = Any  # inside compiled code only


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        element = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element, LANE_COUNT))


def _emit_call(builder: Any, name: str, return_type: Any, *values: Any, **options: Any) -> Any:
    signature = ir.FunctionType(return_type, [value.type for value in values])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), values, **options
    )


def _emit_shuffle(builder: Any, a: Any, b: Any, indices: range | list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(indices)), list(indices)))


def _emit_splat(builder: Any, value: Any, count: int = LANE_COUNT) -> Any:
    single_lane = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _I32(0))
    return _emit_shuffle(builder, single_lane, single_lane, [0] * count)


def _emit_concatenation(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [_emit_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return parts[0]


def _emit_by_register(builder: Any, emit_ir: Emitter, register_bytes: int, *vectors: Any) -> Any:
    """Apply `emit_ir` to each register's part of `vectors`, and concatenate the results."""
    size = register_bytes * 8 // vectors[0].type.element.width
    parts = [
        emit_ir(*(_emit_shuffle(builder, vector, vector, range(lane, lane + size)) for vector in vectors))
        for lane in range(0, LANE_COUNT, size)
    ]
    return _emit_concatenation(builder, parts)


def _define_binary(emit_integer: Emitter, emit_float: Any = None, result_type: Any = None) -> Any:
    def define(_: Any, a: Any, b: Any) -> Any:
        def emit_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            x, y = values
            if not isinstance(b, _VectorType):
                y = _emit_splat(builder, context.cast(builder, y, signature.args[1], a.dtype))
            return (emit_float if a.dtype == types.float32 else emit_integer)(builder, x, y)

        return (result_type or a)(a, b), emit_ir

    return intrinsic(define)


def _wrap_llvm_intrinsic(name: str) -> Emitter:
    return lambda builder, a, b: _emit_call(
        builder, f"{name}.v{LANE_COUNT}i{a.type.element.width}", a.type, a, b
    )


def _wrap_float_intrinsic(name: str) -> Emitter:
    """Without NaNs and signed zeros, a maximum or minimum is one instruction."""
    return lambda builder, a, b: _emit_call(
        builder, f"{name}.v{LANE_COUNT}f32", a.type, a, b, fastmath=("nnan", "nsz")
    )


def _emit_multiply_high(builder: Any, a: Any, b: Any) -> Any:
    def multiply_x86(x: Any, y: Any) -> Any:
        return _emit_call(builder, "x86.avx2.pmulhu.w", x.type, x, y)

    if INSTRUCTION_SET.intrinsic.startswith("x86"):
        return _emit_by_register(builder, multiply_x86, 32, a, b)
    wide = ir.VectorType(_I32, LANE_COUNT)
    product = builder.mul(builder.zext(a, wide), builder.zext(b, wide))
    return builder.trunc(builder.lshr(product, _emit_splat(builder, _I32(16))), a.type)


def _emit_lane_mask(builder: Any, a: Any, b: Any) -> Any:
    return builder.zext(
        builder.bitcast(builder.icmp_signed(">=", a, b), ir.IntType(LANE_COUNT)), ir.IntType(64)
    )


add = _define_binary(ir.IRBuilder.add, ir.IRBuilder.fadd)
subtract = _define_binary(ir.IRBuilder.sub, ir.IRBuilder.fsub)
multiply = _define_binary(ir.IRBuilder.mul, ir.IRBuilder.fmul)
maximum = _define_binary(_wrap_llvm_intrinsic("smax"), _wrap_float_intrinsic("maxnum"))
minimum = _define_binary(_wrap_llvm_intrinsic("smin"), _wrap_float_intrinsic("minnum"))
add_saturating = _define_binary(_wrap_llvm_intrinsic("sadd.sat"))
bitwise_and = _define_binary(ir.IRBuilder.and_)
shift_left, shift_right = _define_binary(ir.IRBuilder.shl), _define_binary(ir.IRBuilder.ashr)
multiply_high = _define_binary(_emit_multiply_high)  # the upper half of the unsigned product of 16-bit lanes
compare_lanes = _define_binary(_emit_lane_mask, result_type=types.int64)  # bit k is `a[k] >= b[k]`


def _accumulate_products(_: Any, total: Any, rows: Any, columns: Any) -> Any:
    """Add to each lane of `total` the dot product of its bytes in `rows` and in `columns`. All hold `Word`s.

    The bytes of `columns` are signed. Those of `rows` are unsigned if the instruction set `has_unsigned_operand`,
    and the sum of two products must then fit in 16 bits.
    """

    def emit_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def accumulate(total: Any, a: Any, b: Any) -> Any:
            name, byte_type = INSTRUCTION_SET.intrinsic, ir.VectorType(_I8, INSTRUCTION_SET.register_bytes)
            if not name:
                element, last = total.type.element, 8 * (WORD_BYTES - 1)
                down = _emit_splat(builder, element(last), total.type.count)
                for shift in range(0, last + 1, 8):
                    up = _emit_splat(builder, element(shift), total.type.count)
                    x, y = builder.lshr(builder.shl(a, up), down), builder.ashr(builder.shl(b, up), down)
                    total = builder.add(total, builder.mul(x, y))
                return total
            operands = builder.bitcast(a, byte_type), builder.bitcast(b, byte_type)
            if WORD_BYTES == 2:
                return builder.add(total, _emit_call(builder, name, total.type, *operands))
            return _emit_call(builder, name, total.type, total, *operands)

        return _emit_by_register(builder, accumulate, INSTRUCTION_SET.register_bytes, *values)

    return total(total, rows, columns), emit_ir


def _emit_address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector_type = context.get_value_type(_VectorType(array_type.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer())


def _load(_: Any, array: Any, offset: Any) -> Any:
    """Load a vector from flat index `offset` of a contiguous array."""

    def emit_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_emit_address(context, builder, array, *values), align=2)

    return _VectorType(array.dtype)(array, types.intp), emit_ir


def _store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit_ir(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _emit_address(context, builder, array, *values[:2]), align=2)

    return types.void(array, types.intp, _VectorType(array.dtype)), emit_ir


def _transpose(_: Any, source: Any, starts: Any, offset: Any, target: Any) -> Any:
    """Set `target[offset + k, lane]` to `source.flat[starts[lane] + offset + k]`, for k < `TRANSPOSED_WORDS`."""

    def emit_ir(context: Any, builder: Any, signature: Any, values: Any) -> None:
        count, start_data = TRANSPOSED_WORDS, context.make_array(starts)(context, builder, values[1]).data
        piece_type, pieces = ir.VectorType(context.get_value_type(source.dtype), count), []
        for lane in range(LANE_COUNT):
            start = builder.add(builder.load(builder.gep(start_data, [_I32(lane)])), values[2])
            address = _emit_address(context, builder, source, values[0], start)
            pieces.append(builder.load(builder.bitcast(address, piece_type.as_pointer()), align=2))
        vectors = [_emit_concatenation(builder, pieces[k::count]) for k in range(count)]
        # Interleaving each vector with the one half the list away, log₂(count) times, transposes a square.
        low = [k // count * count + k % count // 2 + k % 2 * LANE_COUNT for k in range(LANE_COUNT)]
        high = [index + count // 2 for index in low]
        for _ in range(count.bit_length() - 1):
            pairs = zip(vectors[: count // 2], vectors[count // 2 :], strict=True)
            vectors = [_emit_shuffle(builder, a, b, indices) for a, b in pairs for indices in (low, high)]
        first = _emit_address(context, builder, target, values[3], _I32(0))
        for k, vector in enumerate(vectors):
            builder.store(vector, builder.gep(builder.gep(first, [values[2]]), [_I32(k)]), align=2)

    return types.void(source, starts, types.intp, target), emit_ir


def _broadcast(_: Any, value: Any) -> Any:
    """Return a vector of the type of `value`, with it in every lane."""
    return _VectorType(value)(value), lambda _, builder, __, values: _emit_splat(builder, values[0])


def _broadcast_words(_: Any, value: Any) -> Any:
    """Return a vector of `Word`s that repeats the 32 bits of `value`, which x86 does at the cost of a load."""

    def emit_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        repeated = _emit_splat(builder, values[0], LANE_COUNT * WORD_BYTES // 4)
        return builder.bitcast(repeated, context.get_value_type(signature.return_type))

    return _VectorType(types.Integer.from_bitwidth(8 * WORD_BYTES))(types.int32), emit_ir


def _convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Convert integers to `dtype`: float32, or an integer type that is no wider."""

    def emit_ir(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convert_ir = builder.sitofp if dtype.dtype == types.float32 else builder.trunc
        return convert_ir(values[0], context.get_value_type(signature.return_type))

    return _VectorType(dtype.dtype)(vector, dtype), emit_ir


accumulate_products, load, store, transpose, broadcast, broadcast_words, convert = map(
    intrinsic, (_accumulate_products, _load, _store, _transpose, _broadcast, _broadcast_words, _convert)
)
