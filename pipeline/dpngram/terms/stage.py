"""The terms stage: clusters the matches, in one task for a small corpus and in steps over shards for a large one."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from dpngram.arrays.threads import map_items
from dpngram.features.entries import has_wide_frames, load_calibration
from dpngram.features.feature_block import WIDE_STEP, FeatureBlock, SegmentFrames, WideBlock
from dpngram.matches.entries import list_match_shards
from dpngram.matches.pruning import Matches
from dpngram.runtime.pool import Pool
from dpngram.segments.entries import load_layout
from dpngram.storage.context import RunContext, compute_key, format_entry_name
from dpngram.terms import entries
from dpngram.terms.occurrences import Occurrences, WordBoundaries
from dpngram.terms.seed_growth.clustering import SEED_GROWTH
from dpngram.terms.shards import SHARD_STEP, count_shards, find_shard_starts
from dpngram.terms.word_lattice.clustering import WORD_LATTICE
from dpngram.terms.workspace import MemoryStore, Method, Step, Workspace


def run_stage(pool: Pool, context: RunContext) -> RunContext:
    context = entries.name_entries(context)
    if count_shards(load_layout(context)) > 1 and not pool.call("check", _has_terms, context):
        _map_steps(pool, [context], get_method(context).steps)
    pool.call("cluster", run_task, context)
    return context


def run_shared_steps(pool: Pool, contexts: Sequence[RunContext]) -> None:
    """Store the results of the steps that no setting affects, once for each group of `contexts` with equal matches."""
    counts = Counter(context.entries.matches for context in contexts)
    distinct = {context.entries.matches: context for context in contexts}
    shared = [context for name, context in distinct.items() if counts[name] > 1 and len(load_layout(context))]
    for method in (WORD_LATTICE, SEED_GROWTH):
        if selected := [context for context in shared if get_method(context) is method]:
            _map_steps(pool, selected, [step for step in method.steps if not step.uses_settings])


def _map_steps(pool: Pool, contexts: Sequence[RunContext], steps: Sequence[Step]) -> None:
    workspaces = [(context, open_workspace(context)) for context in contexts]
    for step in steps:
        tasks = (
            (context, step, index)
            for context, workspace in workspaces
            for index in range(step.count_tasks(workspace))
        )
        pool.map(step.name, _run_step, tasks)


def run_task(context: RunContext) -> None:
    """Write the terms. With several shards, the store must have the results of all steps."""
    if not _has_terms(context):
        context.store.write(context.entries.occurrences, *_find_terms(context))


def _find_terms(context: RunContext) -> tuple[Occurrences, WordBoundaries]:
    if not len(load_layout(context)):
        return Occurrences.from_rows([]), WordBoundaries.from_rows([])
    method, workspace = get_method(context), open_workspace(context, use_store=True)
    if workspace.shard_count == 1:
        if not workspace.has_result(SHARD_STEP, 0):  # otherwise `run_shared_steps` has stored some
            workspace = open_workspace(context)
        workspace.run_steps(method.steps)
    return method.merge_partitions(workspace)


def _has_terms(context: RunContext) -> bool:
    return context.store.is_intact(context.entries.occurrences)


def _run_step(context: RunContext, step: Step, index: int) -> None:
    open_workspace(context, use_store=True).run_task(step, index)


def get_method(context: RunContext) -> Method:
    return WORD_LATTICE if has_wide_frames(context) else SEED_GROWTH


def open_workspace(context: RunContext, use_store: bool = False) -> Workspace:
    """Return the workspace of `context`. A single shard's results stay in memory, unless `use_store`."""
    layout, is_wide = load_layout(context), has_wide_frames(context)
    shard_starts, match_names = find_shard_starts(layout, count_shards(layout)), list_match_shards(context)
    prefix, kind = (
        (context.entries.wide_blocks, WideBlock) if is_wide else (context.entries.blocks, FeatureBlock)
    )

    def load_block(block_id: int) -> SegmentFrames:
        return context.store.read(format_entry_name(prefix, block_id), kind)

    groups = np.array_split(layout.block_ids, min(len(shard_starts), len(layout.block_ids)))
    return Workspace(
        speech_type=kind,
        speech_loaders=[partial(map_items, load_block, ids.tolist()) for ids in groups],
        match_loaders=[partial(context.store.read, name, Matches) for name in match_names],
        shard_starts=shard_starts,
        settings=context.settings.terms,
        frame_step=WIDE_STEP if is_wide else context.settings.features.step,
        score_unit=float(load_calibration(context).unit),
        store=context.store if use_store or len(shard_starts) > 1 else MemoryStore(),
        key=compute_key(entries.REVISION, match_names, layout.block_ids),
    )
