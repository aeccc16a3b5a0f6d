"""Matching of annotation files to recordings and time offsets."""

from pathlib import PurePath
from unicodedata import normalize

import pytest

from dpngram.errors import DpngramError
from dpngram.formats.annotations import read_intervals
from dpngram.formats.intervals import Intervals
from dpngram.formats.recording_index import MediaFile, RecordingIndex
from dpngram.labels.edits import Edits
from dpngram.labels.label_files import SourceResolver
from dpngram.recordings.inputs.names import name_recordings
from dpngram.recordings.manifest import Recordings, RetiredRecordings
from support.elan_files import write_eaf


def build_index(directory, relative_paths):
    paths = [str(directory / path) for path in relative_paths]
    return RecordingIndex(map(MediaFile, name_recordings(paths, [""] * len(paths), ()), paths))


def get_starts(intervals):
    return [(recording, start) for recording, start, _, _ in intervals.rows()]


@pytest.mark.parametrize(
    ("audio", "file", "origins", "expected"),
    [
        (["story.wav"], "story.eaf", {"story.wav": 5, "story.mp4": 0}, ("story", 6)),
        (["story.wav"], "story.eaf", {"story.mp4": 0, "story.wav": 5}, ("story", 6)),
        (["story.mp4"], "story.eaf", {"story.wav": 5, "story.mp4": 2}, ("story", 3)),
        (["story.flac"], "notes.eaf", {"story.mp4": 0, "story.wav": 5}, ("story", 6)),
        (["story.wav"], "story.eaf", {"camera.mp4": 0, "ZOOM0001.WAV": 5}, ("story", 6)),
        (["story.wav", "story.mp3"], "notes.eaf", {"file:///C:/field/story.wav": 0}, ("story.wav", 1)),
        (["story.wav", "story.mp3"], "story.eaf", {"C:\\field\\STORY.MP3": 0}, ("story.mp3", 1)),
        (["story.wav", "song.wav"], "story.eaf", {"./song.wav": 0}, ("song", 1)),
        (["a.wav", "b.wav"], "b.eaf", {"a.wav": 0, "b.wav": 2}, ("b", 3)),
        (["a.wav", "b.wav"], "notes.eaf", {"b.wav": 2, "a.wav": 0}, ("b", 3)),
        (["día 1.wav"], "notes.eaf", {"file:///x/di%CC%81a%201.wav": 0}, ("día 1", 1)),
        ([normalize("NFD", "día.wav")], "notes.eaf", {"día.wav": 0}, ("día", 1)),
        (["a%20b.wav"], "notes.eaf", {"a%20b.wav": 0}, ("a%20b", 1)),
        (["a/story.wav", "b/story.wav"], "notes.eaf", {"file:///D:/b/story.wav": 0}, ("b/story", 1)),
        (["a/story.wav", "b/story.wav"], "a/notes.eaf", {"../b/story.wav": 0}, ("b/story", 1)),
        (["a/story.wav", "b/story.wav"], "b/notes.eaf", {"file:///D:/story.wav": 0}, ("b/story", 1)),
        (["a/wav/story.wav", "b/wav/story.wav"], "b/elan/story.eaf", {}, ("b/story", 1)),
        (["a/story.wav", "b/story.wav"], "export/b/story.eaf", {}, ("b/story", 1)),
        (["story.wav", "story.mp3"], "story.mp3.eaf", {}, ("story.mp3", 1)),
        (["my story.wav"], "my_story.eaf", {}, ("my story", 1)),
        (["my story.wav", "my_story.wav"], "my_story.eaf", {}, ("my_story", 1)),
    ],
)
def test_file_is_matched_to_its_recording_and_origin(tmp_path, audio, file, origins, expected):
    path = write_eaf(tmp_path / file, origins)
    assert get_starts(read_intervals(path, recordings=build_index(tmp_path, audio))) == [expected]


