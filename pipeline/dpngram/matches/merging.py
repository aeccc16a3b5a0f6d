"""Merging checkpoints into the run's matches, in shards, so that no process holds all of them.

A shard is a range of whole recordings. `prune_shard` selects the matches that the bins of its recordings keep. Such a
match may have its side a in another shard, so `verify_shard` then collects its own from every shard's selection.
"""

import math
from dataclasses import replace

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.tables import Id
from dpngram.features.calibration import build_scoring
from dpngram.features.entries import has_wide_frames, load_calibration
from dpngram.matches.entries import MatchShards, SearchScores, list_match_shards
from dpngram.matches.pruning import CandidateMatches, Matches, deduplicate_matches, prune_matches
from dpngram.matches.search_blocks import load_search_blocks
from dpngram.matches.tiles import Coverage
from dpngram.matches.verification import MIN_SCORE, compute_wide_scores
from dpngram.segments.blocks import Layout
from dpngram.segments.entries import load_layout
from dpngram.storage.context import RunContext

MIN_PRUNING_ROWS = 1_000_000  # fewer matches are pruned only once, at the end


def plan_shards(layout: Layout) -> list[Id]:
    """Return the sorted recording ids of each shard.

    Each shard's verification reads all wide frames, so the count of shards grows with the square root of the speech.
    """
    ids, first_rows = np.unique(layout.recording, return_index=True)
    offsets = np.append(0, np.cumsum(layout.speech, dtype=np.int64))
    shards = offsets[first_rows] * math.isqrt(len(layout.block_ids) // 2) // offsets[-1]
    return [ids[shards == shard] for shard in np.unique(shards)]


def merge_results(context: RunContext, checkpoints: list[str]) -> None:
    """Write the matches entry as one shard, unless the store has it."""
    if not has_matches(context):
        _write_matches(context, context.entries.matches, _select_matches(context, checkpoints, None))


def has_matches(context: RunContext) -> bool:
    """Return whether the matches entry and its shards are intact."""
    is_intact = context.store.is_intact
    return is_intact(context.entries.matches) and all(
        is_intact(name) for name in list_match_shards(context) if name != context.entries.matches
    )


def prune_shard(context: RunContext, checkpoints: list[str], recordings: Id) -> str:
    """Write the matches that the bins of `recordings` keep, and return the entry's name."""
    name = f"{context.entries.matches}-selected{compute_digest(recordings)}"
    context.store.get_or_compute(name, Matches, lambda: _select_matches(context, checkpoints, recordings))
    return name


def verify_shard(context: RunContext, selections: list[str], recordings: Id) -> str:
    """Write the matches in the entries `selections` whose side a is in `recordings`, and return the entry's name."""
    if not context.store.is_intact(name := f"{context.entries.matches}-{compute_digest(recordings)}"):
        tables = (context.store.read(selection, Matches) for selection in selections)
        matches = Matches.concatenate(table[np.isin(table.a_recording, recordings)] for table in tables)
        _write_matches(context, name, deduplicate_matches(matches))
    return name


def write_shard_names(context: RunContext, names: list[str]) -> None:
    context.store.write(context.entries.matches, MatchShards(np.array(names, object)))


def _select_matches(context: RunContext, checkpoints: list[str], recordings: Id | None) -> Matches:
    """Return the best matches of each bin of `recordings`, or of all. Pruning incrementally bounds the memory."""
    store, settings = context.store, context.settings.matches
    if recordings is not None:
        layout, blocks = load_layout(context), load_search_blocks(context)
        ids = blocks.id[np.isin(blocks.block, layout.block[np.isin(layout.recording, recordings)])]
        checkpoints = [name for name in checkpoints if np.isin(store.read(name, Coverage).blocks, ids).any()]
    threshold = np.float32(build_scoring(load_calibration(context), context.settings).threshold)
    tables, pruned_count = [CandidateMatches.from_rows([])], 0
    for name in checkpoints:
        matches = store.read(name, CandidateMatches)
        is_kept = matches.score >= threshold
        if recordings is not None:
            is_kept &= np.isin(matches.a_recording, recordings) | np.isin(matches.b_recording, recordings)
        tables.append(matches if is_kept.all() else matches[is_kept])
        if name == checkpoints[-1] or sum(map(len, tables)) > 2 * pruned_count + MIN_PRUNING_ROWS:
            tables = [
                prune_matches(CandidateMatches.concatenate(tables), settings.best, settings, recordings)[0]
            ]
            pruned_count = len(tables[0])
    return Matches(*list(tables[0].columns().values())[:-1])


def _write_matches(context: RunContext, name: str, matches: Matches) -> None:
    """Write `matches` as entry `name`. Given wide frames, they take their wide scores, and the weak are dropped."""
    if has_wide_frames(context):
        scores = compute_wide_scores(context, matches)
        is_kept = scores >= MIN_SCORE
        context.store.write(
            name, replace(matches, score=scores)[is_kept], SearchScores(matches.score[is_kept])
        )
    else:
        context.store.write(name, matches)
