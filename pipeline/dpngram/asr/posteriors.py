"""The stored posteriors of a block, on which words are scored without the head or the wide frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dpngram.arrays.tables import Float32, Int8
from dpngram.asr.entries import get_block_entry_name
from dpngram.features.feature_block import SegmentFrames
from dpngram.storage.context import RunContext, create_cached_reader

COST_SCALE, MAX_COST = 8, 127  # steps for each nat, and in all

_read_block = create_cached_reader(16)
_PROBABILITY_BY_COST = np.exp(-np.arange(MAX_COST + 1, dtype=np.float32) / COST_SCALE)


@dataclass(frozen=True, eq=False)
class PosteriorBlock(SegmentFrames):
    """`frames` are each symbol's quantized negative log probability, at `WIDE_STEP`."""

    @classmethod
    def from_posteriors(cls, speech: SegmentFrames, posteriors: Float32) -> Self:
        costs = np.rint(-COST_SCALE * np.log(posteriors)).clip(0, MAX_COST)
        return cls(speech.recording, speech.start, speech.end, speech.length, costs)


def convert_to_posteriors(costs: Int8) -> Float32:
    """Return the probabilities of rows of `PosteriorBlock.frames`."""
    return _PROBABILITY_BY_COST[costs]


def load_posterior_block(context: RunContext, block_id: int) -> PosteriorBlock:
    return context.read_entry(
        get_block_entry_name(context, "posteriors", block_id), PosteriorBlock, _read_block
    )
