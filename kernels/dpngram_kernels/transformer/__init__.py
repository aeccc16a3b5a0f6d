"""The operations of a transformer's forward pass. `transformer.cpu` and `cuda.transformer` each satisfy `Backend`.

A matrix holds the frames of consecutive windows, as float32 rows. A window's result is bit-identical whichever windows
share its matrix, if the backend's `MAX_BATCH_ROWS` allows several.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

type Matrix = Any  # [rows, width] of float32, in the backend's memory
type Linear = Any  # the weights of a linear layer, in the backend's layout

MAX_TILE_WIDTH = 64  # every backend accepts a linear layer whose output count is a multiple of this
PADDING_STRIDE = 16  # one row of padding represents this many
NORMALIZATION_EPSILON = 1e-5
# GELU's tanh approximation, which is within 0.0005, is x / (1 + 2 ** (x * (GELU_LINEAR + GELU_CUBIC * x * x))).
GELU_LINEAR, GELU_CUBIC = -2.3022082, -0.1029432


class Backend(Protocol):
    MAX_BATCH_ROWS: int  # a matrix with more rows must hold a single window

    def upload_matrix(self, array: NDArray[np.floating]) -> Matrix: ...

    def download_matrix(self, matrix: Matrix) -> NDArray[np.float32]: ...

    def create_linear(self, weight: NDArray[np.floating], bias: NDArray[np.floating]) -> Linear:
        """Return the layer with `weight` `[outputs, inputs]` and `bias` `[outputs]`."""

    def apply_linear(
        self, matrix: Matrix, linear: Linear, use_gelu: bool = False, residual: Matrix | None = None
    ) -> Matrix:
        """Return the output of `linear`, passed through GELU if `use_gelu`, plus `residual`."""

    def stack_rows(self, matrix: Matrix, indices: NDArray[np.integer]) -> Matrix:
        """Return `[n, k * width]`: the concatenated rows `indices` `[n, k]` of `matrix`, with zeros for -1."""

    def normalize_rows(self, matrix: Matrix) -> Matrix:
        """Return `matrix` with a mean of 0 and a variance of 1 in each row."""

    def compute_attention(
        self, matrix: Matrix, bounds: NDArray[np.integer], padding: Matrix, head_count: int
    ) -> Matrix:
        """Return the self-attention `[rows, width]` within each window `bounds[i]:bounds[i + 1]` of `matrix`.

        A row of `matrix` or `padding` is a query, a key and a value. The softmax has base 2 and no scale. A window
        of n rows also attends to `padding[n + PADDING_STRIDE // 2 :: PADDING_STRIDE]`.
        """
