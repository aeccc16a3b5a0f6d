"""The matches stage: searches the tiles that no checkpoint covers, and merges the checkpoints."""

from dpngram.matches import merging
from dpngram.matches.entries import name_entries
from dpngram.matches.restriction import list_excluded_tiles
from dpngram.matches.scheduler import MatchCounters, MatchScheduler
from dpngram.matches.search_blocks import load_search_blocks, write_groups
from dpngram.matches.tasks import CheckpointInfo, validate_checkpoints
from dpngram.matches.tiles import TilePlan
from dpngram.runtime.pool import Pool, split_into_batches
from dpngram.segments.entries import load_layout
from dpngram.storage.context import RunContext


def run_stage(pool: Pool, context: RunContext, counters: MatchCounters) -> tuple[RunContext, list[str]]:
    """Search the remaining tiles. Also return the checkpoints that cover all tiles, for `merge_shards`."""
    context = name_entries(context, load_layout(context))
    if context.settings.matches.is_restricted:
        pool.call("check", write_groups, context)
    plan, stored = plan_tasks(pool, context)
    counters.tiles, counters.cells = plan.tile_count, plan.cell_count
    counters.tiles_done = counters.tiles - plan.tiles_left
    counters.tiles_reused = counters.tiles_reused if counters.cells_computed else counters.tiles_done
    if counters.tiles_done:
        pool.progress.log_message(f"Reusing {counters.tiles_done} of {counters.tiles} tiles")
    with pool.progress.track_stage("match", counters.cells, counters.cells - plan.cells_left) as progress:
        pool.run_tasks(scheduler := MatchScheduler(pool, context, plan, stored, progress, counters))
    return context, scheduler.list_checkpoints()


def plan_tasks(pool: Pool, context: RunContext) -> tuple[TilePlan, list[CheckpointInfo]]:
    """Return the tiles left to search, which `MatchScheduler` cuts into tasks, and the valid checkpoints."""
    blocks, names = load_search_blocks(context), context.store.list_entries(context.entries.checkpoints)
    results = pool.map(
        "check", validate_checkpoints, ((context, batch) for batch in split_into_batches(names, pool))
    )
    stored = [checkpoint for result in results for checkpoint in result]
    covered = (tiles for checkpoint in stored for tiles in checkpoint.coverage.map_to_blocks(blocks.id))
    return TilePlan(blocks.size, covered, list_excluded_tiles(blocks, context.settings.matches)), stored


def merge_shards(pool: Pool, context: RunContext, checkpoints: list[str]) -> None:
    """Write the matches entry and its shards, unless the store has them."""
    shards = merging.plan_shards(load_layout(context))
    if len(shards) == 1:
        pool.call("merge", merging.merge_results, context, checkpoints)
    elif not pool.call("check", merging.has_matches, context):
        selections = pool.map("merge", merging.prune_shard, ((context, checkpoints, ids) for ids in shards))
        names = pool.map("merge", merging.verify_shard, ((context, selections, ids) for ids in shards))
        merging.write_shard_names(context, names)
