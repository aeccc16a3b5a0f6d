"""Trials: the stages' own code on excerpts of the audio, in CPU time, which a busy host distorts little."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import psutil

from dpngram.arrays.tables import Int8
from dpngram.arrays.time_units import FRAME_RATE, SAMPLE_RATE, convert_to_frames
from dpngram.errors import DpngramError
from dpngram.features.calibration import build_search_scoring, compute_search_frames, fit_calibration
from dpngram.features.feature_block import WIDE_STEP, resample_wide_frames
from dpngram.features.projection import fit_projection
from dpngram.features.sources import select_source
from dpngram.features.sources.encoder import EncoderSource
from dpngram.features.sources.mfcc import compute_mfccs
from dpngram.features.vectors import Vectors
from dpngram.filterbank.spectra import BAND_COUNT
from dpngram.matches.tasks import get_kernel
from dpngram.planning.corpus import Corpus, count_allowed_frames
from dpngram.planning.excerpts import DecodedExcerpt, Excerpt, decode_excerpts, select_excerpts
from dpngram.report.opus import OpusPackets
from dpngram.runtime.pool import Pool
from dpngram.settings import Settings
from dpngram.storage.context import RunContext
from dpngram.storage.store import Store
from dpngram_kernels import Batch, Scoring

ENCODED_FRAMES = convert_to_frames(120)  # of speech
MAX_ENCODING_SECONDS = 10  # of CPU time, after which a large model's trial stops
SEARCHED_CELLS = {False: 1e9, True: 3e11}  # by whether a GPU searches
REFERENCE_SECONDS = 0.1  # of `run_reference_load`, on the core that the fitted constants are from


@dataclass(frozen=True)
class Trials:
    """Each cost is in CPU seconds for a second of audio, or of speech for the features."""

    speech_fraction: float  # of the allowed audio
    slowdown: float  # of a worker's core, against the one that the fitted constants are from
    decoding_cost: float
    segmenting_cost: float
    clip_cost: float  # of encoding the report's audio
    vector_cost: float = 0  # of the feature source
    search_frame_cost: float = 0
    vector_width: int = 0
    cell_rate: float = math.inf  # cells a second, on one core
    gpu_cell_rate: float = math.inf  # on one of the workers' GPUs
    match_density: float = 0  # matches for each cell, before pruning
    model_bytes: int = 0  # resident memory


@dataclass(frozen=True)
class SearchSample:
    """Search frames of disjoint speech, so that no segment meets itself."""

    rows: list[Int8]
    columns: list[Int8]
    scoring: Scoring


def run_trials(pool: Pool, corpus: Corpus, use_gpu: bool) -> Trials:
    """Run the trials on one worker. With `use_gpu`, also time the search on a GPU worker, if there is one."""
    context = RunContext("", Store(""), corpus.context.settings)
    if isinstance(source := select_source(context.settings.features.source)(context), EncoderSource):
        context = context.replace_entries(features=source.identify_features(pool)[0])
    allowed_frames = count_allowed_frames(corpus.context)
    trials, sample = pool.call(
        "trial", run_task, context, select_excerpts(corpus), corpus.has_vad, allowed_frames
    )
    if use_gpu and pool.gpu_workers and sample:
        trials = replace(trials, gpu_cell_rate=pool.call("trial", time_search, sample, True, gpu=True)[0])
    return trials


def run_task(
    context: RunContext, excerpts: list[Excerpt], has_vad: bool, allowed_frames: int
) -> tuple[Trials, SearchSample | None]:
    settings = context.settings
    list(decode_excerpts(excerpts[:1], settings.segments, has_vad))  # loads libraries and compiled code
    if not (decoded := list(decode_excerpts(excerpts, settings.segments, has_vad))):
        raise DpngramError(
            "cannot estimate the cost: all sampled audio is unreadable, or outside the given spans"
        )
    # An excerpt was selected in proportion to its length, so its rates are averaged and not its times.
    rates = [
        (excerpt.speech_fraction, *np.array(excerpt[-2:]) * FRAME_RATE / len(excerpt.spectra))
        for excerpt in decoded
    ]
    fraction, decoding, segmenting = np.average(
        rates, 0, [excerpt.source.weight for excerpt in decoded]
    ).tolist()
    noise = np.random.default_rng(0).normal(0, 0.1, 5 * SAMPLE_RATE).astype(np.float32)
    clip_cost = _time_fastest(lambda: OpusPackets.encode_samples(noise, 0)) * SAMPLE_RATE / len(noise)
    trials = Trials(
        fraction, _time_fastest(run_reference_load) / REFERENCE_SECONDS, decoding, segmenting, clip_cost
    )
    spoken = [excerpt for excerpt in decoded if len(excerpt.segments)]
    if not spoken:
        return trials, None
    source = select_source(settings.features.source)(context)
    if isinstance(source, EncoderSource):
        trials, vectors = _time_encoder(trials, source, spoken)
    else:  # MFCCs also stand for precomputed features, which cost little to read
        trials, vectors = _time_mfccs(trials, settings, spoken)
    is_wide = isinstance(source, EncoderSource)
    calibration = fit_calibration(
        vectors, round(allowed_frames * fraction), settings.features, not is_wide, is_wide
    )
    start_time = time.thread_time()
    frames = [compute_search_frames(segment, calibration, settings.features) for segment in vectors]
    frame_cost = (
        (time.thread_time() - start_time) / sum(map(len, frames)) * FRAME_RATE / settings.features.step
    )
    middle = len(frames) // 2
    sample = SearchSample(
        frames[:middle] or frames, frames[middle:], build_search_scoring(calibration, settings, is_wide)
    )
    cell_rate, density = time_search(sample, False)
    return replace(trials, search_frame_cost=frame_cost, cell_rate=cell_rate, match_density=density), sample


def time_search(sample: SearchSample, gpu: bool) -> tuple[float, float]:
    """Return the cells a second and the matches for each cell, on enough copies of `sample` to fill the kernel."""
    kernel, clock = get_kernel(gpu), time.perf_counter if gpu else time.thread_time
    kernel.find_paths(Batch.from_segments(sample.rows), Batch.from_segments(sample.columns), sample.scoring)
    rows, columns = (
        Batch.from_segments(side * math.ceil(SEARCHED_CELLS[gpu] ** 0.5 / sum(map(len, side))))
        for side in (sample.rows, sample.columns)
    )
    start_time, cell_count = clock(), len(rows.frames) * len(columns.frames)
    match_count = len(kernel.find_paths(rows, columns, sample.scoring).scores)
    return cell_count / (clock() - start_time), match_count / cell_count


def run_reference_load() -> None:
    """Run a fixed mix of sorting, matrix products and Python, like that of the stages that have no trial."""
    values = np.random.default_rng(0).random((1000, 500), np.float32)
    values.ravel().argsort(kind="stable")
    values @ values.T
    sorted(map(str, range(100_000)))


def _time_fastest(function: Callable[[], object]) -> float:
    seconds = []
    for _ in range(3):
        start_time = time.thread_time()
        function()
        seconds.append(time.thread_time() - start_time)
    return min(seconds)


def _time_mfccs(
    trials: Trials, settings: Settings, excerpts: list[DecodedExcerpt]
) -> tuple[Trials, list[Vectors]]:
    start_time, vectors = time.thread_time(), []
    for _, spectra, segments, *_ in excerpts:
        vectors += compute_mfccs(spectra, segments, np.arange(len(segments)), BAND_COUNT, settings.features)
    speech_seconds = sum(map(len, vectors)) * settings.features.step / FRAME_RATE
    return replace(trials, vector_cost=(time.thread_time() - start_time) / speech_seconds), vectors


def _time_encoder(
    trials: Trials, source: EncoderSource, excerpts: list[DecodedExcerpt]
) -> tuple[Trials, list[Vectors]]:
    """Return `trials` with the encoder's figures, and the projected vectors of the segments that it encoded."""
    initial_bytes = psutil.Process().memory_info().rss
    source.load_encoder().compute_states(np.zeros(SAMPLE_RATE, np.float32))
    model_bytes = max(psutil.Process().memory_info().rss - initial_bytes, 0)
    start_time, vectors, frame_count = time.thread_time(), [], 0
    for index in np.random.default_rng(0).permutation(len(excerpts)):
        excerpt, _, segments, *_ = excerpts[index]
        vectors += source.compute_file_vectors(excerpt.path, segments + excerpt.start, excerpt.channels)
        frame_count += int(np.diff(segments).sum())
        if frame_count >= ENCODED_FRAMES or time.thread_time() - start_time > MAX_ENCODING_SECONDS:
            break
    cost = (time.thread_time() - start_time) / frame_count * FRAME_RATE
    mean, matrix = (
        fit_projection(np.concatenate(vectors), WIDE_STEP, source.count_covariates()).columns().values()
    )
    step = source.context.settings.features.step
    projected = [
        resample_wide_frames((part - mean) @ matrix, len(part) * WIDE_STEP, step) for part in vectors
    ]
    return replace(trials, vector_cost=cost, vector_width=len(mean), model_bytes=model_bytes), projected
