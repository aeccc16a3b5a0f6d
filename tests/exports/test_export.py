import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from praatio import textgrid
from pympi.Elan import Eaf

from dpngram import discover
from dpngram.cli import main
from dpngram.errors import DpngramError
from dpngram.exports import Format, export
from dpngram.exports.elan import build_document, find_originals
from dpngram.formats.csv_files import write_csv
from dpngram.formats.intervals import Intervals
from dpngram.formats.recording_index import MediaFile, RecordingIndex
from dpngram.formats.zerospeech import read_classes
from dpngram.recordings.decoding.audio import read_chunks
from dpngram.recordings.inputs.input_files import list_audio
from dpngram.run import Run
from support.elan_files import write_eaf

LABEL = '=ŋa "猫" <a/b>'
FORMATS = get_args(Format)


@pytest.fixture
def writable_run(run_copy_path):
    """A copy of the finished run, since `export` stores the labels that it is given."""
    return Run.open(run_copy_path)


def read_tiers(path):
    """Return each tier's (start, end, label) in milliseconds, as read by the format's own library."""
    if path.suffix == ".eaf":
        eaf = Eaf(path)
        return {name: eaf.get_annotation_data_for_tier(name) for name in eaf.get_tier_names()}
    tiers = textgrid.openTextgrid(str(path), False, "error").tiers
    return {
        tier.name: [(round(start * 1000), round(end * 1000), label) for start, end, label in tier.entries]
        for tier in tiers
    }


def write_labels_file(directory, terms, labels):
    """Write a labels CSV from `labels`, which maps a row index of `terms` to its label."""
    rows = [(terms.recording[row], terms.start[row], terms.end[row], label) for row, label in labels.items()]
    with (directory / "labels.csv").open("w", encoding="utf-8") as stream:
        write_csv(stream, ["recording", "start", "end", "label"], rows)
    return directory / "labels.csv"


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("format", ["textgrid", "eaf"])
def test_each_recording_gets_all_its_occurrences_with_their_labels(writable_run, tmp_path, format):
    terms = writable_run.terms()
    files = export(
        writable_run, format, tmp_path / "out", labels=write_labels_file(tmp_path, terms, {0: LABEL})
    )
    assert sorted(file.stem for file in files) == sorted(writable_run.recordings.name)
    tiers = [(file.stem, *item) for file in files for item in read_tiers(file).items()]
    written = [(stem, *span) for stem, name, tier in tiers if name.startswith("terms") for span in tier]
    expected = [
        (name, round(start * 1000), round(end * 1000), str(term) if term else LABEL)
        for term, name, start, end, *_ in terms.rows()
    ]
    assert sorted(written) == sorted(expected)


@pytest.mark.parametrize("format", ["textgrid", "eaf"])
def test_words_and_units_are_tiers_with_no_overlap_and_no_time_past_the_end(
    finished_run, run_copy_path, tmp_path, format
):
    name, seconds = finished_run.recordings.name[0], finished_run.recordings.seconds[0]
    (run_copy_path / "words.wrd").write_text(f"{name} 0 2 a\n{name} 1 3 b\n{name} 2 4 c\n")
    (run_copy_path / "units.phn").write_text(f"{name} 1 999 7\n{name} 999 1000 8\n")
    tiers = read_tiers(export(run_copy_path, format, tmp_path / "out")[0])
    assert (tiers["words"], tiers["words 2"]) == ([(0, 2000, "a"), (2000, 4000, "c")], [(1000, 3000, "b")])
    assert tiers["units"] == [(1000, int(seconds * 1000), "7")]


@pytest.mark.skipif(not shutil.which("praat"), reason="needs Praat")
def test_praat_edited_textgrid_is_read_as_labels(writable_run, tmp_path):
    terms = writable_run.terms()
    export(writable_run, "textgrid", tmp_path / "out", labels=write_labels_file(tmp_path, terms, {0: LABEL}))
    file = f"out/{terms.recording[0]}.TextGrid"
    script = f'''Read from file: "{file}"
        Insert boundary: 1, {terms.start[0]}
        Insert boundary: 1, {terms.end[0]}
        Set interval text: 1, 2, "ɓé"
        Save as text file: "{file}"
    '''
    (tmp_path / "label.praat").write_text(script, "utf-8")
    subprocess.run(
        ["praat", "--run", "--no-pref-files", "--no-plugins", tmp_path / "label.praat"], check=True
    )
    assert LABEL in [label for tier in read_tiers(tmp_path / file).values() for *_, label in tier]
    labelled = writable_run.terms(tmp_path / "out")
    assert set(labelled.label[labelled.term == 0]) == {"ɓé"}


def test_unedited_export_is_rejected_as_labels(finished_run, tmp_path):
    export(finished_run, "eaf", tmp_path)
    with pytest.raises(DpngramError, match="no labels on tier 'labels'"):
        finished_run.terms(tmp_path)


