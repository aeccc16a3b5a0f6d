"""`dpngram discover`."""

from typing import Any

import click

from dpngram.cli.options import cluster_options, device_option, set_option
from dpngram.cli.plan_report import plan_options, print_plan

features_option = click.option(
    "--features",
    metavar="MODEL|mfcc|DIRECTORY",
    help="A speech encoder, MFCCs or .npy files.  [default: $DPNGRAM_FEATURES, or openai/whisper-tiny]",
)


@click.command("discover")
@click.argument("audio", nargs=-1, required=True)
@click.option("--out", required=True, metavar="RUN", help="The run directory: new, empty or an earlier run.")
@features_option
@click.option("--preset", metavar="paper", help="Apply the paper's settings, which use MFCCs.")
@click.option("--config", metavar="F.toml", help="Read settings from this file.")
@set_option
@click.option(
    "--reset", is_flag=True, help="Discard the settings, VAD intervals and transcripts that RUN has stored."
)
@click.option(
    "--from", "from_run", metavar="OTHER_RUN", help="Reuse another run's settings and unaffected stages."
)
@click.option(
    "--vad", metavar="F.vad", help="Read speech intervals from this file, instead of detecting them."
)
@click.option(
    "--speakers",
    type=click.Choice(["any", "different", "same"]),
    help="Search only pairs whose speakers are different, or the same.",
)
@click.option(
    "--corpus-a",
    multiple=True,
    metavar="NAME",
    help="Search only this speaker, recording or directory against the rest. Repeatable.",
)
@click.option("--labels", metavar="F", help="Your corrections: a labels CSV, ELAN files or TextGrids.")
@click.option("--pairs", metavar="F.csv", help="Cluster this table of pairs, instead of searching.")
@click.option(
    "--transcripts",
    metavar="PATH",
    help="Transcribed sentences: ELAN files, TextGrids, CSV, Kaldi, Lhotse, or .txt or .lab files.",
)
@click.option("--tier", metavar="NAME", help="The tier of the transcripts, or else of the labels.")
@click.option("--translations", metavar="NAME", help="The tier or column of the sentences' translations.")
@click.option(
    "--until",
    type=click.Choice(["recordings", "segments", "features", "matches", "terms"]),
    help="Stop after this stage. The command without it resumes.",
)
@plan_options
@device_option
@cluster_options
def command(
    audio: tuple[str, ...], out: str, dry_run: bool, cores: int | None, gpus: str | None, **options: Any
) -> None:
    """Find the repeated words in files, directories or lists of AUDIO.

    The same command resumes or extends RUN, which keeps its settings, features and VAD intervals.
    """
    if dry_run:
        return print_plan(audio, out, cores=cores, gpus=gpus, **options)
    if cores is not None or gpus is not None:
        raise click.ClickException(
            "--cores and --gpus need --dry-run; --workers and --device select a run's workers"
        )
    from dpngram.discovery.api import discover

    run = discover(audio, out, **options)
    if until := options["until"]:
        return click.echo(f"Stopped after {until}. The same command without --until resumes {out}.")
    click.echo(format_summary(run.summary, out))


def format_summary(summary: dict[str, Any], out: str) -> str:
    """Return the final message for the run at `out`, whose run.json contains `summary`."""
    from dpngram.storage.paths import join_path

    counts = f"{summary['terms']} terms, with {summary['occurrences']} occurrences,"
    corpus = f"{summary['speech_seconds'] / 60:.1f} min of speech in {summary['recordings']} recording(s)"
    if not summary["terms"]:
        return f"No repeated terms were found in {corpus}. The results in {out} are empty."
    return f"Found {counts} in {corpus}.\nTo hear them, open {join_path(out, 'report.html')}"
