from collections import defaultdict

import numpy as np
import pytest

from dpngram_kernels import Batch, cuda, quantize_frames
from dpngram_kernels.cuda import prefilter
from support.gpu_fixtures import ON_CURRENT_GPUS
from support.kernel_cases import COARSE_SCORINGS, list_paths

pytest_plugins = ["support.gpu_fixtures"]

STEP, SLOT_COUNT, MAX_VOICE_DISTANCE = 2, 2, 14


def make_batch(rng, words, segment_count):
    """Return segments of two noisy words each."""
    segments = (
        np.concatenate([words[i], words[j]]) for i, j in rng.integers(len(words), size=(segment_count, 2))
    )
    return Batch.from_segments([quantize_frames(rng.normal(segment, 0.4), 0.4) for segment in segments])


def make_table(rng, batch):
    start = rng.integers(1000, size=len(batch), dtype=np.int32)
    end = (start + STEP * batch.lengths - rng.integers(STEP, size=len(batch))).astype(np.int32)
    voice = rng.integers(-1, 2, (len(batch), 12), np.int8)
    return cuda.SegmentTable(rng.integers(3, size=len(batch), dtype=np.uint64), start, end, voice)


def select_within_quota(paths, rows, columns, bin_duration):
    def get_bins(row, top, bottom, column, left, right):
        is_distinct = np.square(rows.voice[row] - columns.voice[column]).sum() > MAX_VOICE_DISTANCE
        kind = 2 if is_distinct else int(rows.recording[row] == columns.recording[column])
        for table, segment, *frames in (rows, row, top, bottom), (columns, column, left, right):
            times = np.minimum(table.start[segment] + STEP * np.array(frames), table.end[segment])
            yield id(table), segment, times.sum() // (2 * bin_duration), kind

    scores = defaultdict(list)
    for span, score in paths:
        for key in set(get_bins(*span)):
            scores[key].append(score)
    return [
        (span, score)
        for span, score in paths
        if any(sum(other > score for other in scores[key]) < SLOT_COUNT for key in get_bins(*span))
    ]


@ON_CURRENT_GPUS
@pytest.mark.parametrize(("is_self_search", "bin_duration"), [(False, 25), (True, 25), (False, 2**28)])
def test_exactly_the_paths_within_the_quota_are_returned(gpu, is_self_search, bin_duration, monkeypatch):
    monkeypatch.setattr(
        prefilter, "WINDOW_LIMIT", 1
    )  # so that later launches meet the floors of earlier ones
    rng, scoring = np.random.default_rng(0), COARSE_SCORINGS["default"]
    words = [rng.normal(size=(n, 39)) for n in (12, 15, 30)]
    rows, columns = make_batch(rng, words, 20), None if is_self_search else make_batch(rng, words, 35)
    tables = make_table(rng, rows), None if is_self_search else make_table(rng, columns)
    paths = list_paths(cuda.find_paths(rows, columns, scoring))
    expected = select_within_quota(paths, tables[0], tables[not is_self_search], bin_duration)
    assert 30 < len(expected) < 0.8 * len(paths)
    quota = cuda.Quota(*tables, STEP, bin_duration, SLOT_COUNT, MAX_VOICE_DISTANCE)
    assert list_paths(cuda.find_paths(rows, columns, scoring, quota)) == expected
