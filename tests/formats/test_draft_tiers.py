from pathlib import Path

import pytest

from dpngram.errors import DpngramError
from dpngram.formats.draft_tiers import compute_checksum, separate_draft_tiers
from dpngram.formats.tier_selection import AnnotationTier

SENTENCES = [(0, 3, "wa la nga"), (4, 6, "bo di")]
WORDS = [(0, 1, "wa"), (1, 2, "la"), (2, 3, "nga"), (4, 5, "bo"), (5, 6, "di")]
CHECKSUMS = [(start, end, compute_checksum(text)) for start, end, text in SENTENCES]


def find_corrections(sentences=SENTENCES, words=WORDS, checksums=CHECKSUMS):
    tiers = {"draft": sentences, "draft words": words, "draft checksum": checksums, "notes": []}
    others, corrections = separate_draft_tiers(
        Path("a.eaf"), [AnnotationTier(*item) for item in tiers.items()]
    )
    assert [tier.name for tier in others] == ["notes"]
    return corrections


@pytest.mark.parametrize(
    "sentences",
    [
        SENTENCES,
        [(0.2, 3.4, "wa  la nga")],
        [(0, 1, "wa"), (1, 3, "la nga")],
        [(0, 1, "wa la nga"), (1, 3, "wa la nga")],
        [(0, 6, "wa la nga bo di")],
    ],
)
def test_moved_split_merged_and_deleted_sentences_are_not_corrections(sentences):
    assert find_corrections(sentences) == []


@pytest.mark.parametrize(
    "sentence", [(0, 3, "wa lá nga"), (0, 3, "wa la"), (0, 3, "wa la nga."), (1, 3, "la ngo"), (7, 8, "bo")]
)
def test_edited_or_new_sentence_is_a_correction(sentence):
    assert find_corrections([sentence, SENTENCES[1]]) == [sentence]


def test_edited_word_corrects_its_sentence_and_a_missing_word_does_not():
    assert find_corrections(words=[*WORDS[:4], (5, 6, "dí")]) == [(4, 6, "bo dí")]
    assert find_corrections(words=WORDS[1:]) == []


def test_draft_without_checksums_is_rejected():
    with pytest.raises(DpngramError, match="without the tier 'draft checksum'"):
        find_corrections(checksums=[])


def test_users_own_tier_named_draft_is_kept():
    tiers = [AnnotationTier("draft", SENTENCES)]
    assert separate_draft_tiers(Path("a.eaf"), tiers) == (tiers, [])
