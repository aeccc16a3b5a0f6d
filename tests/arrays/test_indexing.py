import numpy as np
import pytest

from dpngram.arrays.indexing import expand_ranges, find_local_maxima, is_in_ids, sort_distinct, sort_rows


def test_ranges_are_concatenated_and_empty_ones_are_skipped():
    range_indices, values = expand_ranges(np.array([5, 9, 3, 0]), np.array([7, 9, 1, 3]))
    assert (range_indices.tolist(), values.tolist()) == ([0, 0, 3, 3, 3], [5, 6, 0, 1, 2])


@pytest.mark.parametrize("length", [0, 1, 200])
def test_the_fast_functions_equal_numpys(length):
    values, others = np.random.default_rng(length).integers(50, size=(2, length))
    np.testing.assert_array_equal(sort_rows(values), np.argsort(values, kind="stable"))
    np.testing.assert_array_equal(sort_distinct(values), np.unique(values))
    for subset in (others[:9], others[:0]):
        np.testing.assert_array_equal(is_in_ids(values, subset), np.isin(values, subset))


def test_a_flat_peak_is_at_its_centre_and_an_end_is_no_peak():
    assert find_local_maxima(np.array([9.0, 1, 2, 1, 3, 3, 3, 3, 0, 5, 5])).tolist() == [2, 5]
