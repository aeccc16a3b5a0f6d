"""Host code that launches coarse_screen.cu or exhaustive_screen.cu."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.cuda import error_bounds, watchdog
from dpngram_kernels.cuda.device import (
    COARSE_WARPS,
    EXHAUSTIVE_WARPS,
    SHORT_STRIP_ROWS,
    TALL_STRIP_ROWS,
    DeviceArray,
    allocate_spans,
    get_attribute,
    import_cupy,
    launch_kernel,
    upload_array,
    upload_struct,
)
from dpngram_kernels.cuda.device_batch import DeviceBatch
from dpngram_kernels.cuda.interleaving import (
    COLUMN_GROUP_SIZE,
    PREFETCH_COLUMNS,
    ROW_GROUP_SIZE,
    OperandFormat,
    interleave_batches,
)
from dpngram_kernels.interface import COARSE_CAP, MAX_SEGMENT_FRAMES, WINDOW_GRID, Scoring

WINDOW_LIMIT = 2**23  # a launch starts no further job once it has this many windows
MAX_SHARED_COLUMNS = 48  # on an H100 this leaves 60 kB for the L1 cache
RESERVED_SHARED_BYTES = 1024  # exceeds the kernel's static shared memory

_GRID_LENGTHS = np.arange(0, MAX_SEGMENT_FRAMES + 1, WINDOW_GRID)
COARSE_FORMAT = OperandFormat(_GRID_LENGTHS, _GRID_LENGTHS, 2**-5, 2**5 / COARSE_CAP, np.nan)
# Four short strips have the height of three tall strips. Padding can only increase a bound, and with the maximum
# offset it rarely does.
EXHAUSTIVE_FORMAT = OperandFormat(
    np.unique(
        np.arange(0, MAX_SEGMENT_FRAMES + 1, TALL_STRIP_ROWS)[:, None] + SHORT_STRIP_ROWS * np.arange(4)
    ),
    np.arange(0, MAX_SEGMENT_FRAMES + 1, 2),
    error_bounds.ROW_SCALE,
    error_bounds.COLUMN_SCALE,
    127,
)


def generate_windows(rows: DeviceBatch, columns: DeviceBatch, scoring: Scoring) -> Iterator[DeviceArray]:
    """Yield the windows to trace, in a reused array from `allocate_spans`. They may end past their segments.

    In an exhaustive search, a window contains every cell at or above the threshold.
    """
    if not len(rows.host) or not len(columns.host):
        return
    if scoring.screen_threshold:
        name, warp_count, lane_bytes, operand_format = "coarse_screen", COARSE_WARPS, 8, COARSE_FORMAT
        rows, columns = rows.coarse, columns.coarse
        constants = np.full(2, scoring.screen_threshold / COARSE_CAP, np.float16)
    else:
        name, warp_count, lane_bytes, operand_format = (
            "exhaustive_screen",
            EXHAUSTIVE_WARPS,
            16,
            EXHAUSTIVE_FORMAT,
        )
        constants = error_bounds.compute_constants(scoring)
    row_groups, column_groups = interleave_batches(rows, columns, operand_format)
    job_count = -(-row_groups.group_count // warp_count) * column_groups.group_count
    block_count, column_bytes = (
        min(get_attribute("MultiProcessorCount"), job_count),
        warp_count * 32 * lane_bytes,
    )
    edge_length = int(columns.host.lengths.max()) + WINDOW_GRID + PREFETCH_COLUMNS
    shared_bytes = get_attribute("MaxSharedMemoryPerBlockOptin") - RESERVED_SHARED_BYTES
    shared_columns = min(MAX_SHARED_COLUMNS, shared_bytes // column_bytes // WINDOW_GRID * WINDOW_GRID)
    edges = import_cupy().empty((block_count, edge_length, column_bytes), np.uint8)
    max_window_count = WINDOW_LIMIT + block_count * warp_count * ROW_GROUP_SIZE * COLUMN_GROUP_SIZE
    windows = allocate_spans(min(len(rows.host) * len(columns.host), max_window_count))
    device_constants = upload_array(constants, np.float16)
    for job_range in watchdog.split_launches(
        job_count, lambda: count_job_cells(rows, columns, warp_count), watchdog.SCREEN_CELL_LIMIT
    ):
        next_job = job_range.start
        while next_job < job_range.stop:
            counts = upload_array(np.array([next_job, 0]), np.int32)
            struct = upload_struct(
                *row_groups, *column_groups, edges, windows, counts,
                rows is columns, edge_length, shared_columns, WINDOW_LIMIT,
            )  # fmt: skip
            launch_kernel(
                name, block_count, warp_count * 32, struct, job_range.stop, device_constants,
                shared_bytes=shared_columns * column_bytes,
            )  # fmt: skip
            next_job, window_count = counts.get().tolist()
            yield windows[:window_count]


def count_job_cells(rows: DeviceBatch, columns: DeviceBatch, warp_count: int) -> NDArray[np.int64]:
    """Return the cell count of each job of screen.cuh, with every segment as long as its group's longest."""
    heights, widths = (
        np.sort(batch.host.lengths)[::-group_size].astype(np.int64) * group_size
        for batch, group_size in ((rows, warp_count * ROW_GROUP_SIZE), (columns, COLUMN_GROUP_SIZE))
    )
    column_groups = np.arange(len(widths))[:, None] + np.arange(len(heights)) * len(widths) // len(heights)
    return np.asarray(heights * widths[column_groups % len(widths)]).ravel()
