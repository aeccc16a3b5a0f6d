"""The stages before clustering, each of which runs once for all points that agree on its settings."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

from dpngram.discovery.stages import Stages
from dpngram.settings import Settings
from dpngram.storage.context import RunContext


def run_shared_stages(stages: Stages, base: RunContext, points: Sequence[Settings]) -> list[RunContext]:
    """Return each point's context with its matches.

    With the settings of `base`, a stage computes only what an older version stored, so that all points are comparable.
    """
    steps: list[tuple[Callable[[RunContext], RunContext], Callable[[Settings], Hashable]]] = [
        (partial(_run_segments, stages), lambda settings: (settings.segments, settings.features.step)),
        (partial(_run_features, stages), lambda settings: (settings.segments, settings.features)),
        (stages.run_matches, lambda settings: (settings.segments, settings.features, settings.matches)),
    ]
    contexts = [replace(base, settings=settings) for settings in points]
    for run_stage, get_key in steps:
        results: dict[Hashable, RunContext] = {}
        for context in contexts:
            if (key := get_key(context.settings)) not in results:
                results[key] = run_stage(context)
        contexts = [replace(results[get_key(settings)], settings=settings) for settings in points]
    return contexts


def _run_segments(stages: Stages, context: RunContext) -> RunContext:
    return stages.run_segments(context.replace_entries(spans=context.entries.listed_spans))


def _run_features(stages: Stages, context: RunContext) -> RunContext:
    return stages.run_features(context.replace_entries(calibration="", projection="", wide_blocks=""))
