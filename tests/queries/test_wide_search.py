"""Search and plots in a run that stores wide frames."""

import pytest
import soundfile
from matplotlib.figure import Figure

from dpngram import discover
from dpngram.plots import plot_match
from dpngram.queries import search
from dpngram.queries.spotting import Spotter
from dpngram.recordings.decoding.audio import read_spans
from support.whisper_model import write_random_whisper


@pytest.fixture(scope="module")
def directory(sample_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wide")
    recording, word = read_spans(str(sample_directory / "market.opus"), [(0, 25), (6, 7)])
    soundfile.write(directory / "market.wav", recording, 16000)
    soundfile.write(directory / "word.wav", word, 16000)
    return directory


@pytest.fixture(scope="module", params=[2, 3], ids="step {}".format)
def whisper_run(directory, cluster_options, request):
    model = write_random_whisper(directory / f"model{request.param}")
    settings = {"features.step": request.param, "job.block": 12}
    return discover(
        directory / "market.wav", directory / "run", features=model, settings=settings, **cluster_options
    )


def test_spans_and_files_find_their_source(whisper_run, directory):
    queries = ["market@6-7", directory / "word.wav", f"{directory / 'market.wav'}@6-7"]
    hits = search(whisper_run, queries, top=1)
    assert hits.start == pytest.approx([6] * 3, abs=0.1) and hits.end == pytest.approx([7] * 3, abs=0.1)


def test_hits_are_ranked_on_wide_frames(whisper_run):
    wide = search(whisper_run, "market@6-7", top=5)
    narrow = search(whisper_run.replace_entries(wide_blocks=""), "market@6-7", top=5)
    assert wide.start[0] == pytest.approx(narrow.start[0], abs=0.03)
    assert wide.score[1:].mean() < narrow.score[1:].mean()  # chance similarity falls with the width


def test_a_file_is_searched_for_with_or_without_the_audio_of_the_run(whisper_run, directory):
    with_audio = search(whisper_run, directory / "word.wav", top=1)
    moved = (directory / "market.wav").rename(directory / "moved.wav")
    try:
        without_audio = search(whisper_run, directory / "word.wav", top=1)
    finally:
        moved.rename(directory / "market.wav")
    assert without_audio.start == pytest.approx(with_audio.start, abs=0.05)
    assert with_audio.score[0] > without_audio.score[0]


def test_a_plot_has_a_cell_for_each_pair_of_search_frames(whisper_run):
    segments = whisper_run.load_segments(whisper_run.recordings.id[0])[:2]
    intervals = [("market", *segment) for segment in (segments / 100).tolist()]
    quality = plot_match(whisper_run, *intervals, ax=Figure().subplots()).collections[0].get_array()
    step = whisper_run.settings.features.step
    assert quality.shape == tuple(len(range(*segment, step)) for segment in segments) and quality.max() > 0


def test_spotting_uses_the_wide_frames(whisper_run):
    spots = Spotter(whisper_run).search_span("market", 6, 7, count=5)
    narrow = Spotter(whisper_run.replace_entries(wide_blocks="", projection="")).search_span(
        "market", 6, 7, 5
    )
    assert len(spots) == len(narrow) == 5 and spots.score.tolist() != narrow.score.tolist()
    assert (spots.start < spots.end).all() and not ((spots.start < 6.5) & (spots.end > 6.5)).any()
