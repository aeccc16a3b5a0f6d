"""A sweep's table and plot."""

import math
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from dpngram.formats.csv_files import write_csv
from dpngram.storage.output_directory import OutputDirectory
from dpngram.storage.paths import AnyPath, resolve_path

TABLE_FILE, PLOT_FILE = "results.csv", "results.png"
MAX_LEGEND_ROWS = 12
AXIS_LABELS = {
    "ned": "NED (%; lower is better)",
    "word_f": "Word F (%)",
    "terms": "Terms",
    "coverage_repeated": "Coverage (%)",
    "speech_coverage": "Speech in some occurrence (%)",
}

Row = dict[str, Any]


def resolve_output_directory(run_path: AnyPath, out: AnyPath | None) -> str:
    return f"{resolve_path(run_path)}-sweep" if out is None else resolve_path(out)


def write_results(directory: OutputDirectory, rows: Sequence[Row], keys: Sequence[str]) -> None:
    """Write the table and the plot of `rows`, whose columns `keys` are the swept settings."""
    header = list(dict.fromkeys(name for row in rows for name in row))
    with directory.open_text(TABLE_FILE) as stream:
        write_csv(
            stream, header, ([_format_cell(row.get(name, math.nan)) for name in header] for row in rows)
        )
    y = next(name for name in ("ned", "word_f", "terms") if name in header)
    with directory.write_atomically(PLOT_FILE) as path:
        _plot_rows(path, rows, keys, "speech_coverage" if y == "terms" else "coverage_repeated", y)


def _format_cell(value: Any) -> Any:
    return "" if isinstance(value, float) and math.isnan(value) else value


def _plot_rows(path: Path, rows: Sequence[Row], keys: Sequence[str], x: str, y: str) -> None:
    """Draw a line through the values of the last of `keys`, for each combination of the others."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False}):
        figure = Figure((8, 5), 150, layout="constrained")
        axes = figure.add_subplot(xlabel=AXIS_LABELS[x], ylabel=AXIS_LABELS[y])
        axes.set_title(f"Points are labelled with {keys[-1]}")
        for label, group in groupby(rows, lambda row: ", ".join(f"{key}={row[key]}" for key in keys[:-1])):
            points = [(row.get(x, math.nan), row.get(y, math.nan), row[keys[-1]]) for row in group]
            axes.plot([point[0] for point in points], [point[1] for point in points], "o-", label=label)
            for point_x, point_y, value in points:
                axes.annotate(str(value), (point_x, point_y), (4, 4), textcoords="offset points", fontsize=7)
        if 1 < len(axes.lines) <= MAX_LEGEND_ROWS:
            axes.legend(fontsize=8)
        figure.savefig(path, format="png")
