import numpy as np

from dpngram.formats.intervals import Intervals
from dpngram.labels import match_by_iou
from dpngram.labels.matching import find_pairs
from dpngram.labels.relocation import Positions


def test_each_label_matches_the_span_with_the_highest_iou():
    rng = np.random.default_rng(0)
    starts, names = rng.random((2, 200)) * 20, rng.choice(["a", "b", "c"], (2, 200))
    labels, spans = map(Intervals, names, starts, starts + rng.random((2, 200)), names)
    for (name, start, end, _), row in zip(labels.rows(), match_by_iou(labels, spans), strict=True):
        intersections = np.minimum(end, spans.end) - np.maximum(start, spans.start)
        unions = np.maximum(end, spans.end) - np.minimum(start, spans.start)
        ious = intersections / unions * (spans.recording == name)
        assert row == (ious.argmax() if ious.max() >= 0.5 else -1)


def test_positions_match_as_named_intervals_do():
    rng = np.random.default_rng(1)
    starts = rng.integers(5000, size=(2, 200))
    ends, names = starts + rng.integers(1, 300, (2, 200)), np.full((2, 200), "a")
    expected = match_by_iou(*map(Intervals, names, starts, ends, names))
    assert find_pairs(*map(Positions, starts, ends)).get_best_rows(200).tolist() == expected.tolist()
