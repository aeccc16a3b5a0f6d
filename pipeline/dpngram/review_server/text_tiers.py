"""The timeline's tiers of text: sentences and words, each transcribed by a person or drafted by the model."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.asr.entries import load_aligned_words, load_draft
from dpngram.asr.sentence_merging import SentenceEdits, Sentences
from dpngram.asr.transcripts import read_corrections, read_stored, select_sentences
from dpngram.asr.words import Words
from dpngram.labels.view import LabelView
from dpngram.report.tables import Columns
from dpngram.run import Run
from dpngram.segments.blocks import Segments

SEGMENT_MARGIN = (
    1000  # frames: more than a segment's length, so that one at the window's edge has all its words
)


class TextTiers:
    def __init__(self, run: Run) -> None:
        self._run, self._sentences = run, ("", Sentences.from_rows([]))

    def list_tiers(self, view: LabelView, recording: int, start: float, end: float) -> dict[str, Columns]:
        """Return the tiers of the recording with the id `recording`, from `start` to `end` in seconds.

        A speech segment that is in no transcribed sentence is a draft sentence, which is empty without a model.
        """
        window = recording, FRAME_RATE * start - SEGMENT_MARGIN, FRAME_RATE * end + SEGMENT_MARGIN
        sentences = _select_window(self._load_sentences(view), *window)
        transcribed, spans = sentences[sentences.text != ""], self._run.load_segments(recording)
        segments = _select_window(Segments(np.full(len(spans), recording, np.uint64), *spans.T), *window)
        # A sentence that has only a translation replaces the segments that it covers.
        segments = segments[~_find_enclosed(segments, sentences).any(axis=1)]
        aligned, draft = (_select_window(words, *window) for words in self._words)
        draft = draft[~_find_enclosed(draft, transcribed).any(axis=1)]
        blank = np.full(len(segments), "", object)
        sentences = Sentences.concatenate(
            [sentences, Sentences(segments.recording, segments.start, segments.end, blank, blank, blank)]
        )
        draft_texts = [
            " ".join(draft.word[is_enclosed]) for is_enclosed in _find_enclosed(draft, sentences).T
        ]
        words = Words.concatenate([aligned, draft])
        return {
            "words": _format_tier(
                words,
                word=words.word,
                confidence=np.rint(100 * words.confidence).astype(int),
                is_draft=np.arange(len(words)) >= len(aligned),
            ),
            "sentences": _format_tier(
                sentences,
                text=np.where(sentences.text == "", np.array(draft_texts, object), sentences.text),
                translation=sentences.translation,
                is_draft=sentences.text == "",
            ),
        }

    @cached_property
    def _words(self) -> tuple[Words, Words]:
        return load_aligned_words(self._run), load_draft(self._run)

    def _load_sentences(self, view: LabelView) -> Sentences:
        """Return the sentences that the next job would learn from: those of the files, with the corrections."""
        if (digest := compute_digest(view.sentences)) != self._sentences[0]:
            edits = SentenceEdits.concatenate(
                [read_stored(self._run.store).edits, read_corrections(self._run)]
            )
            self._sentences = digest, select_sentences(self._run, edits)
        return self._sentences[1]


def _select_window[Rows: (Sentences, Words, Segments)](
    rows: Rows, recording: int, start: float, end: float
) -> Rows:
    return rows[
        np.flatnonzero((rows.recording == np.uint64(recording)) & (rows.start < end) & (rows.end > start))
    ]


def _find_enclosed(rows: Words | Segments, sentences: Sentences) -> NDArray[np.bool_]:
    """Return `[rows, sentences]`: whether the row's midpoint is in the sentence."""
    midpoints = (rows.start + rows.end)[:, None] / 2
    return np.asarray((sentences.start <= midpoints) & (midpoints < sentences.end))


def _format_tier(rows: Words | Sentences, **columns: NDArray[Any]) -> Columns:
    order = np.argsort(rows.start, kind="stable")
    columns |= {"start": rows.start / FRAME_RATE, "end": rows.end / FRAME_RATE}
    return {name: column[order] for name, column in columns.items()}
