import numpy as np
import pytest

from dpngram.features.feature_block import SegmentFrames
from dpngram.queries.candidates import Candidates
from dpngram.queries.windows import load_windows
from dpngram.run.search_frames import FrameReader

# Recording 7 has a short pause and then a long one. Each frame holds its row index.
BLOCK = SegmentFrames([7, 7, 7, 3], [0, 24, 500, 520], [20, 44, 520, 540], [10] * 4, np.arange(40)[:, None])
READER = FrameReader(None, lambda _: BLOCK, "", 2, 1)


def list_window_frames(windows):
    return [windows.speech.frames[start:end, 0].tolist() for start, end in windows.bounds]


@pytest.mark.parametrize(
    ("segment", "anchor", "shift", "expected"),
    [
        (0, 2, 0, range(7)),
        (0, 16, 2, range(4, 15)),
        (1, 18, 0, range(14, 20)),
        (2, 18, 0, range(24, 30)),
        (3, 0, -40, range(30, 31)),
    ],
)
def test_a_window_crosses_only_short_pauses_of_one_recording(segment, anchor, shift, expected):
    (windows,) = load_windows(READER, [Candidates([1], [segment], [anchor], [shift], [1])], [10])
    assert list_window_frames(windows) == [[*expected]]


def test_overlapping_windows_share_their_frames():
    candidates = Candidates([1, 2, 1], [0, 3, 0], [6, 10, 8], [0] * 3, [1] * 3)
    first, empty, last = load_windows(READER, [candidates[:2], candidates[:0], candidates[2:]], [2, 2, 4])
    assert list_window_frames(first) == [[2, 3, 4], [34, 35, 36]]
    assert list_window_frames(empty) == [] and list_window_frames(last) == [[2, 3, 4, 5, 6]]
    assert len(first.speech) == 8
