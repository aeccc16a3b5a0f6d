"""The result of `estimate`, and its table."""

from dataclasses import dataclass
from typing import NamedTuple

from dpngram.arrays.time_units import format_duration


class StageEstimate(NamedTuple):
    seconds: float
    cpu_seconds: float
    stored_fraction: float  # of the stage's work, which the job skips


@dataclass(frozen=True)
class Estimate:
    """The plan of a job. Printing it gives the table of `discover --dry-run`."""

    recordings: int
    audio_hours: float
    speech_hours: float
    tiles: int
    disk_bytes: int  # of the whole run directory after the job, including what is stored already
    files: int
    seconds: float
    workers: str
    stages: dict[str, StageEstimate]  # in order
    peak_disk_bytes: int  # during the job
    process_memory_bytes: int  # the peak of the largest process
    host_memory_bytes: int  # the peak of all processes, if they share a host
    assumptions: tuple[str, ...]

    @property
    def cpu_seconds(self) -> float:
        return sum(stage.cpu_seconds for stage in self.stages.values())

    def __str__(self) -> str:
        process, host = map(format_bytes, (self.process_memory_bytes, self.host_memory_bytes))
        disk, peak_disk = map(format_bytes, (self.disk_bytes, self.peak_disk_bytes))
        return "\n".join(
            [
                f"audio      {self.audio_hours:,.2f} hours in {self.recordings:,} recordings",
                f"speech     about {self.speech_hours:,.2f} hours",
                f"tiles      about {self.tiles:,}",
                f"disk       about {disk}, and {peak_disk} during the job",
                f"files      about {self.files:,}",
                f"memory     about {process} in the largest process, and {host} in all",
                f"time       about {format_duration(self.seconds)} on {self.workers}",
                "",
                f"{'stage':<14}{'time':>10}{'CPU time':>12}{'stored':>8}",
                *(
                    f"{name:<14}{format_duration(seconds):>10}{format_duration(cpu_seconds):>12}"
                    + (f"{stored_fraction:>8.0%}" if stored_fraction else "")
                    for name, (seconds, cpu_seconds, stored_fraction) in self.stages.items()
                ),
                *([""] if self.assumptions else []),
                *(f"Assumed: {assumption}" for assumption in self.assumptions),
            ]
        )


def format_bytes(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.0f} MB"
