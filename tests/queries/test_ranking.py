import numpy as np
import pytest

from dpngram.queries.ranking import align_template
from dpngram_kernels import quantize_frames


def create_random_frames(seed, count):
    return quantize_frames(np.random.default_rng(seed).normal(size=(count, 39)), 0.4)


def create_window(target_frames, offset):
    frames = create_random_frames(1, 61)
    frames[offset : offset + len(target_frames)] = target_frames
    return frames, np.array([[0, 61]])


@pytest.mark.parametrize("offset", [0, 7, 31])
def test_template_aligns_fully_at_half_to_double_speed(offset):
    word = create_random_frames(0, 15)
    stretched = np.repeat(word, 2, axis=0)
    for template, target_frames, min_score in [
        (word, word, 0.98),
        (word, stretched[1:-1], 0.85),
        (stretched, word, 0.85),
    ]:
        (score,), ((start, end),) = align_template(template, *create_window(target_frames, offset))
        assert score > min_score
        assert abs(start - offset) <= 1 and abs(end - offset - len(target_frames)) <= 1


def test_half_of_a_template_scores_about_half():
    word = create_random_frames(0, 20)
    assert 0.4 < align_template(word, *create_window(word[:10], 20))[0][0] < 0.65


def test_an_alignment_stays_within_its_window():
    word = create_random_frames(0, 20)
    frames, _ = create_window(word, 20)
    scores, rows = align_template(word, frames, np.array([[5, 30], [15, 50], [20, 25]]))
    assert rows[0, 1] <= 30 and scores[0] < 0.6
    assert rows[1].tolist() == [20, 40] and scores[1] == pytest.approx(1, abs=0.01)
    assert scores[2] == 0
