"""Each stage's time, from the trials and from constants for the work that has none. See docs/planning.md."""

import math
from collections.abc import Callable
from typing import NamedTuple

from dpngram.arrays.threads import MAX_THREAD_COUNT
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.asr.learning import MAX_UNTRANSCRIBED_FRAMES
from dpngram.features.sources.encoder import EncoderSource
from dpngram.features.stored_vectors import ENTRY_FRAMES
from dpngram.planning.footprint import estimate_clip_seconds
from dpngram.planning.hardware import GPU_MODELS, Hardware
from dpngram.planning.plan import StageEstimate
from dpngram.planning.trials import Trials
from dpngram.planning.workload import Workload

HOUR = 3600
# The constants are CPU seconds on the reference core, which `Trials.slowdown` scales. Pairs are for (MFCCs, the rest).
CLIENT_START, WORKER_START, WORKER_WARMUP = 2.1, 0.8, 0.4  # loading libraries, and then compiled code
STAGE_OVERHEAD = 0.12
CHECK_PER_HOUR = 0.1  # of audio, for each stage that reads its stored entries
DECODING_FACTOR = 1.3  # for hashing, duplicate detection and writing, beside the trial's work
CLIENT_PER_FILE = 3e-4
CALIBRATION, PROJECTION, PROJECTION_PER_HOUR = 0.5, 0.5, 12.0  # the last is of the sample's speech
ENCODER_LOADING = 0.7
FEATURES_FACTOR = 1.2  # for reading, projecting and writing, beside the trial's work
CLIPS_PER_HOUR = 0.8  # of the report's audio, beside any encoding
SEARCH_FACTOR, SEARCH_WARMUP, PER_SEARCH_TASK, PER_MATCH = 1.1, 0.1, 0.03, 1e-6
SEARCH_TASKS_PER_CORE = 12  # beyond those that `job.max_task_duration` requires
# These are for an hour of speech.
MERGE_PER_HOUR, TRANSCRIPTION_PER_HOUR, REPORT_PER_HOUR = (0.3, 1.2), (0.7, 0.5), 0.7
TERMS_PER_HOUR, SHARDING_PER_HOUR, EACH_SHARD_PER_HOUR = (0.8, 1.9), (0.1, 0.7), (0.01, 0.03)
TERMS_SERIAL_FRACTION = 0.55, 0.17  # of a shard's clustering; the rest runs on threads
SPELLING_SERIAL_FRACTION = 0.05
DRAFT_PER_HOUR, SPELLING_PER_HOUR, SELF_TRAINING_PER_HOUR = 5.0, 6.5, 8.0
# These are for an hour of transcribed sentences. The count of training steps has a limit.
MIN_TRAINING, TRAINING_PER_HOUR, MAX_TRAINING_HOURS, TRAINING_THREAD_COUNT = 8.0, 500.0, 0.5, 2
TINY_ENCODER_PER_HOUR = 35.0  # the model that `GpuModel.encoding_seconds` is for


class Cost(NamedTuple):
    """The CPU seconds of a stage's pending work."""

    serial: float = 0
    parallel: float = 0
    task_count: float = math.inf  # the most that `parallel` splits into
    per_worker: float = 0
    gpu: float = 0  # GPU seconds


def estimate_stages(work: Workload, trials: Trials, hardware: Hardware) -> dict[str, StageEstimate]:
    workers = Cost(per_worker=WORKER_START * hardware.starts_cluster * trials.slowdown)
    stages = {"start": _schedule(workers._replace(serial=CLIENT_START * trials.slowdown), hardware, 0)}
    for name, pending in work.pending.items():
        cost = COST_FUNCTIONS[name](work, trials, hardware, pending)
        check = CHECK_PER_HOUR * work.audio_seconds / HOUR * (1 - pending) * trials.slowdown
        overhead = STAGE_OVERHEAD * trials.slowdown * bool(pending)
        cost = cost._replace(serial=cost.serial + overhead, parallel=cost.parallel + check)
        stages[name] = _schedule(cost, hardware, 1 - pending)
    return stages


def _schedule(cost: Cost, hardware: Hardware, stored_fraction: float) -> StageEstimate:
    """Return the stage's time on `hardware`. GPUs and cores work at the same time."""
    core_count = max(min(hardware.core_count, cost.task_count), 1)
    seconds = max(cost.parallel / core_count, cost.gpu / max(hardware.gpu_count, 1))
    cpu_seconds = cost.serial + cost.parallel + cost.per_worker * core_count
    return StageEstimate(cost.serial + cost.per_worker + seconds, cpu_seconds, stored_fraction)


def _cost_recordings(work: Workload, trials: Trials, hardware: Hardware, pending: float) -> Cost:
    decoding = DECODING_FACTOR * trials.decoding_cost * work.audio_seconds * pending
    return Cost(
        CLIENT_PER_FILE * work.file_count * trials.slowdown,
        decoding,
        work.audio_seconds * pending / work.longest_seconds if pending else math.inf,
        WORKER_WARMUP * trials.slowdown * bool(pending),
    )


def _cost_segments(work: Workload, trials: Trials, hardware: Hardware, pending: float) -> Cost:
    segmenting = trials.segmenting_cost * work.audio_seconds * pending
    return Cost(0, segmenting, work.audio_seconds / work.longest_seconds)


