"""`dpngram search`."""

import sys
from typing import Any

import click


@click.command("search")
@click.argument("run")
@click.argument("queries", nargs=-1, required=True, metavar="QUERY...")
@click.option("--top", type=int, default=20, show_default=True, metavar="N", help="Hits for each query.")
@click.option("--labels", metavar="F", help="Labels to add to the run: a CSV, ELAN files or TextGrids.")
@click.option("--tier", metavar="NAME", help="The tier that holds the labels.")
def command(**options: Any) -> None:
    """Find where a spoken example or a typed word occurs in RUN, best first, as CSV.

    A QUERY is an audio file, a span in seconds such as story@61.5-62.1, or a term's number or label.
    In a run that was given --transcripts, any other word, or text:WORD, is searched for by its spelling.
    """
    from dpngram.formats.csv_files import write_csv
    from dpngram.queries import search

    hits = search(**options)
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    write_csv(sys.stdout, list(hits.columns()), ((*row, round(score, 4)) for *row, score in hits.rows()))
