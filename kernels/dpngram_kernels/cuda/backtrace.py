"""Host code that launches trace.cu."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.cuda import watchdog
from dpngram_kernels.cuda.device import (
    MAX_CHUNK_SIZE,
    TRACE_WARPS,
    DeviceArray,
    allocate_spans,
    get_attribute,
    get_total_memory,
    import_cupy,
    launch_kernel,
    upload_struct,
)
from dpngram_kernels.cuda.device_batch import DeviceBatch
from dpngram_kernels.interface import MAX_SEGMENT_FRAMES, Scoring

# The lanes of a team, and the longest side of its windows. A larger window is deferred to the next pass, which needs
# more scratch memory for each warp.
PASSES = (8, 128), (32, 256), (32, 512), (32, MAX_SEGMENT_FRAMES)
MAX_ROWS_PER_LANE = 5
CHUNKS_PER_WARP = 8  # if there are enough windows; more chunks balance the load, and longer ones sort better
INITIAL_PATHS_PER_WINDOW = 1.5  # on overflow, the launch is repeated with a larger output buffer

# Scratch memory is a byte for each `CELLS_PER_SCRATCH_BYTE` cells of the search, within these limits.
CELLS_PER_SCRATCH_BYTE = 64
MIN_SCRATCH_BYTES, MAX_SCRATCH_SHARE = 2**27, 1 / 8


def generate_paths(
    rows: DeviceBatch, columns: DeviceBatch, windows: DeviceArray, scoring: Scoring
) -> Iterator[DeviceArray]:
    """Yield the paths in `windows`, in batches. Both are arrays from `allocate_spans`."""
    max_length = int(max(batch.host.lengths.max(initial=0) for batch in (rows, columns)))
    for window_range in watchdog.split_launches(
        len(windows), lambda: count_cells(rows, windows), watchdog.TRACE_CELL_LIMIT
    ):
        pending = windows[window_range.start : window_range.stop]
        for lane_count, max_side in PASSES:
            if len(pending):
                paths, pending = launch_trace(
                    rows, columns, pending, scoring, lane_count, min(max_side, max_length)
                )
                yield paths


def count_cells(rows: DeviceBatch, windows: DeviceArray) -> NDArray[np.int64]:
    """Return an upper bound on the cell count of each window. A side under 32 frames costs as much as one of 32."""
    spans = windows.get().astype(np.int64)
    heights = np.minimum(spans[:, 2], rows.host.lengths[spans[:, 0]]) - spans[:, 1]
    return np.asarray(np.maximum(heights, 32) * np.maximum(spans[:, 5] - spans[:, 4], 32))


def launch_trace(
    rows: DeviceBatch,
    columns: DeviceBatch,
    windows: DeviceArray,
    scoring: Scoring,
    lane_count: int,
    max_side: int,
) -> tuple[DeviceArray, DeviceArray]:
    """Return the paths in the windows with no side over `max_side`, and the other windows."""
    cp, team_count = import_cupy(), 32 // lane_count
    padded_height = max_side + MAX_ROWS_PER_LANE * lane_count
    matrix_size = padded_height * (max_side + lane_count) * team_count // 2 // 16 * 16 + 16
    mask_capacity = min(scoring.max_traces, max_side**2)
    team_size = (max_side + mask_capacity + (max_side + MAX_ROWS_PER_LANE) * max_side) // 16 * 16 + 16
    scratch_size = matrix_size + team_count * team_size
    scratch_bytes = max(len(rows.frames) * len(columns.frames) // CELLS_PER_SCRATCH_BYTE, MIN_SCRATCH_BYTES)
    warp_count = min(
        -(-len(windows) // team_count),
        get_attribute("MultiProcessorCount") * TRACE_WARPS,
        max(1, min(scratch_bytes, int(get_total_memory() * MAX_SCRATCH_SHARE)) // (8 * scratch_size)),
    )
    chunk_size = min(
        -(-len(windows) // (warp_count * CHUNKS_PER_WARP * team_count)) * team_count, MAX_CHUNK_SIZE
    )
    scratch, deferred = cp.empty((warp_count, scratch_size), np.uint64), allocate_spans(len(windows))
    capacity = int(INITIAL_PATHS_PER_WINDOW * len(windows))
    while True:
        paths, counts = allocate_spans(capacity), cp.zeros(3, np.int32)
        struct = upload_struct(
            rows.transposed, rows.bounds, rows.keys, columns.transposed, columns.bounds, columns.keys,
            windows, deferred, paths, scratch, counts,
            rows is columns, len(windows), chunk_size, capacity, max_side, matrix_size, mask_capacity, team_size,
        )  # fmt: skip
        launch_kernel(
            f"trace{lane_count}", warp_count, 32, struct, *scoring.get_coefficients(), np.float32(scoring.cutoff),
            np.float32(scoring.threshold), np.int32(scoring.min_frames), np.int32(scoring.max_traces),
        )  # fmt: skip
        _, deferred_count, path_count = counts.get().tolist()
        if path_count <= capacity:
            return paths[:path_count], deferred[:deferred_count]
        capacity = path_count
