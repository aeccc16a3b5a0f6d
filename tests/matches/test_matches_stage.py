"""The stage on the sample: thresholds that filter, shards, and the restricted search."""

import shutil
from dataclasses import replace
from itertools import starmap
from types import SimpleNamespace

import numpy as np
import pytest

import dpngram
from dpngram.matches import merging, tasks, verification
from dpngram.matches.entries import MATCHES_PREFIX, list_match_shards, load_search_scores
from dpngram.matches.pruning import CandidateMatches, Matches, hash_matches, prune_matches
from dpngram.matches.stage import merge_shards
from dpngram.recordings.entries import load_duplicate_intervals
from dpngram.settings import override_settings
from support.recordings import SAMPLE_RATE, load_sample_speech, write_audio
from support.whisper_model import write_random_whisper

SPEAKERS = {"journey": "Ana", "lighthouse": "Ben", "market": "Ana", "school": "Cho, Li"}
FEW_BEST = {"matches.best": 1, "matches.bin": 10}  # so that bins are full


@pytest.fixture
def search(finished_run, sample_directory, cluster_options, tmp_path, monkeypatch):
    """A function that searches the sample, with speakers, into `tmp_path / name`. It returns the run and its cells."""

    def search_sample(settings, name="run", speakers=SPEAKERS):
        rows = [f'{sample_directory / recording}.opus,"{speaker}"' for recording, speaker in speakers.items()]
        (listing := tmp_path / "files.csv").write_text("\n".join(["path,speaker", *rows]))
        if not (tmp_path / name).exists():
            shutil.copytree(finished_run.path, tmp_path / name)
        cell_counts = []
        monkeypatch.setattr(tasks, "_record_metrics", lambda cells, *_: cell_counts.append(cells))
        run = dpngram.discover(
            listing, tmp_path / name, settings=settings, until="matches", **cluster_options
        )
        return run, sum(cell_counts)

    return search_sample


def get_sides(run, matches):
    """Return the recording names `[2, n]` of the sides of `matches`."""
    return run.recordings.name[run.recordings.find_rows([matches.a_recording, matches.b_recording])]


def load_unpruned_matches(run):
    names = run.store.list_entries(run.entries.checkpoints)
    return CandidateMatches.concatenate(run.store.read(name, CandidateMatches) for name in names)


def list_rows(matches):
    return sorted(row[:7] for row in matches.rows())


def test_a_higher_threshold_filters_stored_matches_and_equals_a_fresh_run(
    search, finished_run, sample_directory, cluster_options, tmp_path
):
    settings = {"matches.threshold": 4.5}
    run, cells = search(settings)
    fresh = dpngram.discover(
        sample_directory, tmp_path / "fresh", settings=settings, until="matches", **cluster_options
    )
    assert cells == 0
    assert 0 < len(run.matches) < len(finished_run.matches)
    assert list(run.matches.rows()) == list(fresh.matches.rows())
    assert search({"matches.threshold": 3})[1] > 0


def test_the_coarse_screen_keeps_the_strong_matches_of_the_exhaustive_search(search, finished_run):
    matches = search({"matches.exhaustive": True})[0].matches
    strong = matches[matches.score > np.median(matches.score)]
    assert len(strong) > 100
    assert np.isin(hash_matches(strong), hash_matches(finished_run.matches)).mean() > 0.9


@pytest.mark.parametrize(
    ("settings", "is_allowed", "max_share"),
    [
        ({"matches.speakers": "different"}, lambda a, b: SPEAKERS[a] != SPEAKERS[b], 0.7),
        ({"matches.speakers": "same"}, lambda a, b: SPEAKERS[a] == SPEAKERS[b], 0.45),
        ({"matches.corpus_a": "Cho, Li"}, lambda a, b: (a == "school") != (b == "school"), 0.45),
        (
            {"matches.corpus_a": ["Ben", "school"]},
            lambda a, b: (SPEAKERS[a] == "Ana") != (SPEAKERS[b] == "Ana"),
            0.51,
        ),
    ],
)
def test_a_restricted_search_prunes_only_allowed_pairs(search, finished_run, settings, is_allowed, max_share):
    run, cells = search(settings | FEW_BEST)
    unpruned = load_unpruned_matches(finished_run)
    allowed = unpruned[np.array(list(map(is_allowed, *get_sides(finished_run, unpruned))))]
    assert list_rows(run.matches) == list_rows(prune_matches(allowed, 1, run.settings.matches)[0]) != []
    assert 0 < cells < max_share * finished_run.summary["cells"]
    assert search(settings | FEW_BEST)[1] == 0


