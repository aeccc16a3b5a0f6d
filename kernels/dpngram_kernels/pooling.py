"""Pooling of frames into coarse frames, as `reference.pool_frames` defines it."""

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.interface import COARSE_SCALE, COARSE_WIDTH, FRAME_WIDTH, QUANTIZATION_SCALE
from dpngram_kernels.jit import jit_compile


@jit_compile
def pool_segments(frames: NDArray[np.int8], bounds: NDArray[np.int64], coarse: NDArray[np.int8]) -> None:
    """Fill `coarse` with the coarse frames of each segment.

    Division in float32 vectorizes, and its floor is exact: the integers are far below 2²⁴.
    """
    row = 0
    for segment in range(len(bounds) - 1):
        for i in range(bounds[segment], bounds[segment + 1], 2):
            a, b, squared_norm = frames[i], frames[min(i + 1, bounds[segment + 1] - 1)], 0
            for k in range(COARSE_WIDTH - 1):
                squared_norm += (a[k] + b[k]) * (a[k] + b[k])
            norm = int(np.sqrt(squared_norm)) + 1
            for k in range(COARSE_WIDTH):
                numerator = np.int32(2 * COARSE_SCALE * (a[k] + b[k]) + norm)
                coarse[row, k] = np.int32(np.floor(np.float32(numerator) / np.float32(2 * norm)))
            offset = COARSE_SCALE * (a[FRAME_WIDTH - 1] + b[FRAME_WIDTH - 1])
            coarse[row, COARSE_WIDTH - 1] = (offset + QUANTIZATION_SCALE) // (2 * QUANTIZATION_SCALE)
            row += 1
