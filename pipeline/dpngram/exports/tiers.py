"""Builds each recording's tiers as Praat and ELAN require: within the recording, and without overlaps."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dpngram.arrays.indexing import factorize, find_run_bounds, is_in_strings
from dpngram.exports.contents import CONFIRMED, Contents, get_display_labels
from dpngram.exports.draft import build_recognizer_tiers
from dpngram.formats.intervals import Intervals, read_interval_lines
from dpngram.run import Run
from dpngram.run.transcript_files import UNITS_FILE, WORDS_FILE, find_outdated_recordings
from dpngram.storage.paths import get_filesystem, join_path

Tiers = dict[str, Intervals]
EMPTY_TIER = Intervals.from_rows([])
TRANSCRIPT_FILES = {"words": WORDS_FILE, "units": UNITS_FILE}
LABELS_TIER = "labels"  # an empty tier for the user's labels, which `--labels` finds by name


def build_recording_tiers(contents: Contents) -> Iterator[Tiers]:
    """Yield the tiers of each recording. An occurrence shows its term's label, or else its number."""
    run, terms = contents.run, contents.terms
    occurrences = Intervals(terms.recording, terms.start, terms.end, get_display_labels(terms))
    optional_layers = {
        "confirmed": occurrences[terms.status == CONFIRMED],
        "glosses": replace(occurrences, label=terms.gloss)[terms.gloss != ""],
        "speakers": merge_turns(replace(occurrences, label=terms.speaker)),
    }
    layers = {"terms": occurrences} | {name: layer for name, layer in optional_layers.items() if len(layer)}
    layers |= read_transcripts(run) | build_recognizer_tiers(run)
    durations = dict(zip(run.recordings.name, run.recordings.seconds.tolist(), strict=True))
    layers_by_recording = {
        name: clip_to_recordings(layer, durations).group_by_recording() for name, layer in layers.items()
    }
    for recording in durations:
        tiers = {LABELS_TIER: EMPTY_TIER}
        for name, layer in layers_by_recording.items():
            for tier_number, tier in enumerate(split_into_tiers(layer.get(recording, EMPTY_TIER)), 1):
                tiers[name if tier_number == 1 else f"{name} {tier_number}"] = tier
        yield tiers


def merge_turns(speakers: Intervals) -> Intervals:
    """Return one interval for each run of consecutive `speakers` that have the same label, unless it is empty."""
    if not (speakers.label != "").any():
        return EMPTY_TIER
    speakers = speakers[np.lexsort((speakers.start, factorize(speakers.recording.tolist())))]
    bounds = find_run_bounds(factorize([*zip(speakers.recording, speakers.label, strict=True)]))[:-1]
    turns = replace(speakers[bounds], end=np.maximum.reduceat(speakers.end, bounds))
    return turns[turns.label != ""]


def read_transcripts(run: Run) -> Tiers:
    """Return the run's word and unit transcripts, if any, without the recordings that have since changed."""
    transcripts, filesystem = {}, get_filesystem(run.path)
    for tier, name in TRANSCRIPT_FILES.items():
        if filesystem.exists(path := join_path(run.path, name)):
            with TemporaryDirectory() as directory:  # the run may be on S3
                (local_copy := Path(directory, name)).write_bytes(filesystem.cat_file(path))
                intervals, outdated_recordings = (
                    read_interval_lines(local_copy),
                    find_outdated_recordings(run, name),
                )
            transcripts[tier] = intervals[~is_in_strings(intervals.recording, outdated_recordings)]
    return transcripts


def clip_to_recordings(intervals: Intervals, durations: Mapping[str, float]) -> Intervals:
    """Round `intervals` to milliseconds, ELAN's resolution, and clip them to the `durations` of their recordings."""
    recording_ends = np.array([durations.get(recording, 0) for recording in intervals.recording])
    end = np.minimum(intervals.end.round(3), np.floor(recording_ends * 1000) / 1000)
    clipped = replace(intervals, start=intervals.start.round(3), end=end)
    return clipped[clipped.start < clipped.end]


def split_into_tiers(intervals: Intervals) -> list[Intervals]:
    """Split `intervals`, sorted by start, into the fewest tiers that have no overlap. Return at least one."""
    if (intervals.end[:-1] <= intervals.start[1:]).all():
        return [intervals]
    rows_by_tier: list[list[int]] = [[]]
    tier_ends = [0.0]
    for row, (_, start, end, _) in enumerate(intervals.rows()):
        tier_index = next(
            (tier_index for tier_index, tier_end in enumerate(tier_ends) if tier_end <= start), len(tier_ends)
        )
        if tier_index == len(tier_ends):
            rows_by_tier.append([])
            tier_ends.append(end)
        rows_by_tier[tier_index].append(row)
        tier_ends[tier_index] = end
    return [intervals[rows] for rows in rows_by_tier]
