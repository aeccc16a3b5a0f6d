"""The sources of feature vectors. To add one, subclass `FeatureSource` or `EncoderSource`, and list it here."""

import re
from collections.abc import Iterator
from itertools import pairwise, starmap
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.indexing import expand_ranges, find_run_bounds
from dpngram.errors import DpngramError
from dpngram.features.sources.huggingface import HuggingFaceSource
from dpngram.features.sources.mfcc import MfccSource
from dpngram.features.sources.precomputed import PrecomputedSource
from dpngram.features.sources.protocol import FeatureSource
from dpngram.features.sources.whisper import WhisperSource
from dpngram.features.vectors import Vectors
from dpngram.segments.blocks import Parts
from dpngram.segments.entries import load_segments
from dpngram.settings import Settings, override_settings
from dpngram.storage.context import RunContext
from dpngram.storage.paths import is_url, resolve_path
from dpngram.voice_activity.segmentation import Spans

# In order of precedence.
SOURCES: tuple[type[FeatureSource], ...] = MfccSource, WhisperSource, HuggingFaceSource, PrecomputedSource
MODEL_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")

Segment = tuple[int, int, int]  # recording, start and end


def select_source(location: str) -> type[FeatureSource]:
    """Return the first of `SOURCES` that accepts `location`, a resolved value of `features.source`."""
    return next(source for source in SOURCES if source.accepts_location(location))


def get_source(context: RunContext) -> FeatureSource:
    """Return the source that made the run's features."""
    for source in SOURCES:
        if source.name == context.entries.feature_source:
            return source(context)
    raise DpngramError(
        f"{context.path} has {context.entries.feature_source} features; upgrade dpngram to use them"
    )


def resolve_source(settings: Settings) -> Settings:
    """Validate `features.source`, and return `settings` with a value of it that any worker can use."""
    location = settings.features.source
    if is_url(location):
        raise DpngramError(
            f"features.source must not be a URL: copy {location} to a directory on a shared file system"
        )
    if location and not MfccSource.accepts_location(location) and Path(location).expanduser().is_dir():
        settings = override_settings(settings, {"features.source": resolve_path(location)})
    elif location.startswith("whisper-") and "/" not in location:
        settings = override_settings(settings, {"features.source": f"openai/{location}"})
    elif not MODEL_NAME.fullmatch(location):
        raise DpngramError(
            f"invalid features.source {location!r}: expected `mfcc`, a directory or a model name"
        )
    select_source(settings.features.source).validate_settings(settings.features)
    return settings


def list_part_segments(context: RunContext, parts: Parts) -> Iterator[tuple[int, Spans, NDArray[np.intp]]]:
    """Yield each recording of `parts`, all its segments, and the indices of those in `parts`, which are sorted."""
    for rows in starmap(slice, pairwise(find_run_bounds(parts.recording))):
        recording = int(parts.recording[rows.start])
        spans = load_segments(context, recording)
        first_indices = np.searchsorted(spans[:, 0], parts.start[rows])
        yield recording, spans, expand_ranges(first_indices, first_indices + parts.segments[rows])[1]


def compute_part_vectors(source: FeatureSource, parts: Parts) -> Iterator[tuple[Segment, Vectors]]:
    """Yield each segment in `parts`, which are sorted by time within a recording, with its vectors."""
    for recording, spans, indices in list_part_segments(source.context, parts):
        segments = ((recording, start, end) for start, end in spans[indices].tolist())
        yield from zip(segments, source.compute_vectors(recording, spans, indices), strict=True)
