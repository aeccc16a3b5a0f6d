import shutil
from dataclasses import replace

import numpy as np
import pytest

from dpngram import DpngramError, Run
from dpngram.recordings.allowed_spans import AllowedSpans
from dpngram.recordings.decoding.audio import read_chunks
from dpngram.review_server import audio
from dpngram.review_server.audio import AudioReader
from support.pages import replace_tables


@pytest.mark.parametrize("can_seek", [True, False])
def test_intervals_have_the_recordings_samples_and_zeros_outside_it(finished_run, monkeypatch, can_seek):
    monkeypatch.setattr(audio, "MIN_SPOOLED_SECONDS", 0)
    monkeypatch.setattr(audio, "is_seekable", lambda *_, **__: can_seek)
    reader, frame_count = AudioReader(finished_run), int(finished_run.recordings.frames[0])
    samples = np.concatenate(list(read_chunks(finished_run.recordings.path[0])))
    padded = np.pad(samples[: 160 * frame_count], 160 * 100)
    for start in (3000, -50, frame_count - 20, 1000, frame_count + 10):
        expected = padded[160 * (start + 100) : 160 * (start + 180)]
        np.testing.assert_allclose(reader.read_interval(0, start, start + 80), expected, atol=0.02)


def test_audio_outside_the_allowed_spans_is_silent(run_copy_path):
    run = Run.open(run_copy_path)
    spans = AllowedSpans.from_rows((run.recordings.id[0], start, start + 100, "") for start in (100, 300))
    samples = AudioReader(replace_tables(run, spans=spans)).read_interval(0, 0, 500)
    assert samples.reshape(5, -1).any(axis=1).tolist() == [False, True, False, True, False]


def test_changed_file_is_not_played(run_copy_path, tmp_path):
    run, path = Run.open(run_copy_path), tmp_path / "moved.opus"
    shutil.copy(run.recordings.path[0], path)
    paths = np.array([str(path), *run.manifest.path[1:]], object)
    reader = AudioReader(replace_tables(run, catalogue=replace(run.manifest, path=paths)))
    assert reader.read_interval(0, 100, 200).any()
    shutil.copy(run.recordings.path[1], path)
    with pytest.raises(DpngramError, match=f"{run.recordings.name[0]} has moved or changed"):
        reader.read_interval(0, 100, 200)


@pytest.mark.parametrize("end", [0, 10**9])
def test_empty_or_long_interval_is_refused(finished_run, end):
    with pytest.raises(DpngramError, match="an interval must last"):
        AudioReader(finished_run).read_interval(0, 0, end)
