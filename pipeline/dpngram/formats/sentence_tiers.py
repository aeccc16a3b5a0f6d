"""Reads sentences from ELAN files and TextGrids: it selects their tiers, and pairs text with translations."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from dpngram.arrays.intervals import compute_iou, compute_overlap
from dpngram.errors import DpngramError
from dpngram.formats.annotations import iterate_span_fields
from dpngram.formats.draft_tiers import DRAFT_TIER, separate_draft_tiers
from dpngram.formats.sentences import SentenceRows, parse_sentences
from dpngram.formats.tier_selection import (
    SPEAKER_CONVENTIONS,
    AnnotationTier,
    get_declared_layer,
    have_different_speakers,
    select_tiers,
)

# The usual tier names of ELAN, Toolbox, FieldWorks, SayMore, aligners and dpngram's own exports.
TEXT_NAME = re.compile(r"\b(tx|txt|text|texte|texto|orth\w*|transcri\w+|utterances?|sentences?)\b")
TRANSLATION_NAME = re.compile(r"\b(ft[a-z]?|translations?|tradu\w+|übersetzung|phrase gls)\b")
OTHER_NAME = re.compile(
    r"\b(ref|id|segnum|title|nt|notes?|comments?|noises?|events?|gest\w*|words?|phones?|phonemes?|syllables?"
    r"|mb|morph\w*|ge|gls|gloss\w*|ps|pos|labels?|terms|units|speakers?|confirmed|draft)\b"
)
MIN_TRANSLATION_OVERLAP = 0.5  # the fraction of a translation's duration that its sentence must cover

TiersByFile = Mapping[Path, Sequence[AnnotationTier]]


def read_tier_sentences(
    path: Path,
    tiers_by_file: TiersByFile,
    tier_name: str | None,
    translation_name: str | None,
    warnings: list[str],
) -> dict[Path, SentenceRows]:
    """Return the sentences of each file at `path`, and append to `warnings` for tiers that are not read.

    A name of None selects tiers by convention, and "" selects none.
    """
    separated = {file: separate_draft_tiers(file, tiers) for file, tiers in tiers_by_file.items()}
    has_drafts = any(len(separated[file][0]) < len(tiers) for file, tiers in tiers_by_file.items())
    available = {file: [tier for tier in tiers if tier.spans] for file, (tiers, _) in separated.items()}
    named_texts = select_named_tiers(path, available, tier_name, "--tier", has_drafts)
    translations = select_named_tiers(path, available, translation_name, "--translations", False)
    sentences = {}
    for file, tiers in available.items():
        translated = translations[file] if translations else []
        texts = named_texts[file] if named_texts else select_text_tiers(file, tiers, translated)
        if not translations:
            translated = select_translation_tiers(
                file, [tier for tier in tiers if tier not in texts], warnings
            )
        if tiers and not (texts or translated or named_texts or has_drafts):
            warnings.append(
                f"{file}: none of {format_names(tiers)} is named like a tier of sentences; select one with --tier"
            )
        corrections = AnnotationTier(DRAFT_TIER, separated[file][1])
        sentences[file] = SentenceRows.concatenate(
            [pair_translations(file, texts, translated), pair_translations(file, [corrections], [])]
        )
    return sentences


def select_named_tiers(
    path: Path, tiers_by_file: TiersByFile, name: str | None, option: str, has_drafts: bool
) -> dict[Path, list[AnnotationTier]] | None:
    """Return each file's tiers for `name`, which may be several names with commas between them."""
    if name is None:
        return None
    all_names = {tier.name for tiers in tiers_by_file.values() for tier in tiers}
    selected: dict[Path, list[AnnotationTier]] = {file: [] for file in tiers_by_file}
    for part in [name] if name in all_names else filter(None, map(str.strip, name.split(","))):
        if part == DRAFT_TIER and has_drafts:  # its corrections are always read
            continue
        try:
            tiers_of_part = select_tiers(path, tiers_by_file, part, "")
        except DpngramError as error:
            raise type(error)(f"{option}: {error}") from None
        for file, tiers in tiers_of_part.items():
            selected[file] += [tier for tier in tiers if tier not in selected[file]]
    return selected


