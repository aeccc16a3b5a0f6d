"""The recordings stage on files that share audio: allowed spans, VAD names, and runs that grow."""

from types import SimpleNamespace

import numpy as np
import pytest

from dpngram.errors import DpngramError
from dpngram.formats.intervals import Intervals
from dpngram.recordings import stage
from dpngram.recordings.entries import load_allowed_spans, load_duplicate_intervals, load_recordings
from dpngram.recordings.inputs.input_files import list_audio
from dpngram.recordings.manifest import Recordings
from dpngram.recordings.span_selection import apply_vad
from dpngram.settings import Settings
from dpngram.storage.context import RunContext
from dpngram.storage.run_directory import create_store
from support.copies import load_speech_interval, simulate_lapel_microphones
from support.recordings import SAMPLE_RATE, write_audio


@pytest.fixture
def messages():
    return []


@pytest.fixture
def ingest(tmp_path, messages):
    """A function that runs the stage in this process, and returns each recording's searched seconds by name."""
    pool = SimpleNamespace(
        thread_count=1,
        map=lambda _, function, calls: [function(*call) for call in calls],
        progress=SimpleNamespace(log_message=messages.append, log_warning=messages.append),
    )
    path = str(tmp_path / "run")
    empty_context = RunContext(path, create_store(path, None), Settings())

    def ingest_audio(audio_path, vad_rows=None):
        vad = vad_rows and Intervals.from_rows((*row, "") for row in vad_rows)
        update = stage.run_stage(pool, empty_context, list_audio([str(audio_path)]).files, vad)
        context = stage.commit_manifest(empty_context, update)
        context = apply_vad(context, vad) if vad_rows else context
        recordings, searched = load_recordings(context), {}
        for id, name in zip(recordings.id.tolist(), recordings.name, strict=True):
            allowed = load_allowed_spans(context).get_recording(id)
            spans = np.column_stack([allowed.start, allowed.end])
            searched[name] = (load_duplicate_intervals(context).subtract_from(id, spans, 20) / 100).tolist()
        return searched

    return ingest_audio


def write_kaldi_directory(directory, samples_by_name, segments):
    for name, samples in samples_by_name.items():
        write_audio(directory / f"{name}.wav", samples)
    lines = (f"u{index} {segment}\n" for index, segment in enumerate(segments))
    (directory / "segments").write_text("".join(lines))
    (directory / "wav.scp").write_text("".join(f"{name} {name}.wav\n" for name in samples_by_name))
    return directory / "wav.scp"


def round_spans(searched):
    return {name: np.rint(spans).tolist() for name, spans in searched.items()}


def test_each_channel_with_cross_talk_keeps_its_listed_spans(ingest, tmp_path):
    segments = [f"call {5 * turn} {5 * turn + 5} {turn % 2}" for turn in range(4)]
    scp_path = write_kaldi_directory(tmp_path, {"call": simulate_lapel_microphones(2, -15).T}, segments)
    assert ingest(scp_path) == {"call-ch0": [[0, 5], [10, 15]], "call-ch1": [[5, 10], [15, 20]]}


def test_the_spans_of_an_edited_file_are_searched_unless_the_original_has_them(ingest, tmp_path):
    edited = np.concatenate([load_speech_interval(0, 8), load_speech_interval(10, 25)])
    files = {"talk": load_speech_interval(0, 25), "edit": edited}
    scp_path = write_kaldi_directory(tmp_path, files, ["talk 0 5", "edit 3 20"])
    assert round_spans(ingest(scp_path)) == {"talk": [[0, 5]], "edit": [[5, 20]]}


def test_the_spans_of_a_redacted_file_do_not_widen_those_of_its_original(ingest, tmp_path):
    redacted = load_speech_interval(0, 20).copy()
    redacted[8 * SAMPLE_RATE : 12 * SAMPLE_RATE] = 0
    files = {"full": load_speech_interval(0, 20), "public": redacted}
    searched = round_spans(ingest(write_kaldi_directory(tmp_path, files, ["full 0 5", "public 0 20"])))
    assert searched in ({"full": [[0, 5]], "public": [[5, 20]]}, {"full": [], "public": [[0, 20]]})


@pytest.fixture
def excerpt_directory(tmp_path):
    write_audio(tmp_path / "audio" / "full.wav", load_speech_interval(0, 20))
    return write_audio(tmp_path / "audio" / "part.wav", load_speech_interval(5, 15)).parent


def test_an_excerpt_is_a_copy_unless_the_vad_file_names_it(ingest, excerpt_directory):
    assert ingest(excerpt_directory, [("full", 1, 9)]) == {"full": [[1, 9]]}
    assert ingest(excerpt_directory, [("part", 1, 9)]) == {"full": [], "part": [[1, 9]]}


def test_a_vad_name_applies_to_the_original_of_two_files_with_that_stem(ingest, excerpt_directory):
    write_audio(excerpt_directory / "full.flac", load_speech_interval(0, 20), 8000)
    assert ingest(excerpt_directory, [("full", 1, 9)]) == {"full": [[1, 9]]}


def test_a_vad_file_may_name_either_of_two_identical_files(ingest, excerpt_directory):
    write_audio(excerpt_directory / "full-backup.wav", load_speech_interval(0, 20))
    assert ingest(excerpt_directory, [("full-backup", 1, 4), ("full", 3, 9)]) == {"full": [[1, 9]]}


def test_vad_intervals_are_rounded_inwards_and_only_overlapping_ones_merge(ingest, excerpt_directory):
    vad_rows = [("full", 1.004, 2.004), ("full", 2.004, 4), ("full", 3, 5.009), ("full", 3.5, 3.6)]
    assert ingest(excerpt_directory, vad_rows) == {"full": [[1.01, 2], [2, 5]]}


def test_unknown_vad_names_are_reported(ingest, excerpt_directory, messages):
    ingest(excerpt_directory, [("full", 1, 9), ("other", 1, 9)])
    assert messages == ["The VAD file names 1 recording(s) that the run does not have, such as other"]
    with pytest.raises(DpngramError, match="names none of the recordings, such as full"):
        ingest(excerpt_directory, [("other", 1, 9)])


def test_a_run_can_be_extended_with_a_longer_version(ingest, excerpt_directory, messages):
    assert ingest(excerpt_directory / "part.wav").keys() == {"part"}
    assert ingest(excerpt_directory).keys() == {"full"}
    assert messages == [
        "Added 1 recording(s) since the last job: full",
        "Deduplicated 1 recording(s) since the last job: part",
    ]


def test_a_recording_is_reported_as_changed_only_if_its_file_is(messages):
    def create_manifest(digests, ids):
        rows = zip(("same", "edited"), digests, ids, strict=True)
        return Recordings.from_rows(
            (name, 0, "", digest, id, 1, 1, "", name, "", "") for name, digest, id in rows
        )

    pool = SimpleNamespace(progress=SimpleNamespace(log_message=messages.append))
    stage.check_manifest_changes(pool, create_manifest((1, 2), (11, 12)), create_manifest((1, 3), (13, 14)))
    assert messages == ["Changed 1 recording(s) since the last job: edited"]
