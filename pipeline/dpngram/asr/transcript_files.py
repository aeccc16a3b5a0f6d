"""Finds the transcripts at a path, reads them by format, and assigns their sentences to recordings."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from dpngram.arrays.indexing import group_rows
from dpngram.asr.toolkit_transcripts import CHANNEL_SEPARATOR, MediaPaths, read_kaldi_text, read_lhotse_text
from dpngram.errors import DpngramError
from dpngram.formats.annotations import TIERED_SUFFIXES, list_visible_files, read_tiers_and_links
from dpngram.formats.csv_files import CSV_SUFFIXES
from dpngram.formats.recording_index import MediaFile, MediaLink, RecordingIndex, check_offset
from dpngram.formats.sentence_tiers import read_tier_sentences
from dpngram.formats.sentences import SentenceRows, read_plain_transcript, read_sentence_csv
from dpngram.labels import format_suggestion
from dpngram.recordings.inputs.lhotse import MANIFEST_SUFFIXES

PLAIN_SUFFIXES = (".lab", ".txt")  # in order of precedence
KALDI_TEXT = "text"
END_TOLERANCE = 0.5  # seconds; the video that was annotated may be slightly longer than its audio


class MissingTranscriptsError(DpngramError):
    """A path has no sentence of any recording."""


class TranscriptSource(NamedTuple):
    """The values of `--transcripts`, `--tier` and `--translations`. A name of None selects by convention."""

    path: str
    tier: str | None = None
    translations: str | None = None


class Transcript(NamedTuple):
    """The content of one file. Its times are not yet those of the run's recordings."""

    sentences: SentenceRows
    links: list[MediaLink] | None  # for a file about one recording; None if each sentence names its own
    media_paths: MediaPaths = {}  # noqa: RUF012


def list_transcript_files(path: Path, index: RecordingIndex | None = None) -> list[Path]:
    """Return `[path]` for a file. In a directory, tables are read only if no file is about one recording.

    With `index`, plain text that is named after none of its recordings, such as a README, is omitted.
    """
    if not path.exists():
        raise MissingTranscriptsError(f"--transcripts {path} does not exist")
    if not path.is_dir():
        return [path]
    if (path / KALDI_TEXT).is_file():
        return [path / KALDI_TEXT]
    visible = list_visible_files(path)
    if index is not None:
        visible = [file for file in visible if not is_plain_transcript(file) or index.match_file(file)]
    manifests = [file for file in visible if file.name.lower().endswith(MANIFEST_SUFFIXES)]
    groups = (
        [file for file in visible if file.name == KALDI_TEXT],
        [file for file in visible if file.suffix.lower() in TIERED_SUFFIXES + PLAIN_SUFFIXES],
        [file for file in manifests if "supervisions" in file.name],
        [file for file in manifests if "cuts" in file.name],
        [file for file in visible if file.suffix.lower() in CSV_SUFFIXES],
    )
    if not (files := next(filter(None, groups), None)):
        raise MissingTranscriptsError(
            f"--transcripts {path} contains no ELAN file, TextGrid, CSV file, Kaldi `text`, Lhotse manifest with "
            "'supervisions' or 'cuts' in its name, or .txt or .lab file that is named after a recording"
        )
    return files


def is_plain_transcript(file: Path) -> bool:
    return file.suffix.lower() in PLAIN_SUFFIXES and not file.name.endswith(".trans.txt")


def read_transcripts(
    source: TranscriptSource, index: RecordingIndex | None, warnings: list[str]
) -> dict[Path, Transcript]:
    """Return the content of each file of `source`, except plain text that is no recording's in `index`, if any."""
    path = Path(source.path)
    files = list_transcript_files(path, index)
    contents = {file: read_tiers_and_links(file) for file in files if file.suffix.lower() in TIERED_SUFFIXES}
    tiers_by_file = {file: tiers for file, (tiers, _) in contents.items()}
    tier_sentences = (
        read_tier_sentences(path, tiers_by_file, source.tier, source.translations, warnings)
        if contents
        else {}
    )
    transcripts = {file: Transcript(rows, contents[file][1]) for file, rows in tier_sentences.items()}
    # Text that ELAN exported beside its file, or notes, must not compete with the annotations.
    annotated_stems = {file.with_suffix("") for file, rows in tier_sentences.items() if len(rows)}
    for file in sorted(set(files) - contents.keys()):
        if is_plain_transcript(file):
            if file.with_suffix("") not in annotated_stems and index is not None and index.match_file(file):
                annotated_stems.add(file.with_suffix(""))
                transcripts[file] = Transcript(read_plain_transcript(file), [])
        elif file.suffix.lower() in CSV_SUFFIXES:
            transcripts[file] = Transcript(read_sentence_csv(file, source.tier, source.translations), None)
        elif file.name.lower().endswith(MANIFEST_SUFFIXES):
            sentences, media_paths = read_lhotse_text(file, source.translations)
            transcripts[file] = Transcript(sentences, None, media_paths)
        elif file.name.startswith(KALDI_TEXT) or file.name.endswith(".trans.txt"):
            sentences, media_paths = read_kaldi_text(file)
            transcripts[file] = Transcript(sentences, None, media_paths)
        else:
            raise DpngramError(
                f"--transcripts {file}: expected .eaf, .TextGrid, .csv, .tsv, .txt, .lab, Kaldi's `text`, "
                "a Lhotse manifest, or a directory of them"
            )
    if source.tier == "":
        for file in transcripts.keys() - contents.keys():
            transcripts[file].sentences.text[:] = ""
    return transcripts