@pytest.mark.parametrize(
    ("audio", "origins"),
    [
        (["story.wav", "story.mp3"], {}),
        (["a/story.wav", "b/story.wav"], {"file:///D:/story.wav": 0}),
        (["a/story.wav", "b/story.mp4"], {"./a/story.mp4": 0}),
    ],
)
def test_ambiguous_file_is_rejected(tmp_path, audio, origins):
    with pytest.raises(DpngramError, match=r"could annotate .*story.* or .*story"):
        read_intervals(write_eaf(tmp_path / "story.eaf", origins), recordings=build_index(tmp_path, audio))


def test_file_of_another_directorys_recording_is_not_matched(tmp_path):
    for directory in "ab":
        write_eaf(tmp_path / directory / "story.eaf", {"./story.wav": 0})
    intervals = read_intervals(tmp_path, recordings=build_index(tmp_path, ["b/story.wav"]))
    assert intervals.recording.tolist() == ["a/story", "story"]


@pytest.fixture
def manifest():
    files = [("story.wav", 1, 180), ("backup.wav", 1, 180), ("small.mp3", 2, 180), ("clip.wav", 3, 20)]
    files.append(("story.m4a", 4, 170))
    return Recordings.from_rows(
        (f"/audio/{name}", 0, "", 0, recording_id, duration, 100 * duration, "")
        + ((PurePath(name).stem, "", "") if name == "story.wav" else ("", "", "/audio/story.wav"))
        for name, recording_id, duration in files
    )


COPY_OFFSETS = {2: -0.5, 3: 60.0}


def read_run_labels(path, manifest, retired_names=(), copy_offsets=COPY_OFFSETS):
    retired = RetiredRecordings.from_rows((99, name, "") for name in retired_names)
    _, sources = SourceResolver(manifest, retired, copy_offsets, Edits.from_rows([]), bool).read_file(
        path, None
    )
    return Intervals.from_rows((name, start / 1000, end / 1000, "") for _, name, start, end in sources)


@pytest.mark.parametrize(
    ("origins", "expected_start"),
    [
        ({"backup.wav": 0}, 1),
        ({"small.mp3": 0}, 0.5),
        ({"clip.wav": 5}, 66),
        ({"story.m4a": 0, "story.wav": 5}, 6),
    ],
)
def test_labels_of_a_copy_move_to_its_original(tmp_path, manifest, origins, expected_start):
    labels = read_run_labels(write_eaf(tmp_path / "notes.eaf", origins), manifest)
    assert get_starts(labels) == [("story", expected_start)]


def test_labels_of_an_excerpt_and_its_original_are_combined(tmp_path, manifest):
    for name in ("clip", "story"):
        write_eaf(tmp_path / f"{name}.eaf", {})
    labels = read_run_labels(tmp_path, manifest)
    assert get_starts(labels) == [("story", 61), ("story", 1)]


def test_gold_of_an_original_takes_precedence_over_a_copy(tmp_path):
    for name in ("clip", "story"):
        write_eaf(tmp_path / f"{name}.eaf", {})
    index = RecordingIndex([MediaFile("story", "/story.wav"), MediaFile("story", "/clip.wav", True, 60, 20)])
    assert get_starts(read_intervals(tmp_path, recordings=index)) == [("story", 1)]


def test_csv_labels_follow_a_recording_that_became_a_copy(tmp_path, manifest):
    (path := tmp_path / "labels.csv").write_text(
        "recording,start,end,label\nclip,1,2,a\ngone,1,2,b\nstory,3,4,c"
    )
    labels = read_run_labels(path, manifest, ["clip", "gone"])
    assert get_starts(labels) == [("story", 61), ("gone", 1), ("story", 3)]


def test_copy_with_no_known_offset_is_rejected(tmp_path, manifest):
    with pytest.raises(DpngramError, match=r"story\.m4a, which the run left out .* no known time offset"):
        read_run_labels(write_eaf(tmp_path / "story.eaf", {"story.m4a": 0}), manifest)


def test_full_length_copy_needs_no_stored_offset(tmp_path, manifest):
    labels = read_run_labels(write_eaf(tmp_path / "small.eaf", {}), manifest, copy_offsets={})
    assert get_starts(labels) == [("story", 1)]
