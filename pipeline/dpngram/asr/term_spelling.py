"""The spelling of a term from its sound: the decoding of one occurrence that best explains all of them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from dpngram.arrays.indexing import is_in_ids
from dpngram.arrays.tables import Arrays, Float32, Id, Int8, Int32, Int64, Text
from dpngram.asr.beam_search import Decoder
from dpngram.asr.ctc import compute_log_likelihood
from dpngram.asr.language_model import LanguageModel, compute_word_log_probability
from dpngram.asr.model import load_model
from dpngram.asr.overlaps import TimedRows
from dpngram.asr.posteriors import convert_to_posteriors, load_posterior_block
from dpngram.asr.speech import iterate_block_rows, locate_intervals
from dpngram.asr.symbols import BLANK, SEPARATOR
from dpngram.segments.blocks import Segments
from dpngram.storage.context import RunContext

MAX_OCCURRENCE_COUNT = 12  # of each term
PADDING = 2  # frames of 10 ms around an occurrence
EDGE_LENGTH = 3  # wide frames at each edge of an occurrence that may be separators
MAX_OCCURRENCE_COST = 25  # nats, so that one wrong occurrence does not decide
LANGUAGE_MODEL_WEIGHT = 2  # above 1, because the occurrences' errors are correlated


@dataclass(frozen=True, eq=False)
class OccurrenceCosts(Arrays):
    """The rows of `PosteriorBlock.frames` of some occurrences, sorted by `row` and so by `term`."""

    row: Int64  # in the table of all occurrences
    term: Int32
    bounds: Int64  # occurrence i has `costs[bounds[i] : bounds[i + 1]]`
    costs: Int8


def gather_costs(
    context: RunContext, occurrences: TimedRows, terms: Int32, recordings: Id
) -> OccurrenceCosts:
    """Return those in `recordings` of the first occurrences of each term. `terms` is sorted."""
    sample = np.flatnonzero(is_in_ids(occurrences.recording, recordings))
    sample = sample[sample - np.searchsorted(terms, terms[sample]) < MAX_OCCURRENCE_COUNT]
    starts, ends = (occurrences.start[sample] - PADDING).clip(0), occurrences.end[sample] + PADDING
    padded, costs_by_row = Segments(occurrences.recording[sample], starts, ends), {}
    for block_id, indices in iterate_block_rows(context, padded):
        block = load_posterior_block(context, block_id)
        found, intervals = locate_intervals(block, padded[indices])
        for row, (start, end) in zip(sample[indices[found]].tolist(), intervals.tolist(), strict=True):
            costs_by_row[row] = block.frames[start:end].copy()
    rows = np.array(sorted(costs_by_row), np.int64)
    costs = [costs_by_row[row] for row in rows.tolist()]
    bounds = np.cumsum([0, *map(len, costs)])
    return OccurrenceCosts(rows, terms[rows], bounds, np.concatenate(costs or [np.empty((0, 0), np.int8)]))


def spell_terms(context: RunContext, tables: Iterable[OccurrenceCosts], terms: range) -> Text:
    """Return the spelling of each of `terms`, or "", from its occurrences in `tables`."""
    costs_by_term: dict[int, dict[int, Int8]] = defaultdict(dict)
    for table in tables:
        for index in range(*np.searchsorted(table.term, (terms.start, terms.stop))):
            costs = table.costs[table.bounds[index] : table.bounds[index + 1]]
            costs_by_term[int(table.term[index])][int(table.row[index])] = costs.copy()
    model, spellings = load_model(context), np.full(len(terms), "", object)
    decoder = Decoder(model.language_model)
    for term, costs_by_row in costs_by_term.items():
        posteriors = [convert_to_posteriors(costs_by_row[row]) for row in sorted(costs_by_row)]
        symbols = choose_symbols(decoder, model.language_model, posteriors)
        spellings[term - terms.start] = " ".join(model.vocabulary.spell_words(symbols))
    return spellings


def choose_symbols(decoder: Decoder, language_model: LanguageModel, occurrences: list[Float32]) -> Int64:
    """Return the symbols that best explain the posteriors of all `occurrences`, which are overwritten."""
    candidates = {tuple(decoder.decode_symbols(posteriors).tolist()) for posteriors in occurrences} - {()}
    if len(candidates) < 2:
        return np.array(next(iter(candidates), ()), np.int64)
    for posteriors in occurrences:
        for edge in (posteriors[:EDGE_LENGTH], posteriors[EDGE_LENGTH:][-EDGE_LENGTH:]):
            edge[:, BLANK] += edge[:, SEPARATOR]

    def score_candidate(symbols: tuple[int, ...]) -> float:
        return LANGUAGE_MODEL_WEIGHT * compute_word_log_probability(language_model, symbols) + sum(
            max(compute_log_likelihood(posteriors, np.array(symbols)), -MAX_OCCURRENCE_COST)
            for posteriors in occurrences
        )

    return np.array(max(sorted(candidates), key=score_candidate), np.int64)
