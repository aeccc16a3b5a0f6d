"""The voice and the level of each segment of a wide block, from the stored spectra."""

import threading
from collections.abc import Collection

import numpy as np

from dpngram.arrays.filters import compute_moving_max, compute_moving_mean
from dpngram.arrays.tables import Float32, Int8
from dpngram.arrays.time_units import convert_to_frames
from dpngram.features.feature_block import WIDE_STEP, WideBlock
from dpngram.features.sources import Segment
from dpngram.filterbank.spectra import Spectra, convert_to_decibels
from dpngram.recordings.entries import load_spectra
from dpngram.segments.blocks import Segments
from dpngram.storage.context import RunContext

LEVEL_BANDS = slice(2, 34)
CONTEXT_FRAMES = convert_to_frames(1)  # on each side of a segment or frame, for its voice and level

_pack_lock = threading.Lock()  # or concurrent tasks would evict one another's pack from its small cache


def build_wide_block(context: RunContext, segments: Collection[Segment], frames: Int8) -> WideBlock:
    """Return the block of `segments`, given their concatenated wide `frames`."""
    with _pack_lock:
        descriptions = [
            _describe_segment(load_spectra(context, id), start, end) for id, start, end in segments
        ]
    voices, levels = zip(*descriptions, strict=True)
    return WideBlock(
        **Segments.from_rows(segments).columns(),
        length=np.array([*map(len, levels)]),
        frames=frames,
        voice=np.rint(voices),
        level=np.rint(np.concatenate(levels)),
    )


def _describe_segment(spectra: Spectra, start: int, end: int) -> tuple[Float32, Float32]:
    """Return a segment's row of `WideBlock.voice`, and its rows of `WideBlock.level`."""
    first = max(start - CONTEXT_FRAMES, 0)
    decibels = convert_to_decibels(spectra[first : end + CONTEXT_FRAMES])
    level = compute_moving_mean(decibels[:, LEVEL_BANDS].mean(axis=1), 5)
    voice = decibels[level >= np.median(level)].mean(axis=0)
    level -= compute_moving_max(level, 2 * CONTEXT_FRAMES)
    return voice - voice.mean(), level[start - first : end - first : WIDE_STEP]
