import gzip
import json
import re

import pytest
from pympi.Elan import Eaf

from dpngram.asr.transcript_files import TranscriptSource, assign_recordings, read_transcripts
from dpngram.errors import DpngramError
from dpngram.formats.intervals import Intervals
from dpngram.formats.recording_index import MediaFile, RecordingIndex
from dpngram.formats.sentences import SentenceRows
from dpngram.formats.textgrids import write_textgrid
from support.elan_files import write_eaf

DURATIONS = {"story": 10.0, "north/talk": 20.0, "south/talk": 20.0}
INDEX = RecordingIndex(
    [
        *(MediaFile(name, f"/audio/{name}.wav") for name in DURATIONS),
        MediaFile("story", "/audio/excerpt.mp3", is_copy=True, offset=4.0, duration=3.0),
    ]
)


def read_rows(path, tier=None, translations=None, warnings=None):
    warnings = [] if warnings is None else warnings
    transcripts = read_transcripts(TranscriptSource(str(path), tier, translations), INDEX, warnings)
    by_file = assign_recordings(str(path), transcripts, INDEX, DURATIONS, warnings)
    return sorted(SentenceRows.concatenate(by_file.values()).rows())


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def write_dialogue(path, names=("ref@{}", "tx@{}", "ft@{}")):
    """Write two speakers' Toolbox-style tiers. The speakers talk at the same time."""
    eaf = Eaf()
    eaf.add_linguistic_type("association", "Symbolic_Association", timealignable=False)
    for speaker, text in {"A": "Ikóó wó", "B": "ee"}.items():
        reference, *children = (name.format(speaker) for name in names)
        eaf.add_tier(reference, part=speaker)
        eaf.add_annotation(reference, 1000, 3000, f"{speaker}.001")
        for child, value in zip(children, (text, f"{speaker} said", "a dit"), strict=False):
            eaf.add_tier(child, "association", reference, part=speaker)
            eaf.add_ref_annotation(child, reference, 2000, value)
    eaf.to_file(path)
    return path


DIALOGUE = [("story", 1, 3, "Ikóó wó", "A said", "A"), ("story", 1, 3, "ee", "B said", "B")]


@pytest.mark.parametrize(
    "names",
    [
        ("ref@{}", "tx@{}", "ft@{}"),
        ("{}_phrase-segnum-en", "{}_phrase-txt-mdw", "{}_phrase-gls-en"),
        ("{} id", "{} Transcription", "{} Free Translation"),
    ],
)
def test_conventional_tiers_need_no_option(tmp_path, names):
    assert read_rows(write_dialogue(tmp_path / "story.eaf", names)) == DIALOGUE


@pytest.mark.parametrize(("tier", "translations"), [("mdw", "fra"), ("mdw@A, mdw@B", "fra*"), (None, "fra")])
def test_options_name_each_speakers_tiers(tmp_path, tier, translations):
    path = write_dialogue(tmp_path / "story.eaf", ("ref@{}", "mdw@{}", "fra@{}"))
    assert read_rows(path, tier, translations) == DIALOGUE


def test_ambiguous_or_missing_tiers_are_named(tmp_path):
    path = write_dialogue(tmp_path / "story.eaf", ("ref@{}", "mdw@{}", "fra@{}"))
    with pytest.raises(DpngramError, match=r"ambiguous among 'mdw@A', 'fra@A'.*--tier"):
        read_rows(path)
    with pytest.raises(DpngramError, match=r"--translations: .*no labels on tier 'eng'.*'fra@A'"):
        read_rows(path, "mdw", "eng")


def test_translations_in_two_languages_need_the_option(tmp_path):
    path, warnings = write_dialogue(tmp_path / "story.eaf", ("ref@{}", "tx@{}", "fte@{}", "ftf@{}")), []
    assert [row[4] for row in read_rows(path, warnings=warnings)] == ["", ""]
    assert "--translations" in warnings[0]


def test_translations_alone(tmp_path):
    expected = [("story", 1, 3, "", "A said", "A"), ("story", 1, 3, "", "B said", "B")]
    assert read_rows(write_dialogue(tmp_path / "story.eaf"), "") == expected
    assert read_rows(
        write_eaf(tmp_path / "a/story.eaf", {}, {"English": [(1, 2, "go")]}), None, "English"
    ) == [("story", 1, 2, "", "go", "")]
    path = write_text(tmp_path / "all.csv", "recording,start,end,translation\nstory,1,2,go\n")
    assert read_rows(path) == [("story", 1, 2, "", "go", "")]


def test_tiers_named_after_speakers_and_time_origins(tmp_path):
    tiers = {"Ana": [(0, 2, "ma")], "Ben": [(1.5, 4, "ta")], "notes": [(0, 4, "rain")]}
    path = write_eaf(tmp_path / "session.eaf", {"file:///old/north/talk.wav": 5}, tiers)
    assert read_rows(path) == [("north/talk", 5, 7, "ma", "", "Ana"), ("north/talk", 6.5, 9, "ta", "", "Ben")]


