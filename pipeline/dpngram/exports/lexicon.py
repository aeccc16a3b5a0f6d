"""Exports the labelled words as a LIFT lexicon with sound clips."""

import logging
from pathlib import Path

from dpngram.arrays.hashing import compute_digest
from dpngram.exports.clips import write_clips
from dpngram.exports.contents import CONFIRMED, Contents
from dpngram.formats.lift import AUDIO_DIRECTORY, LexicalEntry, build_lift
from dpngram.run import Terms
from dpngram.run.audio_paths import resolve_audio_paths
from dpngram.storage.output_directory import OutputDirectory

MAX_CLIPS = 3  # for each word


def export_lift(contents: Contents, path: Path, language: str, gloss_language: str) -> list[Path]:
    output_directory, terms = OutputDirectory(path.parent, [path.name]), contents.terms
    entries: list[LexicalEntry] = []
    rows_by_name: dict[str, int] = {}
    for rows in contents.rows_by_term.values():
        if not (word := terms.label[rows[0]]):
            continue
        clip_rows = {format_clip_name(terms, row): row for row in select_clip_rows(terms, rows)}
        rows_by_name |= clip_rows
        captions = {name: format_caption(terms, row) for name, row in clip_rows.items()}
        confirmed_count, speakers = contents.count_confirmed(rows), contents.list_speakers(rows)
        source = f"Occurrences: {confirmed_count} confirmed, {len(rows) - confirmed_count} inferred."
        source += f" Speakers: {', '.join(speakers)}." * bool(speakers)
        entries.append(
            LexicalEntry(word, terms.gloss[rows[0]], contents.view.notes.get(word, ""), source, captions)
        )
    if not entries:
        logging.getLogger(__name__).warning(
            "%s has no entries, since no term is labelled: label some with `dpngram review`", path
        )
    clip_directory, names = path.parent / AUDIO_DIRECTORY, list(rows_by_name)
    # Another lexicon may use the same directory, so its other clips stay.
    write_clips(
        clip_directory,
        names,
        terms[list(rows_by_name.values())],
        resolve_audio_paths(contents.run),
        prune=False,
    )
    with output_directory.write_atomically(path.name) as temporary_path:
        build_lift(entries, language, gloss_language).write(temporary_path, "UTF-8", xml_declaration=True)
    return [path, *(clip_directory / name for name in names)]


def select_clip_rows(terms: Terms, rows: list[int]) -> list[int]:
    """Return the first of `rows` for each speaker, or else recording. If any is confirmed, only those count."""
    confirmed_rows = [row for row in rows if terms.status[row] == CONFIRMED]
    row_by_speaker: dict[str, int] = {}
    for row in confirmed_rows or rows:
        row_by_speaker.setdefault(terms.speaker[row] or terms.recording[row], row)
    return list(row_by_speaker.values())[:MAX_CLIPS]


def format_clip_name(terms: Terms, row: int) -> str:
    """Return a name that no other interval has, since FieldWorks copies all clips into one directory."""
    return f"dpngram-{compute_digest(terms.recording[row], terms.start[row], terms.end[row])}.wav"


def format_caption(terms: Terms, row: int) -> str:
    parts = terms.speaker[row], f"{terms.recording[row]} at {terms.start[row]:.2f} s", terms.status[row]
    return ", ".join(filter(None, parts))
