"""Matrix products in 16-bit integers, for x86 CPUs.

Layout. Each row of both operands is scaled to the norm `NORM` and rounded. No element or dot product can then overflow,
by the Cauchy-Schwarz inequality, and the relative error is about that of float16. Weights are stored as
`[panels][inputs / 2][PANEL_WIDTH][2]`, so a tile reads them sequentially.

Why it is fast. `vpmaddwd` computes twice as many products as a float32 multiply-add, and a tile of `TILE_HEIGHT` rows
by two vectors stays in registers. With VNNI, LLVM fuses it with the addition.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import NDArray

from dpngram_kernels.transformer.jit import jit_float

_CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
IS_SUPPORTED = "+avx2" in _CPU_FEATURES
LANE_COUNT, _INSTRUCTION = (
    (16, "llvm.x86.avx512.pmaddw.d.512") if "+avx512bw" in _CPU_FEATURES else (8, "llvm.x86.avx2.pmadd.wd")
)
TILE_HEIGHT, PANEL_WIDTH = 6, 2 * LANE_COUNT
BLOCK_ELEMENTS = 2**16  # of the input rows that stay in the L2 cache while all panels pass
NORM = 32_700  # leaves room for rounding
MIN_SQUARED_NORM = 1e-30


class PackedLinear(NamedTuple):
    panels: NDArray[np.int16]  # [panels, inputs / 2, PANEL_WIDTH, 2]
    scale: NDArray[np.float32]  # [outputs]
    bias: NDArray[np.float32]


def can_pack(weight: NDArray[np.floating]) -> bool:
    return IS_SUPPORTED and not weight.shape[0] % PANEL_WIDTH and not weight.shape[1] % 2


def pack_linear(weight: NDArray[np.float32], bias: NDArray[np.float32]) -> PackedLinear:
    rows, scale = _quantize_rows(weight)
    panels = rows[: len(weight)].reshape(-1, PANEL_WIDTH, weight.shape[1] // 2, 2).swapaxes(1, 2)
    buffer = np.empty(panels.size + 32, np.int16)
    aligned = buffer[-buffer.ctypes.data % 64 // 2 :][: panels.size].reshape(panels.shape)
    aligned[...] = panels
    return PackedLinear(aligned, scale, bias)


def apply_packed_linear(matrix: NDArray[np.float32], linear: PackedLinear) -> NDArray[np.float32]:
    rows, scale = _quantize_rows(matrix)
    output = np.empty((len(rows), len(linear.bias)), np.float32)
    _multiply_rows(rows, scale, *linear, output)
    return output[: len(matrix)]


def _quantize_rows(matrix: NDArray[np.float32]) -> tuple[NDArray[np.int16], NDArray[np.float32]]:
    """Return the rounded rows, padded to whole tiles, and the factor that restores each."""
    rows = np.empty((len(matrix) + -len(matrix) % TILE_HEIGHT, matrix.shape[1]), np.int16)
    scale = np.empty(len(matrix), np.float32)
    _round_rows(matrix, rows, scale)
    return rows, scale


@jit_float
def _round_rows(matrix: NDArray[np.float32], rows: NDArray[np.int16], scale: NDArray[np.float32]) -> None:
    for i in range(len(matrix)):
        total = np.float32(MIN_SQUARED_NORM)
        for k in range(matrix.shape[1]):
            total += matrix[i, k] * matrix[i, k]
        scale[i] = np.sqrt(total) / np.float32(NORM)
        factor = np.float32(1) / scale[i]
        for k in range(matrix.shape[1]):
            rows[i, k] = np.int16(np.rint(matrix[i, k] * factor))


def _define_tile_product(_: Any, rows: Any, panel: Any, output: Any, left: Any) -> Any:
    """Write the product of the first `TILE_HEIGHT` of `rows` with `panel` to `output`, from column `left`."""
    word = ir.IntType(32)
    sums, halves = ir.VectorType(word, LANE_COUNT), ir.VectorType(ir.IntType(16), 2 * LANE_COUNT)
    zero = ir.Constant(sums, None)

    def emit_ir(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def get_address(array: Any, element: Any, index: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, element.as_pointer()), [index])

        a, b, c = (
            context.make_array(t)(context, builder, v)
            for t, v in zip(signature.args, values[:3], strict=False)
        )
        multiply = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(sums, [halves] * 2), _INSTRUCTION
        )
        totals = [cgutils.alloca_once_value(builder, zero) for _ in range(2 * TILE_HEIGHT)]
        pair_count = builder.extract_value(b.shape, 0)
        constant = pair_count.type
        with cgutils.for_range(builder, pair_count) as loop:
            first = builder.mul(loop.index, constant(2))
            weights = [
                builder.load(get_address(b, halves, builder.add(first, constant(j))), align=2) for j in (0, 1)
            ]
            for i in range(TILE_HEIGHT):
                index = builder.add(builder.mul(pair_count, constant(i)), loop.index)
                pair = builder.insert_element(
                    zero, builder.load(get_address(a, word, index), align=2), word(0)
                )
                pairs = builder.bitcast(builder.shuffle_vector(pair, zero, zero), halves)
                for total, weight in zip(totals[2 * i :], weights, strict=False):
                    builder.store(
                        builder.add(builder.load(total), builder.call(multiply, [pairs, weight])), total
                    )
            # Unrolling would spill the sums. An empty convergent statement prevents it.
            builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True).attributes.add(
                "convergent"
            )
        floats = ir.VectorType(ir.FloatType(), LANE_COUNT)
        for index, total in enumerate(totals):
            offset = builder.mul(builder.extract_value(c.shape, 1), constant(index // 2))
            offset = builder.add(builder.add(offset, values[3]), constant(index % 2 * LANE_COUNT))
            address = builder.bitcast(builder.gep(c.data, [offset]), floats.as_pointer())
            builder.store(builder.sitofp(builder.load(total), floats), address, align=4)

    return types.void(rows, panel, output, types.intp), emit_ir


_multiply_tile = intrinsic(_define_tile_product)


@jit_float
def _multiply_rows(
    rows: NDArray[np.int16],
    row_scale: NDArray[np.float32],
    panels: NDArray[np.int16],
    column_scale: NDArray[np.float32],
    bias: NDArray[np.float32],
    output: NDArray[np.float32],
) -> None:
    block_height = (BLOCK_ELEMENTS // rows.shape[1] // TILE_HEIGHT + 1) * TILE_HEIGHT
    for start in range(0, len(rows), block_height):
        end = min(start + block_height, len(row_scale))
        for panel in range(len(panels)):
            for top in range(start, end, TILE_HEIGHT):
                _multiply_tile(rows[top], panels[panel], output[top:], panel * PANEL_WIDTH)
        for i in range(start, end):
            row, scale = output[i], row_scale[i]
            for j in range(len(row)):
                row[j] = row[j] * scale * column_scale[j] + bias[j]
