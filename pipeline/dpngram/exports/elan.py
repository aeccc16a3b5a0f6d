"""Builds ELAN files: new ones, and copies of the user's files with the run's tiers added."""

import math
import mimetypes
import os
from collections.abc import Collection
from itertools import count
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from pympi.Elan import Eaf, to_adocument

from dpngram.errors import DpngramError
from dpngram.exports.tiers import LABELS_TIER, Tiers
from dpngram.formats.annotations import list_annotation_files
from dpngram.formats.elan import get_media_links, open_eaf
from dpngram.formats.recording_index import MediaMatch, RecordingIndex
from dpngram.formats.text import INVALID_XML_CHARACTERS
from dpngram.storage.paths import AnyPath, is_url, resolve_path

TIER_TYPE = "dpngram"

OriginalFile = tuple[Path, MediaMatch]  # the user's file, and the media file that it annotates


def find_originals(location: AnyPath, index: RecordingIndex) -> dict[str, OriginalFile]:
    """Return the user's ELAN file for each recording of `index` that has one."""
    path = Path(resolve_path(location))
    links = {file: get_media_links(open_eaf(file), file) for file in list_annotation_files(path, [".eaf"])}
    originals: dict[str, OriginalFile] = {}
    for file, match in index.match_files(links, allow_overlap=False).items():
        if match is None:
            continue
        if (name := match.media.recording) in originals:
            raise DpngramError(
                f"{originals[name][0]} and {file} both annotate {name}: merge with one of them"
            )
        originals[name] = file, match
    if not originals:
        raise DpngramError(f"{path}: no ELAN file is named after a recording of the run, or links to one")
    return originals


def build_document(
    tiers: Tiers, audio_path: str, directory: Path, original: OriginalFile | None
) -> ElementTree.ElementTree:
    """Return the ELAN document to save in `directory`: a new one, or a copy of `original` with `tiers`."""
    eaf = Eaf(author="dpngram")
    eaf.remove_tier("default")
    eaf.linguistic_types.clear()
    eaf.add_linguistic_type(TIER_TYPE)
    add_media_link(
        eaf, original[1].media.path if original and original[1].media.is_copy else audio_path, directory
    )
    if original is None:
        add_tiers(eaf, tiers, 0)
        return ElementTree.ElementTree(to_adocument(eaf))
    file, match = original
    user_eaf = open_eaf(file)
    eaf.maxts, eaf.maxaid = user_eaf.maxts, max(user_eaf.maxaid, get_last_annotation_id(user_eaf))
    add_tiers(
        eaf, rename_tiers(tiers, user_eaf.tiers), match.offset, match.media.offset + match.media.duration
    )
    # Saving the user's file with pympi would drop what it does not model, such as vocabulary links.
    root = ElementTree.parse(file).getroot()
    rebase_relative_links(root, file.parent, directory)
    merge_tiers(to_adocument(eaf), root, eaf.maxaid)
    return ElementTree.ElementTree(root)


def add_tiers(eaf: Eaf, tiers: Tiers, origin: float, end_time: float = math.inf) -> None:
    """Add the parts of `tiers` between `origin` and `end_time`, in seconds, with `origin` as time 0."""
    for name, intervals in tiers.items():
        eaf.add_tier(name, TIER_TYPE)
        for _, start, end, label in intervals.rows():
            start_ms, end_ms = (
                max(0, round((seconds - origin) * 1000)) for seconds in (start, min(end, end_time))
            )
            if start_ms < end_ms:
                eaf.add_annotation(name, start_ms, end_ms, INVALID_XML_CHARACTERS.sub(" ", label))
    eaf.properties = [("lastUsedAnnotationId", eaf.maxaid)]


def add_media_link(eaf: Eaf, audio_path: str, directory: Path) -> None:
    """Link `audio_path` by an absolute URL, for an export moved alone, and a relative one, for both moved."""
    mime_type = (
        "audio/x-wav"
        if audio_path.lower().endswith(".wav")
        else mimetypes.guess_type(audio_path)[0] or "audio/*"
    )
    if is_url(audio_path):
        eaf.add_linked_file(audio_path, mimetype=mime_type)
    else:
        url = f"file:///{format_link_path(Path(audio_path)).lstrip('/')}"
        eaf.add_linked_file(url, build_relative_url(Path(audio_path), directory), mime_type)


def format_link_path(path: Path) -> str:
    """Return `path` unescaped, as ELAN writes it. Only characters that are invalid in XML are percent-encoded."""
    return INVALID_XML_CHARACTERS.sub(lambda match: quote(os.fsencode(match[0])), path.as_posix())


def build_relative_url(target: Path, directory: Path) -> str | None:
    """Return the URL of `target` relative to `directory`, or None if they are on different drives."""
    if target.absolute().drive != directory.absolute().drive:
        return None
    path = format_link_path(Path(os.path.relpath(target, directory)))
    return path if path.startswith("../") else f"./{path}"


def get_last_annotation_id(eaf: Eaf) -> int:
    """Return the highest annotation id ever used, since ELAN does not reuse the ids of deleted annotations."""
    last_id = str(dict(eaf.properties).get("lastUsedAnnotationId"))
    return int(last_id) if last_id.isdecimal() else 0


def rename_tiers(tiers: Tiers, existing_names: Collection[str]) -> Tiers:
    """Return `tiers` with names that are not in `existing_names`. An existing labels tier is not added again."""
    tiers = {
        name: tier for name, tier in tiers.items() if not (name == LABELS_TIER and name in existing_names)
    }
    suffixes = (
        "" if attempt == 0 else " (dpngram)" if attempt == 1 else f" (dpngram {attempt})"
        for attempt in count()
    )
    suffix = next(suffix for suffix in suffixes if not any(name + suffix in existing_names for name in tiers))
    return {name if name == LABELS_TIER else name + suffix: tier for name, tier in tiers.items()}


def rebase_relative_links(root: ElementTree.Element, old_directory: Path, new_directory: Path) -> None:
    """Rewrite the links that are relative to `old_directory` so that they are relative to `new_directory`."""
    for descriptor in root.iterfind("HEADER/*"):
        for key in ("RELATIVE_MEDIA_URL", "RELATIVE_LINK_URL"):
            if (url := descriptor.get(key)) and (
                new_url := build_relative_url(old_directory / url.removeprefix("file:"), new_directory)
            ):
                descriptor.set(key, new_url)


def merge_tiers(source: ElementTree.Element, target: ElementTree.Element, last_id: int) -> None:
    """Add the tiers of `source` to `target`, with each element at the position that ELAN's schema requires."""
    header, time_order = target.findall("HEADER")[0], target.findall("TIME_ORDER")[0]
    if header.find("MEDIA_DESCRIPTOR") is None:
        header[:0] = source.findall("HEADER/MEDIA_DESCRIPTOR")
    for id_property in header.iterfind("PROPERTY[@NAME='lastUsedAnnotationId']"):
        id_property.text = str(last_id)
    time_order.extend(source.findall("TIME_ORDER/TIME_SLOT"))
    has_type = target.find(f"LINGUISTIC_TYPE[@LINGUISTIC_TYPE_ID='{TIER_TYPE}']") is not None
    index = list(target).index([time_order, *target.findall("TIER")][-1]) + 1
    target[index:index] = source.findall("TIER") + ([] if has_type else source.findall("LINGUISTIC_TYPE"))
