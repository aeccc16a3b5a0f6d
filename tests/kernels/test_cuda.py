"""The CUDA source runs on the host, as two generations of GPU, and on a real GPU if there is one."""

from dataclasses import replace

import numpy as np
import pytest

from dpngram_kernels import MAX_SEGMENT_FRAMES, Batch, cpu, cuda, quantize_frames, reference
from dpngram_kernels.cuda import backtrace, device, prefilter, watchdog
from support.gpu_fixtures import ON_ALL_GPUS, ON_CURRENT_GPUS
from support.kernel_cases import (
    CASES,
    COARSE_CASES,
    COARSE_SCORINGS,
    DEFAULT,
    PAPER,
    SCORINGS,
    convert_to_set,
    list_paths,
    make_coarse_case,
    make_kernel_case,
    make_random_segments,
)

pytest_plugins = ["support.gpu_fixtures"]


def assert_equal_to_the_reference(seed, scoring_name, is_self_search):
    (rows, columns, scoring), pairs, paths = make_kernel_case(seed, scoring_name, is_self_search)
    screened = cuda.screen_pairs(rows, columns, scoring)
    assert convert_to_set(screened) >= convert_to_set(pairs)
    assert len(convert_to_set(screened)) == len(screened) <= 1.05 * len(pairs) + 3
    assert list_paths(cuda.find_paths(rows, columns, scoring)) == list_paths(paths)


@ON_CURRENT_GPUS
@pytest.mark.parametrize(("seed", "scoring_name", "is_self_search"), CASES)
def test_screen_keeps_the_reference_pairs_and_paths_equal_it_to_the_bit(
    gpu, seed, scoring_name, is_self_search
):
    assert_equal_to_the_reference(seed, scoring_name, is_self_search)


@ON_ALL_GPUS
@pytest.mark.parametrize(("seed", "scoring_name", "is_self_search"), COARSE_CASES)
def test_coarse_windows_and_their_paths_equal_the_reference(gpu, seed, scoring_name, is_self_search):
    inputs, windows, paths = make_coarse_case(seed, scoring_name, is_self_search)
    assert sorted(cuda.find_windows(*inputs).tolist()) == sorted(windows.tolist())
    assert list_paths(cuda.find_paths(*inputs)) == list_paths(paths)


@ON_ALL_GPUS
@pytest.mark.parametrize("offset", [0, 0.4])
def test_coarse_windows_ignore_padding_in_every_strip_and_beyond_shared_memory(gpu, offset):
    rng, scoring = np.random.default_rng(0), replace(COARSE_SCORINGS["default"], screen_threshold=1100)
    words = [rng.normal(size=(n, 39)) for n in rng.integers(10, 20, 25)]
    frames = make_random_segments(rng, words, 60, offset, ties=False).frames
    rows, columns = (
        Batch.from_segments([frames[rng.integers(800) :][:n] for n in lengths])
        for lengths in (rng.integers(1, 70, 27), [1, 9, 40, 95, 97, 140])
    )
    expected = reference.find_windows(rows, columns, scoring).tolist()
    assert 10 < len(expected) < 150
    assert sorted(cuda.find_windows(rows, columns, scoring).tolist()) == sorted(expected)


@pytest.mark.parametrize("gpu", [75], indirect=True)
@pytest.mark.parametrize("scoring_name", SCORINGS)
def test_minimum_compute_capability_matches_the_reference(gpu, scoring_name):
    assert_equal_to_the_reference(1, scoring_name, scoring_name != "default")


@ON_CURRENT_GPUS
@pytest.mark.parametrize("is_self_search", [False, True])
def test_paths_do_not_depend_on_how_a_search_is_split_into_launches(gpu, is_self_search, monkeypatch):
    monkeypatch.setattr(prefilter, "WINDOW_LIMIT", 100)
    monkeypatch.setattr(backtrace, "INITIAL_PATHS_PER_WINDOW", 0)
    monkeypatch.setattr(backtrace, "PASSES", ((8, 16), (32, 24), (32, MAX_SEGMENT_FRAMES)))
    rng = np.random.default_rng(0)
    words = [rng.normal(size=(n, 39)) for n in rng.integers(7, 11, 8)]
    rows, columns = (
        make_random_segments(rng, words, 70, 0.4, False),
        None if is_self_search else make_random_segments(rng, words, 35, 0.4, False),
    )
    expected = list_paths(cpu.find_paths(rows, columns, DEFAULT))
    assert len(expected) > 15
    assert list_paths(cuda.find_paths(rows, columns, DEFAULT)) == expected


