import re
from dataclasses import replace

import numpy as np
import pytest

from dpngram import Run
from dpngram.labels import actions
from dpngram.report import clips
from support.pages import add_random_terms, read_page_clips, read_page_data, replace_tables, write_test_report


def find_occurrences_with_clips(run, path):
    """Return a mask of the occurrences of `run` that have a clip in the page at `path`."""
    keys = [key.split() for key in read_page_clips(path)]
    intervals = clips.ClipIntervals.from_rows((int(id, 16), int(start), int(end)) for id, start, end in keys)
    return clips.find_covered_occurrences(run, run.occurrences, intervals)


def list_thumbnail_rows(path):
    return [
        int(row) for rows in re.findall(r'data-rows="(.*?)"', path.read_text("utf-8")) for row in rows.split()
    ]


def test_discover_writes_a_page_with_a_clip_of_every_occurrence(finished_run):
    assert (
        len(finished_run.occurrences)
        and find_occurrences_with_clips(finished_run, f"{finished_run.path}/report.html").all()
    )


def test_small_page_has_a_clip_per_term_and_thumbnails_of_the_rest(run_copy_path, tmp_path):
    run = Run.open(run_copy_path)
    run = replace_tables(run, occurrences=run.occurrences[run.occurrences.term < 30])
    path = write_test_report(run, tmp_path, size=0.5)
    has_clip, occurrences = find_occurrences_with_clips(run, path), run.occurrences
    assert path.stat().st_size <= 0.5e6
    assert set(occurrences.term[has_clip]) == set(occurrences.term)
    assert sorted(list_thumbnail_rows(path)) == np.flatnonzero(~has_clip).tolist() != []


@pytest.mark.parametrize("size", [0.2, 1])
def test_page_never_exceeds_its_size_limit(run_copy_path, tmp_path, size):
    skipped = [{"path": "音" * 200, "reason": "empty file"}] * 5000
    path = write_test_report(
        add_random_terms(Run.open(run_copy_path), 30_000), tmp_path, size, skipped=skipped
    )
    assert 0.7 * size * 1e6 < path.stat().st_size <= size * 1e6
    assert read_page_data(path)["summary"]["skipped"]["count"] == 5000


def test_labelled_term_is_listed_at_any_priority(run_copy_path, tmp_path):
    run = add_random_terms(Run.open(run_copy_path), 2000)
    assert 1999 not in read_page_data(write_test_report(run, tmp_path, 0.2))["terms"]["number"]
    actions.label_term(run.open_labels(), 1999, "rare")
    assert 1999 in read_page_data(write_test_report(run, tmp_path, 0.2))["terms"]["number"]


def test_missing_recording_gets_thumbnails_and_rerun_reads_no_audio(run_copy_path, tmp_path):
    run = Run.open(run_copy_path)
    run_without_audio = replace_tables(run, catalogue=replace(run.manifest, path=run.manifest.path + ".gone"))
    path = write_test_report(run_without_audio, tmp_path)
    assert not find_occurrences_with_clips(run, path).any() and len(list_thumbnail_rows(path)) == len(
        run.occurrences
    )
    write_test_report(run, tmp_path)
    assert find_occurrences_with_clips(run, write_test_report(run_without_audio, tmp_path)).all()
