"""The record of a run's last finished job: its settings, and the entries that hold its results."""

from contextlib import suppress
from dataclasses import asdict, astuple, fields
from typing import Any

from dpngram.errors import DpngramError
from dpngram.settings import Settings, flatten_settings, migrate_settings, override_settings
from dpngram.storage.context import Entries, RunContext
from dpngram.storage.paths import get_filesystem, join_path
from dpngram.storage.run_directory import open_store
from dpngram.storage.store import CorruptEntryError

RESULT_GROUP = "job/result"
FORMAT_1_SECTIONS = ("segments", "features", "matches", "terms", "transcription", "report", "job")


def commit_result(context: RunContext) -> None:
    """Make the entries of `context` the result that `read_result` returns."""
    attributes: dict[str, Any] = {"settings": asdict(context.settings), "entries": asdict(context.entries)}
    attributes |= {} if context.entries.transcriptions else {"partial": True}
    context.store.write_attributes(RESULT_GROUP, attributes | {"bands": context.band_count})


def commit_partial_result(context: RunContext) -> None:
    """Commit `context`, which lacks the later stages, unless that would replace a finished result."""
    with suppress(DpngramError):
        if read_result(context.path).entries.transcriptions:
            return
    commit_result(context)


def read_result(path: str) -> RunContext:
    """Return the context that the last finished job committed to the run at `path`."""
    store, advice = open_store(path), "run its `dpngram discover` command again"
    if not get_filesystem(store.path).exists(join_path(store.path, f"{RESULT_GROUP}/zarr.json")):
        raise DpngramError(f"{path} is not finished: {advice}")
    try:
        return RunContext(path, store, *_parse_result(store.read_attributes(RESULT_GROUP)))
    except (
        DpngramError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        OverflowError,
        RecursionError,
    ) as error:
        raise CorruptEntryError(f"{RESULT_GROUP} in {store.path} is damaged: {advice}") from error


def _parse_result(attributes: dict[str, Any]) -> tuple[Settings, Entries, int]:
    """Return the settings, entries and band count in `attributes`, or raise if they are invalid."""
    defaults, names, band_count = (
        asdict(Settings()),
        _migrate_entries(attributes["entries"]),
        attributes["bands"],
    )
    entries = Entries(**{field.name: names[field.name] for field in fields(Entries)})
    default_values, values = flatten_settings(defaults), migrate_settings(attributes["settings"])
    is_partial = attributes.get("partial") is True
    if not (
        all(isinstance(name, str) for name in astuple(entries))
        and all(
            [entries.catalogue]
            if is_partial
            else [entries.catalogue, entries.segments, entries.layout, entries.occurrences]
        )
        and type(band_count) is int
        and band_count >= (not is_partial)
        and all(isinstance(attributes["settings"][section], dict) for section in FORMAT_1_SECTIONS)
        and all(
            isinstance(value, str) == isinstance(default_values[key], str) for key, value in values.items()
        )
    ):
        raise ValueError("an entry name, a setting or the band count is invalid")
    return override_settings(Settings(), values), entries, band_count


def _migrate_entries(names: dict[str, Any]) -> dict[str, Any]:
    """Return `names` with the fields of `Entries` that older stores lack."""
    features = str(names["features"])
    source = "precomputed" if features.startswith("corpus/") else "huggingface" if features else "mfcc"
    return (
        dict.fromkeys(
            ["spans", "projection", "wide_blocks", "sentences", "asr_model", "clustered_occurrences"], ""
        )
        # Applying a VAD file to spans that it has already restricted leaves them unchanged.
        | {"feature_source": source, "listed_spans": names.get("spans", "")}
        | names
    )
