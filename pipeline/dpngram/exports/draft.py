"""Builds the tiers of the recognizer's results: the draft, and the words of the transcribed sentences."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from dpngram.asr.entries import has_model, load_aligned_words, load_draft
from dpngram.asr.words import Words
from dpngram.formats import draft_tiers
from dpngram.formats.intervals import Intervals
from dpngram.run import Run

ALIGNED_TIER = "aligned words"
MIN_PAUSE = 0.4  # seconds between two words at which a sentence ends
MAX_SENTENCE_DURATION = 10.0  # seconds
MARGIN = 0.15  # seconds added to each side of a sentence, so that it has the whole of its words


def build_recognizer_tiers(run: Run) -> dict[str, Intervals]:
    if not has_model(run):
        return {}
    draft = load_draft(run)
    aligned_words = convert_words(run, load_aligned_words(run))
    return build_draft_tiers(convert_words(run, draft), draft.confidence.tolist()) | {
        ALIGNED_TIER: aligned_words
    }


def convert_words(run: Run, words: Words) -> Intervals:
    return Intervals(*run.convert_to_seconds(words.recording, words.start, words.end), words.word)


def build_draft_tiers(words: Intervals, confidences: list[float]) -> dict[str, Intervals]:
    """Return the tiers for `words`, which are grouped by recording and in time order."""
    is_same_recording = words.recording[1:] == words.recording[:-1]
    gaps = np.r_[np.inf, np.where(is_same_recording, words.start[1:] - words.end[:-1], np.inf), np.inf]
    margins = np.clip(gaps / 2, 0, MARGIN)  # before each word, and after the last
    bounds = np.flatnonzero(gaps >= MIN_PAUSE).tolist() if len(words) else []
    pending, rows = list(pairwise(bounds)), []
    while pending:
        first, last = pending.pop()
        start, end = max(words.start[first] - margins[first], 0), words.end[last - 1] + margins[last]
        if end - start > MAX_SENTENCE_DURATION and last - first > 1:
            # Split at the longest pause of the middle half, so that continuous speech is halved too.
            quarter = max((last - first) // 4, 1)
            cut = first + quarter + int(gaps[first + quarter : last - quarter + 1].argmax())
            pending += [(first, cut), (cut, last)]
        else:
            rows.append((words.recording[first], start, end, " ".join(words.label[first:last])))
    sentences = Intervals.from_rows(rows)
    checksums = np.array([*map(draft_tiers.compute_checksum, sentences.label)], object)
    return {
        draft_tiers.DRAFT_TIER: sentences,
        draft_tiers.WORDS_TIER: words,
        draft_tiers.CONFIDENCE_TIER: replace(
            words, label=np.array([f"{value:.2f}" for value in confidences], object)
        ),
        draft_tiers.CHECKSUM_TIER: replace(sentences, label=checksums),
    }