def test_merge_preserves_the_users_elan_file_and_adds_tiers(finished_run, tmp_path):
    name = finished_run.recordings.name[0]
    eaf = Eaf()
    eaf.add_linked_file(f"file:///C:/field/{name}.wav", f"./{name}.wav", time_origin="100")
    eaf.add_tier("terms")
    eaf.add_annotation("terms", 500, 900, "mine")
    (tmp_path / "own").mkdir()
    eaf.to_file(user_file := tmp_path / "own" / "draft.eaf")
    original_content = user_file.read_text().replace(
        "<ALIGNABLE_ANNOTATION ", '<ALIGNABLE_ANNOTATION CVE_REF="c1" '
    )
    user_file.write_text(original_content)

    copy = export(finished_run, "eaf", tmp_path / "out", merge=user_file.parent)[0]
    unmerged = read_tiers(export(finished_run, "eaf", tmp_path / "plain")[0])["terms"]
    assert user_file.read_text() == original_content
    assert read_tiers(copy)["terms"] == [(500, 900, "mine")]
    assert read_tiers(copy)["terms (dpngram)"] == [
        (max(0, start - 100), end - 100, label) for start, end, label in unmerged
    ]
    root = ElementTree.parse(copy).getroot()
    assert root.find(".//*[@CVE_REF='c1']") is not None
    assert root.find("HEADER/MEDIA_DESCRIPTOR").get("RELATIVE_MEDIA_URL") == f"../own/{name}.wav"
    ids = [
        element.get(key)
        for key in ("ANNOTATION_ID", "TIME_SLOT_ID")
        for element in root.iterfind(f".//*[@{key}]")
    ]
    assert len(ids) == len(set(ids))


def test_merged_tiers_use_the_origin_of_the_recordings_own_link(finished_run, tmp_path):
    name = finished_run.recordings.name[0]
    write_eaf(tmp_path / "notes.eaf", {f"{name}.opus": 0.1, f"{name}.mp4": 3})
    merged = read_tiers(export(finished_run, "eaf", tmp_path / "out", merge=tmp_path / "notes.eaf")[0])[
        "terms"
    ]
    unmerged = read_tiers(export(finished_run, "eaf", tmp_path / "plain")[0])["terms"]
    assert merged == [(max(0, start - 100), end - 100, label) for start, end, label in unmerged]


def test_tiers_merged_into_an_excerpts_file_are_limited_to_the_excerpt(tmp_path):
    file = write_eaf(tmp_path / "notes.eaf", {"clip.wav": 1})
    index = RecordingIndex(
        [MediaFile("story", "/a/story.wav"), MediaFile("story", "/a/clip.wav", True, 30, 10)]
    )
    terms = Intervals.from_rows([("story", start, start + 1, "7") for start in (5, 33, 39.5, 50)])
    merged = build_document({"terms": terms}, "/a/story.wav", tmp_path, find_originals(file, index)["story"])
    merged.write(tmp_path / "merged.eaf", "UTF-8")
    assert read_tiers(tmp_path / "merged.eaf")["terms"] == [(2000, 3000, "7"), (8500, 9000, "7")]


def test_labels_without_a_labels_tier_are_reported(writable_run, tmp_path, caplog):
    name = writable_run.recordings.name[0]
    file = write_eaf(tmp_path / f"{name}.eaf", {}, {"sentences": [(0, 20, "a whole story")]})
    caplog.set_level("WARNING", "dpngram")
    export(writable_run, "textgrid", tmp_path / "out", labels=file)
    assert "no file has a tier with 'label' in its name; reading 'sentences' instead" in caplog.text
    with pytest.raises(DpngramError, match="no labels on tier 'gloss'; tiers with labels: 'sentences'"):
        export(writable_run, "textgrid", tmp_path / "out", labels=file, tier="gloss")


def test_the_word_list_has_a_row_and_a_clip_for_each_term(writable_run, tmp_path):
    terms = writable_run.terms()
    export(
        writable_run,
        "wordlist",
        tmp_path / "words.csv",
        labels=write_labels_file(tmp_path, terms, {0: LABEL}),
    )
    text = (tmp_path / "words.csv").read_text("utf-8")
    rows = list(csv.DictReader(text[1:].splitlines()))
    assert text[0] == "\ufeff"
    assert [(int(row["term"]), int(row["count"])) for row in rows] == list(enumerate(np.bincount(terms.term)))
    assert (rows[0]["label"], float(rows[0]["start"])) == (f"'{LABEL}", terms.start[0])
    for row in rows:
        seconds = soundfile.info(tmp_path / row["clip"]).duration
        assert seconds == pytest.approx(float(row["end"]) - float(row["start"]), abs=0.001)


