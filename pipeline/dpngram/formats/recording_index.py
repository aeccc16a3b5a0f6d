"""Matches an annotation file to its recording and time offset."""

import math
import mimetypes
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePath, PurePosixPath
from typing import NamedTuple, Self
from unicodedata import normalize

from dpngram.errors import DpngramError

OFFSET_TOLERANCE = 0.1  # seconds; covers the padding that lossy encoders add


class MediaFile(NamedTuple):
    """An audio or video file, and the recording that contains its audio."""

    recording: str
    path: str = ""  # empty if only the recording's name is known
    is_copy: bool = False
    offset: float = 0.0  # the time in the recording at which this file starts, in seconds; NaN if unknown
    duration: float = math.inf  # seconds; only set for a copy


class MediaLink(NamedTuple):
    """An annotation file's reference to a media file."""

    paths: tuple[PurePath, ...]  # alternative locations of that file
    origin: float = 0.0  # the time in the media file that is time 0 of the annotations, in seconds


class MatchScore(NamedTuple):
    """The evidence that a link refers to a media file, in order of precedence."""

    same_suffix: bool
    same_spelling: bool
    annotation_has_same_stem: bool
    link_directory_depth: int  # trailing directories that the link shares with the media file
    annotation_directory_depth: int  # the same for the annotation file's own path
    same_media_type: bool
    is_recording_name: bool
    shared_directory_count: int
    link_priority: int  # ELAN lists the master medium first


class MediaMatch(NamedTuple):
    media: MediaFile
    origin: float
    score: MatchScore

    @property
    def offset(self) -> float:
        """The seconds to add to an annotation's time to get the time in the recording."""
        return self.origin + self.media.offset


