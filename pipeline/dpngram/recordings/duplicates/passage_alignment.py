"""Verification of candidates: the passages in which two recordings hold the same utterance.

Two takes of a sentence differ in timing and in pitch contour within a second or two. One utterance keeps both
through any room, microphone and codec. So onsets and harmonics are correlated along a diagonal, whose offset
may only drift as two recorders' clocks do.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from dpngram.arrays.filters import compute_moving_mean
from dpngram.filterbank.spectra import Spectra
from dpngram.recordings.duplicates.copy_verification import EDGE_TOLERANCE, is_exact_copy
from dpngram.recordings.duplicates.fingerprints import compute_loudness
from dpngram.recordings.duplicates.onset_features import (
    Moments,
    compute_correlation,
    compute_moments,
    extract_features,
)

# In frames.
CHUNK_FRAMES = 200  # correlated at one offset and gain; the offset may move by a frame from chunk to chunk
MAX_GAP_FRAMES = 1200  # without correlation, after which a diagonal is followed no further
MAX_OFFSET_ERROR = 4  # of a candidate that belongs to a passage already found
MAX_EXACT_COPY_FRAMES = 500  # of a recording that is also tested with `is_exact_copy`
MIN_SOUND_FRAMES = 80  # in a passage
EXCERPT_FRAMES = 3000
GAIN_WINDOW_FRAMES = 50
LAG_TOLERANCE = 0.6  # between the offsets of a passage's halves

MIN_CHUNK_CORRELATION = 0.25
MAX_ENERGY_RATIO = 3  # of two recordings' features in a gain window: 8 dB of signal level
BOUNDARY_EVIDENCE = 12  # by which the cumulative evidence rises in a passage, and falls between two
# The least correlations of onsets and of harmonics in a passage, by its frames of sound.
CORRELATION_FRAME_COUNTS = (MIN_SOUND_FRAMES, 150, 300, 600)
MIN_CORRELATIONS = ((0.8, 0.65, 0.45, 0.35), (0.85, 0.68, 0.48, 0.38))
# Factors on those, by the ratio of onset contrasts: one recording may be much more distant or noisy.
CONTRAST_RATIOS, REVERBERATION_FACTORS = (0.55, 0.85), (0.75, 1)


class Passage(NamedTuple):
    """Frames `a_start:a_end` of one recording hold the same sound as `b_start:b_end` of another."""

    a_start: int
    a_end: int
    b_start: int
    b_end: int


@dataclass(frozen=True)
class Chunk:
    start: int  # in `a`
    offset: int
    moments: Moments

    @property
    def end(self) -> int:
        return self.start + len(self.moments)

    @cached_property
    def correlation(self) -> float:
        return (compute_correlation(self.moments, 0) + compute_correlation(self.moments, 1)) / 2


def find_passages(a: Spectra, b: Spectra, candidates: Iterable[tuple[int, int]]) -> list[Passage]:
    """Return the passages that `a` and `b` share on the diagonals of `candidates`: frames of `a`, and offsets."""
    passages: list[Passage] = []
    visited: dict[int, list[tuple[int, int]]] = {}  # the verified intervals of `a`, by offset
    for frame, offset in candidates:
        nearby_offsets = range(offset - MAX_OFFSET_ERROR, offset + MAX_OFFSET_ERROR + 1)
        if any(start <= frame < end for nearby in nearby_offsets for start, end in visited.get(nearby, ())):
            continue
        is_contained = -EDGE_TOLERANCE <= offset <= len(b) - len(a) + EDGE_TOLERANCE
        if is_contained and len(a) <= MAX_EXACT_COPY_FRAMES and is_exact_copy(a, b, offset):
            start, end = max(0, -offset), min(len(a), len(b) - offset)
            passages.append(Passage(start, end, start + offset, end + offset))
            visited.setdefault(offset, []).append((0, len(a)))
        elif chunks := _follow_diagonal(a, b, frame, offset):
            passages += _split_passages(a, b, chunks)
            for chunk in chunks:
                visited.setdefault(chunk.offset, []).append((chunk.start, chunk.end))
    return passages


def cut_excerpts(a: Spectra, b: Spectra, passage: Passage) -> tuple[Spectra, Spectra]:
    """Return the first `EXCERPT_FRAMES` of `passage` in each recording, on which their quality is compared."""
    length = min(passage.a_end - passage.a_start, EXCERPT_FRAMES)
    return a[passage.a_start :][:length], b[max(passage.b_start, 0) :][:length]


def compute_contrast_ratio(a: Spectra, b: Spectra) -> float:
    """Return the onset contrast of `a` over that of `b`. Reverberation and noise weaken onsets."""
    a_contrast, b_contrast = (
        extract_features(x, 0, len(x))[0].std() / compute_loudness(x).mean() + 1e-9 for x in (a, b)
    )
    return float(a_contrast / b_contrast)


def _follow_diagonal(a: Spectra, b: Spectra, frame: int, offset: int) -> list[Chunk]:
    """Return consecutive chunks on both sides of `frame`, or none if the chunk around it is uncorrelated."""
    start = max(min(frame + CHUNK_FRAMES // 2, len(a), len(b) - offset) - CHUNK_FRAMES, 0, -offset)
    seed = _align_chunk(a, b, start, start + CHUNK_FRAMES, offset)
    if seed is None or seed.correlation < MIN_CHUNK_CORRELATION:
        return []

    def iterate_chunks(forwards: bool) -> Iterator[Chunk]:
        previous, gap = seed, 0
        while gap < MAX_GAP_FRAMES:
            start = previous.end if forwards else previous.start - CHUNK_FRAMES
            if (chunk := _align_chunk(a, b, start, start + CHUNK_FRAMES, previous.offset)) is None:
                return
            yield chunk
            previous, gap = chunk, 0 if chunk.correlation >= MIN_CHUNK_CORRELATION else gap + CHUNK_FRAMES

    return [*reversed([*iterate_chunks(forwards=False)]), seed, *iterate_chunks(forwards=True)]


def _align_chunk(a: Spectra, b: Spectra, start: int, end: int, offset: int) -> Chunk | None:
    """Return the part of frames `start:end` of `a` that overlaps `b`, at the best offset within one frame."""
    start, end = max(start, 0, -offset), min(end, len(a), len(b) - offset)
    if end <= start:
        return None
    a_features, b_features = (
        extract_features(a, start, end),
        extract_features(b, start + offset - 1, end + offset + 1),
    )
    chunks = [
        Chunk(start, offset + shift, compute_moments(a_features, b_features, 1 + shift))
        for shift in (0, -1, 1)
    ]
    best = max(chunks, key=lambda chunk: chunk.correlation)
    # A shift on weak evidence would let the offset drift during a pause.
    return best if end - start == CHUNK_FRAMES and best.correlation >= MIN_CHUNK_CORRELATION else chunks[0]


def _split_passages(a: Spectra, b: Spectra, chunks: list[Chunk]) -> Iterator[Passage]:
    """Yield the intervals of a diagonal whose correlations are near its typical chunk's and above the minimum."""
    correlated = [chunk for chunk in chunks if chunk.correlation >= MIN_CHUNK_CORRELATION]
    typical_correlation = np.percentile([chunk.correlation for chunk in correlated], 75)
    _, a_scale, b_scale = np.median([chunk.moments.mean(axis=0) for chunk in correlated], axis=0) + 1e-15
    moments = np.concatenate([chunk.moments for chunk in chunks])
    moments /= np.stack([np.sqrt(a_scale * b_scale), a_scale, b_scale])
    _equalize_gains(moments)
    # Loud frames must not outweigh the rest, and pauses, where each recording has its own noise, count little.
    energy = moments[:, 1:].mean(axis=(1, 2))
    local_energy = compute_moving_mean(energy, 25)
    weights = 1 / np.maximum(local_energy, 0.5)
    evidence = weights * (moments[:, 0].mean(axis=1) - typical_correlation / 2 * energy)
    offsets = np.concatenate([np.full(len(chunk.moments), chunk.offset) for chunk in chunks])
    for start, end in find_rising_intervals(evidence):
        sound_frames = int((local_energy[start:end] > 0.25).sum())
        if sound_frames < MIN_SOUND_FRAMES:
            continue
        a_start, a_end = chunks[0].start + start, chunks[0].start + end
        passage = Passage(a_start, a_end, a_start + int(offsets[start]), a_end + int(offsets[end - 1]))
        if not _has_constant_timing(a, b, passage):
            continue
        # A room lowers the correlation with another take as much as that with the same utterance.
        ratio = compute_contrast_ratio(*cut_excerpts(a, b, passage))
        reverberation_factor = np.interp(min(ratio, 1 / ratio), CONTRAST_RATIOS, REVERBERATION_FACTORS)
        required = [
            reverberation_factor * np.interp(sound_frames, CORRELATION_FRAME_COUNTS, values)
            for values in MIN_CORRELATIONS
        ]
        weighted = moments[start:end] * weights[start:end, None, None]
        if all(compute_correlation(weighted, stream) >= required[stream] for stream in range(2)):
            yield passage


