"""Decoding speech into words with times and confidences."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from dpngram.arrays.indexing import is_in_strings
from dpngram.arrays.tables import Float32
from dpngram.asr.beam_search import Decoder
from dpngram.asr.ctc import align_symbols, append_wildcard
from dpngram.asr.examples import Example
from dpngram.asr.model import Model
from dpngram.asr.speech import Utterances
from dpngram.asr.word_times import locate_words
from dpngram.asr.words import Words

# A logistic regression of whether a word is right, fitted on drafts of Mboshi and English.
INTERCEPT, EVIDENCE_WEIGHT, KNOWN_WORD_WEIGHT, LENGTH_WEIGHT = -3.4, 2.1, 3.3, 1.1


def decode_words(model: Model, speech: Utterances, posteriors: Float32) -> Words:
    """Return the words of each segment of `speech`, whose frames have `posteriors`."""
    decoder, parts = Decoder(model.language_model), []
    for rows in map(slice, speech.bounds[:-1], speech.bounds[1:]):
        symbols, emissions = decoder.decode_symbols(posteriors[rows]), append_wildcard(posteriors[rows])
        if len(symbols) and (path := align_symbols(emissions, symbols)) is not None:
            spellings = model.vocabulary.spell_words(symbols)
            parts.append(locate_words(Example(speech, rows, symbols), emissions, path, spellings))
    words = Words.concatenate(parts)
    log_odds = (
        INTERCEPT
        + EVIDENCE_WEIGHT * np.log(words.confidence)
        + KNOWN_WORD_WEIGHT * is_in_strings(words.word, model.vocabulary.word_spellings)
        + LENGTH_WEIGHT * np.log([*map(len, words.word)])
    )
    return replace(words, confidence=expit(log_odds))
