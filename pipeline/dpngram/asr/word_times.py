"""From the alignment of an utterance's symbols to the times and confidences of its words."""

import numpy as np

from dpngram.arrays.indexing import find_run_bounds
from dpngram.arrays.tables import Float32, Int64
from dpngram.asr.ctc import list_states
from dpngram.asr.examples import Example
from dpngram.asr.symbols import BLANK, SEPARATOR
from dpngram.asr.words import Words
from dpngram.features.feature_block import WIDE_STEP

MAX_LEAD, MAX_TAIL = 3, 12  # wide frames by which a word extends before its first letter, and after its last


def locate_words(example: Example, emissions: Float32, path: Int64, spellings: list[str]) -> Words:
    """Return the words of `example`, given the CTC state of each of its frames. A word lies within one segment."""
    speech, rows, symbols = example
    frame_symbols, segments = list_states(symbols)[path], speech.segment_by_row[rows]
    word_by_state = np.cumsum(list_states(symbols) == SEPARATOR)
    letter_frames = np.flatnonzero((frame_symbols != BLANK) & (frame_symbols != SEPARATOR))
    bounds = find_run_bounds(word_by_state[path[letter_frames]])
    segment = segments[letter_frames[(bounds[:-1] + bounds[1:]) // 2]]
    first_frames, end_frames = letter_frames[bounds[:-1]], letter_frames[bounds[1:] - 1] + 1
    starts, ends = first_frames - MAX_LEAD, end_frames + MAX_TAIL

    # Unless a pause parts them, two words meet at the mean of their letters' and their separator's edges.
    separator_frames = np.flatnonzero(frame_symbols == SEPARATOR)
    separator_bounds = find_run_bounds(path[separator_frames])
    cuts = (
        end_frames[:-1]
        + separator_frames[separator_bounds[:-1]]
        + (separator_frames[separator_bounds[1:] - 1] + 1)
        + first_frames[1:]
    ) / 4
    has_pause = (ends[:-1] < starts[1:]) | (segment[:-1] != segment[1:])
    starts, ends = (
        np.r_[starts[0], np.where(has_pause, starts[1:], cuts)],
        np.r_[np.where(has_pause, ends[:-1], cuts), ends[-1]],
    )
    offsets = (
        speech.start[segment] + WIDE_STEP * (rows.start - speech.bounds[segment]) - WIDE_STEP // 2
    )  # a frame's time is its centre
    start, end = np.clip(
        offsets + np.rint(WIDE_STEP * np.array([starts, ends])), speech.start[segment], speech.end[segment]
    )

    # A letter's evidence is its highest posterior on the path.
    letter_bounds = find_run_bounds(path[letter_frames])
    peaks = np.maximum.reduceat(emissions[letter_frames, frame_symbols[letter_frames]], letter_bounds[:-1])
    words = word_by_state[path[letter_frames[letter_bounds[:-1]]]]
    confidence = np.exp(np.bincount(words, np.log(peaks)) / np.bincount(words))
    return Words(speech.recording[segment], start, end, np.array(spellings, object), confidence)
