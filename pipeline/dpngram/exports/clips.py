"""Writes occurrences as WAV files."""

import io
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from threading import Event

import numpy as np
import soundfile

from dpngram.arrays.indexing import group_rows, is_in_strings
from dpngram.arrays.time_units import SAMPLE_RATE
from dpngram.errors import DpngramError
from dpngram.recordings.decoding.audio import read_spans
from dpngram.recordings.decoding.channels import parse_channels
from dpngram.recordings.decoding.decoder_protocol import Samples
from dpngram.recordings.inputs.exported_clips import CLIPS_MARKER_NAME
from dpngram.recordings.manifest import Recordings
from dpngram.run import Terms
from dpngram.run.audio_paths import MISSING_AUDIO_MESSAGE, find_missing_audio
from dpngram.storage.output_directory import OutputDirectory

# Invalid in a file name on some operating system.
UNSAFE_CHARACTERS = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]')
MAX_NAME_LENGTH = 40  # characters of a label or recording name that a file name includes
MAX_THREADS = 8  # decoding and file I/O release the GIL, but the rest does not


def format_term_name(term: int, label: str) -> str:
    return f"{term:04d}-{UNSAFE_CHARACTERS.sub('_', label[:MAX_NAME_LENGTH])}".rstrip("-. ")


def build_clip_names(terms: Terms) -> list[str]:
    """Return a relative path for each row of `terms`: a directory for each term, the most typical first."""
    names = [""] * len(terms)
    for term, rows in group_rows(terms.term).items():
        for rank, row in enumerate(rows, 1):
            source = f"{UNSAFE_CHARACTERS.sub('_', terms.recording[row][-MAX_NAME_LENGTH:])}-{terms.start[row]:.2f}"
            names[row] = (
                f"{format_term_name(term, terms.label[row])}/{rank:0{len(str(len(rows)))}d}-{source}.wav"
            )
    return names


def write_clips(
    directory: Path, names: Sequence[str], terms: Terms, recordings: Recordings, prune: bool = True
) -> list[int]:
    """Write each row of `terms` to its entry of `names`, and return the sample count of each clip.

    With `prune`, delete the obsolete clips of earlier exports.
    """
    output_directory = OutputDirectory(directory, names)
    rows_by_recording = group_rows(terms.recording)
    is_source = is_in_strings(recordings.name, rows_by_recording)
    for path in recordings.path[find_missing_audio(recordings, is_source)]:
        raise DpngramError(f"{path} {MISSING_AUDIO_MESSAGE}")
    sources, sample_counts = recordings[is_source], [0] * len(names)
    write_clip_markers(directory, names)
    # All threads consume this iterator.
    pending_sources = iter(
        [*zip(sources.name, sources.path, map(parse_channels, sources.stamp), strict=True)]
    )

    def write_pending_clips(stop_event: Event) -> None:
        for name, path, channels in pending_sources:
            rows = sorted(rows_by_recording[name], key=terms.start.__getitem__)
            spans = zip(terms.start[rows].tolist(), terms.end[rows].tolist(), strict=True)
            for row, samples in zip(rows, read_spans(path, spans, channels=channels), strict=True):
                if stop_event.is_set():
                    return
                with output_directory.write_atomically(names[row]) as temporary_path:
                    temporary_path.write_bytes(encode_wav(samples))
                sample_counts[row] = len(samples)

    run_in_threads(write_pending_clips, min(os.cpu_count() or 1, MAX_THREADS))
    if prune:
        output_directory.prune_files(".wav", names)
    return sample_counts


def run_in_threads(worker: Callable[[Event], None], thread_count: int) -> None:
    """Call `worker` in `thread_count` threads. An exception or Ctrl-C sets the stop event that each receives."""
    stop_event = Event()
    with ThreadPoolExecutor(thread_count) as executor:
        try:
            pending = {executor.submit(worker, stop_event) for _ in range(thread_count)}
            while pending:
                finished, pending = wait(pending, 0.1)  # on Windows, Ctrl-C does not interrupt a wait
                for future in finished:
                    future.result()
        finally:
            stop_event.set()


def encode_wav(samples: Samples) -> bytes:
    """Return `samples` as a 16-bit WAV file, encoded in memory since libsndfile syncs each file on closing."""
    peak = np.abs(samples).max(initial=1)  # float samples may exceed full scale
    soundfile.write(buffer := io.BytesIO(), samples / peak, SAMPLE_RATE, "PCM_16", format="WAV")
    return buffer.getvalue()


def write_clip_markers(directory: Path, names: Sequence[str]) -> None:
    """Mark `directory` as clips or, if it contains other files, only the subdirectories of `names`."""
    has_only_clips = (directory / CLIPS_MARKER_NAME).exists() or not any(directory.glob("*"))
    for marked_directory in (
        {directory} if has_only_clips else {(directory / name).parent for name in names} - {directory}
    ):
        marked_directory.mkdir(parents=True, exist_ok=True)
        (marked_directory / CLIPS_MARKER_NAME).touch()
