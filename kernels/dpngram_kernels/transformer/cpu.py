"""The CPU `Backend`. Linear layers run in int16 on x86, and in float32 through BLAS elsewhere."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.jit import jit_inner
from dpngram_kernels.transformer import GELU_CUBIC, GELU_LINEAR, NORMALIZATION_EPSILON, PADDING_STRIDE
from dpngram_kernels.transformer.int16_products import (
    PackedLinear,
    apply_packed_linear,
    can_pack,
    pack_linear,
)
from dpngram_kernels.transformer.jit import jit_float

Matrix = NDArray[np.float32]
Linear = PackedLinear | tuple[Matrix, Matrix]

MAX_BATCH_ROWS = 0  # the rounding of BLAS depends on the row count
MAX_EXPONENT = 60  # of a power of 2, so that no product of two is subnormal, which is slow


def upload_matrix(array: NDArray[np.floating]) -> Matrix:
    return np.ascontiguousarray(array, np.float32)


download_matrix = upload_matrix


def create_linear(weight: NDArray[np.floating], bias: NDArray[np.floating]) -> Linear:
    arrays = upload_matrix(weight), upload_matrix(bias)
    return pack_linear(*arrays) if can_pack(weight) else arrays


def apply_linear(
    matrix: Matrix, linear: Linear, use_gelu: bool = False, residual: Matrix | None = None
) -> Matrix:
    if isinstance(linear, PackedLinear):
        output = apply_packed_linear(matrix, linear)
    else:
        output = matrix @ linear[0].T
        output += linear[1]
    if use_gelu:
        _apply_gelu(output.reshape(-1))
    if residual is not None:
        output += residual
    return output


def stack_rows(matrix: Matrix, indices: NDArray[np.integer]) -> Matrix:
    rows = matrix.take(indices, axis=0)
    rows[indices < 0] = 0
    return rows.reshape(len(indices), -1)


def normalize_rows(matrix: Matrix) -> Matrix:
    _normalize_in_place(output := matrix.copy())
    return output


def compute_attention(
    matrix: Matrix, bounds: NDArray[np.integer], padding: Matrix, head_count: int
) -> Matrix:
    output = np.empty((len(matrix), head_count, matrix.shape[1] // 3 // head_count), np.float32)
    for start, end in pairwise(bounds.tolist()):
        length = end - start
        rows = np.concatenate([matrix[start:end], padding[length + PADDING_STRIDE // 2 :: PADDING_STRIDE]])
        heads = rows.reshape(len(rows), 3, head_count, -1).transpose(2, 1, 0, 3)
        for head, (queries, keys, values) in enumerate(heads):
            scores = queries[:length] @ keys.T
            _apply_softmax(scores)
            np.matmul(scores, values, out=output[start:end, head])
    return output.reshape(len(matrix), -1)


@jit_inner
def _compute_power_of_two(exponent: np.float32) -> np.float32:
    """Return 2 ** `exponent` within a relative 4e-6. Unlike a call to the C library, this is vectorized."""
    clipped = min(max(exponent, np.float32(-MAX_EXPONENT)), np.float32(MAX_EXPONENT))
    whole = np.rint(clipped)
    x = clipped - whole
    power = np.float32(0.2402424) + x * (np.float32(0.0559064) + x * np.float32(0.0095829))
    power = np.float32(1) + x * (np.float32(0.6931242) + x * power)
    return np.float32(power * np.int32((np.int32(whole) + 127) << 23).view(np.float32))


@jit_float
def _apply_gelu(values: Matrix) -> None:
    for k in range(len(values)):
        x = values[k]
        exponent = x * (np.float32(GELU_LINEAR) + np.float32(GELU_CUBIC) * x * x)
        values[k] = x / (np.float32(1) + _compute_power_of_two(exponent))


@jit_float
def _apply_softmax(scores: Matrix) -> None:
    """Apply a base-2 softmax to each row. Columns beyond the row count are padding, and weigh `PADDING_STRIDE`."""
    height, width = scores.shape
    for i in range(height):
        peak, total = scores[i, 0], np.float32(0)
        for j in range(width):
            peak = max(peak, scores[i, j])
        for j in range(width):
            weight = np.float32(PADDING_STRIDE if j >= height else 1)
            scores[i, j] = _compute_power_of_two(scores[i, j] - peak) * weight
            total += scores[i, j]
        factor = np.float32(1) / total
        for j in range(width):
            scores[i, j] *= factor


@jit_float
def _normalize_in_place(matrix: Matrix) -> None:
    width = matrix.shape[1]
    for i in range(len(matrix)):
        total = squares = np.float32(0)
        for k in range(width):
            total += matrix[i, k]
        mean = total / np.float32(width)
        for k in range(width):
            matrix[i, k] -= mean
            squares += matrix[i, k] * matrix[i, k]
        factor = np.float32(1) / np.sqrt(squares / np.float32(width) + np.float32(NORMALIZATION_EPSILON))
        for k in range(width):
            matrix[i, k] *= factor
