"""Decodes short intervals of any recording for the page, which therefore needs no codec and no whole file."""

import tempfile
import threading
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

import numpy as np

from dpngram.arrays.time_units import FRAME_RATE, SAMPLE_RATE
from dpngram.errors import DpngramError
from dpngram.recordings.decoding.audio import UnreadableAudioError, is_seekable, read_chunks, read_spans
from dpngram.recordings.decoding.channels import Channels, parse_channels
from dpngram.recordings.decoding.decoder_protocol import Samples
from dpngram.recordings.file_identity import verify_file
from dpngram.recordings.manifest import Recordings
from dpngram.run import Run
from dpngram.run.audio_paths import MISSING_AUDIO_MESSAGE, resolve_audio_paths

MAX_INTERVAL_FRAMES = 60 * FRAME_RATE
SAMPLES_PER_FRAME = SAMPLE_RATE // FRAME_RATE
MIN_SPOOLED_SECONDS = 60  # a shorter file that cannot seek is decoded from its start for each request
MAX_SPOOLED_FILES = 16


@dataclass(frozen=True)
class AudioFile:
    path: str
    size: int
    stamp: str
    digest: int

    @classmethod
    def from_row(cls, recordings: Recordings, row: int) -> "AudioFile":
        return cls(*next(iter(recordings[[row]].rows()))[:4])


class SpooledRecording:
    """A recording that cannot seek. It is decoded once, as far as requested, into an anonymous temporary file."""

    def __init__(self, path: str, channels: Channels) -> None:
        self._chunks, self._lock = read_chunks(path, channels=channels), threading.Lock()
        self._file, self._sample_count = tempfile.TemporaryFile(), 0  # noqa: SIM115 - closed by __del__

    def __del__(self) -> None:
        self._file.close()

    def read_samples(self, start: int, end: int) -> Samples:
        sample_bytes = np.float32().itemsize
        with self._lock:
            self._file.seek(self._sample_count * sample_bytes)
            while self._sample_count < end and (chunk := next(self._chunks, None)) is not None:
                self._file.write(chunk.tobytes())
                self._sample_count += len(chunk)
            self._file.seek(start * sample_bytes)
            return np.frombuffer(self._file.read((end - start) * sample_bytes), np.float32)


class AudioReader:
    """Reads the allowed audio of a run, from files that still have the content that the run decoded."""

    def __init__(self, run: Run) -> None:
        self._run, self._verified_files = run, dict[int, AudioFile]()
        self._open_spool, self._is_seekable = (
            lru_cache(MAX_SPOOLED_FILES)(SpooledRecording),
            cache(is_seekable),
        )

    def read_interval(self, row: int, start: int, end: int) -> Samples:
        """Return frames `start` to `end` of `run.recordings[row]`, with zeros outside its allowed spans."""
        if not 0 < end - start <= MAX_INTERVAL_FRAMES:
            raise DpngramError(
                f"an interval must last from 1 to {MAX_INTERVAL_FRAMES} frames, not {end - start}"
            )
        recordings, file = self._run.recordings, self._find_file(row)
        first, last = max(start, 0) * SAMPLES_PER_FRAME, max(end, 0) * SAMPLES_PER_FRAME
        channels = parse_channels(file.stamp)
        try:
            if recordings.seconds[row] < MIN_SPOOLED_SECONDS or self._is_seekable(
                file.path, channels=channels
            ):
                (decoded,) = read_spans(
                    file.path, [(first / SAMPLE_RATE, last / SAMPLE_RATE)], channels=channels
                )
            else:
                decoded = self._open_spool(file.path, channels).read_samples(first, last)
        except (UnreadableAudioError, OSError) as error:
            self._open_spool.cache_clear()  # a generator that raised cannot resume
            raise DpngramError(f"cannot decode the file of {recordings.name[row]}: {error}") from error
        samples = np.zeros((end - start) * SAMPLES_PER_FRAME, np.float32)
        _, allowed = self._run.allowed_spans.merged.intersect(
            recordings.id[[row]], max(start, 0), max(end, 0)
        )
        for _, span_start, span_end, _ in allowed.rows():
            part = decoded[span_start * SAMPLES_PER_FRAME - first : span_end * SAMPLES_PER_FRAME - first]
            offset = (span_start - start) * SAMPLES_PER_FRAME
            samples[offset : offset + len(part)] = part
        return samples

    def _find_file(self, row: int) -> AudioFile:
        """Return the file of `row`. Its bytes are hashed again only if its stamp has changed."""
        known = self._verified_files.get(row) or AudioFile.from_row(self._run.recordings, row)
        file = _verify_content(known) or _verify_content(AudioFile.from_row(self._relocated_recordings, row))
        if not file:
            raise DpngramError(f"the file of {self._run.recordings.name[row]} {MISSING_AUDIO_MESSAGE}")
        self._verified_files[row] = file
        return file

    @cached_property
    def _relocated_recordings(self) -> Recordings:
        return resolve_audio_paths(self._run)


def _verify_content(file: AudioFile) -> AudioFile | None:
    stamp = verify_file(file.path, file.size, file.stamp, file.digest, trust_stamp=True)
    return None if stamp is None else replace(file, stamp=stamp)
