"""Wide frames: unit vectors of `WIDE_WIDTH` signed bytes, used to rescore the candidates of the search.

Products are integers, so they are equal on every machine. Sums are truncated to 32 bits, which lets LLVM
vectorize them as multiply-adds of 16-bit lanes.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.alignment import align_subsequence, allocate_path_rows
from dpngram_kernels.jit import jit_inner

WIDE_WIDTH = 128
WIDE_SCALE = 127  # the norm of a frame
SQUARED_NORM = WIDE_SCALE**2
WARP_COST = round(0.25 * SQUARED_NORM)

WideFrames = NDArray[np.int8]  # [n, WIDE_WIDTH]


class AlignmentScratch(NamedTuple):
    similarity: NDArray[np.int16]
    path_rows: NDArray[np.int64]

    @classmethod
    def allocate(cls, max_length: int) -> Self:
        return cls(np.zeros((max_length + 1, max_length + 1), np.int16), allocate_path_rows(max_length))


def quantize_wide_frames(vectors: NDArray[np.floating]) -> WideFrames:
    """Return `vectors` `[n, at most WIDE_WIDTH]` normalized, rounded and padded with zero columns."""
    frames = np.zeros((len(vectors), WIDE_WIDTH), np.int8)
    norms = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    frames[:, : vectors.shape[1]] = np.rint(vectors * (WIDE_SCALE / norms))
    return frames


@jit_inner
def compute_dot_product(a: NDArray[np.int8], b: NDArray[np.int8]) -> int:
    total = np.int32(0)
    for k in range(len(a)):
        total = np.int32(total + np.int32(a[k]) * np.int32(b[k]))
    return int(total)


@jit_inner
def align_wide_frames(
    template: WideFrames, window: WideFrames, scratch: AlignmentScratch
) -> tuple[float, int, int]:
    """Align all of `template` with part of `window`. Return the mean cosine less warp costs, the start and end."""
    for i in range(len(template)):
        # A path advances at least one column in two rows, so no complete one has a cell outside this range.
        for j in range(i // 2, len(window) - (len(template) - 1 - i) // 2):
            total = np.int32(0)
            for k in range(WIDE_WIDTH):  # a constant trip count unrolls, unlike `compute_dot_product`
                total = np.int32(total + np.int32(template[i, k]) * np.int32(window[j, k]))
            scratch.similarity[i + 1, j + 1] = total
    score, start, end = align_subsequence(
        scratch.similarity, len(template), len(window), WARP_COST, scratch.path_rows
    )
    return score / (len(template) * SQUARED_NORM), start, end
