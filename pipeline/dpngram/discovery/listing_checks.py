"""Validation of a restricted search from the file listing alone, before any audio is decoded."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath
from unicodedata import normalize

import numpy as np

from dpngram.arrays.tables import Id, Text
from dpngram.matches.restriction import assign_groups
from dpngram.recordings.entries import MANIFEST_PREFIX
from dpngram.recordings.inputs.input_files import ListedFiles
from dpngram.recordings.inputs.names import name_recordings
from dpngram.recordings.manifest import Recordings
from dpngram.settings.discovery import MatchSettings
from dpngram.storage.run_directory import is_run, open_store


def check_restriction(files: ListedFiles, settings: MatchSettings, run_paths: Iterable[str | None]) -> None:
    """Raise `DpngramError` if the restriction in `settings` cannot fit `files`, whatever audio they contain."""
    if not settings.is_restricted:
        return
    # Names depend on the audio: a moved file keeps its stored name, and the namesake of a copy keeps its stem.
    aliases = [normalize("NFC", PurePath(path).stem) for path in files.path]
    for path in filter(is_run, filter(None, run_paths)):
        aliases += list(open_store(path).read_latest_version(MANIFEST_PREFIX, Recordings).originals.name)
    names = name_recordings(files.path.tolist(), files.name.tolist(), ())
    recordings = _build_recordings([*files.path, *[""] * len(aliases)], [*names, *aliases])
    assign_groups(recordings, *_list_speakers(files), settings)


def _build_recordings(paths: list[str], names: list[str]) -> Recordings:
    """Return recordings that have only a path and a name, and their row index as their id."""
    blank = Recordings.from_rows([("", 0, "", 0, 0, 0.0, 0, "", "", "", "")])[np.zeros(len(paths), int)]
    return replace(
        blank,
        id=np.arange(len(paths), dtype=np.uint64),
        path=np.array(paths, object),
        name=np.array(names, object),
    )


def _list_speakers(files: ListedFiles) -> tuple[Id, Text]:
    """Return the row index and the speaker of each distinct pair of a file and one of its speakers."""
    rows = [
        (row, speaker)
        for row, (file_speaker, spans) in enumerate(zip(files.speaker, files.spans, strict=True))
        for speaker in {span.speaker for span in spans or ()} - {""} or {file_speaker}
    ]
    return np.array([row for row, _ in rows], np.uint64), np.array([speaker for _, speaker in rows], object)
