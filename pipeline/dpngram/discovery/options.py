"""The settings and the VAD intervals that a run keeps from one job to the next."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.tables import Arrays, Text
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.errors import DpngramError
from dpngram.features.sources import resolve_source
from dpngram.formats.intervals import Intervals
from dpngram.recordings.entries import load_recordings
from dpngram.recordings.inputs.vad_files import read_vad
from dpngram.segments.entries import load_segments
from dpngram.settings import Settings, build_settings, migrate_settings, override_settings
from dpngram.settings.legacy_defaults import LEGACY_DEFAULTS
from dpngram.storage.job_result import RESULT_GROUP, read_result
from dpngram.storage.job_status import LEASE_GROUP
from dpngram.storage.run_directory import is_run, open_store
from dpngram.storage.store import Store, get_replica_name

if TYPE_CHECKING:
    from dpngram.discovery.request import RunArguments

OPTIONS_PREFIX = "job/options"
# The segments of a run that predates stored options. Without a VAD file, the second digest is that of None.
LEGACY_VAD_SEGMENTS = re.compile(rf"(segments/\w{{16}}-(?!{compute_digest(None)})\w{{16}})-\w{{16}}")


@dataclass(frozen=True)
class RunOptions:
    settings: Settings
    vad: Intervals | None


@dataclass(frozen=True, eq=False)
class StoredSettings(Arrays):
    settings: Text  # [1]: JSON, from `_select_custom_values`


def resolve_options(path: str, source: str | None, arguments: "RunArguments") -> RunOptions:
    """Return the options of the run at `path`, or else at `source`, overridden by `arguments`.

    With `reset`, or if neither run has options, the arguments override the defaults.
    """
    features, vad = arguments.get("features"), arguments.get("vad")
    overrides = dict(arguments.get("settings") or {}) | (
        {"features.source": os.fspath(features)} if features else {}
    )
    overrides |= {
        f"matches.{key}": value for key in ("speakers", "corpus_a") if (value := arguments.get(key))
    }
    base, intervals = None, read_vad(os.fspath(vad)) if vad else None
    for candidate in () if arguments.get("reset") else filter(None, (path, source)):
        if is_run(candidate) and (base := _read_settings(candidate)):
            intervals = intervals or read_stored_vad(candidate)
            break
    settings = build_settings(arguments.get("preset"), arguments.get("config"), overrides, base)
    return RunOptions(resolve_source(settings), intervals)


def write_options(store: Store, options: RunOptions) -> set[str]:
    """Make `options` the latest in `store`. Return the names of the entries that hold them."""
    values = _select_custom_values(asdict(options.settings), asdict(Settings()))
    settings = StoredSettings(np.array([json.dumps(values)], object))
    name = Store(store.path).write_version(OPTIONS_PREFIX, settings, options.vad or Intervals.from_rows([]))
    return {name, get_replica_name(name)}


def prune_options(store: Store, retained: set[str]) -> None:
    """Delete the versions of the options whose names are not in `retained`."""
    for name in set(Store(store.path).list_entries(OPTIONS_PREFIX)) - retained:
        store.delete(name)


def _select_custom_values(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return by section the values of `settings` that differ from `defaults`, and always `features.source`.

    The other settings follow the defaults, which a later version may tune to its algorithms.
    """
    values = {
        section: {
            name: value for name, value in settings[section].items() if value != section_defaults.get(name)
        }
        for section, section_defaults in defaults.items()
    }
    values["features"]["source"] = settings["features"]["source"]
    return values


def _read_settings(path: str) -> Settings | None:
    """Return the settings of the run's last job. A run without stored options has them in its lease and result."""
    store = open_store(path)
    if name := store.find_latest_version(OPTIONS_PREFIX):
        stored = json.loads(store.read(name, StoredSettings).settings[0])
        return override_settings(Settings(), migrate_settings(stored))
    for group in (LEASE_GROUP, RESULT_GROUP):
        with suppress(DpngramError, KeyError, AttributeError, TypeError):  # the group is missing or damaged
            stored = _select_custom_values(store.read_attributes(group)["settings"], LEGACY_DEFAULTS)
            return override_settings(Settings(), migrate_settings(stored))
    return None


def read_stored_vad(path: str) -> Intervals | None:
    """Return the VAD intervals of the run's last job. In a run without stored options, they are its segments."""
    store = open_store(path)
    if name := store.find_latest_version(OPTIONS_PREFIX):
        return store.read(name, Intervals) or None
    matches = map(LEGACY_VAD_SEGMENTS.fullmatch, store.list_entries("segments/"))
    if not (prefixes := {match[1] for match in matches if match}):
        return None
    with suppress(DpngramError):
        if prefixes == {(result := read_result(path)).entries.segments}:
            recordings = load_recordings(result)
            return Intervals.from_rows(
                (name, start / FRAME_RATE, end / FRAME_RATE, "")
                for id, name in zip(recordings.id.tolist(), recordings.name, strict=True)
                for start, end in load_segments(result, id).tolist()
            )
    raise DpngramError(
        f"{path} has an unfinished job whose VAD file was not stored: pass --vad again, or --reset for none"
    )
