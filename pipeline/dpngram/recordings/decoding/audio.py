"""Decodes any recording to mono samples at `SAMPLE_RATE`, in bounded memory.

The result depends only on the decoded samples, never on the container.
An invalid file raises `UnreadableAudioError`; a storage failure raises `OSError`.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from dpngram.arrays.time_units import SAMPLE_RATE
from dpngram.recordings import limits
from dpngram.recordings.decoding import ogg
from dpngram.recordings.decoding.chunks import rechunk_samples, resample_chunks
from dpngram.recordings.decoding.decoder_protocol import (
    Decoder,
    ErrorCapturingFile,
    Samples,
    UnreadableAudioError,
)
from dpngram.recordings.decoding.headers import check_length
from dpngram.recordings.decoding.kaldi_archives import open_member
from dpngram.recordings.decoding.libopus import LibopusDecoder
from dpngram.recordings.decoding.libsndfile import LibsndfileDecoder
from dpngram.storage.paths import get_filesystem, is_url, split_member_path

__all__ = ["UnreadableAudioError", "get_duration", "hash_file", "is_seekable", "read_chunks", "read_spans"]

CHUNK_SECONDS = 2  # chunks start at multiples of this, so a seek gives the chunks of a sequential read
WARMUP_SECONDS = 0.25  # needed by the resampler and the Opus decoder after a seek
URL_BLOCK_BYTES = 2**22  # the size of each request to a URL
INVERTED_POLARITY_THRESHOLD = -0.5  # a channel whose correlation with the mix is lower is negated
MAX_AMPLITUDE = np.float32(2**31)  # float files sometimes use the int32 range, but never exceed it


def read_chunks(
    path: str, *, channels: Sequence[int] | None = None, use_libopus: bool = True
) -> Iterator[Samples]:
    """Yield the whole recording in consecutive chunks. `UnreadableAudioError` may be raised after the last one.

    `channels` are the 0-based indices of the channels to downmix; None selects all of them.
    """
    with _open_decoder(path, channels, use_libopus) as decoder:
        sample_count = 0
        for chunk in _decode_mono_chunks(decoder, 0, channels):
            sample_count += len(chunk)
            _check_duration(sample_count / SAMPLE_RATE)
            yield chunk
        if not sample_count:
            raise UnreadableAudioError("header only, with no samples")


def read_spans(
    path: str, spans: Iterable[tuple[float, float]], *, channels: Sequence[int] | None = None
) -> Iterator[Samples]:
    """Yield the samples of each `(start, end)` in seconds, clipped to the recording. Fastest if sorted by start."""
    with _open_decoder(path, channels) as decoder:
        chunks, buffer, buffer_start = _decode_mono_chunks(decoder, 0, channels), np.empty(0, np.float32), 0
        valid_start = 0  # after a seek, earlier samples belong to the warm-up
        for span in spans:
            start, end = (max(0, round(seconds * SAMPLE_RATE)) for seconds in span)
            seek_seconds = (
                max(0, int((start / SAMPLE_RATE - WARMUP_SECONDS) // CHUNK_SECONDS)) * CHUNK_SECONDS
            )
            should_skip = decoder.can_seek and seek_seconds * SAMPLE_RATE > buffer_start + len(buffer)
            if should_skip or start < max(buffer_start, valid_start):
                chunks, buffer = _decode_mono_chunks(decoder, seek_seconds, channels), buffer[:0]
                buffer_start, valid_start = seek_seconds * SAMPLE_RATE, start if seek_seconds else 0
            parts, buffer_end = [buffer], buffer_start + len(buffer)
            while buffer_end < end and (chunk := next(chunks, None)) is not None:
                if buffer_end <= start:
                    parts, buffer_start = [], buffer_end
                parts.append(chunk)
                buffer_end += len(chunk)
            consumed_count = min(start, buffer_end) - buffer_start
            buffer, buffer_start = np.concatenate(parts)[consumed_count:], buffer_start + consumed_count
            yield buffer[: max(0, end - start)].copy()


def get_duration(path: str, *, channels: Sequence[int] | None = None) -> float:
    """Return the duration in seconds. Only a file without timestamps is decoded."""
    with _open_decoder(path, channels) as decoder:
        return decoder.measure_duration()


def is_seekable(path: str, *, channels: Sequence[int] | None = None) -> bool:
    """Return whether `read_spans` can reach a span without decoding the audio before it."""
    with _open_decoder(path, channels) as decoder:
        return decoder.can_seek


def hash_file(path: str) -> int:
    """Return the 64-bit XXH3 digest of the file's bytes."""
    with _open_binary(path) as file:
        return int.from_bytes(hashlib.file_digest(file, xxhash.xxh3_64).digest())


@contextmanager
def _open_decoder(path: str, channels: Sequence[int] | None, use_libopus: bool = True) -> Iterator[Decoder]:
    with _open_binary(path) as raw:
        file = ErrorCapturingFile(raw)
        try:
            with closing(_create_decoder(file, use_libopus)) as decoder:
                _check_limits(decoder)
                _check_channels(decoder, channels)
                yield decoder
        finally:
            file.raise_captured_error()


