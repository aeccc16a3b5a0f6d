"""A job's disk use and peak memory. The constants are in bytes. See docs/planning.md."""

import math

import numpy as np

from dpngram.arrays.time_units import FRAME_RATE
from dpngram.features.feature_block import WIDE_STEP
from dpngram.features.wide_stage import count_last_round
from dpngram.matches.scheduler import MAX_FOLD_MATCHES
from dpngram.planning.hardware import Hardware
from dpngram.planning.trials import Trials
from dpngram.planning.workload import Workload
from dpngram.recordings.packs import PACK_FRAMES
from dpngram.report.stage import AUDIO_FRACTION, BASE64_EXPANSION
from dpngram_kernels import FRAME_WIDTH

MB, HOUR = 1e6, 3600

SPECTRA_PER_SECOND = 3800  # of audio, with its fingerprints
SEARCH_FRAME, WIDE_FRAME, CALIBRATION, PROJECTION_ROW = 31, 92, 0.35 * MB, 950  # compressed
CHECKPOINT_MATCH, FULL_CHECKPOINT_PER_SECOND = 17, 1000  # the second is of speech, with every bin full
MAX_FULL_CHECKPOINT_COUNT = 10  # which all of a large run's checkpoints add up to
RESULTS_PER_SPEECH_SECOND = {"draft": 1500, "matches": 300, "terms": 50, "transcription": 150, "report": 300}
PER_FILE = 400
CLUSTERING_STEPS_PER_HOUR = 74 * MB  # of speech, with several shards
WORD_MERGING_PER_HOUR = 45 * MB  # of speech, with a draft

CLIENT_MEMORY, CLIENT_MEMORY_PER_FILE = 220 * MB, 3000
REPORT_MEMORY_FACTOR = 3  # of the report's size
WORKER_MEMORY, MIN_ENCODER_MEMORY, GPU_WORKER_MEMORY = 225 * MB, 150 * MB, 1000 * MB
PACK_MEMORY = 70 * MB  # which a worker retains after an hour of audio
CACHED_BLOCK_COUNT = 256  # in a worker that searches
DECODING_MEMORY_PER_SECOND = 20_000  # of the longest recording
PROJECTION_MEMORY, PROJECTION_MEMORY_FACTOR = 150 * MB, 1.1  # the second is of the sample's vectors
SEARCH_MEMORY_PER_MATCH = 100
SHARD_MEMORY_PER_HOUR = 120 * MB, 190 * MB  # of a shard's speech, for MFCCs and for the rest
TERMS_MEMORY_PER_HOUR = 2.5 * MB  # of all speech


def estimate_clip_seconds(work: Workload) -> float:
    """Return the seconds of audio in the report."""
    budget = work.settings.report.size * MB / BASE64_EXPANSION / work.clip_byte_rate
    return work.clip_seconds if work.clip_seconds <= budget else AUDIO_FRACTION * budget


def estimate_disk(work: Workload, trials: Trials, hardware: Hardware) -> tuple[float, float]:
    """Return the bytes and the count of the files that the run has after the job."""
    speech, is_wide, settings = work.speech_seconds, not work.source.is_cepstral, work.settings
    pack_count = min(6 * hardware.core_count + work.audio_seconds * FRAME_RATE / PACK_FRAMES, work.file_count)
    full_count = min(math.sqrt(work.block_count), MAX_FULL_CHECKPOINT_COUNT)
    clip_bytes = estimate_clip_seconds(work) * work.clip_byte_rate
    by_stage = {
        "recordings": (
            SPECTRA_PER_SECOND * work.audio_seconds + PER_FILE * work.file_count,
            50 + 4 * pack_count,
        ),
        "segments": (0, 30 + pack_count),
        "features": (
            speech * FRAME_RATE * (SEARCH_FRAME / settings.features.step + is_wide * WIDE_FRAME / WIDE_STEP)
            + CALIBRATION
            + PROJECTION_ROW * trials.vector_width,
            40 + (3 + 15 * is_wide) * work.block_count,
        ),
        "draft": (0, 50 + 20 * work.block_count),
        "matches": (
            min(
                CHECKPOINT_MATCH * trials.match_density * work.cell_count,
                FULL_CHECKPOINT_PER_SECOND * speech * full_count,
            ),
            20 + 23 * min(work.tile_count, 3 * settings.job.merge_fan_in),
        ),
        "terms": (0, 20),
        "transcription": (0, pack_count),
        "report": (clip_bytes + _estimate_report_bytes(work), 15),
    }
    return (
        sum(by_stage[name][0] + RESULTS_PER_SPEECH_SECOND.get(name, 0) * speech for name in work.pending),
        sum(by_stage[name][1] for name in work.pending),
    )


