"""The quota under which a GPU drops only the paths that pruning would drop, and that set no bin's floor."""

import numpy as np

from dpngram.arrays.time_units import convert_to_frames
from dpngram.matches.checkpoints import RETENTION_FACTOR
from dpngram.matches.pruning import MIN_VOICE_DISTANCE
from dpngram.matches.search_blocks import SearchSpeech
from dpngram.settings import Settings
from dpngram_kernels.cuda import Quota, SegmentTable

CELLS_PER_MATCH = 20_000  # typical of the default features


def create_quota(rows: SearchSpeech, columns: SearchSpeech, settings: Settings) -> Quota | None:
    """Return the quota of a search, whose matches must then be pruned. Return None if the GPU must keep all paths.

    That is so if they may be few enough to store unpruned, or if a restriction removes some before pruning.
    """
    cell_count = len(rows.features.frames) * len(columns.features.frames)
    if settings.matches.is_restricted or cell_count <= CELLS_PER_MATCH * settings.job.max_unpruned_matches:
        return None
    row_table = _create_table(rows)
    return Quota(
        row_table,
        None if columns is rows else _create_table(columns),
        settings.features.step,
        convert_to_frames(settings.matches.bin),
        RETENTION_FACTOR * settings.matches.best + 1,
        int(row_table.voice.shape[1] * MIN_VOICE_DISTANCE**2),
    )


def _create_table(speech: SearchSpeech) -> SegmentTable:
    block = speech.features
    voices = np.empty((len(block.start), 0), np.int8) if speech.voices is None else speech.voices
    return SegmentTable(block.recording, block.start, block.end, voices)