def get_name_words(tier: AnnotationTier) -> str:
    """Return the words of the tier's name that describe its content, in lower case."""
    return " ".join(re.findall(r"[^\W\d_]+", get_declared_layer(tier) or tier.name.casefold()))


def are_speaker_tiers(tiers: Sequence[AnnotationTier]) -> bool:
    return all(have_different_speakers(*pair) for pair in combinations(tiers, 2))


def format_names(tiers: Sequence[AnnotationTier]) -> str:
    return ", ".join(repr(tier.name) for tier in tiers)


def select_text_tiers(
    file: Path, tiers: Sequence[AnnotationTier], translations: Sequence[AnnotationTier]
) -> list[AnnotationTier]:
    """Return the tiers of `file` that hold its transcription: one, or one for each speaker."""
    others = [
        tier
        for tier in tiers
        if tier not in translations and not TRANSLATION_NAME.search(get_name_words(tier))
    ]
    candidates = [tier for tier in others if not OTHER_NAME.search(get_name_words(tier))]
    if not are_speaker_tiers(candidates) or not all(tier.participant for tier in candidates):
        candidates = [tier for tier in candidates if TEXT_NAME.search(get_name_words(tier))] or candidates
    if not are_speaker_tiers(candidates):
        raise DpngramError(
            f"{file}: the tier of sentences is ambiguous among {format_names(candidates)}. Name it with --tier "
            "(a * or commas select several, and '' none), and that of translations with --translations"
        )
    return candidates


def select_translation_tiers(
    file: Path, tiers: Sequence[AnnotationTier], warnings: list[str]
) -> list[AnnotationTier]:
    """Return the tiers of `file` that are named like translations, unless they are in several languages."""
    candidates = [
        tier
        for tier in tiers
        if TRANSLATION_NAME.search(get_name_words(tier)) and not np.isnan(tier.spans[0][0])
    ]
    if are_speaker_tiers(candidates):
        return candidates
    warnings.append(
        f"{file}: no translations are read, since their tier is ambiguous among {format_names(candidates)}; "
        "name it with --translations"
    )
    return []


def get_speaker(tier: AnnotationTier, tier_count: int) -> str:
    """Return the participant of `tier`, or else the speaker in its name, or its name if it is one of several."""
    for convention in SPEAKER_CONVENTIONS:
        if not tier.participant and (match := convention.fullmatch(tier.name)):
            return (tier.name[: match.start(1)] + tier.name[match.end(1) :]).strip(" -@")
    return tier.participant or (tier.name if tier_count > 1 else "")


def parse_tier(file: Path, tier: AnnotationTier, tier_count: int) -> SentenceRows:
    speaker = get_speaker(tier, tier_count)
    return parse_sentences(
        file, ((*fields, "", speaker) for fields in iterate_span_fields(file, file.stem, tier.spans))
    )


def pair_translations(
    file: Path, texts: Sequence[AnnotationTier], translations: Sequence[AnnotationTier]
) -> SentenceRows:
    """Return the sentences of `texts` with their `translations`. One that has no sentence gets its own row."""
    parts = [parse_tier(file, tier, len(texts)) for tier in texts]
    sentences, unpaired = SentenceRows.concatenate(parts), []
    roots = np.repeat([tier.root or tier.name for tier in texts], [len(part) for part in parts])
    for tier in translations:
        rows = parse_tier(file, tier, len(translations))
        # In overlapping speech, times alone may not tell whose sentence is translated.
        masks = roots == tier.root, sentences.speaker == rows.speaker[0], np.ones(len(sentences), bool)
        candidates = np.flatnonzero(next((mask for mask in masks if mask.any()), masks[-1]))
        for _, start, end, translation, _, speaker in rows.rows():
            bounds = sentences.start[candidates], sentences.end[candidates], start, end
            is_covering = compute_overlap(*bounds) > MIN_TRANSLATION_OVERLAP * (end - start)
            if start < end and is_covering.any():
                row = candidates[(compute_iou(*bounds) * is_covering).argmax()]
                sentences.translation[row] = f"{sentences.translation[row]} {translation}".strip()
            else:
                unpaired.append((file.stem, start, end, "", translation, speaker))
    return SentenceRows.concatenate([sentences, SentenceRows.from_rows(unpaired)])
