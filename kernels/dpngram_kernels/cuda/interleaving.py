"""Host code that launches interleave.cu."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.cuda.device import DeviceArray, import_cupy, launch_kernel, upload_array
from dpngram_kernels.cuda.device_batch import DeviceBatch

ROW_GROUP_SIZE, COLUMN_GROUP_SIZE = 8, 16  # segments
PREFETCH_COLUMNS = 2  # columns


class OperandFormat(NamedTuple):
    padded_heights: NDArray[np.int_]  # the valid lengths of a group of rows
    padded_widths: NDArray[np.int_]
    row_scale: float
    column_scale: float
    padding_offset: float  # the last byte of a padding frame


class InterleavedBatch(NamedTuple):
    """Segments grouped as tensor-core operands, sorted by descending length."""

    operands: DeviceArray
    starts: DeviceArray  # [group_count + 1], in frames
    order: DeviceArray  # [group_count · group_size]: segment indices, or -1 for padding
    group_count: int


def interleave_batches(
    rows: DeviceBatch, columns: DeviceBatch, operand_format: OperandFormat
) -> tuple[InterleavedBatch, InterleavedBatch]:
    """Return both operands. The offsets of `columns` are negated, so that a product is an excess."""
    heights, widths, row_scale, column_scale, padding_offset = operand_format
    return (
        interleave_segments(rows, ROW_GROUP_SIZE, heights, row_scale, +1, padding_offset),
        interleave_segments(columns, COLUMN_GROUP_SIZE, widths, column_scale, -1, padding_offset),
    )


def interleave_segments(
    batch: DeviceBatch,
    group_size: int,
    padded_lengths: NDArray[np.int_],
    scale: float,
    offset_sign: int,
    padding_offset: float,
) -> InterleavedBatch:
    """Return `batch` in groups of `group_size` segments, each padded to the next value in `padded_lengths`."""
    lengths, width = batch.host.lengths, batch.frames.shape[1]
    order = np.argsort(-lengths, kind="stable")
    starts = np.append(
        0, np.cumsum(padded_lengths[np.searchsorted(padded_lengths, lengths[order[::group_size]])])
    )
    interleaved = InterleavedBatch(
        import_cupy().empty((int(starts[-1]) + PREFETCH_COLUMNS, group_size * width), np.float16),
        upload_array(starts, np.int32),
        upload_array(np.pad(order, (0, -len(order) % group_size), constant_values=-1), np.int32),
        len(starts) - 1,
    )
    launch_kernel(
        "interleave", interleaved.group_count, group_size * 4,
        batch.frames, width, batch.bounds, interleaved.order, interleaved.starts,
        np.float32(scale), np.float32(scale * offset_sign), np.float32(padding_offset), interleaved.operands,
    )  # fmt: skip
    return interleaved
