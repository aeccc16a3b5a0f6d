"""`sweep`: a run's terms under each combination of some settings."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Unpack

import numpy as np

from dpngram.discovery.options import read_stored_vad
from dpngram.discovery.stages import Stages
from dpngram.discovery.user_pairs import has_user_pairs
from dpngram.errors import DpngramError
from dpngram.formats.zerospeech import write_classes
from dpngram.matches.restriction import assign_groups
from dpngram.run import Run
from dpngram.runtime.cluster import ClusterOptions, check_cluster_options, connect_pool
from dpngram.runtime.concurrency import map_concurrently
from dpngram.runtime.pool import Pool
from dpngram.settings import Settings
from dpngram.storage.context import RunContext
from dpngram.storage.output_directory import OutputDirectory
from dpngram.storage.overlay_store import OverlayStore
from dpngram.storage.paths import AnyPath, is_url, join_path
from dpngram.storage.run_directory import STAGE_GROUPS, delete_store, is_run
from dpngram.storage.store import Store
from dpngram.sweeps.grid import Grid, get_values, list_points
from dpngram.sweeps.results import PLOT_FILE, TABLE_FILE, Row, resolve_output_directory, write_results
from dpngram.sweeps.scoring import read_gold, score_point
from dpngram.sweeps.shared_stages import run_shared_stages
from dpngram.terms.stage import run_shared_steps

WORK_STORE_NAME = ".dpngram-sweep.zarr"  # in `out`, until the sweep finishes


def sweep(
    run: AnyPath | Run,
    grid: Grid,
    out: AnyPath | None = None,
    *,
    gold: AnyPath | None = None,
    phones: AnyPath | None = None,
    words: AnyPath | None = None,
    **cluster: Unpack[ClusterOptions],
) -> list[Row]:
    """Find the terms of `run` at each point of `grid`, such as `{"terms.threshold": [3, 4]}`. `run` is only read.

    Write a class file for each point, results.csv and results.png to the directory `out`, by default RUN-sweep, and
    return the table's rows. They have scores if there are gold `phones` or `words`; `gold` is a file or directory
    with either or both.
    """
    check_cluster_options(cluster)
    run = run if isinstance(run, Run) else Run.open(run)
    points, out = list_points(run.settings, grid), resolve_output_directory(run.path, out)
    _check_points(run, grid, points)
    if is_run(out) or f"{out}/".startswith(f"{run.store.path}/"):
        raise DpngramError(f"{out} belongs to a run: choose another --out")
    gold_tables = read_gold(run, gold, phones, words)
    names = [f"point-{index:0{len(str(len(points) - 1))}}.class" for index in range(len(points))]
    directory = OutputDirectory(out, [*names, TABLE_FILE, PLOT_FILE])
    with connect_pool(cluster, run.settings.job, out) as pool:
        store = _open_work_store(run, out)
        pool.wait_for_workers([join_path(path, "job/zarr.json") for path in (store.source, store.path)])
        base = RunContext(run.path, store, run.settings, run.entries, run.band_count)
        if has_user_pairs(run):
            contexts = [replace(base, settings=settings) for settings in points]
        else:
            contexts = run_shared_stages(stages := Stages(pool, read_stored_vad(run.path)), base, points)
            pool.progress.log_message(f"The search computed {stages.counters.cells_computed:,} new cells")
        run_shared_steps(pool, contexts)

        def run_point(child_pool: Pool, index: int) -> Row:
            context = Stages(child_pool, None).run_terms(contexts[index])
            classes, measures = child_pool.call("score", score_point, Run(**vars(context)), gold_tables)
            with directory.open_text(names[index]) as stream:
                write_classes(stream, classes)
            return {"point": index, **get_values(points[index], grid), **measures, "file": names[index]}

        rows = map_concurrently(pool, "sweep", run_point, range(len(points)))
    write_results(directory, rows, list(grid))
    if not is_url(out):
        directory.prune_files(".class", names)  # of an earlier sweep, which the table no longer describes
    _delete_work_store(Store(store.path))
    return rows


def _check_points(run: Run, grid: Grid, points: Sequence[Settings]) -> None:
    """Raise `DpngramError` if `run` lacks what one of `points` needs."""
    if not len(layout := run.layout):
        raise DpngramError(f"{run.path} has no speech")
    for key in (key for key in grid if has_user_pairs(run) and not key.startswith("terms.")):
        raise DpngramError(f"{key} cannot be swept, since {run.path} clustered --pairs: only terms.* can")
    if restricted := [settings.matches for settings in points if settings.matches.is_restricted]:
        spans = run.allowed_spans[np.isin(run.allowed_spans.recording, layout.recording)]
        for settings in {(each.speakers, each.corpus_a): each for each in restricted}.values():
            assign_groups(
                run.recordings, spans.recording, run.get_speakers(spans.recording, spans.start), settings
            )


def _open_work_store(run: Run, out: str) -> OverlayStore:
    """Return the store for the sweep's entries. An interrupted sweep's are kept only if it had the same `run`.

    The key of a calibration does not depend on the corpus, so that of another run must not be reused.
    """
    store, identity = Store(join_path(out, WORK_STORE_NAME)), {"run": run.path, **asdict(run.entries)}
    if store.read_attributes("job") != identity:
        _delete_work_store(store)
        store.write_attributes("job", identity)
    return OverlayStore(store.path, run.store.path)


def _delete_work_store(store: Store) -> None:
    for group in STAGE_GROUPS:
        for name in store.list_entries(f"{group}/"):
            store.delete(name)
    delete_store(store)
