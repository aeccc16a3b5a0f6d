"""A batch in GPU memory."""

from functools import cached_property

import numpy as np

from dpngram_kernels.cuda.device import DeviceArray, import_cupy, launch_elementwise, upload_array
from dpngram_kernels.interface import FRAME_WIDTH, Batch


class DeviceBatch:
    def __init__(self, batch: Batch) -> None:
        self.host = batch
        self.frames = upload_array(batch.frames, np.int8)
        self.bounds = upload_array(batch.bounds, np.int64)
        self.keys = upload_array(batch.keys, np.uint64)

    @cached_property
    def coarse(self) -> "DeviceBatch":
        return DeviceBatch(self.host.coarse)

    @cached_property
    def transposed(self) -> DeviceArray:
        """The frames in the layout that matrix.cuh reads."""
        block_count = -(-len(self.frames) // 32)
        words = import_cupy().empty((block_count, FRAME_WIDTH // 8, 32), np.uint64)
        launch_elementwise("transpose", len(self.frames), self.frames, np.int64(len(self.frames)), words)
        return words


def upload_batches(rows: Batch, columns: Batch | None) -> tuple[DeviceBatch, DeviceBatch]:
    """Upload both batches. If `columns` is None, return the uploaded `rows` twice, as the same object."""
    device_rows = DeviceBatch(rows)
    return device_rows, device_rows if columns is None else DeviceBatch(columns)
