"""The GPU `transformer.Backend`, which launches transformer.cu. Linear layers multiply in float16."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.cuda.device import DeviceArray, import_cupy, launch_elementwise, upload_array

HEAD_WIDTH = TILE_SIZE = 64
MAX_BATCH_ROWS = 2**14


class Linear(NamedTuple):
    weight: DeviceArray
    bias: DeviceArray


def upload_matrix(array: NDArray[np.floating]) -> DeviceArray:
    return upload_array(array, np.float32)


def download_matrix(matrix: DeviceArray) -> NDArray[np.float32]:
    return np.asarray(matrix.get())


def create_linear(weight: NDArray[np.floating], bias: NDArray[np.floating]) -> Linear:
    if weight.shape[0] % TILE_SIZE or weight.shape[1] % 8:
        raise ValueError(f"weight has shape {weight.shape}; expected multiples of ({TILE_SIZE}, 8)")
    return Linear(upload_array(weight, np.float16), upload_matrix(bias))


def apply_linear(
    matrix: DeviceArray, linear: Linear, use_gelu: bool = False, residual: DeviceArray | None = None
) -> DeviceArray:
    output = import_cupy().empty((len(matrix), width := len(linear.bias)), np.float32)
    launch_elementwise(
        "apply_linear", 32 * -(-len(matrix) // TILE_SIZE) * (width // TILE_SIZE),
        matrix, *matrix.shape, *linear, width, use_gelu, np.uint64(0) if residual is None else residual, output,
    )  # fmt: skip
    return output


def stack_rows(matrix: DeviceArray, indices: NDArray[np.integer]) -> DeviceArray:
    width = matrix.shape[1]
    output, size = (
        import_cupy().empty((len(indices), indices.shape[1] * width), np.float32),
        indices.size * width,
    )
    launch_elementwise("stack_rows", size, matrix, width, upload_array(indices, np.int32), size, output)
    return output


def normalize_rows(matrix: DeviceArray) -> DeviceArray:
    output = import_cupy().empty(matrix.shape, np.float32)
    launch_elementwise("normalize_rows", 32 * len(matrix), matrix, *matrix.shape, output)
    return output


def compute_attention(
    matrix: DeviceArray, bounds: NDArray[np.integer], padding: DeviceArray, head_count: int
) -> DeviceArray:
    windows = np.column_stack([bounds[:-1], bounds[1:]]).repeat(np.diff(bounds), axis=0)
    output = import_cupy().empty((len(matrix), head_count * HEAD_WIDTH), np.float32)
    launch_elementwise(
        "compute_attention", len(matrix) * head_count,
        matrix, upload_array(windows, np.int32), len(matrix), head_count, padding, len(padding), output,
    )  # fmt: skip
    return output
