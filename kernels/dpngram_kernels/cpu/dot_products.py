"""The excess (see `interface`) of pairs of frames, computed with `simd.accumulate_products`.

Layout. A frame is read as words of 2 or 4 bytes. A *chunk* is `LANE_COUNT` column frames, transposed: a vector for
each word, then one of corrections. On x86 one operand must be unsigned, so `ROW_BIAS` is added to each byte of a row
frame. That adds `ROW_BIAS` times the sum of the column frame to the product, which the correction subtracts. Partial
sums may overflow: the excess itself always fits in 16 bits.

Why it is fast. One instruction computes 16 to 64 byte products, and no horizontal reduction is needed.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dpngram_kernels.cpu.simd import (
    LANE_COUNT,
    WORD_BYTES,
    Vector,
    Word,
    accumulate_products,
    broadcast,
    broadcast_words,
    convert,
    load,
    store,
    subtract,
)
from dpngram_kernels.instruction_sets import INSTRUCTION_SET
from dpngram_kernels.interface import FRAME_WIDTH, QUANTIZATION_SCALE
from dpngram_kernels.jit import jit_inline, jit_inner

WORDS_PER_FRAME = FRAME_WIDTH // WORD_BYTES
WORDS_PER_CHUNK = (WORDS_PER_FRAME + 1) * LANE_COUNT
STRIP_WIDTH = 4  # chunks that are multiplied together, which reuses each load of a row word

ROW_BIAS = QUANTIZATION_SCALE if INSTRUCTION_SET.has_unsigned_operand else 0
WORD_MASK = (1 << 8 * WORD_BYTES) - 1
BYTE_REPLICATOR, WORD_REPLICATOR = WORD_MASK // 0xFF, 0xFFFFFFFF // WORD_MASK
LAST_BYTE_MASK = WORD_MASK - (WORD_MASK >> 8)

PackedFrames = NDArray[np.signedinteger]  # the `Word`s of contiguous frames


class ProductBuffer(NamedTuple):
    """Scratch buffers for the product of two frame sequences."""

    rows: NDArray[np.int32]  # [height, WORDS_PER_FRAME]
    columns: PackedFrames  # [chunk_count, WORDS_PER_FRAME + 1, LANE_COUNT]
    excess: NDArray[np.int16]  # row 0 and column 0 are a border of zeros

    @classmethod
    def allocate(cls, height: int, width: int) -> Self:
        chunk_count = -(-width // LANE_COUNT)
        return cls(
            np.empty((height, WORDS_PER_FRAME), np.int32),
            allocate_vectors(Word, chunk_count, WORDS_PER_FRAME + 1),
            np.zeros((height + 1, chunk_count * LANE_COUNT + 1), np.int16),
        )


def allocate_vectors(dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    """Return zeros `[*shape, LANE_COUNT]`, aligned to a 64-byte cache line."""
    size = math.prod(shape) * LANE_COUNT * np.dtype(dtype).itemsize
    data = np.zeros(size + 64, np.uint8)
    return data[-data.ctypes.data % 64 :][:size].view(dtype).reshape(*shape, LANE_COUNT)


def view_as_words(frames: NDArray[np.int8]) -> PackedFrames:
    words: PackedFrames = np.ascontiguousarray(frames).view(Word)
    return words


@jit_inline
def convert_row_word(word: int, is_last: bool) -> int:
    """Return `word` with `ROW_BIAS` added to each byte and, if it `is_last`, the frame's offset negated first."""
    biased = word & WORD_MASK
    if ROW_BIAS:  # flipping the sign bit of a byte adds 128 to it
        biased = (biased ^ 128 * BYTE_REPLICATOR) - (128 - ROW_BIAS) * BYTE_REPLICATOR
    return biased - 2 * (word & LAST_BYTE_MASK) if is_last else biased


@jit_inner
def pack_rows(words: PackedFrames, rows: PackedFrames) -> None:
    """Write the converted `words` of frames to `rows`, each repeated to fill an element of 16 or 32 bits."""
    source, packed, last = words.flat, rows.flat, words.shape[1] - 1
    for k in range(words.size):
        packed[k] = convert_row_word(source[k], False) * WORD_REPLICATOR  # type: ignore[arg-type]
    for i in range(len(words)):
        rows[i, last] = convert_row_word(words[i, last], True) * WORD_REPLICATOR


@jit_inline
def store_correction(columns: PackedFrames, offset: int, word_count: int, bias: Vector) -> None:
    """Store the corrections of the chunk at `offset`, such that `bias` is added to its products."""
    total, row = broadcast(Word(0)), broadcast(Word(ROW_BIAS * BYTE_REPLICATOR))
    for word in range(word_count):
        total = accumulate_products(total, row, load(columns, offset + word * LANE_COUNT))
    store(columns, offset + word_count * LANE_COUNT, subtract(bias, total))


@jit_inline
def multiply_strip(
    rows: PackedFrames, row: int, columns: PackedFrames, offset: int, word_count: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Return the excess of `rows[row]` with each of the `STRIP_WIDTH` chunks at `offset`.

    `rows` is `[n, word_count]` from `pack_rows`, or `[n, word_count, LANE_COUNT]` with a frame for each lane.
    """
    stride, k = (word_count + 1) * LANE_COUNT, offset + word_count * LANE_COUNT
    e0, e1 = load(columns, k), load(columns, k + stride)
    e2, e3 = load(columns, k + 2 * stride), load(columns, k + 3 * stride)
    for word in range(word_count):
        if rows.ndim == 2:
            operand = broadcast_words(rows[np.uintp(row), np.uintp(word)])
        else:
            operand = load(rows, (row * word_count + word) * LANE_COUNT)
        k = offset + word * LANE_COUNT
        e0 = accumulate_products(e0, operand, load(columns, k))
        e1 = accumulate_products(e1, operand, load(columns, k + stride))
        e2 = accumulate_products(e2, operand, load(columns, k + 2 * stride))
        e3 = accumulate_products(e3, operand, load(columns, k + 3 * stride))
    return e0, e1, e2, e3


@jit_inner
def pack_columns(words: PackedFrames, columns: PackedFrames) -> None:
    """Write the `words` of consecutive frames to the lanes of consecutive chunks."""
    packed = columns.flat
    for chunk in range(-(-len(words) // LANE_COUNT)):
        chunk_words = words[chunk * LANE_COUNT : (chunk + 1) * LANE_COUNT]
        for lane in range(len(chunk_words)):
            for word in range(WORDS_PER_FRAME):
                packed[chunk * WORDS_PER_CHUNK + word * LANE_COUNT + lane] = chunk_words[lane, word]
        store_correction(columns, chunk * WORDS_PER_CHUNK, WORDS_PER_FRAME, broadcast(Word(0)))


@jit_inner
def multiply_frames(buffer: ProductBuffer, height: int, width: int) -> None:
    """Fill `buffer.excess` from the packed rows and columns. Columns past `width` are undefined."""
    rows, columns, excess = buffer
    for chunk in range(-(-width // LANE_COUNT)):
        offset = chunk * WORDS_PER_CHUNK
        for i in range(height):
            total = load(columns, offset + WORDS_PER_FRAME * LANE_COUNT)
            for word in range(WORDS_PER_FRAME):
                column = load(columns, offset + word * LANE_COUNT)
                total = accumulate_products(total, broadcast_words(rows[i, word]), column)
            store(excess, (i + 1) * excess.shape[1] + 1 + chunk * LANE_COUNT, convert(total, np.int16))
