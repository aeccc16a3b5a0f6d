"""The entries of the matches stage: checkpoints, the groups of a restricted search, and the merged matches.

The matches entry holds either `Matches`, or `MatchShards`: the names of entries that each hold some of them.
"""

from dataclasses import dataclass, replace

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.tables import Float32, Table, Text
from dpngram.features.entries import has_wide_frames
from dpngram.matches.pruning import Matches, hash_matches
from dpngram.segments.blocks import Layout
from dpngram.storage.context import RunContext, compute_key
from dpngram.storage.store import CorruptEntryError, Store

REVISION = 3  # of the search, pruning and verification

MATCHES_PREFIX = "corpus/matches"


@dataclass(frozen=True, eq=False)
class MatchShards(Table):
    shard: Text


@dataclass(frozen=True, eq=False)
class SearchScores(Table):
    """Stored beside verified `Matches`: the scores that they had before verification."""

    search_score: Float32


def name_entries(context: RunContext, layout: Layout) -> RunContext:
    """Return `context` with this stage's entry names.

    Checkpoints outlast a change of `layout`, and one of `matches.threshold` that leaves the search's unchanged.
    """
    settings, threshold = context.settings.matches, context.settings.matches.get_search_threshold()
    search_settings = replace(settings, threshold=threshold, search_threshold=threshold)
    checkpoints = f"checkpoints/{compute_key(REVISION, context.entries.blocks, search_settings)}"
    speakers = [context.entries.catalogue, context.entries.spans] if settings.is_restricted else []
    matches = MATCHES_PREFIX + compute_digest(checkpoints, np.sort(layout.keys), settings.threshold, speakers)
    return context.replace_entries(checkpoints=checkpoints, matches=matches)


def get_groups_name(context: RunContext) -> str:
    entries = context.entries
    return "corpus/groups" + compute_digest(
        entries.checkpoints, entries.layout, entries.catalogue, entries.spans
    )


def list_required_entries(context: RunContext) -> list[str]:
    prefix = context.entries.checkpoints
    search_entries = (
        [get_groups_name(context), *Store(context.store.path).list_entries(prefix)] if prefix else []
    )
    return [context.entries.matches, *list_match_shards(context), *search_entries]


def list_match_shards(context: RunContext) -> list[str]:
    """Return the names of the entries of `Matches` that partition the run's matches, by the recording of side a."""
    try:
        return list(context.store.read(context.entries.matches, MatchShards).shard)
    except CorruptEntryError:  # it has no such column; if it is damaged, reading it as `Matches` says so
        return [context.entries.matches]


def load_matches(context: RunContext) -> Matches:
    """Return all matches, in an order that does not depend on the shards."""
    if len(names := list_match_shards(context)) == 1:
        return context.read_entry(names[0], Matches)
    matches = Matches.concatenate(context.read_entry(name, Matches, Store.read) for name in names)
    return matches[np.argsort(hash_matches(matches))]


def load_search_scores(context: RunContext) -> Float32:
    """Return the search's score of each row of `load_matches`, or NaN if verification replaced it unrecorded."""
    names = list_match_shards(context)
    matches = Matches.concatenate(context.read_entry(name, Matches, Store.read) for name in names)
    scores = matches.score
    if has_wide_frames(context):
        if "search_score" not in context.store.read_attributes(names[0])["checksums"]:
            return np.full_like(scores, np.nan)
        scores = np.concatenate(
            [context.read_entry(name, SearchScores, Store.read).search_score for name in names]
        )
    return scores if len(names) == 1 else scores[np.argsort(hash_matches(matches))]
