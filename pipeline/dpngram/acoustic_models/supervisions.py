"""The examples that initialise the word models: the user's labels and the run's terms."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np

from dpngram.acoustic_models.frames import EMPTY_ALIGNMENT, Alignment, Tokens
from dpngram.acoustic_models.label_overlay import overlay_labels
from dpngram.acoustic_models.recognizer import FRAME_STEP
from dpngram.acoustic_models.transcript_writer import convert_to_seconds
from dpngram.arrays.hashing import hash_rows
from dpngram.arrays.indexing import group_rows, is_in_strings
from dpngram.arrays.intervals import compute_overlap, compute_positions
from dpngram.arrays.tables import Bool, Int64
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.errors import DpngramError
from dpngram.formats.intervals import Intervals
from dpngram.formats.phone_labels import SILENCE_LABEL
from dpngram.run import Run, Terms
from dpngram.segments.blocks import Parts

SAMPLED_EXAMPLES_PER_WORD = 5  # added to the training sample, regardless of the corpus size


def read_word_labels(run: Run, labels: Intervals) -> tuple[list[str], Alignment]:
    """Return the sorted vocabulary of `labels`, and their intervals labelled with indices into it.

    Intervals are stably sorted by decreasing duration. A nested label therefore takes precedence over the
    enclosing one.
    """
    labels = labels[labels.label != SILENCE_LABEL]
    if not len(labels):
        return [], EMPTY_ALIGNMENT
    vocabulary, indices = np.unique(labels.label, return_inverse=True)
    alignment = _convert_to_alignment(run, labels, indices)
    order = np.lexsort((alignment.start, alignment.recording, alignment.start - alignment.end))
    return vocabulary.tolist(), alignment[order]


def select_frequent_words(run: Run, labels: Intervals, count: int) -> Intervals:
    """Return the `labels` of at most `count` words: those with the most labels that overlap a segment."""
    vocabulary, alignment = read_word_labels(run, labels)
    counts = Counter(vocabulary[word] for word in alignment.label[_find_speech_labels(run, alignment)])
    if len(vocabulary) > len(selected := dict(counts.most_common(max(count, 0)))):
        logging.getLogger(__name__).warning(
            "Using the %d of the run's %d labelled words that have the most examples in its speech",
            *(len(selected), len(vocabulary)),
        )
    return labels[is_in_strings(labels.label, selected)]


def select_supervisions(run: Run, vocabulary: list[str], labels: Alignment) -> Alignment:
    """Return the `labels` that overlap a segment. Raise `DpngramError` if a word has no such label."""
    has_speech = _find_speech_labels(run, labels)
    for word in np.setdiff1d(labels.label, labels.label[has_speech]):
        location = _format_locations(run, labels[labels.label == word][:1])[0]
        raise DpngramError(f"no label of {vocabulary[word]!r} overlaps detected speech; one is at {location}")
    return labels[has_speech]


def _find_speech_labels(run: Run, labels: Alignment) -> Bool:
    has_speech, groups = np.zeros(len(labels), bool), group_rows(labels.recording)
    # In manifest order, each pack is read only once.
    for recording_id in sorted(groups, key=lambda key: int(run.recordings.find_rows(key))):
        group, segments = labels[groups[recording_id]], run.load_segments(recording_id)
        if len(segments):
            indices = np.searchsorted(segments[:, 1], group.start + FRAME_STEP)
            starts, ends = segments.take(indices, 0, mode="clip").T
            has_speech[groups[recording_id]] = (
                compute_overlap(starts, ends, group.start, group.end) >= FRAME_STEP
            )
    return has_speech


def find_supervised_parts(parts: Parts, supervisions: Alignment) -> Bool:
    """Return a mask of the `parts` that overlap `SAMPLED_EXAMPLES_PER_WORD` examples, selected by hash."""
    mask = np.zeros(len(parts), bool)
    hashes = hash_rows(supervisions.recording, supervisions.start, supervisions.end, supervisions.label)
    shuffled = supervisions[np.argsort(hashes)]
    for rows in group_rows(shuffled.label).values():
        for start, end, _, recording_id in shuffled[rows[:SAMPLED_EXAMPLES_PER_WORD]].rows():
            mask |= (parts.recording == np.uint64(recording_id)) & (parts.start < end) & (parts.end > start)
    return mask


def select_occurrences(run: Run, terms: Terms, parts: Parts) -> Alignment:
    """Return those of `terms` that are in the recordings of `parts`."""
    occurrences = _convert_to_alignment(run, terms, terms.term.astype(np.int64))
    return occurrences[np.isin(occurrences.recording, parts.recording)]


def insert_labels(run: Run, hypothesis: Alignment, vocabulary: list[str], labels: Alignment) -> Alignment:
    """Return `hypothesis` with its missing `labels` inserted, in manifest order.

    A warning is logged for each label that other labels overwrite completely.
    """
    frame_counts = run.recordings.frames[run.recordings.find_rows(labels.recording)]
    start = np.minimum(labels.start, np.maximum(frame_counts - 1, 0))
    clipped = replace(labels, start=start, end=np.maximum(np.minimum(labels.end, frame_counts), start + 1))
    merged, is_missing = overlay_labels(_map_to_time_axis(run, hypothesis), _map_to_time_axis(run, clipped))
    for word, location in zip(
        labels.label[is_missing], _format_locations(run, labels[is_missing]), strict=True
    ):
        logging.getLogger(__name__).warning(
            "The label %r at %s is omitted: labels of other words overlap all of it",
            vocabulary[word],
            location,
        )
    row, start = np.divmod(merged.start, 2**32)
    return Alignment(start, start + merged.end - merged.start, merged.label, run.recordings.id[row])


def _map_to_time_axis(run: Run, alignment: Alignment) -> Tokens:
    """Return `alignment` on one time axis, on which the recording in manifest row r starts at `r * 2**32`."""
    start, end = compute_positions(
        run.recordings.find_rows(alignment.recording), [alignment.start, alignment.end]
    )
    return Tokens(start, end, alignment.label)


def _format_locations(run: Run, alignment: Alignment) -> list[str]:
    rows = zip(*convert_to_seconds(run, alignment), strict=True)
    return [f"{start:.2f} to {end:.2f} s of {name}" for name, start, end in rows]


def _convert_to_alignment(run: Run, intervals: Intervals | Terms, labels: Int64) -> Alignment:
    id_by_name = dict(zip(run.recordings.name, run.recordings.id.tolist(), strict=True))
    start, end = np.rint(np.array([intervals.start, intervals.end]) * FRAME_RATE)
    return Alignment(
        start, end, labels, np.array([id_by_name[name] for name in intervals.recording], np.uint64)
    )
