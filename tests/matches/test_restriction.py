from itertools import combinations_with_replacement
from types import SimpleNamespace

import numpy as np
import pytest

from dpngram import DpngramError
from dpngram.matches.restriction import SearchBlocks, assign_groups, compare_groups, list_excluded_tiles
from dpngram.matches.tiles import TilePlan
from dpngram.settings.discovery import MatchSettings

RECORDINGS = SimpleNamespace(
    id=np.arange(4, dtype=np.uint64),
    name=np.array(["new/a", "new/b", "newer/c", "old/d"], object),
    path=np.array([f"/field/{name}.wav" for name in ["1/new/a", "1/new/b", "2/newer/c", "2/old/d"]], object),
    find_rows=lambda ids: ids.astype(int),
)


def group_recordings(names=("Zoë", "Ben", "Zoë", "Ben"), **settings):
    return assign_groups(RECORDINGS, RECORDINGS.id, np.array(names, object), MatchSettings(**settings))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Zoe\u0308", [0, 2]),
        ("new", [0, 1]),
        ("./new/", [0, 1]),
        ("new/b, old", [1, 3]),
        (["Ben", "new/a"], [0, 1, 3]),
        ("/field/2", [2, 3]),
        ("old/d.wav", [3]),
    ],
)
def test_corpus_a_is_named_by_speakers_recordings_or_directories(names, expected):
    assert np.flatnonzero(group_recordings(corpus_a=names) == 1).tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"corpus_a": "Ben,Zoe"}, "is called 'Zoe'"),
        ({"corpus_a": ","}, "is called ','"),
        ({"corpus_a": "field"}, "corpus B is empty"),
        ({"speakers": "cross"}, "not 'cross'"),
        ({"speakers": "different", "corpus_a": "new"}, "cannot be combined"),
        ({"speakers": "same", "names": ["Ben", "", "Ben", ""]}, "'new/b' has none"),
        ({"speakers": "different", "names": ["Ben"] * 4}, "the only one is 'Ben'"),
    ],
)
def test_an_invalid_restriction_is_an_error_that_names_the_value(arguments, message):
    with pytest.raises(DpngramError, match=message):
        group_recordings(**arguments)


def plan_search(groups, sizes, settings):
    blocks = SearchBlocks(groups, groups, groups, sizes, groups)
    return TilePlan(blocks.size, [], list_excluded_tiles(blocks, settings))


@pytest.mark.parametrize("speakers", ["different", "same"])
@pytest.mark.parametrize("speaker_count", [2, 5, 300])
def test_every_allowed_tile_is_scheduled_and_few_others(speakers, speaker_count):
    rng, settings = np.random.default_rng(0), MatchSettings(speakers=speakers)
    groups, sizes = np.sort(rng.integers(speaker_count, size=300)), rng.integers(1, 500, 300)
    plan, scheduled = plan_search(groups, sizes, settings), set()
    assert plan.tile_count == plan.tiles_left
    for top, bottom, left, right in plan.stack:
        scheduled |= {(i, j) for i in range(top, bottom) for j in range(max(i, left), right)}
    tiles = combinations_with_replacement(range(300), 2)
    allowed = {(i, j) for i, j in tiles if compare_groups(groups[i], groups[j], settings)}
    assert scheduled == allowed if speaker_count < 10 else scheduled >= allowed
    assert len(plan.stack) < 130
    assert len(scheduled - allowed) < 0.02 * plan.full_rectangle.tile_count


@pytest.mark.parametrize(("a_size", "expected_share"), [(900, 0.18), (9, 0.00222)])
def test_a_against_b_computes_only_the_cells_between_them(a_size, expected_share):
    plan = plan_search([1, *[2] * 9], [a_size, *[900] * 9], MatchSettings(corpus_a="a"))
    assert plan.cells_left / plan.count_cells(plan.full_rectangle) == pytest.approx(expected_share, rel=0.01)