def _open_binary(path: str) -> Any:
    if member := split_member_path(path):
        return open_member(*member)
    return (
        get_filesystem(path).open(path, "rb", block_size=URL_BLOCK_BYTES)
        if is_url(path)
        else Path(path).open("rb")
    )


def _create_decoder(file: ErrorCapturingFile, use_libopus: bool) -> Decoder:
    """Select a decoder by the file's first bytes. Suffixes are unreliable: TIMIT's .wav files are SPHERE."""
    if not (head := file.read_at(0, 1024)):
        raise UnreadableAudioError("empty file")
    if head.startswith(b"NIST") and b"law,embedded-shorten" in head:
        raise UnreadableAudioError("µ-law SPHERE compressed with shorten: convert it with sph2pipe")
    ignore_length = check_length(file, head)
    if use_libopus and (opus_decoder := LibopusDecoder.open(file, head)):
        return opus_decoder
    if not ignore_length and (libsndfile_decoder := LibsndfileDecoder.open(file, head)):
        return libsndfile_decoder
    # PyAV is slow to import, and most corpora never need it.
    from dpngram.recordings.decoding.chained_ogg import ChainedOggDecoder
    from dpngram.recordings.decoding.ffmpeg import FFmpegDecoder
    from dpngram.recordings.decoding.multitrack import MultitrackDecoder

    if head.startswith(b"OggS") and (link_offsets := ogg.find_links(file)):
        return ChainedOggDecoder(file, link_offsets)
    decoder = FFmpegDecoder(file, ignore_length)
    if len(decoder.track_indices) <= 1:
        return decoder
    decoder.close()
    return MultitrackDecoder(file, ignore_length, decoder.track_indices)


def _check_limits(decoder: Decoder) -> None:
    if not limits.MIN_SAMPLE_RATE <= decoder.rate <= limits.MAX_SAMPLE_RATE:
        raise UnreadableAudioError(
            f"unsupported sample rate {decoder.rate} Hz;"
            f" expected {limits.MIN_SAMPLE_RATE} to {limits.MAX_SAMPLE_RATE} Hz"
        )
    if not 1 <= decoder.channel_count <= limits.MAX_CHANNEL_COUNT:
        raise UnreadableAudioError(
            f"{decoder.channel_count} channels; expected 1 to {limits.MAX_CHANNEL_COUNT}"
        )
    if (decoder.declared_duration or 0) > limits.MAX_RECORDING_HOURS * 3600:  # the header may be wrong
        _check_duration(decoder.measure_duration())


def _check_channels(decoder: Decoder, channels: Sequence[int] | None) -> None:
    for channel in () if channels is None else channels:
        if not 0 <= channel < decoder.channel_count:
            raise UnreadableAudioError(
                f"no channel {channel} (0-based): the channel count is {decoder.channel_count}"
            )


def _check_duration(seconds: float) -> None:
    if seconds > limits.MAX_RECORDING_HOURS * 3600:
        raise UnreadableAudioError(f"duration exceeds the limit of {limits.MAX_RECORDING_HOURS} hours")


def _decode_mono_chunks(
    decoder: Decoder, start_seconds: int, channels: Sequence[int] | None
) -> Iterator[Samples]:
    chunks = decoder.read(start_seconds * decoder.rate)
    if indices := sorted(set(() if channels is None else channels)):
        chunks = (chunk[:, indices] for chunk in chunks)
    yield from resample_chunks(
        map(downmix_channels, rechunk_samples(chunks, CHUNK_SECONDS * decoder.rate)),
        decoder.rate,
        SAMPLE_RATE,
    )


def downmix_channels(chunk: Samples) -> Samples:
    """Return the mean of the non-constant channels of `[samples, channels]`, correcting inverted polarity."""
    channels = np.ascontiguousarray(chunk.T)
    if not -MAX_AMPLITUDE <= channels.min() <= channels.max() <= MAX_AMPLITUDE:
        channels = np.where(np.abs(channels) <= MAX_AMPLITUDE, channels, np.float32(0))  # NaN included
    active_channels = (
        list(channels)
        if len(channels) == 1
        else [channel for channel in channels if channel.min() < channel.max()]
    )
    mix: Samples = (active_channels or channels)[0]
    for channel in active_channels[1:]:
        mix = (
            mix - channel
            if _correlate_differences(mix, channel) < INVERTED_POLARITY_THRESHOLD
            else mix + channel
        )
    return mix / np.float32(len(active_channels)) if len(active_channels) > 1 else mix


def _correlate_differences(first: Samples, second: Samples) -> float:
    """Return the correlation of the first differences, in which a DC offset or hum cannot outweigh speech."""
    first, second = np.diff(first), np.diff(second)
    return float(first @ second) / ((float(first @ first) * float(second @ second)) ** 0.5 or 1.0)
