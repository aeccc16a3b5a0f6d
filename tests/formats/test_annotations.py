"""Tiers of TextGrids and ELAN files."""

import re

import pytest
from pympi.Elan import Eaf

from dpngram.errors import DpngramError
from dpngram.formats.annotations import read_intervals
from dpngram.formats.intervals import Intervals
from dpngram.formats.textgrids import write_textgrid

WORDS = [("story", 0.5, 1.0, 'say "ŋa"'), ("story", 1.5, 2.0, "猫")]


def write_test_textgrid(path, tiers=("phones", "Words")):
    path.parent.mkdir(exist_ok=True)
    write_textgrid(path, dict.fromkeys(tiers, Intervals.from_rows(WORDS)), 2.0)
    return path


def read_rows(*arguments, **options):
    return list(read_intervals(*arguments, **options).rows())


def test_tier_is_selected_only_if_unambiguous(tmp_path):
    assert read_rows(write_test_textgrid(tmp_path / "story.TextGrid", ["any"])) == WORDS
    path = write_test_textgrid(tmp_path / "story.TextGrid")
    assert read_rows(path, likely="word") == WORDS
    for tier in [None, "gloss"]:
        with pytest.raises(DpngramError, match="tiers with labels: 'Words', 'phones'"):
            read_rows(path, tier)


def test_files_in_a_directory_get_distinct_names_and_hidden_ones_are_skipped(tmp_path):
    for name in ["monday/story.TextGrid", "friday/story.TEXTGRID", "friday/song.v2.TextGrid"]:
        write_test_textgrid(tmp_path / name)
    write_test_textgrid(tmp_path / "to do.TextGrid", ["notes"])
    (tmp_path / "._story.TextGrid").write_bytes(b"\0\5\26\7")
    assert set(read_intervals(tmp_path, "words").recording) == {"monday/story", "friday/story", "song.v2"}
    with pytest.raises(DpngramError, match="both annotate story"):
        read_rows(tmp_path, "words", recordings=["story"])


@pytest.fixture
def eaf_path(tmp_path):
    eaf = Eaf()
    eaf.add_linked_file("file:///C:/field/my%20story.wav", time_origin="1000")
    eaf.add_linguistic_type("association", "Symbolic_Association", False)
    eaf.add_linguistic_type("subdivision", "Symbolic_Subdivision", False)
    eaf.add_annotation("default", 500, 1000, "ŋa")
    eaf.add_tier("gloss", "association", "default")
    eaf.add_ref_annotation("gloss", "default", 600, "dog")
    eaf.add_tier("parts", "subdivision", "default")
    eaf.add_ref_annotation("parts", "default", 600, "ŋ")
    eaf.add_ref_annotation("parts", "default", 600, "a", prev=f"a{eaf.maxaid}")
    eaf.to_file(tmp_path / "draft 2.eaf")
    return tmp_path / "draft 2.eaf"


def test_a_gloss_takes_its_parents_times_in_the_linked_recording(eaf_path):
    assert read_rows(eaf_path, "gloss", recordings=["my story"]) == [("my story", 1.5, 2.0, "dog")]


def test_annotations_without_time_alignment_are_rejected(eaf_path):
    with pytest.raises(DpngramError, match="no start and end times"):
        read_rows(eaf_path, "parts")


def test_an_elan_file_needs_no_schema_location(eaf_path):
    text, count = re.subn(
        r' (xmlns:xsi|xsi:noNamespaceSchemaLocation)="[^"]*"', "", eaf_path.read_text("utf-8")
    )
    eaf_path.write_text(text, "utf-8")
    assert count == 2
    assert read_rows(eaf_path, "gloss", recordings=["my story"]) == [("my story", 1.5, 2.0, "dog")]


def test_a_missing_elan_attribute_is_named_in_the_error(eaf_path):
    eaf_path.write_bytes(eaf_path.read_bytes().replace(b"TIER_ID", b"NAME"))
    with pytest.raises(DpngramError, match="an element has no 'TIER_ID'"):
        read_rows(eaf_path)


def test_corrupt_elan_file_is_named_in_the_error(eaf_path):
    eaf_path.write_bytes(eaf_path.read_bytes()[:500])
    with pytest.raises(DpngramError, match=r"draft 2\.eaf cannot be read"):
        read_rows(eaf_path)
