"""A plot of the alignment of two speech segments (paper, Figure 1)."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.intervals import compute_overlap
from dpngram.arrays.time_units import FRAME_RATE, convert_to_frames
from dpngram.errors import DpngramError
from dpngram.features.calibration import build_scoring
from dpngram.run import Run
from dpngram.run.recording_lookup import RecordingLookup
from dpngram.run.search_frames import FrameReader, RecordingSpan
from dpngram.storage.paths import AnyPath
from dpngram_kernels import reference

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Interval = tuple[str, float, float]  # a recording's name, and a start and an end in seconds


def plot_match(
    run: AnyPath | Run, a: int | Interval = 0, b: Interval | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Plot the quality matrix of two segments, with the paths that the search traces through it.

    `a` is a row index of `run.pairs()`, where 0 is the best match. Alternatively `a` and `b` are intervals such as
    `("story", 61.5, 62.1)`. Each selects the segment that it overlaps most, since the search compares segments.
    A path is labelled with its score on the search frames, before any rescoring on wide frames.
    """
    run = run if isinstance(run, Run) else Run.open(run)
    a, b = _resolve_intervals(run, a, b)
    lookup = RecordingLookup(run)
    segments = [_find_segment(run, lookup, interval) for interval in (a, b)]
    (a_frames, a_times), (b_frames, b_times) = map(FrameReader.for_search(run).load_span, segments)
    arguments = a_frames, b_frames, build_scoring(run.calibration, run.settings), segments[0] == segments[1]
    half_step = run.settings.features.step / 2
    a_seconds, b_seconds = (a_times + half_step) / FRAME_RATE, (b_times + half_step) / FRAME_RATE

    axes = ax or _create_axes()
    quality = reference.compute_quality(*arguments)[0][1:, 1:]
    mesh = axes.pcolormesh(b_seconds, a_seconds, quality, cmap="magma", vmin=0, rasterized=True)
    axes.figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label="Quality")
    for cells, score in reference.trace_pair(*arguments):
        i, j = np.transpose(cells)
        _draw_path(axes, b_seconds[j], a_seconds[i], float(score))
    axes.set_xlabel(f"{b[0]} (s)", parse_math=False)
    axes.set_ylabel(f"{a[0]} (s)", parse_math=False)
    axes.set_aspect("equal")
    return axes


def _resolve_intervals(run: Run, a: int | Interval, b: Interval | None) -> tuple[Interval, Interval]:
    if isinstance(a, tuple) != (b is not None):
        raise DpngramError(
            f"expected a row index of `run.pairs()` or two intervals (recording, start, end); got {a=}, {b=}"
        )
    if isinstance(a, tuple) and b is not None:
        return a, b
    pairs = run.pairs()
    if not -len(pairs) <= (row := int(a)) < len(pairs):  # type: ignore[arg-type]
        raise DpngramError(f"row index {row} is out of range: the run has {len(pairs)} pairs")
    (pair,) = pairs[[row]].rows()
    return pair[:3], pair[3:6]


def _find_segment(run: Run, lookup: RecordingLookup, interval: Interval) -> RecordingSpan:
    name, start, end = interval
    recording = int(run.recordings.id[lookup.get_row(name)])
    spans = run.load_segments(recording)
    overlaps = compute_overlap(spans[:, 0], spans[:, 1], convert_to_frames(start), convert_to_frames(end))
    if overlaps.max(initial=0) <= 0:
        raise DpngramError(f"recording {name!r} has no speech from {start:g} to {end:g} s")
    return RecordingSpan(recording, *spans[overlaps.argmax()].tolist())


def _create_axes() -> "Axes":
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _draw_path(axes: "Axes", x: NDArray[np.float64], y: NDArray[np.float64], score: float) -> None:
    axes.plot(x, y, color="cyan", linewidth=1.5, label=f"{score:.1f}")
    axes.annotate(f"{score:.1f}", (x[0], y[0]), (6, -4), textcoords="offset points", color="cyan")
