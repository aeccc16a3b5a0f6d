"""Forced alignment of transcribed sentences: their word times, or why they have none."""

from collections.abc import Sequence

import numpy as np

from dpngram.asr.ctc import align_symbols, append_wildcard
from dpngram.asr.examples import Example, split_example
from dpngram.asr.head import compute_posteriors
from dpngram.asr.model import Model
from dpngram.asr.orthography import Word
from dpngram.asr.sentence_fit import measure_fit
from dpngram.asr.speech import Utterances
from dpngram.asr.symbols import WILDCARD
from dpngram.asr.word_times import locate_words
from dpngram.asr.words import Words

NO_SPEECH = "no speech was detected in it"
TOO_MANY_LETTERS = "it has too many letters for its speech"
MISMATCH = "its text does not match its sound"


def align_sentence(
    model: Model, speech: Utterances, utterance: int, words: Sequence[Word], is_overlapped: bool
) -> Words | str:
    """Return the times of `words` in an utterance of `speech`, or the reason why they do not fit it.

    A sentence that another speaker overlaps fits poorly even if it is right, so its fit is not tested.
    """
    example = Example(speech, speech.get_rows(utterance), model.vocabulary.encode_words(words))
    if not example.frame_count:
        return NO_SPEECH if (example.symbols != WILDCARD).any() else Words.from_rows([])
    posteriors = compute_posteriors(model.network, speech, example.rows)
    emissions = append_wildcard(posteriors)
    if (path := align_symbols(emissions, example.symbols)) is None:
        return TOO_MANY_LETTERS
    fits = (
        measure_fit(
            posteriors[rows.start - example.rows.start :][: rows.stop - rows.start],
            symbols,
            model.language_model,
        )
        for _, rows, symbols in (split_example(example, path) if example.is_long else [example])
    )
    if not is_overlapped and np.median([*fits]) < model.validation.min_fit:
        return MISMATCH
    return locate_words(example, emissions, path, [word.spelling for word in words])
