"""The features and the audio of any intervals of a run. A batch reads each block or file once."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from dpngram.arrays.indexing import expand_ranges, find_run_bounds, group_rows
from dpngram.arrays.intervals import compute_positions
from dpngram.arrays.tables import Float32, Int8, Int32, Int64
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.errors import DpngramError
from dpngram.run import Run
from dpngram.run.interval_batch import IntervalBatch, is_scalar
from dpngram.run.search_frames import FrameReader
from dpngram_kernels import FRAME_WIDTH, QUANTIZATION_SCALE
from dpngram_kernels.wide_frames import WIDE_SCALE


def load_features(
    run: Run, recording: ArrayLike, start: ArrayLike = 0, end: ArrayLike | None = None
) -> Float32 | list[Float32]:
    """Implement `Run.load_features`. A row has unit length, or is zero where no speech was searched."""
    frames, bounds = load_frames(run, IntervalBatch.from_arguments(run, recording, start, end))
    features = split_features(frames, bounds)
    return features[0] if is_scalar(recording, start, end) else features


def load_audio(
    run: Run, recording: ArrayLike, start: ArrayLike = 0, end: ArrayLike | None = None
) -> Float32 | list[Float32]:
    """Implement `Run.load_audio`. Files that moved together with the run are found."""
    from dpngram.recordings.decoding.audio import read_spans
    from dpngram.recordings.decoding.channels import parse_channels
    from dpngram.run.audio_paths import MISSING_AUDIO_MESSAGE, find_missing_audio, resolve_audio_paths

    batch, recordings = IntervalBatch.from_arguments(run, recording, start, end), run.recordings
    is_needed = np.isin(np.arange(len(recordings)), batch.recording)
    if find_missing_audio(recordings, is_needed).any():
        recordings = resolve_audio_paths(run)
        if (is_missing := find_missing_audio(recordings, is_needed)).any():
            raise DpngramError(f"{recordings.path[is_missing][0]} {MISSING_AUDIO_MESSAGE}")
    order, samples_by_row = np.argsort(batch.start), dict[np.intp, Float32]()
    for index, ranks in group_rows(batch.recording[order]).items():
        rows, channels = order[ranks], parse_channels(recordings.stamp[index])
        spans = zip(batch.start[rows], batch.end[rows], strict=True)
        samples_by_row.update(
            zip(rows, read_spans(recordings.path[index], spans, channels=channels), strict=True)
        )
    samples = [samples_by_row[row] for row in np.arange(len(batch))]
    return samples[0] if is_scalar(recording, start, end) else samples


def load_frames(run: Run, batch: IntervalBatch) -> tuple[Int8, Int64]:
    """Return the concatenated ranking frames of `batch`, and the bounds of its intervals. None is empty."""
    reader, layout = FrameReader.for_ranking(run), run.layout
    start, end = np.rint(np.array([batch.start, batch.end]) * FRAME_RATE).astype(np.int64)
    lengths = np.maximum(-((start - end) // reader.step), 1)
    indices, offsets = expand_ranges(0, lengths)
    positions = compute_positions(batch.recording[indices], start[indices] + offsets * reader.step)
    frames = np.zeros((len(positions), reader.width), np.int8)

    rows, parts, _ = _locate_positions(
        run.recordings.find_rows(layout.recording), layout.start, layout.end, positions
    )
    order = np.argsort(layout.block[parts], kind="stable")
    rows, block_ids = rows[order], layout.block[parts[order]]
    for first, last in pairwise(find_run_bounds(block_ids)):
        block, block_rows = reader.read_block(int(block_ids[first])), rows[first:last]
        recordings = run.recordings.find_rows(block.recording)
        found, segments, times = _locate_positions(recordings, block.start, block.end, positions[block_rows])
        offsets = np.minimum(times // reader.step, block.length[segments] - 1)
        frames[block_rows[found]] = block.frames[block.bounds[segments] + offsets]
    if reader.width == FRAME_WIDTH:
        frames = np.ascontiguousarray(frames[:, :-1])  # without the offset column
    return frames, np.r_[0, np.cumsum(lengths)]


def get_frame_norm(frames: Int8) -> int:
    """Return the length of each vector that `load_frames` returned, up to rounding."""
    return QUANTIZATION_SCALE if frames.shape[1] < FRAME_WIDTH else WIDE_SCALE


def split_features(frames: Int8, bounds: Int64) -> list[Float32]:
    features = np.divide(frames, get_frame_norm(frames), dtype=np.float32)
    return [features[start:end] for start, end in pairwise(bounds.tolist())]


def _locate_positions(
    recordings: Int64, start: Int32, end: Int32, positions: Int64
) -> tuple[Int64, Int64, Int64]:
    """Return the indices of the `positions` inside the disjoint intervals, with the interval and offset of each."""
    starts, ends = compute_positions(recordings, [start, end])
    order = np.argsort(starts)
    ranks = np.searchsorted(starts[order], positions, "right") - 1
    found = np.flatnonzero(positions < np.append(ends[order], -1)[ranks])
    intervals = order[ranks[found]]
    return found, intervals, positions[found] - starts[intervals]