class RecordingIndex:
    """Media files, indexed by file name and by recording name."""

    def __init__(self, media_files: Iterable[MediaFile] = ()) -> None:
        self.media_files = list(media_files)

    @cached_property
    def _by_key(self) -> dict[tuple[str, ...], list[MediaFile]]:
        """Media files by name and trailing directories, so that many files of one stem are not all scored."""
        by_key = defaultdict(list)
        for media in self.media_files:
            locations, aliases = get_locations(media), get_aliases(media)
            for key in {key for path in locations for name in aliases for key in get_keys(path, name)}:
                by_key[key].append(media)
        return dict(by_key)

    @classmethod
    def from_names(cls, names: Iterable[str]) -> Self:
        return cls(MediaFile(normalize("NFC", name)) for name in names)

    def match_file(self, file: Path, links: Sequence[MediaLink] = ()) -> MediaMatch | None:
        """Return the media file that `file` annotates, or None. Raise DpngramError if that is ambiguous.

        `links` take precedence, since they are what ELAN plays. The name of `file` is the fallback.
        """
        annotation = normalize_path(file.parent.resolve() / file.name)
        if matches := list(self._match_links(annotation, links)):
            return select_match(file, matches)
        matches = list(self._match_path(annotation, annotation.with_suffix(""), MediaLink(()), None))
        if not matches:
            return None
        match = select_match(file, matches)
        return match._replace(origin=get_default_origin(links, match.media.path))

    def match_files(
        self, links_by_file: Mapping[Path, Sequence[MediaLink]], *, allow_overlap: bool
    ) -> dict[Path, MediaMatch | None]:
        """Return the result of `match_file` for each file, with at most one file for each media file.

        Unless `allow_overlap`, omit a copy's file if another file annotates that part of the recording.
        """
        matches = {file: self.match_file(file, links) for file, links in links_by_file.items()}
        ranked = [(file, match) for file, match in matches.items() if match]
        ranked.sort(key=lambda item: (item[1].media.is_copy, -item[1].score.link_directory_depth))
        accepted: dict[str, list[tuple[Path, MediaMatch]]] = defaultdict(list)
        for file, match in ranked:
            for other_file, other in accepted[match.media.recording]:
                if other.media == match.media:
                    if other.score.link_directory_depth == match.score.link_directory_depth:
                        raise DpngramError(
                            f"{other_file} and {file} both annotate {match.media.recording}: keep one of them"
                        )
                    matches[file] = None  # it annotates a file of the same name in another directory
                    break
                if not allow_overlap and have_overlap(match.media, other.media):
                    del matches[file]
                    break
            else:
                check_offset(file, match.media)
                accepted[match.media.recording].append((file, match))
        return matches

    def find_copy(self, name: str) -> MediaFile | None:
        """Return the copy whose path ends in `name`, with or without its suffix, if it is unambiguous."""
        copies = [
            media
            for media in self._by_key.get((fold_name(PurePosixPath(name).name),), ())
            if media.is_copy and is_path_name(name, normalize_path(media.path))
        ]
        return copies[0] if copies and all(are_aligned(copies[0], copy) for copy in copies) else None

    def match_name(self, name: str) -> MediaFile | None:
        """Return the recording called `name`, or else the one whose path ends in it, or that has it in another case."""
        name = normalize("NFC", name)
        candidates = self._by_key.get((fold_name(PurePosixPath(name).name),), [])
        matches = [media for media in candidates if media.recording == name and not media.is_copy] or [
            media for media in candidates if is_path_name(name, normalize_path(media.path))
        ]
        folded_name = name.casefold()
        matches = matches or [
            media for media in candidates if media.recording.casefold() == folded_name and not media.is_copy
        ]
        matches.sort(key=lambda media: media.is_copy)
        return matches[0] if matches and all(are_aligned(matches[0], media) for media in matches) else None

    def _find_closest(self, path: PurePath, name: str) -> list[MediaFile]:
        """Return the media files called `name` that share the most trailing directories with `path`."""
        return next((self._by_key[key] for key in reversed(get_keys(path, name)) if key in self._by_key), [])

    def _match_links(self, annotation: PurePath, links: Sequence[MediaLink]) -> Iterator[MediaMatch]:
        for link_index, link in enumerate(links):
            for path in link.paths:
                yield from self._match_path(annotation, normalize_path(path), link, link_index)

    def _match_path(
        self, annotation: PurePath, path: PurePath, link: MediaLink, link_index: int | None
    ) -> Iterator[MediaMatch]:
        """Yield the candidates for `path`: a link or, if `link_index` is None, a path with no suffix."""
        is_link = link_index is not None
        names = [path.name, path.stem] if is_link else [path.name]
        candidates = (media for name in names for media in self._find_closest(path, name))
        for media in dict.fromkeys(candidates):
            media_path, recording = normalize_path(media.path), PurePosixPath(media.recording)
            has_name = not media.is_copy and any(
                is_path_name(media.recording, path.parent / name, with_stem=False) for name in names
            )
            locations = get_locations(media)
            file_name = media_path.name or recording.name
            score = MatchScore(
                same_suffix=is_link and fold_name(path.name) == fold_name(file_name),
                same_spelling=not get_aliases(media).isdisjoint(names),
                annotation_has_same_stem=is_link and path.stem == annotation.stem,
                link_directory_depth=max(
                    count_trailing_directories(path, location) for location in locations
                ),
                annotation_directory_depth=max(
                    count_trailing_directories(annotation, location) for location in locations
                ),
                same_media_type=is_link and is_video(path.name) == is_video(file_name),
                is_recording_name=has_name,
                shared_directory_count=max(
                    len(set(path.parent.parts) & set(location.parent.parts)) for location in locations
                ),
                link_priority=-(link_index or 0),
            )
            yield MediaMatch(media, link.origin, score)


