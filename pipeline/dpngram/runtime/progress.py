"""Reports each stage's progress: as a bar on a terminal, or else as periodic log lines."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

from rich import progress as rich_progress
from rich.console import Console

from dpngram.arrays.time_units import format_duration

LOG_INTERVAL = 30  # seconds


@dataclass
class StageProgress:
    name: str
    total: float
    reused: float = 0  # work completed by an earlier job, in the unit of `total`
    done: float = 0  # work completed by this job
    start_time: float = field(default_factory=time.monotonic)

    @property
    def fraction_done(self) -> float:
        return min(1, (self.reused + self.done) / self.total) if self.total else 1

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.start_time

    @property
    def seconds_left(self) -> float | None:
        return max(0, self.total - self.reused - self.done) * self.seconds / self.done if self.done else None


def _is_stderr_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # it is None, or closed
        return False


def _write_line(text: str) -> None:
    """Write `text` to stderr. A closed or broken stderr is not an error."""
    with suppress(OSError, ValueError):
        if sys.stderr:
            print(text, file=sys.stderr, flush=True)


class Progress:
    def __init__(self, is_visible: bool) -> None:
        self.is_visible, self.current, self.last_log_time = is_visible, StageProgress("start", 1), 0.0
        self.warnings: list[str] = []
        columns = (
            rich_progress.TextColumn("{task.description:<14}"),
            rich_progress.BarColumn(),
            rich_progress.TaskProgressColumn(),
        )
        self.display = rich_progress.Progress(
            *columns,
            rich_progress.TextColumn("{task.fields[remaining]}"),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            disable=not (is_visible and _is_stderr_terminal()),
        )

    def __enter__(self) -> Self:
        self.display.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self.display.disable:
            self.display.stop()

    def log_message(self, text: str) -> None:
        if self.is_visible:
            _write_line(text)

    def log_warning(self, text: str) -> None:
        """Write `text` to stderr even if progress is hidden."""
        self.warnings.append(text)
        _write_line(text)

    def warn_skipped(self, skipped: Sequence[tuple[str, str]]) -> None:
        """Log a warning for each `(path, reason)` in `skipped`."""
        for path, reason in skipped:
            self.log_warning(f"Skipped {path}: {reason}")

    @contextmanager
    def track_stage(self, name: str, total: float, reused: float = 0) -> Iterator[StageProgress]:
        self.current, self.last_log_time = StageProgress(name, total, reused), 0
        bar_id = self.display.add_task(name, total=1, remaining="")
        try:
            yield self.current
        finally:
            self.display.remove_task(bar_id)
        if self.current.seconds >= 0.5:
            self.log_message(f"{name:<14} {self.current.seconds:.1f} s")

    def refresh(self) -> None:
        stage = self.current
        remaining = "" if stage.seconds_left is None else f"{format_duration(stage.seconds_left)} left"
        for bar_id in self.display.task_ids:
            self.display.update(bar_id, completed=stage.fraction_done, remaining=remaining)
        if self.display.disable and stage.seconds >= (
            self.last_log_time + LOG_INTERVAL if self.last_log_time else 5
        ):
            self.last_log_time = stage.seconds
            self.log_message(f"{stage.name:<14} {stage.fraction_done:.0%} {remaining}".rstrip())
