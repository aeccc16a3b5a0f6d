"""Merges sentences from several files and from the label log, so that the latest edit of each one counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.indexing import is_in_strings
from dpngram.arrays.intervals import (
    Indices,
    compute_iou,
    compute_overlap,
    compute_positions,
    find_overlapping_pairs,
)
from dpngram.arrays.tables import Float64, Id, Int32, Table, Text

MIN_OVERLAP = 0.5  # the fraction of the shorter of two sentences at which they transcribe the same speech
MIN_SPEAKER_IOU = 0.9  # above this, two files' different speaker names denote one speaker
MAX_SHARED_FRAMES = 20  # sentences whose edges were set by hand often overlap by this much


@dataclass(frozen=True, eq=False)
class Sentences(Table):
    """Sentences that a person transcribed or translated. Those of different speakers may overlap."""

    recording: Id
    start: Int32
    end: Int32
    text: Text  # as typed; "" if there is only a translation
    translation: Text
    speaker: Text

    def find_overlaps(self) -> tuple[Indices, Indices, Int32]:
        """Return the row indices of each ordered pair of overlapping sentences, and the overlap in frames."""
        indices = np.unique(self.recording, return_inverse=True)[1]
        starts, ends = compute_positions(indices, [self.start, self.end])
        rows, others = find_overlapping_pairs(starts, ends, starts, ends)
        rows, others = rows[rows != others], others[rows != others]
        return rows, others, compute_overlap(starts[rows], ends[rows], starts[others], ends[others])

    @property
    def is_overlapped(self) -> NDArray[np.bool_]:
        """Whether another transcribed sentence shares more than `MAX_SHARED_FRAMES` with each one."""
        rows, others, overlaps = self.find_overlaps()
        return np.isin(np.arange(len(self)), rows[(overlaps > MAX_SHARED_FRAMES) & (self.text[others] != "")])


@dataclass(frozen=True, eq=False)
class SentenceEdits(Sentences):
    source: Text  # a digest of the file's path, or a name for the label log
    edit_time: Float64  # seconds since 1970

    def list_keys(self) -> list[tuple[object, ...]]:
        """Return what identifies each sentence across files: all but its speaker, source and time."""
        return [row[:5] for row in self.rows()]


@dataclass(frozen=True, eq=False)
class SupersededEdits(Table):
    """The sentences that files once had. A copy that was made then must not undo their correction."""

    key_digest: Text
    edit_time: Float64


def update_edits(
    stored: SentenceEdits, superseded: SupersededEdits, by_source: Mapping[str, SentenceEdits], recordings: Id
) -> tuple[SentenceEdits, SupersededEdits]:
    """Return `stored` with the current sentences of the files in `by_source`, which were read for `recordings`.

    A sentence keeps its edit time while its content is unchanged, even if its file is saved again or renamed.
    Also return `superseded` with the sentences that those files no longer have.
    """
    current = SentenceEdits.concatenate(by_source.values())
    times = dict(zip(stored.list_keys(), stored.edit_time.tolist(), strict=True))
    keys = current.list_keys()
    former_times, edit_times = dict(superseded.rows()), current.edit_time.copy()
    is_new_file = ~is_in_strings(current.source, set(stored.source))
    for row, key in enumerate(keys):
        if key in times:
            edit_times[row] = times[key]
        elif former_times and is_new_file[row]:
            edit_times[row] = former_times.get(compute_digest(key), edit_times[row])
    is_replaced = is_in_strings(stored.source, by_source) & np.isin(stored.recording, recordings)
    former_times |= {compute_digest(key): times[key] for key in {*stored[is_replaced].list_keys()} - {*keys}}
    return (
        SentenceEdits.concatenate([stored[~is_replaced], replace(current, edit_time=edit_times)]),
        SupersededEdits.from_rows(sorted(former_times.items())),
    )


def resolve_edits(edits: SentenceEdits) -> Sentences:
    """Return the sentences of `edits` in time order, without what a later edit from another source replaces."""
    edits = edits[np.argsort(edits.edit_time, kind="stable")]
    earlier, later, overlaps = edits.find_overlaps()
    durations = edits.end - edits.start
    ious = compute_iou(edits.start[earlier], edits.end[earlier], edits.start[later], edits.end[later])
    text, translation, speaker = edits.text.copy(), edits.translation.copy(), edits.speaker.copy()
    # An edit that names no speaker has the speaker of the earlier sentence that it overlaps most.
    pairs = np.flatnonzero((earlier < later) & (speaker[later] == "") & (speaker[earlier] != ""))
    for pair in pairs[np.argsort(ious[pairs])].tolist():
        if overlaps[pair] > MIN_OVERLAP * durations[later[pair]]:
            speaker[later[pair]] = edits.speaker[earlier[pair]]
    first_speakers, second_speakers = speaker[earlier], speaker[later]
    is_same_speaker = (first_speakers == second_speakers) | (first_speakers == "") | (second_speakers == "")
    is_same_speech = (
        (earlier < later)
        & (overlaps > MIN_OVERLAP * np.minimum(durations[earlier], durations[later]))
        & (is_same_speaker | (ious > MIN_SPEAKER_IOU))
    )
    is_other_source = edits.source[earlier] != edits.source[later]
    for column in (text, translation):
        # One file repeats a sentence if it has both a recording and a copy of it.
        is_replacement = is_other_source | (column[earlier] == column[later])
        column[earlier[is_same_speech & is_replacement & (column[later] != "")]] = ""
    # A corrected sentence inherits the translation that only the replaced one has.
    for old, new in zip(
        *(rows[is_same_speech & (ious > MIN_OVERLAP)] for rows in (earlier, later)), strict=True
    ):
        if not text[old] and text[new]:
            translation[new], translation[old] = translation[new] or translation[old], ""
    sentences = Sentences(edits.recording, edits.start, edits.end, text, translation, speaker)
    sentences = sentences[(text != "") | (translation != "")]
    return sentences[np.lexsort((sentences.end, sentences.start, sentences.recording))]
