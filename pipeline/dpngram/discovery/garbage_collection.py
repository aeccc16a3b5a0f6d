"""Deleting the entries that no stage requires.

The result that a job replaces is retained until the next job finishes, so that an open `Run` can still read it.
It is not retained if a file has left the run, whose path and spectra must then leave the store.
"""

from collections.abc import Iterable
from contextlib import suppress

from dpngram.asr import entries as asr_entries
from dpngram.asr import transcripts
from dpngram.discovery.withdrawal import delete_model_caches
from dpngram.errors import DpngramError
from dpngram.features import entries as feature_entries
from dpngram.matches import entries as match_entries
from dpngram.recordings import entries as recording_entries
from dpngram.report import entries as report_entries
from dpngram.runtime.pool import Pool, split_into_batches
from dpngram.segments import entries as segment_entries
from dpngram.storage.context import RunContext, delete_entries
from dpngram.storage.job_result import read_result
from dpngram.storage.run_directory import STAGE_GROUPS
from dpngram.storage.store import Store, get_replica_name
from dpngram.terms import entries as term_entries
from dpngram.terms import spellings
from dpngram.transcription import entries as transcription_entries

STAGE_ENTRIES = (
    recording_entries,
    transcripts,
    segment_entries,
    feature_entries,
    asr_entries,
    match_entries,
    term_entries,
    spellings,
    transcription_entries,
    report_entries,
)


def list_retained_entries(context: RunContext) -> set[str]:
    """Return the entries that readers of the committed result need. Call this before committing `context`."""
    with suppress(DpngramError):  # there is no readable result
        previous = read_result(context.path).replace_entries(checkpoints="")
        before, after = map(recording_entries.load_manifest, (previous, context))
        if set(zip(before.path, before.digest, strict=True)) <= set(
            zip(after.path, after.digest, strict=True)
        ):
            return _list_required_entries(previous)
    return set()


def collect_garbage(pool: Pool, context: RunContext, retained: Iterable[str]) -> None:
    """Delete the stages' entries, except those that `context` requires and those in `retained`."""
    store, required = Store(context.store.path), _list_required_entries(context)
    required |= {*map(get_replica_name, required), *retained}
    garbage = [
        name for group in STAGE_GROUPS for name in store.list_entries(f"{group}/") if name not in required
    ]
    # Model caches go first: once the packs are deleted, nothing shows that a recording was removed.
    if any(name.startswith("packs/") for name in garbage):
        delete_model_caches(context)
    pool.map("discard", delete_entries, ((context, names) for names in split_into_batches(garbage, pool)))


def _list_required_entries(context: RunContext) -> set[str]:
    names = {name for stage in STAGE_ENTRIES for name in stage.list_required_entries(context)}
    return names | {context.entries.listed_spans}