def test_textgrid_translations_pair_by_time(tmp_path):
    tiers = {
        "mboshi": [(1, 2, "wa"), (3, 4, "nga")],
        "translation": [(1.1, 2.1, "he"), (6, 7, "later")],
        "words": [(1, 2, "wa")],
    }
    intervals = {name: Intervals.from_rows(("", *span) for span in spans) for name, spans in tiers.items()}
    write_textgrid(tmp_path / "story.TextGrid", intervals, 10)
    write_text(tmp_path / "story.txt", "notes on the session")
    assert [row[1:5] for row in read_rows(tmp_path)] == [
        (1, 2, "wa", "he"),
        (3, 4, "nga", ""),
        (6, 7, "", "later"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "recording,start,end,text,translation\nSTORY,1.5,3,Wa ámεi,il a\nstory,4,5,,\n",
        "\ufeffSentences\n\nFile;Begin Time;End Time;Transcription;Translation\nstory.wav;1,5;3;Wa  a\u0301mεi;il a\n",
        "path\tstart\tend\ttext\ttranslation\nC:\\field\\story.wav\t0:01.5\t00:00:03.000\tWa ámεi\til a\n",
    ],
)
def test_csv_variants_agree(tmp_path, text):
    assert read_rows(write_text(tmp_path / "all.csv", text)) == [("story", 1.5, 3, "Wa ámεi", "il a", "")]


def test_csv_columns_by_option_and_whole_recordings(tmp_path):
    path = write_text(tmp_path / "all.csv", "recording,text,IPA,French\nstory,a,b,c\nexcerpt,d,e,f\n")
    assert read_rows(path, "ipa", "French") == [("story", 0, 10, "b", "c", ""), ("story", 4, 7, "e", "f", "")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("recording,start,end,text\nstory,1500,3000,wa", "'wa' at 1500 to 3000 s is past the end of story"),
        ("recording,start,end,text\nstory,9,11,wa", "lasts 10.00 s. Check that times are in seconds"),
        ("recording,start,end,text\nstory,3,,wa", "line 2: start '3' and end ''"),
        ("recording,start,end,text\nstry,1,2,wa", "no recording named 'stry'; is it 'story'?"),
        ("recording,start,end,text\ntalk,1,2,wa", "no recording named 'talk'"),
        ("recording,from,to,text\nstory,1,2,wa\nstory,2,3,la", "line 3: 'story' has several sentences"),
        ("recording,start,end,mboshi\nstory,1,2,wa", "has no column 'text'"),
        ("story,1,2,wa", "needs a header row with the columns recording,start,end,text"),
    ],
)
def test_invalid_csv_names_the_cause(tmp_path, text, message):
    with pytest.raises(DpngramError, match=re.escape(message)):
        read_rows(write_text(tmp_path / "all.csv", text))


def test_unknown_recordings_are_skipped_and_ends_are_clipped(tmp_path):
    path, warnings = (
        write_text(tmp_path / "all.csv", "recording,start,end,text\nstory,9,10.2,a\nx/story,1,2,b"),
        [],
    )
    assert read_rows(path, warnings=warnings) == [("story", 9, 10, "a", "", "")]
    assert "1 recording(s) are not used" in warnings[0]


def test_plain_text_beside_recordings(tmp_path):
    write_text(tmp_path / "story.txt", "\ufeffWa ámεi\r\nla ngá\r\n")
    write_text(tmp_path / "north/talk.lab", "0 4000000 wa\n4000000 9000000 la\n")
    write_text(tmp_path / "south/talk.txt", "1.000000\t2.500000\twa la\n")
    (tmp_path / "readme.txt").write_bytes(b"\xe9")
    assert [row[:4] for row in read_rows(tmp_path)] == [
        ("north/talk", 0, 20, "wa la"),
        ("south/talk", 1, 2.5, "wa la"),
        ("story", 0, 10, "Wa ámεi la ngá"),
    ]


@pytest.mark.parametrize("text", ["1.5\t2.5\twa\nla\n", "0.5\t1.0\twa\n1.5;2.5;la\n"])
def test_plain_text_with_times_needs_them_on_each_line(tmp_path, text):
    with pytest.raises(DpngramError, match="line 2: the file has times"):
        read_rows(write_text(tmp_path / "story.txt", text))


def test_kaldi_directory(tmp_path):
    write_text(tmp_path / "text", "u1 wa  la\nu2 <unk>\nu3\n")
    write_text(tmp_path / "segments", "u1 story 1 2\nu2 id7 3 -1\nu3 story 5 6\n")
    write_text(tmp_path / "utt2spk", "u1 A\n")
    write_text(tmp_path / "wav.scp", "id7 /data/south/talk.wav\nstory sox story.flac -t wav - |\n")
    assert read_rows(tmp_path) == [("south/talk", 3, 20, "<unk>", "", ""), ("story", 1, 2, "wa la", "", "A")]
    write_text(tmp_path / "text", "u9 wa\n")
    with pytest.raises(DpngramError, match=r"line 1: .*segments has no utterance 'u9'"):
        read_rows(tmp_path / "text")


def test_lhotse_supervisions_and_cuts(tmp_path):
    supervision = {
        "id": "u",
        "recording_id": "story",
        "start": 1,
        "duration": 2,
        "text": "wa",
        "speaker": "A",
    }
    supervision["custom"] = {"translated_text": {"fr": "il"}}
    (tmp_path / "x_supervisions.jsonl.gz").write_bytes(gzip.compress(json.dumps(supervision).encode()))
    assert read_rows(tmp_path) == [("story", 1, 3, "wa", "il", "A")]
    cut = {"id": "c", "start": 5, "duration": 4, "supervisions": [supervision]}
    assert read_rows(write_text(tmp_path / "cuts.jsonl", json.dumps(cut))) == [
        ("story", 6, 8, "wa", "il", "A")
    ]
