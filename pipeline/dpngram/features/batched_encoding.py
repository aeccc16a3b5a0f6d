"""Encoding of whole blocks on GPU workers, from spectrograms that the CPU workers prepare.

A GPU encodes a block in milliseconds, and decoding its audio takes a core about a second.
"""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dpngram.arrays.tables import Arrays, Float32, Int32, UInt8
from dpngram.features.entries import load_projection
from dpngram.features.feature_block import WideBlock
from dpngram.features.scheduling import SourceTaskQueue, create_source_task
from dpngram.features.sources import list_part_segments
from dpngram.features.sources.frame_resampling import apply_taps, compute_taps
from dpngram.features.sources.whisper import WhisperEncoder, WhisperSource
from dpngram.features.sources.whisper_network import compute_log_mel
from dpngram.features.voices import build_wide_block
from dpngram.runtime.pool import Pool
from dpngram.runtime.progress import StageProgress
from dpngram.runtime.tasks import Task
from dpngram.runtime.workers import Worker
from dpngram.segments.blocks import Layout
from dpngram.segments.entries import load_layout
from dpngram.storage.context import format_entry_name
from dpngram.storage.store import CorruptEntryError
from dpngram_kernels.wide_frames import quantize_wide_frames

BLOCKS_PER_WORKER = 8  # prepared and not yet encoded, whose spectrograms take about 100 MB


@dataclass(frozen=True, eq=False)
class Spectrograms(Arrays):
    """The encoder's input for the windows of a block, and the taps that resample its states to wide frames."""

    log_mel: UInt8  # the bytes of float16 values, which is the precision that a GPU multiplies in
    window_length: Int32  # in states
    tap_rows: Int32
    tap_weights: Float32


class EncodingPipeline:
    """A `TaskSource` in which GPU workers encode each block as soon as another worker has prepared it."""

    def __init__(self, pool: Pool, source: WhisperSource, block_count: int, stage: StageProgress) -> None:
        self.pool, self.source, self.stage = pool, source, stage
        self.unprepared, self.backlog = deque(range(block_count)), 0
        self.encodings = SourceTaskQueue(pool, [], True, stage)

    def has_pending_tasks(self) -> bool:
        return bool(self.unprepared) or self.encodings.has_pending_tasks()

    def take_task(self, worker: Worker, running_count: int) -> Task | None:
        pool = self.pool
        if self.encodings.has_pending_tasks() and (task := self.encodings.take_task(worker, running_count)):
            return task
        is_reserved = worker in pool.gpu_workers and len(pool.workers) > len(pool.gpu_workers)
        is_full = (
            running_count >= worker.thread_count or self.backlog >= BLOCKS_PER_WORKER * pool.thread_count
        )
        if is_reserved or is_full or not self.unprepared:
            return None
        self.backlog += 1
        return Task("spectrograms", prepare_block, (self.source, index := self.unprepared.popleft()), index)

    def on_task_done(self, task: Task, result: bool | None, worker: Worker) -> None:
        if task.function is prepare_block and result:
            self.encodings.waiting.append(
                create_source_task("encode", run_task, self.source, task.tag, task.tag)
            )
        else:
            self.backlog -= 1
            self.stage.done += 1

    def on_task_lost(self, task: Task, worker: Worker, out_of_memory: bool) -> None:
        if task.function is prepare_block:
            self.backlog -= 1
            self.unprepared.appendleft(task.tag)
        else:
            self.encodings.on_task_lost(task, worker, out_of_memory)


def encode_blocks(pool: Pool, source: WhisperSource) -> None:
    """Write those of the wide blocks that the store lacks."""
    block_count = len(load_layout(source.context).block_ids)
    with pool.progress.track_stage("encode", block_count) as stage:
        pool.run_tasks(EncodingPipeline(pool, source, block_count, stage))


def prepare_block(source: WhisperSource, index: int) -> bool:
    """Store the input of block `index`, unless the block is intact. Return whether it is still to be encoded."""
    store, (block_name, input_name, parts) = source.context.store, _locate_block(source, index)
    if is_missing := not store.is_intact(block_name):
        store.write(input_name, *_compute_input(source, parts), compress=False)
    return is_missing


def run_task(source: WhisperSource, index: int) -> None:
    store, (block_name, input_name, parts) = source.context.store, _locate_block(source, index)
    store.get_or_compute(block_name, WideBlock, partial(_encode_block, source, input_name, parts))
    store.delete(input_name)


def _locate_block(source: WhisperSource, index: int) -> tuple[str, str, Layout]:
    """Return the entry names of block `index` and of its input, and its parts."""
    layout, prefix = load_layout(source.context), source.context.entries.wide_blocks
    name = format_entry_name(prefix, layout.block_ids[index])
    return name, name.replace("/wide", "/spectrograms"), layout.get_block_parts(index)


def _compute_input(source: WhisperSource, parts: Layout) -> tuple[WideBlock, Spectrograms]:
    """Return the block of `parts` with frames of width 0, and its spectrograms."""
    segments, log_mels, taps, state_count = [], [], [], 0
    mel_count = int(source.read_config()["num_mel_bins"])
    for recording, spans, indices in list_part_segments(source.context, parts):
        segments += [(recording, start, end) for start, end in spans[indices].tolist()]
        windows = source.read_windows(*source.locate_audio(recording), spans[indices])
        for window_spans, start_time, samples in windows:
            log_mels.append(compute_log_mel(samples, mel_count).astype(np.float16).view(np.uint8))
            length = len(log_mels[-1]) // 2
            rows, weights = compute_taps(
                length, WhisperEncoder.rate, start_time, window_spans, source.smoothing
            )
            taps.append((rows + state_count, weights))
            state_count += length
    rows, weights = map(np.concatenate, zip(*taps, strict=True))
    lengths = np.array([len(log_mel) // 2 for log_mel in log_mels])
    block = build_wide_block(source.context, segments, np.empty((len(rows), 0), np.int8))
    return block, Spectrograms(np.concatenate(log_mels), lengths, rows.astype(np.int32), weights)


def _encode_block(source: WhisperSource, input_name: str, parts: Layout) -> WideBlock:
    store, stored = source.context.store, None
    with suppress(CorruptEntryError):
        stored = store.read(input_name, WideBlock), store.read(input_name, Spectrograms)
    block, spectrograms = stored or _compute_input(source, parts)
    projection, encoder = load_projection(source.context), source.load_encoder()
    assert isinstance(encoder, WhisperEncoder)
    projected = encoder.project_windows(
        spectrograms.log_mel.view(np.float16), spectrograms.window_length, projection.mean, projection.matrix
    )
    vectors = apply_taps(projected, spectrograms.tap_rows, spectrograms.tap_weights)
    return replace(block, frames=quantize_wide_frames(vectors))
