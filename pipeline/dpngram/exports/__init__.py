"""Exports a run's results to the formats of other programs."""

import logging
import os
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from dpngram.errors import DpngramError
from dpngram.exports import elan
from dpngram.exports.contents import Contents
from dpngram.exports.datasets import export_audio_folder, export_clips, export_cut_set
from dpngram.exports.lexicon import export_lift
from dpngram.exports.spreadsheets import export_concordance, export_wordlist
from dpngram.exports.tiers import build_recording_tiers
from dpngram.formats.intervals import Intervals
from dpngram.formats.lift import check_language_tag
from dpngram.formats.textgrids import write_textgrid
from dpngram.formats.zerospeech import write_classes
from dpngram.labels import index_run
from dpngram.run import Run
from dpngram.run.audio_paths import MISSING_AUDIO_MESSAGE, find_missing_audio, resolve_audio_paths
from dpngram.storage.output_directory import OutputDirectory
from dpngram.storage.paths import AnyPath, is_url, resolve_path

Format = Literal[
    "textgrid", "eaf", "wordlist", "concordance", "lift", "pairs", "clips", "lhotse", "huggingface"
]
# The file that a format writes if `out` is a directory.
FILE_NAMES = {
    "wordlist": "wordlist.csv",
    "concordance": "concordance.csv",
    "pairs": "pairs.class",
    "lift": "lexicon.lift",
    "lhotse": "cuts.jsonl.gz",
}
# Other programs recognize these formats by suffix, so any other `out` is a directory.
REQUIRED_SUFFIXES = {"lift": (".lift",), "lhotse": (".jsonl", ".jsonl.gz")}


def export(
    run: AnyPath | Run,
    format: Format,
    out: AnyPath,
    *,
    labels: AnyPath | None = None,
    tier: str | None = None,
    merge: AnyPath | None = None,
    language: str | None = None,
    gloss_language: str | None = None,
) -> list[Path]:
    """Export `run` to `out`, and return the paths written.

    `labels` is a labels CSV, or ELAN files or TextGrids with a `tier` of labels, to add to the run's own. If
    `merge` is an ELAN file or a directory of them, `eaf` writes copies of those files with the run's tiers added.
    `language` and `gloss_language` are the language tags of a `lift` file.
    """
    if format not in get_args(Format):
        raise DpngramError(f"invalid format {format!r}: expected one of {', '.join(get_args(Format))}")
    if is_url(str(out)):
        raise DpngramError(f"--out must be a local path, not {out}")
    if merge is not None and format != "eaf":
        raise DpngramError(f"--merge requires --format eaf, not {format}")
    for option, tag in (("--language", language), ("--gloss-language", gloss_language)):
        if tag is not None:
            if format != "lift":
                raise DpngramError(f"{option} requires --format lift, not {format}")
            check_language_tag(tag, option)
    run, path = Run.open(run), resolve_output_path(format, out)
    if format == "pairs" and labels is None and tier is None:  # this needs no terms, which the run may lack
        return export_pairs(run, path)
    contents = Contents(run, run.add_labels(labels, tier))
    match format:
        case "textgrid":
            return export_textgrids(contents, path)
        case "eaf":
            return export_eafs(contents, path, merge)
        case "wordlist":
            return export_wordlist(contents, path)
        case "concordance":
            return export_concordance(contents, path)
        case "lift":
            return export_lift(contents, path, language or "qaa", gloss_language or "en")
        case "pairs":
            return export_pairs(run, path)
        case "clips":
            return export_clips(contents, path)
        case "lhotse":
            return export_cut_set(contents, path)
        case "huggingface":
            return export_audio_folder(contents, path)


def resolve_output_path(format: Format, out: AnyPath) -> Path:
    """Return the absolute path of the main file of `format`, or of its directory if it has none."""
    path = Path(resolve_path(out))
    has_suffix = path.name.endswith(REQUIRED_SUFFIXES.get(format, ""))
    is_directory = os.fspath(out).endswith(("/", os.sep)) or path.is_dir() or not has_suffix
    return path / FILE_NAMES.get(format, "") if is_directory else path


def export_textgrids(contents: Contents, directory: Path) -> list[Path]:
    run = contents.run
    names = [f"{name}.TextGrid" for name in run.recordings.name]
    output_directory = OutputDirectory(directory, names)
    durations = run.recordings.seconds.tolist()
    for name, seconds, tiers in zip(names, durations, build_recording_tiers(contents), strict=True):
        with output_directory.write_atomically(name) as temporary_path:
            write_textgrid(temporary_path, tiers, seconds)
    return [directory / name for name in names]


def export_eafs(contents: Contents, directory: Path, merge: AnyPath | None) -> list[Path]:
    recordings = resolve_audio_paths(contents.run)
    originals = {} if merge is None else elan.find_originals(merge, index_run(contents.run))
    names = [f"{name}.eaf" for name in recordings.name]
    output_directory = OutputDirectory(directory, names)
    for row, tiers in enumerate(build_recording_tiers(contents)):
        original = originals.get(recordings.name[row])
        document = elan.build_document(tiers, recordings.path[row], (directory / names[row]).parent, original)
        with output_directory.write_atomically(names[row]) as temporary_path:
            document.write(temporary_path, "UTF-8", xml_declaration=True)
    # Missing audio is not an error, since its drive may only be unmounted.
    for path in recordings.path[find_missing_audio(recordings)][:1]:
        logging.getLogger(__name__).warning("ELAN may not find the audio: %s %s", path, MISSING_AUDIO_MESSAGE)
    return [directory / name for name in names]


def export_pairs(run: Run, path: Path) -> list[Path]:
    """Write a two-member class for each match, by descending score."""
    output_directory = OutputDirectory(path.parent, [path.name])
    pairs = run.pairs()
    class_numbers = np.arange(len(pairs))
    first_members = Intervals(pairs.a_recording, pairs.a_start, pairs.a_end, class_numbers)
    second_members = Intervals(pairs.b_recording, pairs.b_start, pairs.b_end, class_numbers)
    with output_directory.open_text(path.name) as stream:
        write_classes(stream, Intervals.concatenate([first_members, second_members]))
    return [path]