def estimate_temporary_disk(work: Workload, trials: Trials, hardware: Hardware) -> float:
    """Return the bytes that the job deletes at its end: an encoder's vectors, and the steps of clustering."""
    block_counts = work.block_count, work.block_count + 1  # an estimate, whose remainder matters
    last_round = (
        0 if hardware.gpu_count else max(count_last_round(n, hardware.core_count) for n in block_counts)
    )
    seconds = work.settings.features.sample * work.needs_fit + work.settings.job.block * last_round
    seconds = min(seconds, work.speech_seconds * work.unencoded_fraction)
    vectors = _count_vector_bytes(seconds, trials) * ("features" in work.pending)
    has_steps = work.shard_count > 1 and bool(work.pending.get("terms"))
    has_words = "draft" in work.pending and bool(work.pending.get("transcription"))
    per_hour = has_steps * CLUSTERING_STEPS_PER_HOUR + has_words * WORD_MERGING_PER_HOUR
    return vectors + per_hour * work.speech_seconds / HOUR


def estimate_memory(work: Workload, trials: Trials, hardware: Hardware) -> tuple[float, float]:
    """Return the peak resident bytes of the largest process, and of all processes together."""
    pending, cores, settings = work.pending, hardware.core_count, work.settings
    sample_bytes = _count_vector_bytes(min(work.speech_seconds, settings.features.sample), trials)
    task_cells = min(trials.cell_rate * settings.job.max_task_duration, work.cell_count / cores)
    per_hour = SHARD_MEMORY_PER_HOUR[not work.source.is_cepstral] / work.shard_count + TERMS_MEMORY_PER_HOUR
    # For each stage, what one task needs beyond an idle worker, and how many such tasks there are.
    by_stage = {
        "recordings": (
            DECODING_MEMORY_PER_SECOND * work.longest_seconds,
            work.audio_seconds / work.longest_seconds,
        ),
        "features": (work.needs_fit * (PROJECTION_MEMORY + PROJECTION_MEMORY_FACTOR * sample_bytes), 1),
        "matches": (SEARCH_MEMORY_PER_MATCH * trials.match_density * task_cells, work.tile_count),
        "terms": (per_hour * work.speech_seconds / HOUR, work.shard_count),
    }
    tasks = [(size, min(count, cores)) for name, (size, count) in by_stage.items() if pending.get(name)]
    if work.needs_merge and "matches" in pending:
        full_count = FULL_CHECKPOINT_PER_SECOND / CHECKPOINT_MATCH * work.speech_seconds
        merged_count = min(trials.match_density * work.cell_count, 2 * full_count, MAX_FOLD_MATCHES)
        tasks.append((SEARCH_MEMORY_PER_MATCH * merged_count, 1))

    worker = WORKER_MEMORY + PACK_MEMORY * min(work.audio_seconds / HOUR / cores, 1)
    if pending.get("features") and work.unencoded_fraction and trials.vector_width:
        worker += max(trials.model_bytes, MIN_ENCODER_MEMORY)  # a worker may have loaded it before the trial
    if pending.get("matches") and not hardware.gpu_count:
        cached_seconds = min(work.speech_seconds, CACHED_BLOCK_COUNT * settings.job.block)
        worker += cached_seconds * FRAME_RATE / settings.features.step * FRAME_WIDTH
    client = CLIENT_MEMORY + CLIENT_MEMORY_PER_FILE * work.file_count
    client += ("report" in pending) * REPORT_MEMORY_FACTOR * _estimate_report_bytes(work)
    largest_worker = worker + max((size for size, _ in tasks), default=0)
    idle = client + cores * worker + hardware.gpu_count * GPU_WORKER_MEMORY
    return (
        max(client, largest_worker, GPU_WORKER_MEMORY * bool(hardware.gpu_count)),
        idle + max((size * count for size, count in tasks), default=0),
    )


def _count_vector_bytes(seconds: float, trials: Trials) -> float:
    return seconds * FRAME_RATE / WIDE_STEP * trials.vector_width * np.dtype(np.float32).itemsize


def _estimate_report_bytes(work: Workload) -> float:
    return min(BASE64_EXPANSION * work.clip_seconds * work.clip_byte_rate, work.settings.report.size * MB)
