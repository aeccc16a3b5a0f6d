"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., Any]

_CLUSTER_OPTIONS = [
    click.option("--scheduler", metavar="ADDRESS", help="Use this Dask scheduler, not a local cluster."),
    click.option("--scheduler-file", metavar="F", help="Use the Dask scheduler that wrote this file."),
    click.option("--workers", type=int, metavar="N", help="Local CPU workers.  [default: one per core]"),
    click.option(
        "--dashboard",
        metavar="[HOST:]PORT",
        help="The local dashboard's address.  [default: 127.0.0.1:8787]",
    ),
    click.option("--priority", default=0, metavar="N", help="On a shared cluster, a higher one runs first."),
    click.option("--quiet", is_flag=True, help="Show only skipped files."),
]


def cluster_options(command: Command) -> Command:
    """Add the options that are passed unchanged to the library as `ClusterOptions`."""
    for option in reversed(_CLUSTER_OPTIONS):
        command = option(command)
    return command


def _parse_assignments(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.ClickException(f"--set takes KEY=VALUE, not {value!r}")
    return {key.strip(): text.strip() for key, _, text in (value.partition("=") for value in values)}


set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_assignments,
    help="Override any setting.",
)
device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "gpu"]),
    default="auto",
    show_default=True,
    help="The device that runs the search.",
)
