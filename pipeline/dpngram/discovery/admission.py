"""The phase before a job leases its run: validating the decoded input, and rolling back if it is rejected."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dpngram.arrays.tables import Arrays
from dpngram.asr.transcript_validation import check_requested_text
from dpngram.asr.transcripts import TranscriptOptions, Transcripts, update_transcripts
from dpngram.discovery.options import OPTIONS_PREFIX, RunOptions, prune_options, write_options
from dpngram.features.sources import select_source
from dpngram.labels.sources import check_labels
from dpngram.matches.restriction import validate_restriction
from dpngram.recordings.stage import ManifestUpdate
from dpngram.run import Run
from dpngram.runtime.pool import Pool
from dpngram.storage.context import Entries, EntryReader, RunContext
from dpngram.storage.job_status import LEASE_GROUP, PROGRESS_GROUP, PendingStatus, is_busy
from dpngram.storage.paths import AnyPath, is_url
from dpngram.storage.run_directory import create_store, delete_store, is_run
from dpngram.storage.store import Store

DECODING_GROUPS = ("packs", "fingerprints", "corpus")  # where a job may add entries before it leases the run


class Admission:
    """Opens or creates the store of the run at `path`, and records the state that `roll_back` restores.

    It stores `options` at once, so that they outlast a job that is interrupted while decoding.
    """

    def __init__(self, path: str, source: str | None, options: RunOptions) -> None:
        local_directories = [] if is_url(path) else [Path(path), *Path(path).parents]
        self._new_directories = [directory for directory in local_directories if not directory.exists()]
        self._is_new_run = not is_run(path)
        self.store = create_store(path, source)
        self._initial_attributes, self._was_busy = self._read_job_attributes(), is_busy(self.store)
        self._initial_entries = self._list_entries()
        self._initial_options = set(Store(self.store.path).list_entries(OPTIONS_PREFIX))
        self.options, self.status = options, PendingStatus(self.store)
        write_options(self.store, options)

    def roll_back(self) -> None:
        """Delete this job's entries, unless another job may use them and will collect them as garbage."""
        self.status.delete()
        if self.store.read_attributes(LEASE_GROUP) == self._initial_attributes[0]:
            prune_options(self.store, self._initial_options)
        if self._was_busy or is_busy(self.store) or self._read_job_attributes() != self._initial_attributes:
            return
        for name in self._list_entries() - self._initial_entries:
            self.store.delete(name)
        if self._is_new_run:
            delete_store(self.store)
        with suppress(OSError):  # a directory is not empty
            for directory in self._new_directories:
                directory.rmdir()

    def _read_job_attributes(self) -> list[object]:
        return [self.store.read_attributes(name) for name in (LEASE_GROUP, PROGRESS_GROUP)]

    def _list_entries(self) -> set[str]:
        return {
            name for group in DECODING_GROUPS for name in Store(self.store.path).list_entries(f"{group}/")
        }


@dataclass(frozen=True)
class _StagedRun(Run):
    """A run context that reads the tables that are not stored yet from memory."""

    tables: tuple[Arrays, ...] = field(default=(), repr=False)

    def read_entry[Kind: Arrays](
        self, name: str, kind: type[Kind], reader: EntryReader | None = None
    ) -> Kind:
        table = next((table for table in self.tables if type(table) is kind), None)
        return super().read_entry(name, kind, reader) if table is None else table


def validate_input(
    pool: Pool,
    context: RunContext,
    update: ManifestUpdate,
    labels: AnyPath | None,
    tier: str | None,
    transcript_options: TranscriptOptions,
) -> Transcripts:
    """Return the transcripts. Raise `DpngramError` if they, `labels` or the feature source do not fit `update`."""
    tables = update.recordings, update.retired
    entries = Entries(copies=update.copies_entry)
    staged_run = _StagedRun(context.path, context.store, context.settings, entries, tables=tables)
    check_labels(labels, tier, staged_run)
    validate_restriction(update.recordings.originals, update.spans, context.settings.matches)
    transcripts = update_transcripts(staged_run, transcript_options)
    source = select_source(context.settings.features.source)
    check_requested_text(staged_run, transcripts, source.is_cepstral)
    # This is last, because a source may store what it has validated.
    source(staged_run).identify_features(pool)
    return transcripts
