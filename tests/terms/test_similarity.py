from functools import cache

import numba
import numpy as np
import pytest

from dpngram.settings.discovery import TermSettings
from dpngram.terms.seed_growth import similarity
from dpngram.terms.seed_growth.frame_buffer import FrameBuffer
from dpngram_kernels import QUANTIZATION_SCALE, quantize_frames, reference

OFFSET = 0.4
locate_template = numba.njit(similarity.locate_template)


def build_buffer(features):
    return FrameBuffer.from_frames(
        quantize_frames(features, OFFSET),
        np.array([0, len(features)]),
        1 - OFFSET,
        TermSettings(stationarity_penalty=0.0, short_match_penalty=0.0),
    )


def test_a_template_is_located_in_a_slower_repetition():
    word, prefix, suffix = np.split(np.random.default_rng(0).normal(size=(35, 39)), [20, 27])
    buffer = build_buffer(np.concatenate([word, prefix, word[np.arange(25) * 4 // 5], suffix]))
    score, start, end = locate_template(buffer, 0, 20, 20, 60)
    assert 17 < score <= 20
    assert start in (27, 28)
    assert end == 52
    assert locate_template(buffer, 0, 20, 20, 26)[0] == 0


@pytest.mark.parametrize("seed", range(20))
def test_similarity_is_the_maximum_over_all_alignments(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(1, 40), rng.integers(1, 80)
    buffer = build_buffer(rng.normal(size=(height + width, 39)) + rng.normal(size=39) * 1.2)
    excess = reference.compute_distance_minus_threshold(
        buffer.frames[:height], buffer.frames[height:]
    ).tolist()
    warp_cost = int(similarity.WARP_COST * QUANTIZATION_SCALE**2 / buffer.scale)

    @cache
    def compute_best_score(i, j):
        if i < 0 or j < 0:
            return 0 if i == -1 and j >= -1 else -np.inf
        insertion = compute_best_score(i - 1, j - 2) + (excess[i][j] + excess[i][j - 1]) // 2 - warp_cost
        deletion = compute_best_score(i - 2, j - 1) + excess[i][j] + excess[i - 1][j] - warp_cost
        return max(compute_best_score(i - 1, j - 1) + excess[i][j], insertion, deletion)

    expected = (
        max(0, *(compute_best_score(height - 1, j) for j in range(width)))
        * buffer.scale
        / QUANTIZATION_SCALE**2
    )
    assert locate_template(buffer, 0, height, height, height + width)[0] == pytest.approx(expected)
