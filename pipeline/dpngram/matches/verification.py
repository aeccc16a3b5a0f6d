"""Verification: the matches that survive pruning are scored again on wide frames, and the weak ones dropped."""

import numpy as np

from dpngram.arrays.intervals import compute_positions
from dpngram.arrays.tables import Float32, Id, Int32, Int64
from dpngram.arrays.threads import map_slices
from dpngram.features.entries import load_wide_block
from dpngram.features.feature_block import WIDE_STEP, WideBlock
from dpngram.matches.pruning import Matches
from dpngram.segments.blocks import Layout
from dpngram.segments.entries import load_layout
from dpngram.storage.context import RunContext
from dpngram_kernels.jit import jit_compile
from dpngram_kernels.wide_frames import AlignmentScratch, WideFrames, align_wide_frames

WIDE_OFFSET = 0.25  # subtracted from each cosine similarity; about one random pair of frames in 40 exceeds it
MIN_SCORE = 1.5
BATCH_SIZE = 2**14
BLOCK_BATCH_SIZE = 32


def compute_wide_scores(context: RunContext, matches: Matches) -> Float32:
    """Return the wide score of each of `matches`. Only the blocks of their sides a are in memory all at once."""
    layout, scores = load_layout(context), np.empty(len(matches), np.float32)
    if not len(matches):
        return scores
    a_blocks = _find_blocks(layout, matches.a_recording, matches.a_start)
    b_blocks = _find_blocks(layout, matches.b_recording, matches.b_start)

    def load_speech(blocks: Int64) -> WideBlock:
        ids = layout.block_ids[np.unique(blocks)].tolist()
        return WideBlock.concatenate(load_wide_block(context, id) for id in ids).sort_segments()

    a_speech = load_speech(a_blocks)
    batches = np.where(np.isin(b_blocks, a_blocks), -1, b_blocks // BLOCK_BATCH_SIZE)
    for batch in np.unique(batches):
        rows = np.flatnonzero(batches == batch)
        b_speech = a_speech if batch < 0 else load_speech(b_blocks[rows])
        scores[rows] = score_matches(matches[rows], a_speech, b_speech)
    return scores


def score_matches(matches: Matches, a_speech: WideBlock, b_speech: WideBlock) -> Float32:
    """Return the wide score of each of `matches`, given the sorted speech that contains each side."""
    a = a_speech.convert_times_to_rows(matches.a_recording, matches.a_start, matches.a_end, WIDE_STEP)
    b = b_speech.convert_times_to_rows(matches.b_recording, matches.b_start, matches.b_end, WIDE_STEP)
    scores, max_length = (
        np.empty(len(matches), np.float32),
        int(max(a_speech.length.max(), b_speech.length.max())),
    )
    map_slices(
        lambda rows: _score_alignments(
            a_speech.frames,
            a[rows],
            b_speech.frames,
            b[rows],
            AlignmentScratch.allocate(max_length),
            scores[rows],
        ),
        len(matches),
        BATCH_SIZE,
    )
    return scores


def _find_blocks(layout: Layout, recordings: Id, times: Int32) -> Int64:
    """Return the index of the block that contains each pair of a recording id and a time."""
    ids = np.unique(layout.recording)
    order = np.argsort(starts := compute_positions(np.searchsorted(ids, layout.recording), layout.start))
    positions = compute_positions(np.searchsorted(ids, recordings), times)
    parts = order[np.searchsorted(starts[order], positions, "right") - 1]
    return np.searchsorted(layout.bounds, parts, "right") - 1


@jit_compile
def _score_alignments(
    a_frames: WideFrames, a: Int64, b_frames: WideFrames, b: Int64, scratch: AlignmentScratch, scores: Float32
) -> None:
    for row in range(len(scores)):
        shorter, longer = a_frames[a[row, 0] : a[row, 1]], b_frames[b[row, 0] : b[row, 1]]
        if len(shorter) > len(longer):
            shorter, longer = longer, shorter
        scores[row] = (align_wide_frames(shorter, longer, scratch)[0] - WIDE_OFFSET) * len(shorter)
