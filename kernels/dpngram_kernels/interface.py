"""The input and output types of the search kernels.

A frame is 40 signed bytes: a unit vector of 39 features followed by the square root of the frame's offset, all
multiplied by `QUANTIZATION_SCALE`. The *excess* of two frames is the dot product of their features minus the product
of their last bytes. It equals their cosine similarity minus the geometric mean of their offsets, times
`QUANTIZATION_SCALE`². It is an integer, so it is identical on every device.

A *coarse frame* has the same form in `COARSE_WIDTH` bytes at `COARSE_SCALE`, and is pooled from two frames. The coarse
screen runs on them, and gives each pair of segments at most one *window*: the rectangle that is then traced.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

FRAME_WIDTH = 40
# The largest scale at which x86's byte multiply-add cannot saturate: 2 · (2 · 90) · 90 < 2¹⁵.
QUANTIZATION_SCALE = 90
MAX_SEGMENT_FRAMES = 2048

COARSE_WIDTH = 32
COARSE_SCALE = 26
COARSE_CAP = 2048  # the maximum coarse quality; float16 holds every integer up to it
WINDOW_GRID = 4  # coarse frames; a window's edges are multiples of it
WINDOW_LEAD = 8  # coarse frames that a window includes before its first hit, where quality is still rising

# [n, 6]: (row segment, start, end, column segment, start, end). Starts and ends count frames from the start of their
# segment, and an end is one past the last frame.
Spans = NDArray[np.int32]


def quantize_frames(features: NDArray[np.floating], offsets: ArrayLike) -> NDArray[np.int8]:
    """Return int8 frames `[n, FRAME_WIDTH]` for `features` `[n, < FRAME_WIDTH]` and 1 or n `offsets` in [0, 1]."""
    norms = np.linalg.norm(features, axis=1, keepdims=True)
    frames = np.zeros((len(features), FRAME_WIDTH), np.float32)
    frames[:, : features.shape[1]] = features / np.maximum(norms, 1e-12)
    frames[:, -1] = np.sqrt(np.clip(offsets, 0, 1))
    return np.rint(frames * QUANTIZATION_SCALE).astype(np.int8)


@dataclass(frozen=True)
class Batch:
    """Concatenated non-empty segments: segment `s` is `frames[bounds[s]:bounds[s + 1]]`.

    Tie-breaking makes a trace depend on which segment of a pair is on the row axis. That is the segment with the
    lower key (the one from `rows` if the keys are equal), so a pair's paths do not depend on batching.
    """

    frames: NDArray[np.int8]
    bounds: NDArray[np.int64]
    keys: NDArray[np.uint64]

    @classmethod
    def from_segments(cls, segments: Sequence[NDArray[np.int8]], keys: ArrayLike | None = None) -> Self:
        frames = np.concatenate([np.empty((0, FRAME_WIDTH), np.int8), *segments])
        bounds = np.cumsum([0, *map(len, segments)], dtype=np.int64)
        return cls(frames, bounds, np.asarray(range(len(segments)) if keys is None else keys, np.uint64))

    def __post_init__(self) -> None:
        if len(self) and not 0 < self.lengths.min() <= self.lengths.max() <= MAX_SEGMENT_FRAMES:
            raise ValueError(
                f"segment lengths range from {self.lengths.min()} to {self.lengths.max()} frames; "
                f"expected 1 to {MAX_SEGMENT_FRAMES}"
            )

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, segment: int) -> NDArray[np.int8]:
        return self.frames[self.bounds[segment] : self.bounds[segment + 1]]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.bounds)

    @cached_property
    def coarse(self) -> "Batch":
        """The same segments as coarse frames, equal to those of `reference.pool_frames`."""
        from dpngram_kernels.pooling import pool_segments  # deferred: importing Numba is slow

        bounds = np.append(0, np.cumsum((self.lengths + 1) // 2))
        frames = np.empty((bounds[-1], COARSE_WIDTH), np.int8)
        pool_segments(np.ascontiguousarray(self.frames), self.bounds, frames)
        return Batch(frames, bounds, self.keys)


@dataclass(frozen=True)
class Scoring:
    """The parameters of the recurrence and of its traces."""

    bonus: float  # b > 0
    penalty: float  # p, in [-1, 0]
    offset: float  # θ, the typical frame's offset, in [0, 1]
    threshold: float  # the minimum score of a path, > 0
    cutoff: float  # a trace ends where quality falls to this fraction of its peak
    min_frames: int  # on each side of a path, >= 1
    max_traces: int  # per pair
    screen_threshold: int = 0  # the coarse quality of a hit, up to `COARSE_CAP`; 0 for the exhaustive search

    def get_coefficients(self) -> tuple[np.float32, np.float32, np.float32]:
        """Return `(gain, intercept, slope)`.

        b·(d - θ) is `gain · excess`, and the gap factor 1 + p·(1 - d) is `intercept + slope · excess`.
        """
        intercept = 1 + self.penalty * (1 - self.offset)
        return (
            np.float32(self.bonus / QUANTIZATION_SCALE**2),
            np.float32(intercept),
            np.float32(-self.penalty / QUANTIZATION_SCALE**2),
        )


class Paths(NamedTuple):
    """Local alignments, in unspecified order."""

    spans: Spans
    scores: NDArray[np.float32]

    @classmethod
    def empty(cls, count: int) -> "Paths":
        return cls(np.empty((count, 6), np.int32), np.empty(count, np.float32))

    @classmethod
    def concatenate(cls, parts: Iterable["Paths"]) -> "Paths":
        return cls(*map(np.concatenate, zip(cls.empty(0), *parts, strict=True)))

    def equals(self, other: "Paths") -> bool:
        """Return whether `other` has bit-identical paths, in any order."""
        a, b = (np.column_stack([paths.spans, paths.scores.view(np.int32)]) for paths in (self, other))
        return np.array_equal(a[np.lexsort(a.T)], b[np.lexsort(b.T)])


class Kernel(Protocol):
    def find_paths(self, rows: Batch, columns: Batch | None, scoring: Scoring) -> Paths:
        """Return the paths of each pair of segments, bit-identical to the reference's.

        With `columns` None, `rows` is searched against itself: each pair once, as (i, j) with i < j, and each
        segment against itself, as (i, i).
        """


def convert_pairs_to_windows(rows: Batch, columns: Batch | None, pairs: NDArray[np.int32]) -> Spans:
    """Return the windows that contain all cells of `pairs` `[n, 2]`."""
    windows = np.zeros((len(pairs), 6), np.int32)
    windows[:, ::3] = pairs
    windows[:, 2] = rows.lengths[pairs[:, 0]]
    windows[:, 5] = (rows if columns is None else columns).lengths[pairs[:, 1]]
    return windows
