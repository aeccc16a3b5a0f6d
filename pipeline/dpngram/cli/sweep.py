"""`dpngram sweep`."""

import math
from typing import Any

import click

from dpngram.cli.options import cluster_options, device_option

PRINTED_MEASURES = ("terms", "occurrences", "speech_coverage", "ned", "coverage_repeated", "word_f")


def _parse_grid(axes: tuple[str, ...]) -> dict[str, list[str]]:
    grid: dict[str, list[str]] = {}
    for axis in axes:
        key, _, text = map(str.strip, axis.partition("="))
        if not text:
            raise click.ClickException(f"--grid takes KEY=V1,V2, not {axis!r}")
        grid.setdefault(key, []).extend(map(str.strip, text.split(",")))
    return grid


@click.command("sweep")
@click.argument("run")
@click.argument("more_axes", nargs=-1, metavar="")
@click.option(
    "--grid", multiple=True, required=True, metavar="KEY=V1,V2 ...", help="Settings and their values."
)
@click.option("--out", metavar="DIRECTORY", help="For the table, plot and class files.  [default: RUN-sweep]")
@click.option("--gold", metavar="PATH", help="A .phn or .wrd file, tiers of both, or a directory of them.")
@click.option("--phones", metavar="PATH", help="Gold phones, as for `evaluate`.")
@click.option("--words", metavar="PATH", help="Gold words, as for `evaluate`.")
@device_option
@cluster_options
def command(
    run: str, grid: tuple[str, ...], more_axes: tuple[str, ...], out: str | None, **options: Any
) -> None:
    """Find the terms of RUN for each combination of settings. RUN is not changed."""
    from dpngram.storage.paths import join_path
    from dpngram.sweeps import sweep
    from dpngram.sweeps.results import TABLE_FILE, resolve_output_directory

    axes = _parse_grid(grid + more_axes)
    rows = sweep(run, axes, out, **options)
    header = ["point", *axes, *(name for name in PRINTED_MEASURES if any(name in row for row in rows))]
    table = [
        header,
        *([_format_cell(row.get(name, math.nan), name in axes) for name in header] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    click.echo("\n".join("  ".join(map(str.rjust, row, widths)) for row in table))
    click.echo(f"All measures are in {join_path(resolve_output_directory(run, out), TABLE_FILE)}")


def _format_cell(value: Any, is_setting: bool) -> str:
    return str(value) if is_setting or not isinstance(value, float) else f"{value:.1f}".replace("nan", "-")
