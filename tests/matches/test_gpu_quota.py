import numpy as np
import pytest

from dpngram.features.feature_block import FeatureBlock
from dpngram.matches.checkpoints import RETENTION_FACTOR
from dpngram.matches.gpu_quota import create_quota
from dpngram.matches.pruning import convert_paths_to_matches, prune_matches
from dpngram.matches.search_blocks import SearchSpeech
from dpngram.settings import Settings, override_settings
from dpngram_kernels import cuda, quantize_frames
from support.gpu_fixtures import ON_CURRENT_GPUS
from support.kernel_cases import COARSE_SCORINGS

pytest_plugins = ["support.gpu_fixtures"]


@ON_CURRENT_GPUS
@pytest.mark.parametrize("has_voices", [False, True])
def test_the_quota_changes_neither_the_pruned_matches_nor_the_floors(gpu, has_voices):
    rng, count = np.random.default_rng(0), 24
    settings = override_settings(Settings(), {"matches.best": 1, "job.max_unpruned_matches": 0})
    words = rng.normal(size=(2, 14, 39))[rng.integers(2, size=2 * count)].reshape(-1, 39)
    start, frames = 7 + 61 * np.arange(count), quantize_frames(rng.normal(words, 0.4), 0.4)
    block = FeatureBlock(np.arange(count) // 12, start, start + 55, np.full(count, 28), frames)
    speech = SearchSpeech(block, None, rng.integers(-7, 8, (count, 8), np.int8) if has_voices else None)
    results, path_counts = [], []
    for quota in None, create_quota(speech, speech, settings):
        paths = cuda.find_paths(block.batch, None, COARSE_SCORINGS["default"], quota)
        matches = convert_paths_to_matches(
            paths, block, block, 2, (speech.voices,) * 2 if has_voices else None
        )
        kept, thresholds = prune_matches(matches, RETENTION_FACTOR, settings.matches)
        results.append((list(kept.rows()), sorted(thresholds.rows())))
        path_counts.append(len(matches))
    assert results[0] == results[1]
    assert path_counts[1] < 0.8 * path_counts[0]
    assert create_quota(speech, speech, Settings()) is None
