"""The tiers of an exported draft, and the recognition of the sentences that a person has corrected in them.

Each sentence is exported with a checksum of its text. So a file shows by itself which sentences are still a
machine's, whichever draft of whichever run it came from.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

from dpngram.arrays.hashing import compute_digest
from dpngram.errors import DpngramError
from dpngram.formats.intervals import Tier
from dpngram.formats.text import normalize_text
from dpngram.formats.tier_selection import AnnotationTier

DRAFT_TIER, WORDS_TIER = "draft", "draft words"
CONFIDENCE_TIER, CHECKSUM_TIER = "draft confidence", "draft checksum"
# A merged export adds a suffix to names that the file already has.
DRAFT_TIER_NAME = re.compile(r"(draft(?: words| confidence| checksum)?)( \(dpngram(?: \d+)?\))?")


def compute_checksum(text: str) -> str:
    return compute_digest(normalize_text(text))[:8]


def separate_draft_tiers(path: Path, tiers: Sequence[AnnotationTier]) -> tuple[list[AnnotationTier], Tier]:
    """Return the `tiers` that are not part of a draft, and the draft's corrected sentences."""
    drafts: dict[str, dict[str, AnnotationTier]] = {}
    for tier in tiers:
        if match := DRAFT_TIER_NAME.fullmatch(tier.name):
            drafts.setdefault(match[2] or "", {})[match[1]] = tier
    draft_names, corrections = set(), []
    for suffix, draft in drafts.items():
        if len(draft) == 1 and DRAFT_TIER in draft and draft[DRAFT_TIER].linguistic_type != "dpngram":
            continue  # the user's own tier of that name
        draft_names |= {tier.name for tier in draft.values()}
        sentences, words, checksums = (
            draft[name].spans if name in draft else [] for name in (DRAFT_TIER, WORDS_TIER, CHECKSUM_TIER)
        )
        if sentences and not checksums:
            raise DpngramError(
                f"{path}: without the tier {CHECKSUM_TIER + suffix!r}, corrected sentences cannot be told from "
                f"drafted ones. If all are corrected, rename the tier {DRAFT_TIER + suffix!r} to 'text'"
            )
        corrections += find_corrections(sentences, words, checksums)
    return [tier for tier in tiers if tier.name not in draft_names], corrections


def find_corrections(sentences: Tier, words: Tier, checksums: Tier) -> Tier:
    """Return the `sentences` whose text was edited, on their own tier or on that of `words`."""
    corrections, words, checksums = [], sorted(words), sorted(checksums)
    for start, end, text in sentences:
        originals = select_overlapping(checksums, start, end)
        original_checksums = {checksum for _, _, checksum in originals}
        first, last = (originals[0][0], originals[-1][1]) if originals else (0, 0)
        spellings = [word for _, _, word in select_overlapping(words, first, last)]
        word_text = " ".join(spellings)
        if compute_checksum(text) in original_checksums:
            # An export that was clipped to an excerpt lacks some words of a sentence.
            is_whole = len(originals) == 1 and len(spellings) == len(text.split())
            if is_whole and compute_checksum(word_text) not in original_checksums:
                corrections.append((first, last, word_text))
        # Splitting or merging sentences changes their text, but corrects no word.
        elif [(start, end)] == [
            span[:2] for span in originals
        ] or f" {normalize_text(text)} " not in f" {word_text} ":
            corrections.append((start, end, text))
    return corrections


def select_overlapping(spans: Tier, start: float, end: float) -> Tier:
    """Return those of the sorted, disjoint `spans` that overlap the interval from `start` to `end`."""
    return spans[bisect_right(spans, start, key=itemgetter(1)) : bisect_left(spans, end, key=itemgetter(0))]