def select_match(file: Path, matches: list[MediaMatch]) -> MediaMatch:
    """Return the match with the highest score, unless another one contradicts it."""
    best = max(matches, key=lambda match: (match.score, not match.media.is_copy))
    depth = max(match.score.link_directory_depth for match in matches if match.media == best.media)
    for other in matches:
        same_link = other.score.link_priority == best.score.link_priority
        is_closer = (
            best.score.same_suffix > other.score.same_suffix and other.score.link_directory_depth > depth
        )
        if (
            same_link
            and (other.score == best.score or is_closer)
            and not are_aligned(best.media, other.media)
        ):
            first, second = (match.media.path or match.media.recording for match in (best, other))
            raise DpngramError(
                f"{file} could annotate {first} or {second}: link it to one of them in ELAN, or name it "
                f"after the recording, such as {best.media.recording + file.suffix!r}"
            )
    # If the original is linked too, its time origin is more precise than the detected offset of a copy.
    originals = (
        other
        for other in matches
        if other.media.recording == best.media.recording
        and not other.media.is_copy
        and other.score.same_suffix
        and other.score.link_priority != best.score.link_priority
    )
    return next(originals, best) if best.media.is_copy else best


def check_offset(source: Path | str, media: MediaFile) -> None:
    """Raise DpngramError if times in `media`, which `source` annotates, cannot be mapped to its recording."""
    if math.isnan(media.offset):
        raise DpngramError(
            f"{source} annotates {media.path}, which the run left out as a copy of {media.recording!r} with no "
            "known time offset. If the copy is not edited, run `dpngram discover` again; otherwise annotate "
            "the original"
        )


def get_default_origin(links: Sequence[MediaLink], media_path: str = "") -> float:
    """Return the origin of the first link of the same type as `media_path` (audio or video), or of any."""
    same_type = [link for link in links if is_video(link.paths[0].name) == is_video(media_path)]
    return next((link.origin for link in [*same_type, *links]), 0.0)


def get_aliases(media: MediaFile) -> set[str]:
    """Return the file names by which an annotation file may refer to `media`."""
    path = normalize_path(media.path)
    return {path.name, path.stem, "" if media.is_copy else PurePosixPath(media.recording).name} - {""}


def get_locations(media: MediaFile) -> list[PurePath]:
    """Return the path of `media` and, for an original, its recording's name, which may include directories."""
    path = normalize_path(media.path)
    return [path] if media.is_copy else [path, PurePosixPath(media.recording)]


def get_keys(path: PurePath, name: str) -> list[tuple[str, ...]]:
    """Return index keys for `name` with 0, 1, 2 and more of the trailing directories of `path`."""
    parts = (fold_name(name), *map(str.casefold, reversed(path.parent.parts)))
    return [parts[:length] for length in range(1, len(parts) + 1)]


def normalize_path(path: PurePath | str) -> PurePosixPath:
    return PurePosixPath(normalize("NFC", str(path).replace(os.sep, "/")))


def fold_name(name: str) -> str:
    """Return a key that ignores case, and Praat's replacement of spaces and periods by underscores."""
    return re.sub(r"[\s.]", "_", name.casefold())


def is_path_name(name: str, path: PurePath, with_stem: bool = True) -> bool:
    """Return whether `path` ends in the components of `name`; `with_stem` makes its suffix optional."""
    paths = [path, path.parent / path.stem] if with_stem else [path]
    return any(f"/{location.as_posix()}".endswith(f"/{name}") for location in paths)


def count_trailing_directories(first: PurePath, second: PurePath) -> int:
    count = 0
    for first_part, second_part in zip(
        reversed(first.parent.parts), reversed(second.parent.parts), strict=False
    ):
        if first_part.casefold() != second_part.casefold():
            break
        count += 1
    return count


def is_video(file_name: str) -> bool:
    return (mimetypes.guess_type(file_name)[0] or "").startswith("video/")


def are_aligned(first: MediaFile, second: MediaFile) -> bool:
    is_same_time = first == second or abs(first.offset - second.offset) <= OFFSET_TOLERANCE
    return first.recording == second.recording and is_same_time


def have_overlap(first: MediaFile, second: MediaFile) -> bool:
    if math.isnan(first.offset + second.offset):
        return True
    end = min(first.offset + first.duration, second.offset + second.duration)
    return end - max(first.offset, second.offset) > OFFSET_TOLERANCE
