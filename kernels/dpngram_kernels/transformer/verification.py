"""A self-test of a backend, whose hardware or compiler may be untested."""

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.transformer import MAX_TILE_WIDTH, Backend, cpu

TOLERANCE = 0.02  # about ten times the rounding error, for outputs of order 1


def agrees_with_cpu(backend: Backend) -> bool:
    """Return whether every operation of `backend` is close to the CPU's on a trial input."""
    return bool(np.abs(_run_operations(backend) - _run_operations(cpu)).max() < TOLERANCE)


def _run_operations(backend: Backend) -> NDArray[np.float32]:
    rng, width, bounds = np.random.default_rng(0), MAX_TILE_WIDTH, np.array([0, 9, 70])

    def create_linear(output_width: int, input_width: int) -> object:
        weight = rng.normal(0, (2 * input_width) ** -0.5, (output_width, input_width))
        return backend.create_linear(weight, rng.normal(0, 0.1, output_width))

    states, padding = (backend.upload_matrix(rng.normal(size=(70, count * width))) for count in (1, 3))
    stacked = backend.normalize_rows(backend.stack_rows(states, rng.integers(-1, 70, (70, 2))))
    attention = backend.compute_attention(
        backend.apply_linear(stacked, create_linear(3 * width, 2 * width), use_gelu=True), bounds, padding, 1
    )
    return backend.download_matrix(
        backend.apply_linear(attention, create_linear(width, width), residual=states)
    )
