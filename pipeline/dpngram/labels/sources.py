"""The value of `--labels`: a file, a directory of annotation files, another run, or a backup of a log."""

import errno
import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

from dpngram.errors import DpngramError
from dpngram.labels.archive import ARCHIVE_SUFFIX, LogArchive
from dpngram.labels.edits import Edits
from dpngram.labels.importing import import_file
from dpngram.labels.label_files import read_label_file
from dpngram.labels.log import LabelLog, get_run_id
from dpngram.labels.replacements import record_replacements
from dpngram.labels.rows import check_tier, read_rows
from dpngram.labels.state import LabelState
from dpngram.storage.context import RunContext
from dpngram.storage.job_result import read_result
from dpngram.storage.paths import AnyPath, resolve_path
from dpngram.storage.run_directory import is_run, open_store
from dpngram.storage.store import Store


def check_labels(path: AnyPath | None, tier: str | None, context: RunContext | None = None) -> None:
    """Raise `DpngramError` if the labels at `path` are malformed or, given `context`, do not fit its recordings."""
    check_tier(path, tier)
    if not path or _find_log(path, tier):
        return
    if context is None:
        read_rows(Path(path), tier)
        return
    stores = map(Store, filter(None, (context.store.path, context.store.source)))
    edits = Edits.concatenate(LabelLog(store).read_all() for store in stores)
    read_label_file(context, Path(path), tier, edits, lambda _: True)


def update_log(context: RunContext, path: AnyPath | None = None) -> None:
    """Prepare the log for a job that has stored its manifest.

    This merges the logs of the `--from` run and of `path`, if that is a run, and finds the labels of edited audio.
    """
    source = context.store.source
    for store in filter(None, (Store(source) if source else None, _find_log(path, None) if path else None)):
        LabelLog(context.store).merge(LabelLog(store))
    get_run_id(context.store)  # created here, since readers may not be able to write
    record_replacements(context)
    LabelState(context)  # opening it relocates the spans


def add_labels(state: LabelState, path: AnyPath | None, tier: str | None = None) -> int:
    """Add the labels at `path` to `state`. Return the number of new rows, or of new changes for a log."""
    check_tier(path, tier)
    if not path:
        return 0
    if store := _find_log(path, tier):
        add = partial(state.merge, LabelLog(store))
    else:
        file = read_label_file(state.context, Path(path), tier, state.edits, state.is_located)
        if any(source.audio not in state.envelopes for source in file.sources):
            # A job still has the spectra of the audio that it replaces, from which anchors can be computed.
            with suppress(DpngramError):
                state.envelopes.add_recordings(read_result(state.context.path))
        add = partial(import_file, state, file)
    try:
        return add()
    except OSError as error:
        if not isinstance(error, PermissionError) and error.errno != errno.EROFS:
            raise
    logging.getLogger(__name__).warning(
        "%s is read-only, so the labels in %s apply only to this command", state.context.path, path
    )
    state.is_persistent = False
    return add()


def _find_log(path: AnyPath, tier: str | None) -> Store | LogArchive | None:
    """Return the files of the run or the backup at `path`, or None if it is neither."""
    is_archive = Path(path).suffix.lower() == ARCHIVE_SUFFIX and Path(path).is_file()
    if not is_archive and not is_run(resolve_path(path)):
        return None
    if tier is not None:
        raise DpngramError(f"{path} is a {'backup' if is_archive else 'run'}, which has no tier {tier!r}")
    return LogArchive(Path(path)) if is_archive else open_store(resolve_path(path))
