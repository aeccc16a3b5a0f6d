import numpy as np
import pytest

from dpngram.matches import checkpoints
from dpngram.matches.checkpoints import Checkpoint
from dpngram.matches.pruning import CandidateMatches, PruningThresholds, prune_matches
from dpngram.matches.tiles import Coverage, TilePlan
from dpngram.segments.blocks import Layout, Segments
from dpngram.settings import Settings, override_settings
from support.matches import convert_to_set, make_random_matches

SETTINGS = override_settings(Settings(), {"matches.best": 2, "matches.bin": 1, "job.max_unpruned_matches": 0})
RECORDING_COUNT = 12
NO_INTERVALS = Segments.from_rows([])


def build_test_layout(recordings):
    """Return a layout with one block for each recording, with the same id."""
    return Layout.from_rows((id, 0, 1, 1, 1, 1, id) for id in recordings)


def search_rectangle(matches, rectangle, blocks):
    rows, columns = blocks[rectangle.top : rectangle.bottom], blocks[rectangle.left : rectangle.right]
    tile_matches = matches[np.isin(matches.a_recording, rows) & np.isin(matches.b_recording, columns)]
    return Checkpoint(
        Coverage.from_rectangles([rectangle], blocks), tile_matches, PruningThresholds.from_rows([])
    ).prune_bins(SETTINGS)


def create_empty_checkpoint():
    return Checkpoint(Coverage([], []), CandidateMatches.from_rows([]), PruningThresholds.from_rows([]))


def plan_remaining_tiles(checkpoint, layout):
    return TilePlan(layout.block_sizes, checkpoint.coverage.map_to_blocks(layout.block_ids))


def search_remaining_tiles(checkpoint, matches, layout):
    """Return `checkpoint` merged with the other tiles, after checking its best matches against all `matches`."""
    plan, parts = plan_remaining_tiles(checkpoint, layout), [checkpoint]
    while plan.stack:
        parts.append(search_rectangle(matches, plan.take_rectangle(9), layout.block_ids))
    checkpoint = checkpoints.reduce_checkpoints(parts, layout.block_ids, SETTINGS)
    current = matches[checkpoints.find_current_matches(matches, layout, NO_INTERVALS)]
    actual, expected = (
        prune_matches(table, 2, SETTINGS.matches)[0] for table in (checkpoint.matches, current)
    )
    assert convert_to_set(actual) == convert_to_set(expected)
    return checkpoint


@pytest.mark.parametrize("seed", range(10))
def test_removing_recordings_from_a_merged_checkpoint_equals_a_fresh_search(seed):
    rng, checkpoint = np.random.default_rng(seed), create_empty_checkpoint()
    matches = make_random_matches(rng, 900, RECORDING_COUNT)
    layout = build_test_layout(range(1, RECORDING_COUNT + 1))
    for _ in range(5):
        checkpoint = search_remaining_tiles(checkpoint, matches, layout)
        layout = build_test_layout(np.delete(layout.recording, rng.integers(len(layout))))
        checkpoint = checkpoint.remove_stale_matches(layout, SETTINGS.matches, NO_INTERVALS)
        plan = plan_remaining_tiles(checkpoint, layout)
        assert plan.tiles_left < plan.tile_count


@pytest.mark.parametrize("seed", range(5))
def test_changing_an_interval_of_a_checkpoint_equals_a_fresh_search(seed):
    matches = make_random_matches(np.random.default_rng(seed), 900, RECORDING_COUNT)
    layout = build_test_layout(range(1, RECORDING_COUNT + 1))
    checkpoint = search_remaining_tiles(create_empty_checkpoint(), matches, layout)
    is_changed = ((matches.a_recording == 3) & (matches.a_start < 100)) | (
        (matches.b_recording == 3) & (matches.b_start < 100)
    )
    matches.score[is_changed] /= 2
    checkpoint = checkpoint.remove_stale_matches(layout, SETTINGS.matches, Segments.from_rows([(3, 0, 100)]))
    search_remaining_tiles(checkpoint, matches, layout)


def test_a_small_checkpoint_keeps_every_match():
    matches = make_random_matches(np.random.default_rng(0), 900)
    checkpoint = Checkpoint(
        Coverage.from_rectangles([], np.empty(0, np.uint64)), matches, PruningThresholds.from_rows([])
    )
    assert convert_to_set(checkpoint.prune_bins(Settings()).matches) == convert_to_set(matches)


def test_a_bin_that_was_refilled_below_its_floor_is_searched_again_after_another_removal():
    # Recording 1 has one bin. Its best four matches are with recording 2, the next four with 3, and the rest with 4.
    matches = CandidateMatches.from_rows(
        (1, 0, 30, 2 + rank // 4, 0, 30 + rank, 20 - rank, True) for rank in range(12)
    )
    # The bins of 3 and 4 are full of matches with themselves, so only the bin of 1 keeps those.
    fillers = [(id, 0, 30, id, 1, 31 + rank, 30, True) for id in (3, 4) for rank in range(4)]
    matches = CandidateMatches.concatenate([matches, CandidateMatches.from_rows(fillers)])
    layout = build_test_layout([1, 2, 3, 4])
    checkpoint = search_remaining_tiles(create_empty_checkpoint(), matches, layout)
    for recordings in ([1, 3, 4], [1, 4]):
        layout = build_test_layout(recordings)
        checkpoint = checkpoint.remove_stale_matches(layout, SETTINGS.matches, NO_INTERVALS)
        checkpoint = search_remaining_tiles(checkpoint, matches, layout)
    assert np.sum(checkpoint.matches.a_recording == 1) == 4
