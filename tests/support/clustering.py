"""Clustering of speech and matches that are in memory."""

import numpy as np

from dpngram.features.feature_block import WideBlock
from dpngram.settings.discovery import TermSettings
from dpngram.terms.seed_growth.clustering import SEED_GROWTH
from dpngram.terms.word_lattice.clustering import WORD_LATTICE
from dpngram.terms.workspace import Workspace


def cluster_speech(matches, speech, settings=None, score_unit=1, shard_count=1):
    """Return the occurrences and word boundaries of sorted `speech`, which has a frame every 20 ms."""
    first_segments = -(-np.arange(shard_count) * len(speech.length) // shard_count)
    blocks = [speech.select_segments(np.arange(index, len(speech.length), 3)) for index in range(3)]
    workspace = Workspace(
        speech_type=type(speech),
        speech_loaders=[lambda: blocks[:2], lambda: blocks[2:]],
        match_loaders=[lambda: matches[::2], lambda: matches[1::2]],
        shard_starts=[(int(speech.recording[row]), int(speech.start[row])) for row in first_segments],
        settings=settings or TermSettings(),
        frame_step=2,
        score_unit=score_unit,
    )
    method = WORD_LATTICE if isinstance(speech, WideBlock) else SEED_GROWTH
    workspace.run_steps(method.steps)
    return method.merge_partitions(workspace)
