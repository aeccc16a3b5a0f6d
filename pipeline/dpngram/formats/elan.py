"""Reads ELAN annotation files (.eaf)."""

import math
import os
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote

from pympi.Elan import Eaf, parse_eaf

from dpngram.errors import DpngramError
from dpngram.formats.intervals import Tier
from dpngram.formats.recording_index import MediaLink
from dpngram.formats.tier_selection import AnnotationTier

SCHEMA_LOCATION = "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation"


def open_eaf(path: Path) -> Eaf:
    eaf = Eaf()
    for defaults in (eaf.tiers, eaf.linguistic_types, eaf.constraints, eaf.properties):
        defaults.clear()
    eaf.adocument[SCHEMA_LOCATION] = ""  # a file need not have this attribute, but `parse_eaf` deletes it
    try:
        parse_eaf(str(path), eaf, suppress_version_warning=True)
    except OSError:
        raise
    except KeyError as error:
        raise DpngramError(f"{path} cannot be read as an ELAN file: an element has no {error}") from error
    except Exception as error:  # pympi raises no more specific type
        raise DpngramError(f"{path} cannot be read as an ELAN file: {error}") from error
    return eaf


def get_media_links(eaf: Eaf, file: Path) -> list[MediaLink]:
    """Return the media links of `eaf`, which was read from `file`, master medium first."""
    links = []
    for descriptor in eaf.media_descriptors:
        urls = [url for key in ("MEDIA_URL", "RELATIVE_MEDIA_URL") if (url := descriptor.get(key))]
        # ELAN writes paths unescaped, and other programs percent-encode them.
        url_variants = dict.fromkeys(
            variant for url in urls for variant in (unquote(url, errors="surrogateescape"), url)
        )
        origin = descriptor.get("TIME_ORIGIN") or "0"
        try:
            origin_seconds = int(origin) / 1000
        except ValueError:
            raise DpngramError(f"{file}: TIME_ORIGIN must be whole milliseconds, not {origin!r}") from None
        if url_variants:
            links.append(MediaLink(tuple(resolve_link(url, file) for url in url_variants), origin_seconds))
    return links


def resolve_link(url: str, file: Path) -> PurePath:
    """Return the path that `url` refers to. A relative one starts in the directory of `file`."""
    path = url.replace("\\", "/").removeprefix("file:")
    if path.startswith("/") or ":" in path.partition("/")[0]:  # absolute, a Windows drive or another scheme
        return PurePosixPath(path)
    return Path(os.path.normpath(file.parent.resolve() / path))


def get_annotation_tiers(eaf: Eaf) -> list[AnnotationTier]:
    """Return each tier's annotations, participant and linguistic type."""
    return [
        AnnotationTier(
            name,
            spans,
            eaf.tiers[name][2].get("PARTICIPANT") or "",
            eaf.tiers[name][2].get("LINGUISTIC_TYPE_REF") or "",
            find_root_tier(eaf, name),
        )
        for name, spans in get_spans_by_tier(eaf).items()
    ]


def find_root_tier(eaf: Eaf, name: str) -> str:
    """Return the top-level ancestor of the tier `name`, or "" if it has no parent."""
    ancestors = [name]
    while (parent := eaf.tiers[ancestors[-1]][2].get("PARENT_REF")) in eaf.tiers.keys() - ancestors:
        ancestors.append(parent)
    return ancestors[-1] if ancestors[1:] else ""


def get_spans_by_tier(eaf: Eaf) -> dict[str, Tier]:
    """Return the labelled annotations of each tier. A reference annotation inherits its parent's times.

    Unaligned times are NaN, as are the times of the parts of a symbolic subdivision.
    """
    slot_times = {slot: math.nan if time is None else time / 1000 for slot, time in eaf.timeslots.items()}
    aligned = {
        annotation_id: fields for tier in eaf.tiers.values() for annotation_id, fields in tier[0].items()
    }
    references = {
        annotation_id: fields for tier in eaf.tiers.values() for annotation_id, fields in tier[1].items()
    }
    subdivision_ids = {
        part_id
        for annotation_id, (_, _, previous_id, _) in references.items()
        if previous_id
        for part_id in (annotation_id, previous_id)
    }

    def resolve_span(annotation_id: str, label: str) -> tuple[float, float, str]:
        if annotation_id in subdivision_ids:
            return math.nan, math.nan, label
        if annotation_id in references:
            return resolve_span(references[annotation_id][0], label)
        return slot_times[aligned[annotation_id][0]], slot_times[aligned[annotation_id][1]], label.strip()

    return {
        name: [
            resolve_span(annotation_id, fields[2])
            for annotation_id, fields in aligned_annotations.items()
            if fields[2].strip()
        ]
        + [
            resolve_span(annotation_id, fields[1])
            for annotation_id, fields in reference_annotations.items()
            if fields[1].strip()
        ]
        for name, (aligned_annotations, reference_annotations, *_) in eaf.tiers.items()
    }
