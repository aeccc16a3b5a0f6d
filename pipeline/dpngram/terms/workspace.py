"""Clustering as a sequence of steps, whose tasks exchange their results through a store.

A large corpus runs each step as a task for each shard, through the run's store. A small one is a single shard, and
runs all steps in one task, through a `MemoryStore`.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.tables import Arrays, get_column_dtypes
from dpngram.features.feature_block import SegmentFrames
from dpngram.matches.pruning import Matches
from dpngram.settings.discovery import TermSettings
from dpngram.storage.store import Store
from dpngram.terms.occurrences import Occurrences, WordBoundaries


@dataclass(frozen=True)
class MemoryStore:
    """The methods of `Store` that steps use, on arrays that are neither copied nor checked."""

    entries: dict[str, dict[str, Any]] = field(default_factory=dict)

    def write(self, name: str, *contents: Arrays, compress: bool) -> None:
        self.entries[name] = {key: array for arrays in contents for key, array in arrays.columns().items()}

    def read[Kind: Arrays](self, name: str, kind: type[Kind]) -> Kind:
        return kind(*(self.entries[name][key] for key in get_column_dtypes(kind)))

    read_mapped = read

    def is_intact(self, name: str) -> bool:
        return name in self.entries


@dataclass(frozen=True)
class Step:
    """`compute(workspace, index)` returns the contents of the entry of task `index`."""

    name: str
    compute: Callable[["Workspace", int], Sequence[Arrays]]
    count_tasks: Callable[["Workspace"], int] = attrgetter("shard_count")  # also that of the partitions
    uses_settings: bool = False  # otherwise its entries serve every value of the `terms` settings


@dataclass(frozen=True)
class Method:
    """A clustering method. `merge_partitions` returns the terms from the results of all `steps`."""

    steps: Sequence[Step]
    merge_partitions: Callable[["Workspace"], tuple[Occurrences, WordBoundaries]]


@dataclass(frozen=True)
class Workspace:
    """The inputs of clustering, and the results of its steps so far."""

    speech_type: type[SegmentFrames]
    speech_loaders: Sequence[Callable[[], Sequence[SegmentFrames]]]  # each returns some blocks, for one task
    match_loaders: Sequence[Callable[[], Matches]]
    shard_starts: Sequence[tuple[int, int]]  # the recording and time at which each shard begins, ascending
    settings: TermSettings
    frame_step: int  # the frames of 10 ms in a row of the speech
    score_unit: float  # of the search's scores, from the calibration
    store: Store | MemoryStore = field(default_factory=MemoryStore)
    key: str = ""  # identifies the inputs in `store`

    @property
    def shard_count(self) -> int:
        return len(self.shard_starts)

    def run_task(self, step: Step, index: int) -> None:
        if not self.has_result(step, index):
            contents = step.compute(self, index)
            self.store.write(self._name_entry(step, index), *contents, compress=False)

    def has_result(self, step: Step, index: int) -> bool:
        return self.store.is_intact(self._name_entry(step, index))

    def run_steps(self, steps: Iterable[Step]) -> None:
        """Run all tasks of `steps` in this process."""
        for step in steps:
            for index in range(step.count_tasks(self)):
                self.run_task(step, index)

    def read[Kind: Arrays](self, step: Step, index: int, kind: type[Kind]) -> Kind:
        """Return the columns that `kind` declares, from task `index` of `step`. Do not modify the result.

        It may be memory-mapped, so reading a part costs little, and each column holds a file descriptor.
        """
        return self.store.read_mapped(self._name_entry(step, index), kind)

    def read_each[Kind: Arrays](self, step: Step, kind: type[Kind]) -> list[Kind]:
        """Return a copy of the result of each task of `step`, which holds no file descriptor."""
        return [deepcopy(self.read(step, index, kind)) for index in range(step.count_tasks(self))]

    def read_all[Kind: Arrays](self, step: Step, kind: type[Kind]) -> Kind:
        """Return the concatenated results of all tasks of `step`."""
        return kind.concatenate(self.read_each(step, kind))

    def _name_entry(self, step: Step, index: int) -> str:
        settings = self.settings if step.uses_settings else None
        return f"corpus/clustering-{step.name}-{compute_digest(self.key, self.shard_count, settings, index)}"
