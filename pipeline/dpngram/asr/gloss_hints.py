"""Gloss hints: the words of the translations that co-occur with a term far more often than by chance."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import bdtrc

from dpngram.arrays.indexing import factorize
from dpngram.arrays.tables import Float32, Int32, Table, Text
from dpngram.asr.orthography import APOSTROPHES, split_sentences
from dpngram.asr.transcripts import find_enclosing_sentences, load_sentences
from dpngram.storage.context import RunContext

if TYPE_CHECKING:
    from dpngram.run import Terms

MAX_HINTS = 3  # for each term
MAX_EXPECTED_FALSE_HINTS = 0.02  # for each term, if it were independent of all words
MIN_RATIO = 3  # of the observed count to the count by chance
MIN_SCORE_FRACTION = 0.5  # of the term's best score; weaker words are usually collocates of the best one
APOSTROPHES_TO_SPACES = str.maketrans(dict.fromkeys(APOSTROPHES, " "))


@dataclass(frozen=True, eq=False)
class GlossHints(Table):
    """Hints by ascending term, the best first."""

    term: Int32
    word: Text
    count: Int32  # the distinct translations that have both the term and the word
    score: Float32  # -log10 of the probability of such a count by chance


def find_gloss_hints(context: RunContext, terms: "Terms") -> dict[int, list[str]]:
    """Return the hints of each term that has any, the best first."""
    sentences = load_sentences(context)
    hints: dict[int, list[str]] = {}
    if (sentences.translation != "").any():
        rows, sentence_rows = find_enclosing_sentences(context, terms, sentences)
        for term, word, _, _ in compute_gloss_hints(
            terms.term[rows], sentences.translation[sentence_rows], sentences.translation
        ).rows():
            hints.setdefault(term, []).append(word)
    return hints


def compute_gloss_hints(terms: Int32, translations: Text, all_translations: Text) -> GlossHints:
    """Return the hints for occurrences of `terms` in sentences with `translations`, which may be "".

    Sentences with the same translation count once, or every word of an elicited sentence that several speakers
    repeat would be a hint for all its terms.
    """
    indices = {translation: index for index, translation in enumerate(sorted({"", *all_translations}))}
    vocabulary, word_matrix = index_words(list(indices))
    term_numbers, term_indices = np.unique(terms, return_inverse=True)
    translation_indices = np.array([indices[translation] for translation in translations], np.int64)
    term_matrix = build_incidence_matrix(term_indices, translation_indices, (len(term_numbers), len(indices)))
    joint = (term_matrix @ word_matrix).tocoo()
    rows, words, counts = (column[joint.data > 1] for column in (joint.row, joint.col, joint.data))
    # A term is more likely to be in a long sentence, and so is any word. So each word token is a trial.
    trial_counts = (term_matrix @ word_matrix.sum(axis=1))[rows]
    probabilities = word_matrix.sum(axis=0)[words] / max(word_matrix.nnz, 1)
    scores = -np.log10(bdtrc(counts - 1, trial_counts, probabilities).clip(np.finfo(float).tiny))
    is_hint = (scores >= np.log10(max(len(vocabulary), 1) / MAX_EXPECTED_FALSE_HINTS)) & (
        counts >= MIN_RATIO * trial_counts * probabilities
    )
    hints = GlossHints(term_numbers[rows], vocabulary[words], counts, scores)
    order = np.lexsort((words, -counts, -scores, rows))
    hints = hints[order[is_hint[order]]]
    best_rows = np.searchsorted(hints.term, hints.term)
    ranks = np.arange(len(hints)) - best_rows
    return hints[(ranks < MAX_HINTS) & (hints.score >= MIN_SCORE_FRACTION * hints.score[best_rows])]


def index_words(translations: list[str]) -> tuple[Text, csr_array]:
    """Return the distinct words of `translations`, and the matrix `[translation, word]` of which has which."""
    # The longest part between apostrophes is the word without its clitics, as in "l'eau" and "dog's".
    word_lists = [
        [
            max(word.spelling.lower().translate(APOSTROPHES_TO_SPACES).split(" "), key=len)
            for word in words
            if not word.is_unknown or word.spelling.isdecimal()
        ]
        for words in split_sentences(translations)
    ]
    tokens = [word for words in word_lists for word in words]
    vocabulary = np.array(list(dict.fromkeys(tokens)), object)
    rows = np.repeat(np.arange(len(translations)), [len(words) for words in word_lists])
    return vocabulary, build_incidence_matrix(rows, factorize(tokens), (len(translations), len(vocabulary)))


def build_incidence_matrix(rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(rows), bool), (rows, columns)), shape).astype(np.int64)
