"""Reads intervals from an annotation file of any supported format, or from a directory of them."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path, PurePath
from unicodedata import normalize

import numpy as np

from dpngram.errors import DpngramError
from dpngram.formats.csv_files import CSV_SUFFIXES, read_csv
from dpngram.formats.intervals import IntervalFields, Intervals, Tier, parse_intervals, read_interval_lines
from dpngram.formats.recording_index import MediaLink, RecordingIndex, get_default_origin
from dpngram.formats.tier_selection import AnnotationTier, select_tiers

CSV_COLUMNS = ["recording", "start", "end", "label"]
TIERED_SUFFIXES = (".textgrid", ".eaf")


def read_intervals(
    path: Path | str,
    tier: str | None = None,
    *,
    likely: str = "",
    recordings: RecordingIndex | Iterable[str] = (),
    disjoint: bool = False,
    combine_copies: bool = False,
) -> Intervals:
    """Read .phn or .wrd lines, a CSV file, a TextGrid, an ELAN file, or a directory of the last two.

    `tier` and `likely` are the name and the keyword for `select_tiers`. A TextGrid or ELAN file that matches
    none of `recordings` is named by its stem. With `disjoint`, an overlap within a tier is an error. With
    `combine_copies`, the annotations of a copy are read even if its original is annotated too.
    """
    path = Path(path)
    if has_tiers(path):
        index = (
            recordings if isinstance(recordings, RecordingIndex) else RecordingIndex.from_names(recordings)
        )
        return read_tiers(path, tier, likely, index, disjoint, combine_copies)
    if tier is not None:
        raise DpngramError(f"{path} has no tier {tier!r}: only TextGrids and ELAN files have tiers")
    if path.suffix.lower() in CSV_SUFFIXES:
        rows = read_csv(path, CSV_COLUMNS)
        fields = [
            (location, row["recording"], row["start"], row["end"], row["label"]) for location, row in rows
        ]
        intervals = parse_intervals(path, fields, disjoint)
        return intervals[intervals.label != ""]
    return read_interval_lines(path, disjoint)


def has_tiers(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in TIERED_SUFFIXES


def list_annotation_files(path: Path, suffixes: Collection[str]) -> list[Path]:
    """Return `[path]` for a file, or the non-hidden files with one of `suffixes` below a directory."""
    if not path.is_dir():
        return [path]
    files = [file for file in list_visible_files(path) if file.suffix.lower() in suffixes]
    if not files:
        raise DpngramError(f"{path} contains no {' or '.join(suffixes)} file")
    return files


def list_visible_files(directory: Path) -> list[Path]:
    """Return the sorted files below `directory`, except hidden ones and those of Zarr stores."""
    files = []
    for parent, directory_names, file_names in directory.walk():
        directory_names[:] = [name for name in directory_names if name[0] != "." and name[-5:] != ".zarr"]
        files += [parent / name for name in file_names if name[0] != "."]
    return sorted(files)


def list_candidate_names(path: PurePath) -> list[str]:
    """Return the possible recording names of `path`: its stem with 0, 1, 2 and more parent directories."""
    parts = [*path.parent.parts, path.stem]
    return [normalize("NFC", "/".join(parts[-depth:])) for depth in range(1, len(parts) + 1)]


def read_tiers(
    path: Path,
    tier_name: str | None,
    keyword: str,
    index: RecordingIndex,
    disjoint: bool,
    combine_copies: bool,
) -> Intervals:
    """Read the selected tiers of the files at `path`, with times relative to their recordings."""
    contents = {file: read_tiers_and_links(file) for file in list_annotation_files(path, TIERED_SUFFIXES)}
    selected = select_tiers(path, {file: tiers for file, (tiers, _) in contents.items()}, tier_name, keyword)
    tier_names = sorted({tier.name for tiers in selected.values() for tier in tiers})
    if tier_name is None and keyword not in tier_names[0].casefold() and index.media_files:
        logging.getLogger(__name__).warning(
            "%s: no file has a tier with %r in its name; reading %s instead",
            path,
            keyword,
            ", ".join(map(repr, tier_names)),
        )
    matches = index.match_files({file: contents[file][1] for file in selected}, allow_overlap=combine_copies)
    name_counts = Counter(name for file in selected for name in list_candidate_names(file.absolute()))
    name_counts.update(media.recording for media in index.media_files)
    unmatched_files: dict[str, Path] = {}
    parts = []
    for file, match in matches.items():
        if match:
            name, offset = match.media.recording, match.offset
        else:
            name = min(list_candidate_names(file.absolute()), key=lambda name: max(name_counts[name], 1))
            offset = get_default_origin(contents[file][1])
            if unmatched_files.setdefault(name, file) != file:
                raise DpngramError(
                    f"{unmatched_files[name]} and {file} both annotate {name}: keep one of them"
                )
        for tier in selected[file]:
            parts.append(
                shift_intervals(
                    parse_intervals(file, iterate_span_fields(file, name, tier.spans), disjoint), offset
                )
            )
    return Intervals.concatenate(parts)


def shift_intervals(intervals: Intervals, offset: float) -> Intervals:
    """Add `offset` seconds to all times, and remove what then lies before time 0."""
    shifted = replace(intervals, start=np.maximum(intervals.start + offset, 0), end=intervals.end + offset)
    return shifted[shifted.end > 0] if offset < 0 else shifted


def read_tiers_and_links(file: Path) -> tuple[list[AnnotationTier], list[MediaLink]]:
    """Return a file's tiers and its media links."""
    # Their libraries take longer to import than a .phn file takes to read.
    from dpngram.formats.elan import get_annotation_tiers, get_media_links, open_eaf
    from dpngram.formats.textgrids import read_textgrid

    if file.suffix.lower() == ".textgrid":
        return [AnnotationTier(name, spans) for name, spans in read_textgrid(file).items()], []
    eaf = open_eaf(file)
    return get_annotation_tiers(eaf), get_media_links(eaf, file)


def iterate_span_fields(file: Path, recording: str, spans: Tier) -> Iterable[IntervalFields]:
    """Yield the fields of each of `spans` in time order. Raise `DpngramError` if one has no times."""
    for start, end, label in sorted(spans):
        if math.isnan(start + end):
            raise DpngramError(f"{file}: {label!r} has no start and end times: use a time-aligned tier")
        yield f"{label!r} at {start:g} s", recording, str(start), str(end), label