def _cost_features(work: Workload, trials: Trials, hardware: Hardware, pending: float) -> Cost:
    if not pending:
        return Cost()
    sample_hours = min(work.speech_seconds, work.settings.features.sample) / HOUR
    projection = work.needs_fit * (PROJECTION + PROJECTION_PER_HOUR * sample_hours)
    unencoded = work.speech_seconds * work.unencoded_fraction
    vectors = trials.vector_cost * unencoded
    cost = Cost((CALIBRATION * (pending == 1) + projection) * trials.slowdown, task_count=work.block_count)
    if unencoded and issubclass(work.source, EncoderSource):
        task_count = unencoded * FRAME_RATE / ENTRY_FRAMES
        cost = cost._replace(task_count=task_count, per_worker=ENCODER_LOADING * trials.slowdown)
        if hardware.gpu_count:  # cores only decode the audio again, and take its spectra
            tiny_hours = vectors / (TINY_ENCODER_PER_HOUR * trials.slowdown)
            cost = cost._replace(gpu=GPU_MODELS[hardware.gpu_model or "H100"].encoding_seconds * tiny_hours)
            vectors = trials.decoding_cost * unencoded
    search_frames = trials.search_frame_cost * work.speech_seconds * pending
    return cost._replace(parallel=FEATURES_FACTOR * (vectors + search_frames))


def _cost_draft(work: Workload, trials: Trials, hardware: Hardware, pending: float) -> Cost:
    training = MIN_TRAINING + TRAINING_PER_HOUR * min(work.transcribed_seconds / HOUR, MAX_TRAINING_HOURS)
    decoded_seconds = min(work.speech_seconds, MAX_UNTRANSCRIBED_FRAMES / FRAME_RATE)
    training += SELF_TRAINING_PER_HOUR * decoded_seconds / HOUR
    scale = pending * trials.slowdown
    serial = training * scale / min(hardware.core_count, TRAINING_THREAD_COUNT)
    return Cost(serial, (training + DRAFT_PER_HOUR * work.speech_seconds / HOUR) * scale - serial)


def _cost_matches(work: Workload, trials: Trials, hardware: Hardware, pending: float) -> Cost:
    cells, tiles = work.cell_count * pending, work.tile_count * pending
    task_count = min(tiles, SEARCH_TASKS_PER_CORE * hardware.core_count)
    handling = (PER_SEARCH_TASK * task_count + PER_MATCH * trials.match_density * cells) * trials.slowdown
    merging = work.needs_merge * _scale_by_speech(MERGE_PER_HOUR, work, trials)
    serial = merging / min(hardware.core_count, max(math.isqrt(work.block_count // 2), 1))  # of one shard
    cost = Cost(
        serial,
        merging - serial + handling,
        tiles or math.inf,
        SEARCH_WARMUP * trials.slowdown * bool(pending),
    )
    if hardware.gpu_count:
        rate = GPU_MODELS[hardware.gpu_model].cell_rate if hardware.gpu_model else trials.gpu_cell_rate
        return cost._replace(gpu=cells / rate)
    return cost._replace(parallel=cost.parallel + SEARCH_FACTOR * cells / trials.cell_rate)


def _cost_terms(work: Workload, trials: Trials, hardware: Hardware, pending: float) -> Cost:
    total = _scale_by_speech(TERMS_PER_HOUR, work, trials)
    if work.shard_count > 1:
        total += _scale_by_speech(SHARDING_PER_HOUR, work, trials)
        total += _scale_by_speech(EACH_SHARD_PER_HOUR, work, trials) * work.shard_count
    serial = (
        TERMS_SERIAL_FRACTION[not work.source.is_cepstral]
        * total
        / min(work.shard_count, hardware.core_count)
    )
    return Cost(pending * serial, pending * (total - serial), MAX_THREAD_COUNT * work.shard_count)


def _cost_transcription(work: Workload, trials: Trials, hardware: Hardware, pending: float) -> Cost:
    """Include the merging of the draft's words, which precedes it and is pending with it."""
    spelling = ("draft" in work.pending) * SPELLING_PER_HOUR * work.speech_seconds / HOUR * trials.slowdown
    total, serial = (
        _scale_by_speech(TRANSCRIPTION_PER_HOUR, work, trials) + spelling,
        SPELLING_SERIAL_FRACTION * spelling,
    )
    return Cost(pending * serial, pending * (total - serial), work.audio_seconds / work.longest_seconds)


def _cost_report(work: Workload, trials: Trials, hardware: Hardware, pending: float) -> Cost:
    per_second = CLIPS_PER_HOUR / HOUR * trials.slowdown
    per_second += work.reencoded_fraction * (trials.clip_cost + trials.decoding_cost)
    outputs = REPORT_PER_HOUR * work.speech_seconds / HOUR * trials.slowdown
    return Cost(outputs, per_second * estimate_clip_seconds(work) * pending)


def _scale_by_speech(per_hour: tuple[float, float], work: Workload, trials: Trials) -> float:
    return per_hour[not work.source.is_cepstral] * work.speech_seconds / HOUR * trials.slowdown


COST_FUNCTIONS: dict[str, Callable[[Workload, Trials, Hardware, float], Cost]] = {
    "recordings": _cost_recordings,
    "segments": _cost_segments,
    "features": _cost_features,
    "draft": _cost_draft,
    "matches": _cost_matches,
    "terms": _cost_terms,
    "transcription": _cost_transcription,
    "report": _cost_report,
}
