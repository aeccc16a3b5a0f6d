"""Pins each stage's key. A key changes only on purpose: it makes every stored run recompute that stage.

After raising a stage's `REVISION`, or adding or changing a default of its settings, update its expected key.
"""

from dataclasses import replace

import pytest

from dpngram.asr import entries as asr_entries
from dpngram.features import entries as feature_entries
from dpngram.matches import entries as match_entries
from dpngram.recordings import entries as recording_entries
from dpngram.recordings.allowed_spans import AllowedSpans
from dpngram.segments import entries as segment_entries
from dpngram.segments.blocks import Layout
from dpngram.settings import Settings
from dpngram.storage.context import Entries, RunContext
from dpngram.terms import entries as term_entries
from dpngram.terms import spellings
from dpngram.transcription import entries as transcription_entries

INPUTS = Entries(
    catalogue="corpus/catalogue-000001-98206ee370c73794",
    segments="segments/e33dfa1a8db5de9c-5f2ebca750dbda23",
    asr_model="corpus/asr5d1c0b7e9a3f2468",
    blocks="blocks/66b05fc6f13f8a56",
    matches="corpus/matches715833bb2289b35c",
    occurrences="corpus/occurrences0213f1d658838f77",
)
CONTEXT = RunContext("", None, Settings(), INPUTS, band_count=40)

KEY_FUNCTIONS = {
    segment_entries: lambda: segment_entries.compute_stage_key(CONTEXT, None, AllowedSpans.from_rows([])),
    feature_entries: lambda: feature_entries.compute_stage_key(
        CONTEXT, replace(CONTEXT.settings.features, source="mfcc")
    ),
    asr_entries: lambda: asr_entries.get_model_name(CONTEXT),
    spellings: lambda: spellings.name_entries(CONTEXT).entries.occurrences,
    match_entries: lambda: match_entries.name_entries(CONTEXT, Layout.from_rows([])).entries.checkpoints,
    term_entries: lambda: term_entries.name_entries(CONTEXT).entries.occurrences,
    transcription_entries: lambda: transcription_entries.name_entries(CONTEXT).entries.transcriptions,
}
EXPECTED_KEYS = {
    segment_entries: "e33dfa1a8db5de9c",
    feature_entries: "025257dc14065f95",
    asr_entries: "corpus/asr12c8eea4ef98a84c",
    spellings: "corpus/occurrencesc3c633e25c997a76",
    match_entries: "checkpoints/9f756c25991abddd",
    transcription_entries: "transcriptions/f313335bed7939c0",
    term_entries: "corpus/occurrencesfa19d6f6a7091d10",
}


@pytest.mark.parametrize("stage", KEY_FUNCTIONS, ids=lambda stage: stage.__name__)
def test_a_key_is_stable_and_changes_with_the_revision(stage, monkeypatch):
    assert KEY_FUNCTIONS[stage]() == EXPECTED_KEYS[stage]
    monkeypatch.setattr(stage, "REVISION", stage.REVISION + 1)
    assert KEY_FUNCTIONS[stage]() != EXPECTED_KEYS[stage]


def test_the_prefixes_of_packs_and_fingerprints_are_stable():
    assert recording_entries.PACK_PREFIX == "packs/r2-"
    assert recording_entries.FINGERPRINTS_PREFIX == "fingerprints/1c3f268684808346"
