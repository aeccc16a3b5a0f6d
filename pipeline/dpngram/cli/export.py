"""`dpngram export`."""

from typing import Any

import click

EXISTING_PATH = click.Path(exists=True)
FORMATS = click.Choice(
    ["textgrid", "eaf", "wordlist", "concordance", "lift", "pairs", "clips", "lhotse", "huggingface"],
    case_sensitive=False,
)


@click.command("export")
@click.argument("run")
@click.option("--format", type=FORMATS, required=True, help="The output format.")
@click.option("--out", metavar="PATH", required=True, help="A directory, or the file of a one-file format.")
@click.option(
    "--labels", type=EXISTING_PATH, help="Labels to add to the run: a CSV, or ELAN files or TextGrids."
)
@click.option("--tier", metavar="NAME", help="The tier that contains the labels.")
@click.option(
    "--merge", type=EXISTING_PATH, help="An ELAN file, or a directory, to copy with the run's tiers."
)
@click.option("--language", metavar="TAG", help="The language of the words, for lift.  [default: qaa]")
@click.option("--gloss-language", metavar="TAG", help="The language of the glosses, for lift.  [default: en]")
def command(**options: Any) -> None:
    """Write RUN's terms for Praat, ELAN, FieldWorks or a spreadsheet, or as audio clips or a dataset."""
    from dpngram.exports import export

    file_count = len(export(**options))
    click.echo(f"Wrote {file_count:,} file{'s' * (file_count != 1)}: {options['out']}")
