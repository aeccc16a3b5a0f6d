"""The spotting index: a run's frames in order of time, its likely word boundaries and an embedding of each term.

A *row* is the index of a frame in that order. Intervals of rows in different recordings never overlap.
"""

import numpy as np

from dpngram.arrays.indexing import expand_ranges, find_run_bounds
from dpngram.arrays.tables import Float32, Id, Int8, Int32, Int64
from dpngram.features.entries import has_wide_frames
from dpngram.features.segment_rows import SegmentRows
from dpngram.queries.spotting.frame_file import FrameFile
from dpngram.run import Run
from dpngram.run.search_frames import FrameReader
from dpngram.storage.context import format_entry_name
from dpngram.storage.store import Store
from dpngram.terms.entries import load_boundaries
from dpngram.terms.word_lattice.embeddings import SLOT_COUNT, embed_intervals
from dpngram.transcription.entries import load_transcription
from dpngram_kernels.wide_frames import WIDE_WIDTH, quantize_wide_frames

COARSE_STEP, COARSE_WIDTH = 2, 64  # a coarse frame is the mean of the leading dimensions of that many frames
CHUNK_ROWS = 2**15  # frames that are processed at once
TYPICAL_OCCURRENCE_COUNT = 6  # the occurrences that represent a term
TERM_BATCH_SIZE = 512
TRANSCRIPTION_BOUNDARY_PROBABILITY = 0.5


class SpotIndex:
    """Reads all of a run's frames once. Memory holds only tables of segments, boundaries and terms."""

    def __init__(self, run: Run) -> None:
        reader = FrameReader.for_ranking(run)
        self.step, self.is_wide = reader.step, has_wide_frames(run)
        self.frames, self.coarse_frames = FrameFile(WIDE_WIDTH), FrameFile(COARSE_WIDTH)
        self.segments = self._copy_frames(reader)
        self.bounds, self.row_count = self.segments.bounds, int(self.segments.bounds[-1])
        self._write_coarse_frames()
        self.boundary_rows, self.boundary_probabilities = self._load_boundaries(run)
        self.occurrences = occurrences = run.occurrences
        self.occurrence_rows = self.convert_times_to_rows(
            occurrences.recording, occurrences.start, occurrences.end
        )
        self.term_bounds = find_run_bounds(occurrences.term)
        self.term_embeddings = self._embed_terms()

    def convert_times_to_rows(self, recording: Id, start: Int32, end: Int32) -> Int64:
        return self.segments.find_nearest_rows(recording, start, end, self.step)

    def convert_rows_to_times(self, intervals: Int64) -> tuple[Id, Int32, Int32]:
        return self.segments.convert_rows_to_times(intervals, self.step)

    def list_typical_occurrences(self, terms: Int64) -> tuple[Int64, Int64]:
        """Return the index in `terms`, and the rows `[n, 2]`, of the most typical occurrences of each term."""
        first, last = self.term_bounds[terms], self.term_bounds[terms + 1]
        indices, occurrences = expand_ranges(first, np.minimum(last, first + TYPICAL_OCCURRENCE_COUNT))
        return indices, self.occurrence_rows[occurrences]

    def embed_rows(self, intervals: Int64) -> Int8:
        return embed_intervals(*self.frames.read_intervals(intervals))

    def _copy_frames(self, reader: FrameReader) -> SegmentRows:
        """Write the frames of all blocks to `frames`, and return their segments, both by recording and start."""
        run, block_ids = reader.run, reader.run.layout.block_ids.tolist()
        names = (format_entry_name(reader.prefix, block_id) for block_id in block_ids)
        tables = [run.read_entry(name, SegmentRows, Store.read) for name in names]
        segments = SegmentRows.concatenate(tables or [SegmentRows(*np.empty((4, 0)))])
        order = np.lexsort((segments.start, segments.recording))
        lengths = segments.length[order].astype(np.int64)
        first_rows = iter((np.cumsum(lengths) - lengths)[np.argsort(order)].tolist())
        for block in map(reader.read_block, block_ids):
            # Search frames lose their offset column and are padded, so that one code path serves all runs.
            is_wide = reader.width == WIDE_WIDTH
            frames = (
                block.frames if is_wide else quantize_wide_frames(block.frames[:, :-1].astype(np.float32))
            )
            for segment_frames in np.split(frames, block.bounds[1:])[:-1]:
                self.frames.write_rows(next(first_rows), segment_frames)
        return SegmentRows(*(column[order] for column in segments.columns().values()))

    def _write_coarse_frames(self) -> None:
        for first_row in range(0, self.row_count, CHUNK_ROWS):
            frames, _ = self.frames.read_intervals(
                np.array([[first_row, min(first_row + CHUNK_ROWS, self.row_count)]])
            )
            groups = frames[: len(frames) // COARSE_STEP * COARSE_STEP, :COARSE_WIDTH]
            sums = groups.reshape(-1, COARSE_STEP, COARSE_WIDTH).sum(axis=1, dtype=np.int16)
            self.coarse_frames.write_rows(first_row // COARSE_STEP, (sums // COARSE_STEP).astype(np.int8))

    def _load_boundaries(self, run: Run) -> tuple[Int64, Float32]:
        """Return the sorted rows and the probabilities of the word lattice's cuts, or else the transcription's."""
        if self.is_wide:
            boundaries = load_boundaries(run)
            recording, time, probability = boundaries.columns().values()
        else:
            transcription = load_transcription(run)
            recording, time = transcription.recording, transcription.start
            probability = np.full(len(time), TRANSCRIPTION_BOUNDARY_PROBABILITY)
        rows = np.r_[self.bounds, self.convert_times_to_rows(recording, time, time)[:, 0]]
        rows, indices = np.unique(rows, return_index=True)
        return rows, np.r_[np.ones(len(self.bounds)), probability][indices].astype(np.float32)

    def _embed_terms(self) -> Int8:
        """Return the mean embedding of each term's most typical occurrences, with each slot normalized."""
        term_count = len(self.term_bounds) - 1
        embeddings = np.empty((term_count, SLOT_COUNT * WIDE_WIDTH), np.int8)
        for first in range(0, term_count, TERM_BATCH_SIZE):
            terms = np.arange(first, min(first + TERM_BATCH_SIZE, term_count))
            indices, intervals = self.list_typical_occurrences(terms)
            sums = np.add.reduceat(
                self.embed_rows(intervals), find_run_bounds(indices)[:-1], dtype=np.float32
            )
            embeddings[terms] = quantize_wide_frames(sums.reshape(-1, WIDE_WIDTH)).reshape(len(terms), -1)
        return embeddings
