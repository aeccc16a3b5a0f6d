"""The excerpts of the audio that trials run on, and their decoding."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dpngram.arrays.tables import Float32
from dpngram.arrays.time_units import FRAME_RATE, convert_to_frames
from dpngram.filterbank.spectra import Spectra, compute_spectra
from dpngram.planning.corpus import Corpus, sample_rows
from dpngram.recordings.allowed_spans import AllowedSpans
from dpngram.recordings.decoding.audio import UnreadableAudioError, get_duration, is_seekable, read_spans
from dpngram.recordings.decoding.channels import Channels, parse_channels
from dpngram.recordings.duplicates.fingerprints import Fingerprints
from dpngram.recordings.entries import load_allowed_spans, load_recordings
from dpngram.settings.discovery import SegmentSettings
from dpngram.voice_activity.segmentation import Spans, detect_segments, fit_segments

EXCERPT_COUNT, EXCERPT_FRAMES = 64, convert_to_frames(12)
MAX_RELOCATED_COUNT = 10  # of one file's excerpts; the encoder's trial decodes all audio before each


class Excerpt(NamedTuple):
    path: str
    channels: Channels
    start: int  # in frames
    allowed: Spans  # relative to `start`
    weight: float  # in proportion to the allowed audio that it stands for


class DecodedExcerpt(NamedTuple):
    source: Excerpt
    spectra: Spectra
    segments: Spans
    speech_fraction: float  # of its allowed frames
    decoding_seconds: float  # of CPU time, as is the next
    segmenting_seconds: float


def select_excerpts(corpus: Corpus) -> list[Excerpt]:
    """Return disjoint excerpts that are spread evenly over the allowed audio."""
    recordings, spans = load_recordings(corpus.context), load_allowed_spans(corpus.context).merged
    if not len(spans):
        return []
    rows, offsets = sample_rows(spans.end - spans.start, EXCERPT_COUNT)
    windows = recordings.find_rows(spans.recording[rows]), (spans.start[rows] + offsets) // EXCERPT_FRAMES
    excerpts = []
    for (row, index), count in zip(
        *np.unique(np.column_stack(windows), axis=0, return_counts=True), strict=True
    ):
        start = int(index) * EXCERPT_FRAMES
        _, allowed = spans.intersect(recordings.id[[row]], start, start + EXCERPT_FRAMES)
        relative = np.column_stack([allowed.start, allowed.end]) - start
        excerpts.append(
            Excerpt(recordings.path[row], parse_channels(recordings.stamp[row]), start, relative, int(count))
        )
    return excerpts


def decode_excerpts(
    excerpts: list[Excerpt], settings: SegmentSettings, has_vad: bool
) -> Iterator[DecodedExcerpt]:
    """Yield those of `excerpts` that are readable and have allowed frames. They must be sorted by file and start."""
    for (path, channels), group in groupby(excerpts, lambda excerpt: (excerpt.path, excerpt.channels)):
        with suppress(UnreadableAudioError):
            relocated = _relocate_excerpts(list(group))
            frames = np.array([excerpt.start for excerpt in relocated])[:, None] + (0, EXCERPT_FRAMES)
            audio = read_spans(path, (frames / FRAME_RATE).tolist(), channels=channels)
            yield from filter(None, (_decode_excerpt(each, audio, settings, has_vad) for each in relocated))


def _relocate_excerpts(excerpts: list[Excerpt]) -> list[Excerpt]:
    """Return one file's `excerpts`, moved to its start if it cannot seek or is shorter than was extrapolated."""
    path, channels, last_start, *_ = excerpts[-1]
    if not last_start or (
        is_seekable(path, channels=channels)
        and last_start < get_duration(path, channels=channels) * FRAME_RATE
    ):
        return excerpts
    kept = excerpts[:MAX_RELOCATED_COUNT]
    weight = sum(excerpt.weight for excerpt in excerpts) / len(kept)
    return [
        excerpt._replace(start=index * EXCERPT_FRAMES, weight=weight) for index, excerpt in enumerate(kept)
    ]


def _decode_excerpt(
    excerpt: Excerpt, audio: Iterator[Float32], settings: SegmentSettings, has_vad: bool
) -> DecodedExcerpt | None:
    """Decode `excerpt`, which is the next span of `audio`. Return None if it has no allowed frames."""
    start_time = time.thread_time()
    spectra = compute_spectra([next(audio)])
    allowed = excerpt.allowed.clip(0, len(spectra))
    if not len(allowed := allowed[allowed[:, 0] < allowed[:, 1]]):
        return None
    Fingerprints.from_spectra(np.zeros(1, np.uint64), [spectra])
    decoded_time = time.thread_time()
    detected = fit_segments(allowed, spectra, settings) if has_vad else detect_segments(spectra, settings)
    times = decoded_time - start_time, time.thread_time() - decoded_time
    spans = AllowedSpans.from_rows((0, *span, "") for span in allowed.tolist())
    segments = spans.restrict_segments(0, detected, convert_to_frames(settings.min_length))
    fraction = float(np.diff(segments).sum() / np.diff(allowed).sum())
    return DecodedExcerpt(excerpt, spectra, segments, fraction, *times)
