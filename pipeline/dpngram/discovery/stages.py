"""The stages after recordings, in order. A job runs them all, and a sweep those that its settings affect."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from dpngram.asr import stage as asr
from dpngram.features import stage as features
from dpngram.formats.intervals import Intervals
from dpngram.matches import stage as matches
from dpngram.matches.scheduler import MatchCounters
from dpngram.runtime.pool import Pool
from dpngram.segments import stage as segments
from dpngram.storage.context import RunContext
from dpngram.terms import stage as terms
from dpngram.terms.transcribed_words import stage as transcribed_words
from dpngram.transcription import stage as transcription


class Stages:
    """Each `run_*` method returns its context with the names of the stage's entries added."""

    def __init__(self, pool: Pool, vad: Intervals | None) -> None:
        self.pool, self.vad, self.counters = pool, vad, MatchCounters()
        self.seconds: dict[str, float] = defaultdict(float)  # by the keys of `seconds` in run.json

    def run_segments(self, context: RunContext) -> RunContext:
        with self.measure_time("features"):
            context = context.replace_entries(listed_spans=context.entries.spans)
            return segments.run_stage(self.pool, context, self.vad)

    def run_features(self, context: RunContext) -> RunContext:
        with self.measure_time("features"):
            context = features.run_stage(self.pool, context)
        if not context.entries.sentences:
            return context
        with self.measure_time("draft"):  # before the search, so that unusable sentences are reported early
            return asr.run_stage(self.pool, context)

    def run_matches(self, context: RunContext) -> RunContext:
        with self.measure_time("match"):
            context, checkpoints = matches.run_stage(self.pool, context, self.counters)
        with self.measure_time("cluster"):
            matches.merge_shards(self.pool, context, checkpoints)
        return context

    def run_terms(self, context: RunContext) -> RunContext:
        with self.measure_time("cluster"):
            return transcribed_words.run_stage(self.pool, terms.run_stage(self.pool, context))

    def run_transcription(self, context: RunContext) -> RunContext:
        with self.measure_time("cluster"):
            return transcription.run_stage(self.pool, context)

    @contextmanager
    def measure_time(self, key: str) -> Iterator[None]:
        start_time = time.monotonic()
        yield
        self.seconds[key] += time.monotonic() - start_time