@ON_CURRENT_GPUS
@pytest.mark.parametrize("is_self_search", [False, True])
def test_a_gpu_with_a_watchdog_finds_the_same_paths_in_short_launches(gpu, is_self_search, monkeypatch):
    rng = np.random.default_rng(0)
    words = [rng.normal(size=(n, 39)) for n in rng.integers(7, 11, 8)]
    rows, columns = (
        make_random_segments(rng, words, 70, 0.4, False),
        None if is_self_search else make_random_segments(rng, words, 35, 0.4, False),
    )
    job_count, launched_kernels = 2 * (5 if is_self_search else 3), []
    monkeypatch.setattr(watchdog, "get_attribute", {"KernelExecTimeout": 1, "MultiProcessorCount": 1}.get)
    monkeypatch.setattr(watchdog, "SCREEN_CELL_LIMIT", 1)
    monkeypatch.setattr(watchdog, "TRACE_CELL_LIMIT", 8000)
    load_kernel = device.load_kernel
    with monkeypatch.context() as patch:
        patch.setattr(device, "load_kernel", lambda name: launched_kernels.append(name) or load_kernel(name))
        assert list_paths(cuda.find_paths(rows, columns, DEFAULT)) == list_paths(
            cpu.find_paths(rows, columns, DEFAULT)
        )
    assert launched_kernels.count("exhaustive_screen") == job_count < launched_kernels.count("trace8")


@pytest.mark.parametrize(("has_watchdog", "expected"), [(0, [(0, 6)]), (1, [(0, 3), (3, 4), (4, 6)])])
def test_launches_are_split_by_cell_count_only_under_a_watchdog(monkeypatch, has_watchdog, expected):
    monkeypatch.setattr(
        watchdog, "get_attribute", {"KernelExecTimeout": has_watchdog, "MultiProcessorCount": 2}.get
    )
    launches = watchdog.split_launches(6, lambda: np.array([4, 4, 4, 28, 1, 1]), cell_limit=5)
    assert [(launch.start, launch.stop) for launch in launches] == expected


@pytest.mark.parametrize("gpu", ["real"], indirect=True)
def test_concurrent_blocks_lose_no_candidates_at_the_candidate_limit(gpu, monkeypatch):
    monkeypatch.setattr(prefilter, "WINDOW_LIMIT", 500)
    rng = np.random.default_rng(0)
    words = [rng.normal(size=(n, 39)) for n in rng.integers(8, 16, 40)]
    rows = make_random_segments(rng, words, 800, DEFAULT.offset, ties=False)
    expected = cpu.find_paths(rows, None, DEFAULT)
    assert len(expected.scores) > 2000
    assert cuda.find_paths(rows, None, DEFAULT).equals(expected)


@ON_CURRENT_GPUS
@pytest.mark.parametrize("scoring_name", SCORINGS)
def test_segments_of_every_height_are_traced_exactly(gpu, scoring_name):
    rng, scoring = np.random.default_rng(0), SCORINGS[scoring_name]
    words = [rng.normal(size=(n, 39)) for n in (12, 25, 70)]
    frames = make_random_segments(rng, words, 40, scoring.offset, ties=scoring_name == "default").frames
    heights = [1, 32, 33, 64, 65, 96, 97, 128, 129, 192, 193, 256, 257, 420]
    rows = Batch.from_segments(
        [frames[rng.integers(500) :][:n] for n in heights], rng.permutation(len(heights))
    )
    pairs = np.array([(i, j) for i in range(len(rows)) for j in {i, 4, 9} if i <= j or j == 4], np.int32)
    expected = list_paths(cpu.trace_paths(rows, None, pairs, scoring))
    assert len(expected) > 15
    assert list_paths(cuda.trace_paths(rows, None, pairs, scoring)) == expected


@ON_ALL_GPUS
@pytest.mark.parametrize("is_self_search", [False, True])
def test_window_tightly_bounds_the_cells_at_the_threshold(gpu, is_self_search):
    """Widths straddle the shared-memory column limit, and heights cover every combination of strips."""
    rng = np.random.default_rng(0)
    words = [rng.normal(size=(n, 39)) for n in rng.integers(10, 20, 25)]
    frames = make_random_segments(rng, words, 60, DEFAULT.offset, ties=False).frames
    lengths = np.repeat([3, 13, 17, 28, 33, 49, 60], 8)[:: 1 + is_self_search]
    rows = Batch.from_segments([frames[rng.integers(900) :][:n] for n in rng.permutation(lengths)])
    columns = (
        rows
        if is_self_search
        else Batch.from_segments([frames[rng.integers(900) :][:n] for n in (14, 47, 48, 49, 53)])
    )
    windows = cuda.find_windows(rows, None if is_self_search else columns, DEFAULT)[:, [0, 3, 2, 5]]
    margins = []
    for i, j, *window in windows[(windows[:, 0] != windows[:, 1]) | (not is_self_search)]:
        threshold_cells = np.argwhere(
            reference.compute_quality(rows[i], columns[j], DEFAULT)[0] >= DEFAULT.threshold
        )
        margins += [window - threshold_cells.max(axis=0)] if len(threshold_cells) else []
    assert len(margins) > 15
    assert np.min(margins) >= 0
    assert np.median(np.sum(margins, axis=1)) <= device.TALL_STRIP_ROWS