def test_a_changed_speaker_gives_the_result_of_a_fresh_restricted_search(search):
    settings, speakers = {"matches.speakers": "same"}, SPEAKERS | {"market": "Ben"}
    before = list_rows(search(settings)[0].matches)
    after, fresh = (list_rows(search(settings, name, speakers)[0].matches) for name in ("run", "fresh"))
    assert before != after == fresh


def merge_again(run, key_digit, settings):
    """Merge the checkpoints of `run` with other `settings`, under a new key. Return that context."""
    pool = SimpleNamespace(
        map=lambda _, function, argument_tuples: list(starmap(function, argument_tuples)),
        call=lambda _, function, *arguments: function(*arguments),
    )
    run = replace(run, settings=override_settings(run.settings, settings))
    run = run.replace_entries(matches=MATCHES_PREFIX + key_digit * 16)
    merge_shards(pool, run, run.store.list_entries(run.entries.checkpoints))
    return run


@pytest.fixture(params=["mfcc", "wide"])
def merged_run(request, sample_directory, cluster_options, tmp_path):
    """A modifiable run of the sample's four recordings, in several blocks."""
    if request.param == "mfcc":
        return dpngram.Run.open(request.getfixturevalue("run_copy_path"))
    for name in SPEAKERS:
        write_audio(tmp_path / "audio" / f"{name}.wav", load_sample_speech(name)[: 20 * SAMPLE_RATE])
    options = {"features": write_random_whisper(tmp_path / "model"), "until": "matches"}
    return dpngram.discover(
        tmp_path / "audio", tmp_path / "run", settings={"job.block": 10}, **options, **cluster_options
    )


def test_shards_partition_the_matches_of_a_single_merge(merged_run, monkeypatch):
    monkeypatch.setattr(merging, "plan_shards", lambda layout: [layout.recording])
    expected = merge_again(merged_run, "0", FEW_BEST)
    assert 5 < len(expected.matches) < len(load_unpruned_matches(merged_run))
    monkeypatch.setattr(merging, "plan_shards", lambda layout: np.split(np.unique(layout.recording), [1, 3]))
    monkeypatch.setattr(merging, "MIN_PRUNING_ROWS", 10)
    monkeypatch.setattr(verification, "BLOCK_BATCH_SIZE", 2)
    names = list_match_shards(merge_again(merged_run, "1", FEW_BEST))
    assert len(names) == 3
    merged_run.store.delete(names[0])
    run = merge_again(merged_run, "1", FEW_BEST)
    assert list(run.matches.rows()) == list(expected.matches.rows())
    search_scores = {row[:6]: row[6] for row in load_unpruned_matches(run).rows()}
    assert load_search_scores(run).tolist() == [search_scores[row[:6]] for row in run.matches.rows()]


def test_segments_that_a_duplicate_cuts_or_restores_have_the_matches_of_a_fresh_search(
    cluster_options, tmp_path
):
    def discover():
        settings = {"job.block": 10, "features.sample": 10, "matches.threshold": 1}
        return dpngram.discover(
            tmp_path / "audio", tmp_path / "run", settings=settings, until="matches", **cluster_options
        )

    def assert_equals_fresh_search():
        run = discover()
        actual = list_rows(run.store.read(run.entries.matches, Matches))  # `run.matches` is cached by name
        for name in (run.entries.matches, *run.store.list_entries(run.entries.checkpoints)):
            run.store.delete(name)
        assert actual == list_rows(discover().store.read(run.entries.matches, Matches)) != []
        return run

    speech = [load_sample_speech(name)[: 20 * SAMPLE_RATE] for name in ("market", "school", "journey")]
    write_audio(tmp_path / "audio" / "edit.wav", np.r_[speech[0][: 8 * SAMPLE_RATE], speech[1][SAMPLE_RATE:]])
    write_audio(tmp_path / "audio" / "journey.wav", speech[2])
    prefix = discover().entries.checkpoints
    source = write_audio(tmp_path / "audio" / "talk.wav", load_sample_speech("market")[: 35 * SAMPLE_RATE])
    assert len(load_duplicate_intervals(assert_equals_fresh_search())) == 1
    source.unlink()
    assert assert_equals_fresh_search().entries.checkpoints == prefix
