"""`dpngram discover --dry-run`."""

from typing import Any

import click

from dpngram.cli.options import Command

_PLAN_OPTIONS = [
    click.option("--dry-run", is_flag=True, help="Only estimate the time, memory and disk of the run."),
    click.option("--cores", type=int, metavar="N", help="With --dry-run, plan for this many CPU cores."),
    click.option("--gpus", metavar="NxMODEL", help="With --dry-run, plan for these GPUs, such as 4xH100."),
]


def plan_options(command: Command) -> Command:
    for option in reversed(_PLAN_OPTIONS):
        command = option(command)
    return command


def print_plan(audio: tuple[str, ...], out: str, **options: Any) -> None:
    from dpngram.planning import estimate

    click.echo(estimate(audio, out, **options))
