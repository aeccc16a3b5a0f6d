from dataclasses import replace

import numpy as np
import pytest

import dpngram
from dpngram.labels import actions
from dpngram.labels.edits import Span
from dpngram.recordings.allowed_spans import AllowedSpans
from dpngram.report.entries import CLIPS_PREFIX, list_required_entries
from dpngram.report.redaction import make_relative_link, redact_text
from dpngram.settings import override_settings
from support.pages import read_page_clips, read_page_data, replace_tables, write_test_report

ALLOWED_SECONDS = [(3.005, 20.5), (21, 40)]


def test_page_contains_no_absolute_path(finished_run, sample_directory, tmp_path):
    run = replace(
        finished_run,
        settings=override_settings(finished_run.settings, {"features.source": "/home/secret/hubert"}),
    )
    skipped = [{"path": "/home/secret/day 1/a.wav", "reason": "cannot open '/home/secret/day 1/a.wav': I/O"}]
    copies = [{"path": "s3://secret/backup/b.wav", "of": str(sample_directory / "market.opus")}]
    path = write_test_report(run, tmp_path, skipped=skipped, copies=copies)
    text, summary = path.read_text("utf-8"), read_page_data(path)["summary"]
    assert [part for part in ("/secret", "file:", str(tmp_path), str(sample_directory)) if part in text] == []
    assert summary["skipped"]["rows"] == [{"path": "day 1/a.wav", "reason": "cannot open 'a.wav': I/O"}]
    assert summary["features"] == "hubert"


@pytest.mark.parametrize(
    "path", [r"C:\Users\A B\a.wav", r"\\server\share\a.wav", "s3://bucket/a.wav", "/a.wav"]
)
def test_every_form_of_absolute_path_is_redacted(path):
    assert redact_text(f"8 kbit/s in {path}") == "8 kbit/s in a.wav"


def test_link_is_relative_and_discloses_neither_root_nor_home_directory(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ana")
    assert make_relative_link("/home/ana/audio/a #1.wav", "/home/ana/run") == "../audio/a%20%231.wav"
    assert make_relative_link("/data/audio/a.wav", "/scratch/run") == ""
    assert make_relative_link("/home/ana/a.wav", "/home/shared/run") == ""


def test_rerun_with_vad_keeps_no_audio_outside_its_spans(
    run_copy_path, sample_directory, cluster_options, tmp_path
):
    vad = tmp_path / "speech.vad"
    vad.write_text("".join(f"{name} {a} {b}\n" for name in ("market", "school") for a, b in ALLOWED_SECONDS))
    run = dpngram.discover(sample_directory, run_copy_path, vad=vad, **cluster_options)
    path, transcription = run_copy_path / "report.html", run.transcription()
    intervals = list(zip(transcription.start, transcription.end, strict=True))
    clips = read_page_clips(path)
    for key, clip in clips.items():
        id, start, end = key.split()
        assert run.recordings.name[run.recordings.find_rows(int(id, 16))] in ("market", "school")
        intervals.append((int(start) / 100, int(end) / 100))
        # A copied packet would start before the clip. An encoded clip starts only its encoder's delay earlier.
        assert clip.origin == pytest.approx(int(start) / 100 - 0.0025, abs=1e-4)
    occurrences = read_page_data(path)["occurrences"]
    start, length, before, after = (
        np.array(occurrences[key]) / 1000 for key in ("start", "length", "before", "after")
    )
    intervals += zip(start - before, (start + length + after).round(2), strict=True)
    assert len(clips) and len(start)
    assert all(any(a <= start < end <= b for a, b in ALLOWED_SECONDS) for start, end in intervals)
    assert run.store.list_entries(CLIPS_PREFIX) == list_required_entries(run)


@pytest.mark.parametrize("text", ["8 kHz / 16 kHz, see a/b", "expected </tier>"])
def test_slashes_outside_paths_are_not_redacted(text):
    assert redact_text(text) == text
    assert redact_text(f"/data/day 1/a.wav has {text}", "/data/day 1/a.wav") == f"a.wav has {text}"


def test_labelled_span_outside_the_allowed_spans_has_no_clip_or_thumbnail(run_copy_path, tmp_path):
    run = dpngram.Run.open(run_copy_path)
    name, seconds = run.recordings.name[0], run.recordings.frames[0] / 100
    for start, end in [(30, 30.5), (seconds - 0.004, seconds)]:
        actions.label_span(run.open_labels(), Span(name, start, end), "word")
    spans = AllowedSpans.from_rows([(run.recordings.id[0], 100, 200, "")])
    path = write_test_report(replace_tables(run, spans=spans, occurrences=run.occurrences[:0]), tmp_path)
    assert len(read_page_data(path)["occurrences"]["start"]) == 2
    assert all(100 <= int(frame) <= 200 for key in read_page_clips(path) for frame in key.split()[1:])
    assert 'type="image/jpeg" data' not in path.read_text("utf-8")
