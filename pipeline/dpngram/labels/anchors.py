"""Anchors: the coarse spectra of a span and its context, which find the same sound in another recording.

An envelope is the maximum level of each pair of mel bands from 300 to 3,400 Hz, which every codec preserves, with
shape `[frames, BAND_COUNT]`. An anchor holds every second frame of a smoothed envelope: 600 bytes a second.
"""

import base64
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dpngram.arrays.tables import Float32, UInt8

BAND_COUNT = 12
STEP = 2  # frames between the samples of an anchor
CONTEXT_FRAMES = 60  # on each side of the span
MAX_SPAN_FRAMES = 1000  # of a longer span, only the start is stored
MIN_CORE_SAMPLES = 12  # a shorter span is compared together with this much of its context
CHANGE_LAG = 2  # samples
MIN_SIMILARITY = 0.9  # the correlation with the whole anchor
MIN_SHORT_SIMILARITY = 0.94  # with a short anchor or one side, which another take resembles more
MIN_CORE_SIMILARITY = 0.8  # with the span alone
MIN_PROBE_SIMILARITY = 0.7
LONG_WINDOW, SHORT_WINDOW = 32, MIN_CORE_SAMPLES  # samples in a probe
BLOCK_FRAMES = 64  # two whole recordings are compared in blocks of this length
CANDIDATES_PER_PROBE = 4
SCORE_BATCH_SIZE = 2**22  # pairs of a probe and a window
# Power to the 0.15, so that neither quiet sound, which codecs distort, nor one click dominates. A level is 0.5 dB.
LOUDNESS_BY_LEVEL = 10 ** (np.arange(-255, 1, dtype=np.float32) * (0.15 / 20))

Candidate = tuple[int, int]  # a recording's id, and the frame in it of the span's start


@dataclass(frozen=True)
class Anchor:
    levels: UInt8  # [samples, BAND_COUNT]
    lead: int  # frames from the first sample to the start of the span
    length: int  # frames of the span

    @classmethod
    def from_envelope(cls, envelope: UInt8, start: int, end: int) -> Self:
        end, first = min(end, start + MAX_SPAN_FRAMES), max(start - CONTEXT_FRAMES, 0)
        frames = np.arange(first, min(end + CONTEXT_FRAMES, len(envelope)), STEP)
        return cls(_sample_levels(envelope, frames), start - first, end - start)

    @classmethod
    def parse(cls, text: str) -> Self:
        lead, length, levels = text.split(" ")
        array = np.frombuffer(base64.b64decode(levels), np.uint8).reshape(-1, BAND_COUNT)
        return cls(array, int(lead), int(length))

    def format(self) -> str:
        return f"{self.lead} {self.length} {base64.b64encode(self.levels.tobytes()).decode()}"

    @property
    def core(self) -> tuple[int, int]:
        """The range of samples that covers the span."""
        first, last = self.lead // STEP, -(-(self.lead + self.length) // STEP)
        margin = max(MIN_CORE_SAMPLES - (last - first) + 1, 0) // 2
        return max(first - margin, 0), min(last + margin, len(self.levels))


def compute_envelope(spectra: UInt8) -> UInt8:
    return np.maximum(spectra[:, 4:28:2], spectra[:, 5:28:2])


def verify_candidate(
    anchor: Anchor, envelope: UInt8, frame: int, tolerance: float = 0
) -> tuple[float, int] | None:
    """Return the similarity and the exact frame if the span of `anchor` starts near `frame` of `envelope`.

    The span must match together with the context on at least one side, since an edit may have cut off the other.
    `tolerance` lowers the thresholds.
    """
    starts = frame + np.arange(-STEP, STEP + 1)
    frames = (starts - anchor.lead)[:, None] + STEP * np.arange(len(anchor.levels))
    inside = np.flatnonzero((frames[STEP] >= 0) & (frames[STEP] < len(envelope)))
    if len(inside) < MIN_CORE_SAMPLES - 1 or not 0 <= frame + anchor.length // 2 < len(envelope):
        return None
    first, last = inside[0], inside[-1] + 1
    core_first, core_last = np.clip(anchor.core, first, last)
    expected, actual = _compute_changes(anchor.levels), _compute_changes(_sample_levels(envelope, frames))
    # An edit can move the sound by part of a frame.
    actual, starts = np.concatenate([actual, actual[1:] + actual[:-1]]), np.r_[starts, starts[:-1]]

    def correlate(first: int, last: int) -> Float32:
        rows = slice(first, max(last - CHANGE_LAG, first))
        return _normalize(actual[:, rows].reshape(len(starts), -1)) @ _normalize(expected[rows].ravel())

    whole = correlate(first, last)
    margins = [whole - (MIN_SIMILARITY if last - first >= 2 * LONG_WINDOW else MIN_SHORT_SIMILARITY)]
    margins += [
        correlate(*side) - MIN_SHORT_SIMILARITY
        for side in ((first, core_last), (core_first, last))
        if side[1] - side[0] >= LONG_WINDOW
    ]
    best = int(np.argmax(margin := np.max(margins, axis=0)))
    if min(margin[best], correlate(core_first, core_last)[best] - MIN_CORE_SIMILARITY) < -tolerance:
        return None
    return float(whole[best]), int(starts[best])