def assign_recordings(
    path: str,
    transcripts: Mapping[Path, Transcript],
    index: RecordingIndex,
    durations: Mapping[str, float],
    warnings: list[str],
) -> dict[Path, SentenceRows]:
    """Return each file's sentences with the names and times of the recordings that `durations` lists."""
    links = {file: links for file, (rows, links, _) in transcripts.items() if len(rows) and links is not None}
    matches = index.match_files(links, allow_overlap=True)
    assigned, unknown_names = {}, []
    for file, (sentences, file_links, media_paths) in transcripts.items():
        rows_by_name = group_rows(sentences.recording)
        if file_links is None:
            media_by_name, origin = match_names(file, rows_by_name, media_paths, index), 0.0
        else:
            match = matches.get(file)
            media_by_name = dict.fromkeys(rows_by_name, match.media if match else None)
            origin = match.origin if match else 0.0
        parts = []
        for name, rows in rows_by_name.items():
            if media := media_by_name[name]:
                parts.append(move_sentences(file, sentences[rows], media, origin, durations[media.recording]))
            else:
                unknown_names.append(name.partition(CHANNEL_SEPARATOR)[0])
        assigned[file] = SentenceRows.concatenate(parts)
    if unknown_names:
        cause = f"the run has no recording named {unknown_names[0]!r}"
        cause += format_suggestion(unknown_names[0], durations)
        if not any(map(len, assigned.values())):
            raise MissingTranscriptsError(f"--transcripts {path}: {cause}")
        warnings.insert(
            0, f"{path}: the sentences of {len(unknown_names)} recording(s) are not used: {cause}"
        )
    return assigned


def match_names(
    file: Path, names: Collection[str], media_paths: MediaPaths, index: RecordingIndex
) -> dict[str, MediaFile | None]:
    """Return the media file for each of the `names` in `file`: recording names, ids, file names or paths."""
    matches: dict[str, MediaFile | None] = {}
    for name in names:
        recording_id, _, channel_suffix = name.partition(CHANNEL_SEPARATOR)
        matches[name] = index.match_name(recording_id + channel_suffix) or index.match_name(recording_id)
    # A longer path that ends like a recording's is that recording, unless a name of this file already is.
    matched_media = set(matches.values())
    paths = {}
    for name in names:
        recording_id = name.partition(CHANNEL_SEPARATOR)[0]
        path = PurePosixPath(media_paths.get(recording_id, recording_id).strip('"').replace("\\", "/"))
        if not matches[name] and (path.suffix[1:2].isalpha() or len(path.parts) > 1):
            paths[name] = path
    links = {file.parent / path: [MediaLink((path,))] for path in paths.values()}
    link_matches = index.match_files(links, allow_overlap=True)
    for name, path in paths.items():
        if (match := link_matches[file.parent / path]) and match.media not in matched_media:
            matches[name] = match.media
    return matches


def move_sentences(
    file: Path, sentences: SentenceRows, media: MediaFile, origin: float, duration: float
) -> SentenceRows:
    """Return `sentences`, whose time 0 is at `origin` in `media`, in the times of its recording of `duration`."""
    check_offset(file, media)
    name, media_end = media.recording, min(duration, media.offset + media.duration)
    start, end = sentences.start + origin + media.offset, sentences.end + origin + media.offset
    is_late = (start >= duration + END_TOLERANCE) | ((end > duration + END_TOLERANCE) & (end < math.inf))
    for _, first, last, text, translation, _ in sentences[is_late].rows():
        raise DpngramError(
            f"{file}: {(text or translation)[:60]!r} at {first:g} to {last:g} s is past the end of {name}, which "
            f"lasts {duration:.2f} s. Check that times are in seconds and that this is the recording that was "
            "transcribed, or else correct or remove the sentence"
        )
    moved = replace(
        sentences,
        recording=np.full(len(sentences), name, object),
        start=start.clip(0),
        end=np.where(np.isinf(end), media_end, end.clip(max=duration)),
    )
    return moved[(moved.start < moved.end) & ((moved.text != "") | (moved.translation != ""))]
