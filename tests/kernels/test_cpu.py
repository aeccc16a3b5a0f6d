import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from dpngram_kernels import MAX_SEGMENT_FRAMES, Batch, cpu, quantize_frames, reference
from dpngram_kernels.cpu import backtrace
from dpngram_kernels.cpu.simd import LANE_COUNT
from support.kernel_cases import (
    CASES,
    COARSE_CASES,
    DEFAULT,
    convert_to_set,
    list_paths,
    make_coarse_case,
    make_kernel_case,
)


@pytest.mark.parametrize(("seed", "scoring_name", "is_self_search"), CASES)
def test_paths_equal_the_reference_to_the_bit(seed, scoring_name, is_self_search):
    inputs, _, paths = make_kernel_case(seed, scoring_name, is_self_search)
    assert list_paths(cpu.find_paths(*inputs)) == list_paths(paths)


@pytest.mark.parametrize(("seed", "scoring_name", "is_self_search"), COARSE_CASES)
def test_coarse_windows_and_their_paths_equal_the_reference(seed, scoring_name, is_self_search):
    inputs, windows, paths = make_coarse_case(seed, scoring_name, is_self_search)
    assert sorted(cpu.find_windows(*inputs).tolist()) == sorted(windows.tolist())
    assert list_paths(cpu.find_paths(*inputs)) == list_paths(paths)


@pytest.mark.parametrize(("seed", "scoring_name", "is_self_search"), CASES)
def test_screen_keeps_every_pair_that_the_reference_keeps_with_few_false_positives(
    seed, scoring_name, is_self_search
):
    inputs, pairs, _ = make_kernel_case(seed, scoring_name, is_self_search)
    screened = cpu.find_windows(*inputs)[:, ::3]
    assert convert_to_set(screened) >= convert_to_set(pairs)
    assert len(screened) <= len(pairs) + 3


@pytest.mark.parametrize("scoring_name", ["default", "paper"])
def test_screen_keeps_a_pair_whose_peak_is_exactly_the_threshold(scoring_name):
    (rows, columns, scoring), _, _ = make_kernel_case(1, scoring_name, False)
    for i, j in np.ndindex(len(rows), len(columns)):
        if peak := float(reference.compute_quality(rows[i], columns[j], scoring)[0].max()):
            windows = cpu.find_windows(rows, columns, replace(scoring, threshold=peak))
            assert (i, j) in convert_to_set(windows[:, ::3])


def test_the_longest_segments_of_extreme_frames_do_not_overflow():
    features = np.zeros((MAX_SEGMENT_FRAMES, 39))
    features[:, 38] = -1
    rows, columns = (
        Batch.from_segments([quantize_frames(features, 0)]),
        Batch.from_segments([quantize_frames(features, 1), quantize_frames(-features, 1)]),
    )
    paths = cpu.find_paths(rows, columns, replace(DEFAULT, threshold=2000))
    assert paths.scores.tolist() == [MAX_SEGMENT_FRAMES]


def test_empty_batches_have_no_paths():
    (rows, _, scoring), _, _ = make_kernel_case(0, "default", True)
    for inputs in [
        (Batch.from_segments([]), None),
        (rows, Batch.from_segments([])),
        (Batch.from_segments([]), rows),
    ]:
        assert list_paths(cpu.find_paths(*inputs, scoring)) == []


def test_a_processor_without_avx2_finds_the_same_paths():
    compare_in_subprocess("", NUMBA_CPU_NAME="generic")


def test_the_four_byte_words_of_vnni_and_arm_give_the_same_paths(cache):
    compare_in_subprocess(
        "import dpngram_kernels.instruction_sets as sets; "
        "sets.INSTRUCTION_SET = sets.PORTABLE._replace(word_bytes=4, lane_count=32); ",
        NUMBA_CACHE_DIR=str(cache.mkdir("four_byte_words")),
    )


def compare_in_subprocess(setup_code, **environment):
    code = f"{setup_code}import pytest, sys; sys.exit(pytest.main(sys.argv[1:]))"
    arguments = [__file__, "-q", "--noconftest", "-k", "equal_the_reference and 0-default"]
    assert (
        subprocess.run([sys.executable, "-c", code, *arguments], env=os.environ | environment).returncode == 0
    )


def test_paths_do_not_depend_on_the_window_batch_size(monkeypatch):
    monkeypatch.setattr(backtrace, "WINDOW_BATCH_SIZE", LANE_COUNT)
    inputs, _, paths = make_kernel_case(0, "default", False)
    assert list_paths(cpu.find_paths(*inputs)) == list_paths(paths)
