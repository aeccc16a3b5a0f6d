"""Merges the words into the terms and spells them.

Work on the speech has a task for each shard of whole recordings, and spelling has one for each range of terms. Only
merging the groups and ranking cover the corpus, and those tasks read no frames.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.indexing import group_rows, is_in_ids
from dpngram.arrays.tables import Arrays, Id, Int64, Text
from dpngram.asr.entries import has_model, load_aligned_words, load_draft
from dpngram.asr.model import load_model
from dpngram.asr.overlaps import find_overlaps
from dpngram.asr.term_spelling import OccurrenceCosts, gather_costs, spell_terms
from dpngram.matches.merging import plan_shards
from dpngram.runtime.pool import Pool, split_into_batches
from dpngram.segments.entries import load_layout
from dpngram.storage.context import RunContext
from dpngram.terms.entries import load_boundaries
from dpngram.terms.occurrences import Occurrences
from dpngram.terms.ranking import rank_occurrences
from dpngram.terms.spellings import Spellings, name_entries
from dpngram.terms.transcribed_words.assignment import (
    Assignments,
    Nestings,
    assign_tokens,
    select_occurrences,
)
from dpngram.terms.transcribed_words.merging import Clusters, group_tokens, merge_groups
from dpngram.terms.transcribed_words.tokens import (
    Duplicates,
    SpellingKeys,
    TokenEmbeddings,
    Tokens,
    compute_keys,
    embed_tokens,
    list_tokens,
)

MAX_TERMS_PER_TASK = 5000


@dataclass(frozen=True, eq=False)
class ShardOffsets(Arrays):
    offsets: Int64  # of each shard's tokens among all, and their end


@dataclass(frozen=True)
class Exchange:
    """The temporary entries through which the tasks pass their results. The job deletes them at its end."""

    context: RunContext  # with the names of the clustered and of the merged occurrences
    shard_count: int

    def name_entry(self, step: str, shard: int = 0) -> str:
        entries = self.context.entries
        return f"corpus/words-{step}-{compute_digest(entries.occurrences, entries.layout, shard)}"

    def write(self, step: str, shard: int, *contents: Arrays) -> None:
        self.context.store.write(self.name_entry(step, shard), *contents, compress=False)

    def read[Kind: Arrays](self, step: str, shard: int, kind: type[Kind]) -> Kind:
        return self.context.store.read_mapped(self.name_entry(step, shard), kind)

    def iterate_shards[Kind: Arrays](self, step: str, kind: type[Kind]) -> Iterator[Kind]:
        return (self.read(step, shard, kind) for shard in range(self.shard_count))

    def read_all[Kind: Arrays](self, step: str, kind: type[Kind]) -> Kind:
        names = (self.name_entry(step, shard) for shard in range(self.shard_count))
        return kind.concatenate(self.context.store.read(name, kind) for name in names)


def run_stage(pool: Pool, context: RunContext) -> RunContext:
    """Return `context`, which has the clustered terms, with the merged ones instead if it has a model."""
    if not has_model(context):
        return context.replace_entries(clustered_occurrences="")
    context = name_entries(context)
    if pool.call("check", _has_merged_terms, context):
        return context
    shards = plan_shards(load_layout(context))
    exchange = Exchange(context, len(shards))
    _, term_keys = _map_spelling(pool, exchange, shards, context.entries.clustered_occurrences)
    exchange.write("keys", 0, SpellingKeys(term_keys))
    pool.map("words", _list_shard_tokens, ((exchange, *shard) for shard in enumerate(shards)))
    pool.call("words", _merge_tokens, exchange)
    pool.map("words", _assign_shard_tokens, ((exchange, shard) for shard in range(len(shards))))
    pool.call("words", _rank_terms, exchange)
    spellings, _ = _map_spelling(pool, exchange, shards, exchange.name_entry("ranked"))
    pool.call("words", _write_terms, exchange, spellings)
    return context


def _has_merged_terms(context: RunContext) -> bool:
    return context.store.is_intact(context.entries.occurrences)


def _map_spelling(pool: Pool, exchange: Exchange, shards: Sequence[Id], name: str) -> tuple[Text, Id]:
    """Return the spelling and its key for each term of the occurrences in entry `name`."""
    term_count, *_ = pool.map(
        "spell", _gather_shard_costs, ((exchange, name, *shard) for shard in enumerate(shards))
    )
    batches = split_into_batches(range(term_count), pool, MAX_TERMS_PER_TASK) or [range(0)]
    spellings, keys = zip(
        *pool.map("spell", _spell_range, ((exchange, name, terms) for terms in batches)), strict=True
    )
    return np.concatenate(spellings), np.concatenate(keys)


def _name_costs_step(name: str) -> str:
    return f"costs-{compute_digest(name)}"


def _gather_shard_costs(exchange: Exchange, name: str, shard: int, recordings: Id) -> int:
    """Store what spelling needs of the occurrences in entry `name` and in `recordings`. Return the term count."""
    occurrences = exchange.context.store.read(name, Occurrences)
    costs = gather_costs(exchange.context, occurrences, occurrences.term, recordings)
    exchange.write(_name_costs_step(name), shard, costs)
    return int(occurrences.term.max(initial=-1)) + 1


def _spell_range(exchange: Exchange, name: str, terms: range) -> tuple[Text, Id]:
    spellings = spell_terms(
        exchange.context, exchange.iterate_shards(_name_costs_step(name), OccurrenceCosts), terms
    )
    return spellings, compute_keys(spellings)


def _list_shard_tokens(exchange: Exchange, shard: int, recordings: Id) -> None:
    context = exchange.context
    clustered, aligned = (
        context.store.read(context.entries.clustered_occurrences, Occurrences),
        load_aligned_words(context),
    )
    tokens = list_tokens(
        clustered[is_in_ids(clustered.recording, recordings)],
        exchange.read("keys", 0, SpellingKeys).key,
        aligned[is_in_ids(aligned.recording, recordings)],
        load_draft(context, recordings),
    )
    exchange.write("tokens", shard, tokens, tokens.duplicates, embed_tokens(context, tokens))


def _merge_tokens(exchange: Exchange) -> None:
    tokens = exchange.read_all("tokens", Tokens)
    offsets = np.cumsum([0, *map(len, exchange.iterate_shards("tokens", SpellingKeys))])
    duplicates = Duplicates.concatenate(
        Duplicates(table.pair + offset)
        for table, offset in zip(exchange.iterate_shards("tokens", Duplicates), offsets[:-1], strict=True)
    )
    embeddings = (table.embedding for table in exchange.iterate_shards("tokens", TokenEmbeddings))
    clusters = merge_groups(tokens, duplicates, group_tokens(tokens, embeddings))
    exchange.write("clusters", 0, clusters, ShardOffsets(offsets))


def _assign_shard_tokens(exchange: Exchange, shard: int) -> None:
    clusters = exchange.read("clusters", 0, Clusters)
    first, last = exchange.read("clusters", 0, ShardOffsets).offsets[shard : shard + 2]
    results = assign_tokens(
        exchange.read("tokens", shard, Tokens),
        exchange.read("tokens", shard, TokenEmbeddings).embedding,
        replace(clusters, token_cluster=clusters.token_cluster[first:last]),
    )
    exchange.write("assignments", shard, *results)


def _rank_terms(exchange: Exchange) -> None:
    assignments, nestings = (
        exchange.read_all("assignments", Assignments),
        exchange.read_all("assignments", Nestings),
    )
    exchange.write("ranked", 0, rank_occurrences(select_occurrences(assignments, nestings), 0))


def _write_terms(exchange: Exchange, spellings: Text) -> None:
    """Write the merged terms. One that has transcribed words takes their spelling instead of that in `spellings`."""
    context, occurrences = exchange.context, exchange.read("ranked", 0, Occurrences)
    aligned, counts = load_aligned_words(context), np.zeros(len(spellings := spellings.copy()), np.int32)
    aligned = aligned[compute_keys(aligned.word) != 0]
    rows, words = find_overlaps(aligned, occurrences)
    is_same = (occurrences.start[rows] == aligned.start[words]) & (
        occurrences.end[rows] == aligned.end[words]
    )
    vocabulary, typed = load_model(context).vocabulary, aligned.word[words[is_same]]
    for term, indices in group_rows(occurrences.term[rows[is_same]]).items():
        spellings[term], counts[term] = vocabulary.get_usual_spelling(typed[indices[0]]), len(indices)
    boundaries = load_boundaries(context.replace_entries(occurrences=context.entries.clustered_occurrences))
    context.store.write(context.entries.occurrences, occurrences, Spellings(spellings, counts), boundaries)