@ON_CURRENT_GPUS
def test_a_window_reaches_the_end_of_a_decline_from_far_above_the_threshold(gpu):
    """At such qualities, float16 rounding would lose most of each small gain."""
    frames, _ = make_small_gain_pair(np.random.default_rng(0), 300)
    frames[:70, -1] = 0
    rows, columns = (
        Batch.from_segments([np.r_[frames, [frame] * 40]]) for frame in quantize_frames(np.eye(2, 39), 0.125)
    )
    scoring = replace(DEFAULT, penalty=-1, threshold=69.9)
    window = cuda.find_windows(rows, columns, scoring)[0, [2, 5]]
    threshold_cells = np.argwhere(
        reference.compute_quality(rows[0], columns[0], scoring)[0] >= scoring.threshold
    )
    assert (window >= threshold_cells.max(axis=0)).all()
    assert 305 < threshold_cells.max() < 340


@ON_CURRENT_GPUS
def test_subnormal_quality_continues_a_path(gpu):
    first, second, filler = quantize_frames(np.eye(3, 39), 0)
    rows = Batch.from_segments([np.array([first, second, second, second])])
    columns = Batch.from_segments([np.array([first, *[filler] * 135, second, second, second])])
    scoring = replace(DEFAULT, penalty=-0.5, offset=0, cutoff=0, min_frames=1, max_traces=1)
    expected = list_paths(reference.find_paths(rows, columns, scoring))
    assert expected[0][0] == (0, 0, 4, 0, 0, 139)
    assert list_paths(cuda.find_paths(rows, columns, scoring)) == expected


def make_small_gain_pair(rng, length):
    """Return a pair whose gain per diagonal step is mostly below float16 resolution."""
    features = rng.normal(size=(length, 39))
    u = quantize_frames(features, 1)
    u[:, -1] = np.floor(np.linalg.norm(u[:, :-1].astype(float), axis=1))
    u[:4, -1] = 0
    return u, u


def make_long_gap_pair(rng, length):
    """Return a pair whose best path contains many gaps."""
    features = rng.normal(size=(length // 4, 39)) + rng.normal(size=39) * 2
    return quantize_frames(features, 0.9), quantize_frames(np.repeat(features, 4, axis=0), 0.9)


def make_noise_pair(rng, length):
    return [
        quantize_frames(rng.normal(size=(n, 39)) + 0.5, rng.uniform(0, 0.4, n)) for n in (length, length // 3)
    ]


@ON_ALL_GPUS
@pytest.mark.parametrize("make_pair", [make_small_gain_pair, make_long_gap_pair, make_noise_pair])
@pytest.mark.parametrize("seed", range(6))
def test_screen_keeps_a_pair_whose_peak_is_exactly_the_threshold(gpu, make_pair, seed):
    rng = np.random.default_rng(seed)
    bonus, penalty = 10 ** rng.uniform(-2, 2), -(rng.random() ** 3)
    random_scoring = replace(DEFAULT, bonus=bonus, penalty=penalty, offset=rng.random())
    scoring = [DEFAULT, PAPER, *[random_scoring] * 4][seed]
    rows, columns = (Batch.from_segments([frames]) for frames in make_pair(rng, 300 if seed == 0 else 80))
    peak_scoring = replace(scoring, threshold=1e-9, min_frames=1, max_traces=1)
    (peak,) = cpu.trace_paths(rows, columns, np.zeros((1, 2), np.int32), peak_scoring).scores.tolist()
    assert len(cuda.screen_pairs(rows, columns, replace(scoring, threshold=peak))) == 1
    if seed > 0:
        assert len(cuda.screen_pairs(rows, columns, replace(scoring, threshold=1.3 * peak))) == 0


@ON_CURRENT_GPUS
@pytest.mark.parametrize("penalty", [-0.0003, -0.0009, -0.0023])
def test_screen_keeps_a_pair_that_reaches_the_threshold_across_one_long_gap(gpu, penalty):
    first, second, filler = quantize_frames(np.eye(3, 39), 0)
    rows = Batch.from_segments([np.array([first, second])])
    columns = Batch.from_segments([np.array([first, *[filler] * (MAX_SEGMENT_FRAMES - 2), second])])
    scoring = replace(PAPER, penalty=penalty)
    peak = float(reference.compute_quality(rows[0], columns[0], scoring)[0].max())
    assert peak > 1.005
    assert len(cuda.screen_pairs(rows, columns, replace(scoring, threshold=peak))) == 1


@ON_CURRENT_GPUS
def test_the_longest_segments_fit_the_scratch_and_do_not_overflow(gpu):
    rows = Batch.from_segments([quantize_frames(np.eye(1, 39).repeat(MAX_SEGMENT_FRAMES, axis=0), 0)])
    scoring = replace(DEFAULT, threshold=2000, max_traces=2**31 - 1)
    assert cuda.trace_paths(rows, rows, np.zeros((1, 2), np.int32), scoring).scores.tolist() == [
        MAX_SEGMENT_FRAMES
    ]


@ON_CURRENT_GPUS
def test_empty_batches_have_no_paths(gpu):
    (rows, _, scoring), _, _ = make_kernel_case(0, "default", True)
    for inputs in [
        (Batch.from_segments([]), None),
        (rows, Batch.from_segments([])),
        (Batch.from_segments([]), rows),
    ]:
        assert list_paths(cuda.find_paths(*inputs, scoring)) == []
        assert list_paths(cuda.trace_paths(*inputs, cuda.screen_pairs(*inputs, scoring), scoring)) == []