def correlate_blocks(envelope: UInt8, other: UInt8, shift: int) -> Float32:
    """Return the similarity of each block of `envelope` to `other`, `shift` frames later. It is 0 outside `other`."""
    frames = np.arange(0, -(-len(envelope) // BLOCK_FRAMES) * BLOCK_FRAMES + STEP * CHANGE_LAG, STEP)
    is_inside = (frames + shift >= 0) & (frames < min(len(envelope), len(other) - shift))
    is_valid = (is_inside[CHANGE_LAG:] & is_inside[:-CHANGE_LAG])[:, None]
    expected, actual = (
        _normalize((_compute_changes(levels) * is_valid).reshape(-1, BLOCK_FRAMES // STEP * BAND_COUNT))
        for levels in (_sample_levels(envelope, frames), _sample_levels(other, frames + shift))
    )
    return np.asarray((expected * actual).sum(axis=1))


def find_candidates(
    anchors: Sequence[Anchor], recordings: Iterable[int], load_envelope: Callable[[int], UInt8], window: int
) -> list[list[Candidate]]:
    """Return for each of `anchors` the positions in `recordings` that best resemble `window` of its samples."""
    probes = [
        (index, first) for index, anchor in enumerate(anchors) for first in _list_probe_starts(anchor, window)
    ]
    candidates: list[list[Candidate]] = [[] for _ in anchors]
    if not probes:
        return candidates
    descriptors = np.concatenate(
        [_describe_windows(anchors[index].levels[first : first + window], window) for index, first in probes]
    )
    rows, shape = np.arange(len(probes)), (len(probes), CANDIDATES_PER_PROBE)
    scores, ids, frames = np.zeros(shape, np.float32), np.zeros(shape, np.uint64), np.zeros(shape, np.int64)
    batch_size = min(max(SCORE_BATCH_SIZE // len(probes), 256), 4096)
    for recording in recordings:
        for first_frame, windows in _iterate_windows(load_envelope(recording), window, batch_size):
            similarities = descriptors @ windows.T
            best, worst = similarities.argmax(axis=1), scores.argmin(axis=1)
            better = rows[similarities[rows, best] > scores[rows, worst]]
            slots = better, worst[better]
            scores[slots], ids[slots] = similarities[better, best[better]], recording
            frames[slots] = first_frame + STEP * best[better]
    for probe, slot in zip(*np.nonzero(scores > MIN_PROBE_SIMILARITY), strict=True):
        index, first = probes[probe]
        frame = int(frames[probe, slot]) - STEP * first + anchors[index].lead
        candidates[index].append((int(ids[probe, slot]), frame))
    return candidates


def _list_probe_starts(anchor: Anchor, window: int) -> set[int]:
    """Return the first samples of the windows that start with the span, end with it, and are centred on it."""
    (first, last), limit = anchor.core, len(anchor.levels) - window
    starts = [(first + last - window) // 2, *([first, last - window] if window == LONG_WINDOW else [])]
    return {min(max(start, 0), limit) for start in starts if limit >= 0}


def _iterate_windows(envelope: UInt8, window: int, batch_size: int) -> Iterator[tuple[int, Float32]]:
    """Yield the first frame and the descriptors of each batch of the windows of `envelope`."""
    for first in range(0, len(envelope) - STEP * (window - 1), STEP * batch_size):
        frames = np.arange(first, min(first + STEP * (batch_size + window - 1), len(envelope)), STEP)
        yield first, _describe_windows(_sample_levels(envelope, frames), window)


def _describe_windows(levels: UInt8, window: int) -> Float32:
    """Return a unit vector of the slow changes in each `window` consecutive samples of `levels`."""
    windows = sliding_window_view(LOUDNESS_BY_LEVEL[levels], window, axis=0)
    return _normalize(windows.reshape(len(windows), -1) @ _build_projection(window))


@cache
def _build_projection(window: int) -> Float32:
    """Return 48 cosine basis functions over bands and time, without those that are constant in time."""
    time_count = window // 4

    def build_basis(size: int, orders: range) -> Float32:
        return np.cos(np.pi / size * np.outer(np.arange(size) + 0.5, orders)).astype(np.float32)

    # Faster changes are weaker, and are weighted up to count as much.
    time_basis = build_basis(window, range(1, time_count + 1)) * np.arange(1, time_count + 1)
    band_basis = build_basis(BAND_COUNT, range(min(48 // time_count, BAND_COUNT)))
    return np.kron(band_basis, time_basis).astype(np.float32)


def _sample_levels(envelope: UInt8, frames: np.ndarray) -> UInt8:
    """Return the levels at `frames`, smoothed so that a shift of part of a frame changes little."""
    before, at, after = (
        envelope.take(frames + shift, axis=0, mode="clip").astype(np.uint16) for shift in (-1, 0, 1)
    )
    return np.asarray((before + 2 * at + after + 2) // 4, np.uint8)


def _compute_changes(levels: UInt8) -> Float32:
    """Return the changes of loudness in time, which omit the channel's spectrum and keep what tells takes apart."""
    loudness = LOUDNESS_BY_LEVEL[levels]
    return np.asarray(loudness[..., CHANGE_LAG:, :] - loudness[..., :-CHANGE_LAG, :])


def _normalize(vectors: Float32) -> Float32:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6))
