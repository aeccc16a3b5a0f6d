"""`dpngram words`."""

from typing import Any

import click

from dpngram.cli.options import cluster_options, set_option


@click.command("words")
@click.argument("run")
@click.argument("audio", nargs=-1)
@click.option("--count", type=int, metavar="K", help="Learn this many words.")
@click.option("--labels", metavar="F", help="Add examples of words: a CSV, ELAN files or TextGrids.")
@click.option("--tier", metavar="NAME", help="The tier that holds the labels.")
@click.option(
    "--start",
    type=click.Choice(["terms", "random"]),
    help="Initialization of unlabelled words.  [default: terms]",
)
@set_option
@click.option("--out", metavar="F.wrd", help="A new file for the words of AUDIO.")
@cluster_options
def command(run: str, audio: tuple[str, ...], out: str | None, **options: Any) -> None:
    """Learn K words, and write RUN/words.wrd.

    The same command resumes. Given AUDIO and --out instead, transcribe that with the words learnt last.
    """
    from dpngram.acoustic_models.inference import transcribe
    from dpngram.acoustic_models.words import words

    training_options = {key: options.pop(key) for key in ("count", "labels", "tier", "start", "settings")}
    training_options = {key: value for key, value in training_options.items() if value not in (None, {})}
    if audio and out and not training_options:
        for path, reason in transcribe(run, audio, out, **options):
            click.echo(f"Skipped {path}: {reason}", err=True)
        click.echo(f"Wrote {out}")
    elif "count" in training_options and not audio and not out:
        click.echo(f"Wrote {words(run, **training_options, **options)}")
    else:
        raise click.UsageError("pass either --count, to learn words, or only AUDIO and --out, to transcribe")