def _equalize_gains(moments: Moments) -> None:
    """Amplify the locally weaker recording in `moments`, in place, to within `MAX_ENERGY_RATIO` of the other.

    With cross-talk the level ratio changes at each turn. The stronger recording is not attenuated, because speech
    that the other one lacks would then count as a pause.
    """
    local_moments = compute_moving_mean(moments.mean(axis=2), GAIN_WINDOW_FRAMES)
    products, energies = local_moments[:, 0], np.maximum(local_moments[:, 1:], 1e-6)
    gains = np.maximum(energies[:, ::-1] / energies / MAX_ENERGY_RATIO, 1)
    gains[products < MIN_CHUNK_CORRELATION * np.sqrt(energies.prod(axis=1))] = 1  # noise is not amplified
    moments *= np.column_stack([np.sqrt(gains.prod(axis=1)), gains])[:, :, None]


def _has_constant_timing(a: Spectra, b: Spectra, passage: Passage) -> bool:
    """Return whether the two halves of `passage` have the same offset, within `LAG_TOLERANCE`."""
    a_start, a_end, b_start, _ = passage
    length = a_end - a_start
    if length > 3 * CHUNK_FRAMES:
        return True  # no two takes stay within a frame of each other for so long
    a_onsets, _ = extract_features(a, a_start, a_end)
    b_onsets, _ = extract_features(b, b_start - MAX_OFFSET_ERROR, b_start + length + MAX_OFFSET_ERROR)
    products = np.einsum("fb,fbl->fl", a_onsets, sliding_window_view(b_onsets, 2 * MAX_OFFSET_ERROR + 1, 0))
    energy = np.cumsum((a_onsets**2).sum(axis=1))
    lags = []
    for half in np.split(products, [int(np.searchsorted(energy, energy[-1] / 2))]):
        scores = half.sum(axis=0)
        peak = 1 + int(scores[1:-1].argmax())
        before, at, after = scores[peak - 1 : peak + 2]
        lags.append(peak + (after - before) / (2 * max(2 * at - before - after, 1e-30)))
    return bool(abs(lags[1] - lags[0]) <= LAG_TOLERANCE)


def find_rising_intervals(evidence: NDArray[np.floating]) -> Iterator[tuple[int, int]]:
    """Yield the intervals between the troughs and peaks of the cumulative sum of `evidence`.

    Changes of less than `BOUNDARY_EVIDENCE` are ignored, at both ends too.
    """
    totals = [0.0, *np.cumsum(evidence, dtype=np.float64).tolist()]
    start, extreme, rising = 0, 0, True
    for index, total in enumerate(totals):
        change = total - totals[extreme] if rising else totals[extreme] - total
        if change > 0:
            extreme = index
        elif change < -BOUNDARY_EVIDENCE:
            if rising and extreme > start:
                yield start, extreme
            start, extreme, rising = extreme, index, not rising
    if rising:
        yield start, len(evidence)
