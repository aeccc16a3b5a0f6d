"""`estimate`: the time, memory and disk of a job, from trials on a sample of its audio. See docs/planning.md."""

from collections.abc import Sequence
from typing import Unpack

from dpngram.discovery.request import RunArguments, build_request
from dpngram.planning.corpus import open_corpus
from dpngram.planning.footprint import estimate_disk, estimate_memory, estimate_temporary_disk
from dpngram.planning.hardware import describe_pool, parse_hardware
from dpngram.planning.plan import Estimate
from dpngram.planning.timing import estimate_stages
from dpngram.planning.trials import run_trials
from dpngram.planning.workload import count_work
from dpngram.runtime.cluster import connect_pool, is_local_cluster
from dpngram.storage.paths import AnyPath


def estimate(
    audio: AnyPath | Sequence[AnyPath],
    out: AnyPath | None = None,
    *,
    cores: int | None = None,
    gpus: str | None = None,
    **arguments: Unpack[RunArguments],
) -> Estimate:
    """Return the plan of `discover` with these arguments, which skips the work that is stored. Write nothing.

    It is for the present workers, or else for so many `cores` and for `gpus`, such as "4xH100".
    """
    named_hardware = parse_hardware(cores, gpus)
    request = build_request(audio, out, arguments)
    is_local, paths = is_local_cluster(request.cluster), request.listing.files.path
    with connect_pool(request.cluster, request.options.settings.job) as pool:
        pool.wait_for_workers(paths[:: len(paths) // 8 + 1].tolist())
        hardware, corpus = named_hardware or describe_pool(pool, is_local), open_corpus(pool, request)
        trials = run_trials(pool, corpus, use_gpu=not named_hardware)
        work = count_work(pool, request, corpus, trials.speech_fraction)
    stages = estimate_stages(work, trials, hardware)
    disk_bytes, file_count = estimate_disk(work, trials, hardware)
    process_bytes, host_bytes = estimate_memory(work, trials, hardware)
    return Estimate(
        recordings=work.recording_count,
        audio_hours=work.audio_seconds / 3600,
        speech_hours=work.speech_seconds / 3600,
        tiles=work.tile_count,
        disk_bytes=round(disk_bytes),
        files=round(file_count),
        seconds=sum(stage.seconds for stage in stages.values()),
        workers=str(hardware),
        stages=stages,
        peak_disk_bytes=round(disk_bytes + estimate_temporary_disk(work, trials, hardware)),
        process_memory_bytes=round(process_bytes),
        host_memory_bytes=round(host_bytes),
        assumptions=hardware.assumptions,
    )