def test_pairs_are_classes_of_two(finished_run, tmp_path):
    pairs, classes = (
        finished_run.pairs(),
        read_classes(*export(finished_run, "pairs", tmp_path / "pairs.class")),
    )
    assert classes.label.tolist() == [str(number // 2) for number in range(2 * len(pairs))]
    assert classes.start[::2].tolist() == pairs.a_start.tolist()
    assert classes.end[1::2].tolist() == pairs.b_end.tolist()


def test_clips_match_the_audio_and_apply_the_labels(writable_run, sample_directory, tmp_path):
    terms, output_directory = writable_run.terms(), tmp_path / "clips"
    files = export(writable_run, "clips", output_directory)
    samples = np.concatenate(list(read_chunks(str(sample_directory / f"{terms.recording[0]}.opus"))))
    expected = samples[round(terms.start[0] * 16000) : round(terms.end[0] * 16000)]
    assert np.corrcoef(soundfile.read(files[0])[0], expected)[0, 1] > 0.99
    assert len(set(files)) == len(terms)

    files[2].write_bytes(b"edited")
    second_files = export(
        writable_run,
        "clips",
        output_directory,
        labels=write_labels_file(tmp_path, terms, {0: "[strike]", 1: "../dog"}),
    )
    assert set(output_directory.rglob("*.wav")) == {*second_files, files[2]}
    assert (len(second_files), second_files[0].parent) == (len(terms) - 1, output_directory / "0000-.._dog")
    shutil.copy(sample_directory / "market.opus", tmp_path)
    assert [Path(path).name for path in list_audio([str(tmp_path)], "").files.path] == ["market.opus"]


@pytest.mark.parametrize("format", FORMATS)
def test_only_unmodified_outputs_are_replaced(finished_run, tmp_path, format):
    files = export(finished_run, format, tmp_path / "out")
    assert export(finished_run, format, tmp_path / "out") == files
    files[-1].write_text("user edits")
    original_content = read_all_files(tmp_path)
    with pytest.raises(DpngramError, match="changed since it was written"):
        export(finished_run, format, tmp_path / "out")
    assert read_all_files(tmp_path) == original_content
    for ledger in tmp_path.rglob(".dpngram-exports"):
        ledger.unlink()
    with pytest.raises(DpngramError, match="not written by dpngram"):
        export(finished_run, format, tmp_path / "out")


def test_links_survive_special_characters_and_a_moved_directory(
    cluster_options, sample_directory, tmp_path, caplog
):
    for day, source in [("día 1", "market"), ("día 2", "school")]:
        (tmp_path / "trip" / day).mkdir(parents=True)
        shutil.copy(sample_directory / f"{source}.opus", tmp_path / "trip" / day / "my.story.opus")
    run = discover(tmp_path / "trip", tmp_path / "run", **cluster_options)
    export(run, "eaf", tmp_path / "trip" / "elan")
    classes = read_classes(*export(run, "pairs", tmp_path))
    assert set(classes.recording) == {"día 1/my.story", "día 2/my.story"}
    moved = (tmp_path / "trip").rename(tmp_path / "moved")
    file = moved / "elan" / "día 2" / "my.story.eaf"
    link = Eaf(file).media_descriptors[0]["RELATIVE_MEDIA_URL"]
    assert (file.parent / link).samefile(moved / "día 2" / "my.story.opus")
    with pytest.raises(DpngramError, match="has moved or changed"):
        export(run, "clips", tmp_path / "clips")
    with caplog.at_level("WARNING", "dpngram"):
        export(run, "eaf", tmp_path / "unlinked")
    assert "has moved or changed" in caplog.text

    (project := tmp_path / "laptop").mkdir()
    moved.rename(project / "trip")
    moved_run = (tmp_path / "run").rename(project / "run")
    assert export(moved_run, "clips", project / "clips")
    file = export(moved_run, "eaf", project / "elan")[0]
    link = Eaf(file).media_descriptors[0]["RELATIVE_MEDIA_URL"]
    assert (file.parent / link).samefile(project / "trip" / file.parent.name / "my.story.opus")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_file_name_that_is_invalid_in_xml_gives_a_valid_elan_file(tmp_path):
    audio = str(tmp_path / os.fsdecode(b"caf\xe9\x07 1.wav"))
    build_document({}, audio, tmp_path, None).write(tmp_path / "a.eaf", "UTF-8")
    assert Eaf(tmp_path / "a.eaf").media_descriptors[0]["RELATIVE_MEDIA_URL"] == "./caf%E9%07 1.wav"


def test_path_with_a_trailing_slash_is_a_directory(finished_run, tmp_path):
    assert export(finished_run, "pairs", f"{tmp_path}/new/") == [tmp_path / "new" / "pairs.class"]


def test_edited_word_list_is_read_as_labels(finished_run, tmp_path):
    words = export(finished_run, "wordlist", tmp_path / "words.csv")[0]
    words.write_text(words.read_text().replace("\n1,,", "\n1,dog,"))
    terms = finished_run.terms(words)
    assert set(terms.term[terms.label == "dog"]) == {1}


def test_command_prints_the_file_count_or_the_error(finished_run, tmp_path):
    command = ["export", finished_run.path, "--format", "TextGrid", "--out"]
    assert CliRunner().invoke(main, [*command, str(tmp_path)]).output == f"Wrote 4 files: {tmp_path}\n"
    result = CliRunner().invoke(main, [*command, str(tmp_path / "market.TextGrid")])
    assert (result.exit_code, "needs a directory" in result.output) == (1, True)
