"""The hardware that a plan is for: the present workers, or so many cores and GPUs."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from dpngram.errors import DpngramError
from dpngram.runtime.pool import Pool


class GpuModel(NamedTuple):
    cell_rate: float  # cells a second, of the screen and the trace
    encoding_seconds: float  # for an hour of audio, with whisper-tiny


# Only measured cards are listed. See docs/planning.md.
GPU_MODELS = {"H100": GpuModel(cell_rate=2.2e12, encoding_seconds=0.028)}
DEFAULT_CORES_PER_GPU = 16  # as on the host of those measurements


@dataclass(frozen=True)
class Hardware:
    core_count: int
    gpu_count: int = 0
    gpu_model: str = ""  # a key of `GPU_MODELS`, or "" for the workers' own GPUs
    starts_cluster: bool = True
    assumptions: tuple[str, ...] = ()

    def __str__(self) -> str:
        gpus = f"{self.gpu_count} {self.gpu_model}".strip() + " GPU(s) and " if self.gpu_count else ""
        return f"{gpus}{self.core_count} CPU core(s)"


def describe_pool(pool: Pool, is_local: bool) -> Hardware:
    assumptions = ("each GPU encodes as fast as an H100.",) if pool.gpu_workers else ()
    return Hardware(pool.thread_count, len(pool.gpu_workers), "", is_local, assumptions)


def parse_hardware(cores: int | None, gpus: str | None) -> Hardware | None:
    """Return the hardware with `cores` and `gpus`, such as "4xH100" or "H100", or None if both are None."""
    if cores is not None and not (isinstance(cores, int) and cores >= 1):
        raise DpngramError(f"cores must be a whole number of at least 1, not {cores!r}")
    assumption = "each core is as fast as a present worker, and storage keeps up with them all."
    if gpus is None:
        return Hardware(cores, assumptions=(assumption,)) if cores else None
    match = re.fullmatch(r"(?:([1-9]\d*) *[X*] *)?(\w+)", str(gpus).strip().upper())
    if not match or match[2] not in GPU_MODELS:
        raise DpngramError(
            f"gpus must be a count and a model, such as 4xH100, not {gpus!r}. Known models: {', '.join(GPU_MODELS)}"
        )
    count, name = int(match[1] or 1), match[2]
    gpu_assumption = (
        f"each {name} searches {GPU_MODELS[name].cell_rate / 1e12:g} trillion cells a second, "
        "as measured on one card without the coarse screen."
    )
    return Hardware(
        cores or DEFAULT_CORES_PER_GPU * count, count, name, assumptions=(assumption, gpu_assumption)
    )
