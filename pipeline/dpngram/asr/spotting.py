"""Search for a typed word on the stored posteriors. It needs no example of the word, and no audio."""

from collections.abc import Iterable

import numpy as np

from dpngram.arrays.tables import Float32, Int64
from dpngram.asr.ctc import can_skip_blank, list_states
from dpngram.asr.entries import has_model
from dpngram.asr.orthography import split_words
from dpngram.asr.posteriors import COST_SCALE, PosteriorBlock, load_posterior_block
from dpngram.asr.symbols import BLANK, FIRST_LETTER, SEPARATOR, Vocabulary
from dpngram.asr.words import Words
from dpngram.errors import DpngramError
from dpngram.features.feature_block import WIDE_STEP
from dpngram.segments.entries import load_layout
from dpngram.storage.context import RunContext
from dpngram_kernels.jit import jit_compile

MAX_EDGE_COST = 3.0  # nats, for an edge of the word at which the head finds no word boundary
WILDCARD_COST = 1.5  # nats for each frame of a letter that the head lacks
HALF_CONFIDENCE_COST = 0.5  # nats for each letter after the first two
END_FRAMES_PER_HIT = 100  # the candidates of one hit, which overlap it, end within this many wide frames
PADDING = np.array([-1, 1])  # wide frames before the first letter and after the last


def find_typed_word(
    context: RunContext, text: str, max_count: int = 200, block_ids: Iterable[int] | None = None
) -> Words:
    """Return the best `max_count` intervals at which `text` is spoken, best first. No two of them overlap."""
    if not has_model(context):
        raise DpngramError(
            f"{context.path} has no transcribed sentences to learn spelling from: run `discover` with --transcripts"
        )
    vocabulary = context.read_entry(context.entries.asr_model, Vocabulary)
    symbols = vocabulary.encode_words(split_words(text))
    if not (symbols >= FIRST_LETTER).any():
        raise DpngramError(f"no letter of {text!r} is in the transcribed sentences")
    hits = Words.concatenate(
        _search_block(load_posterior_block(context, block_id), symbols, text, max_count)
        for block_id in (load_layout(context).block_ids if block_ids is None else block_ids)
    )
    return hits[np.lexsort((hits.start, hits.recording, -hits.confidence))[:max_count]]


def _search_block(block: PosteriorBlock, symbols: Int64, text: str, max_count: int) -> Words:
    costs = np.full((len(block.frames), block.frames.shape[1] + 1), WILDCARD_COST, np.float32)
    costs[:, :-1] = (block.frames - block.frames.min(axis=1, keepdims=True)) / np.float32(COST_SCALE)
    totals, starts = _score_ends(costs, block.bounds, list_states(symbols)[1:-1])
    confidences = 0.5 ** (totals / (HALF_CONFIDENCE_COST * max(len(symbols) - 2, 1)))
    # A new word scores low even where it is spoken, so hits are limited only by their rank.
    rank = min(END_FRAMES_PER_HIT * max_count, len(totals) - 1)
    ends = np.flatnonzero((totals <= np.partition(totals, rank)[rank]) & (confidences > 0))
    ends = ends[np.argsort(totals[ends], kind="stable")]
    segment = np.searchsorted(block.bounds, ends, "right") - 1
    intervals = np.column_stack([starts[ends], ends + 1]) + PADDING
    intervals = intervals.clip(block.bounds[segment, None], block.bounds[segment + 1, None])
    rows = np.flatnonzero(_select_disjoint(intervals, np.zeros(len(costs), np.bool_)))[:max_count]
    times = block.convert_rows_to_times(intervals[rows], WIDE_STEP)
    return Words(*times, np.full(len(rows), text, object), confidences[ends[rows]])


@jit_compile
def _score_ends(costs: Float32, bounds: Int64, states: Int64) -> tuple[Float32, Int64]:
    """Return, for each frame, the cost and the first frame of the best path through `states` that ends in it.

    The cost includes that of a separator, or of the segment's edge, before and after the path.
    """
    totals, starts = np.zeros(len(costs), np.float32), np.zeros(len(costs), np.int64)
    path_costs, path_starts = np.zeros(len(states)), np.zeros(len(states), np.int64)
    for segment in range(len(bounds) - 1):
        edge_cost = 0.0
        for state in range(len(states)):
            path_costs[state] = np.inf
        for frame in range(bounds[segment], bounds[segment + 1]):
            for state in range(len(states) - 1, -1, -1):
                cost, start = path_costs[state], path_starts[state]
                if state == 0 and edge_cost < cost:
                    cost, start = edge_cost, frame
                if state > 0 and path_costs[state - 1] < cost:
                    cost, start = path_costs[state - 1], path_starts[state - 1]
                if can_skip_blank(states, state) and path_costs[state - 2] < cost:
                    cost, start = path_costs[state - 2], path_starts[state - 2]
                path_costs[state], path_starts[state] = cost + costs[frame, states[state]], start
            totals[frame], starts[frame] = path_costs[-1], path_starts[-1]
            edge_cost = min(MAX_EDGE_COST, costs[frame, SEPARATOR], edge_cost + costs[frame, BLANK])
        edge_cost = 0.0
        for frame in range(bounds[segment + 1] - 1, bounds[segment] - 1, -1):
            totals[frame] += edge_cost
            edge_cost = min(MAX_EDGE_COST, costs[frame, SEPARATOR], edge_cost + costs[frame, BLANK])
    return totals, starts


@jit_compile
def _select_disjoint(intervals: Int64, is_covered: np.ndarray) -> np.ndarray:
    """Return which of `intervals` overlap no earlier selected one. `is_covered` is False for each frame."""
    is_selected = np.zeros(len(intervals), np.bool_)
    for row in range(len(intervals)):
        frames = is_covered[intervals[row, 0] : intervals[row, 1]]
        is_selected[row] = not frames.any()
        for frame in range(len(frames) * is_selected[row]):
            frames[frame] = True
    return is_selected
