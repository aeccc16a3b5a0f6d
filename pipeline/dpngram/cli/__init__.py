"""The command line. Each command only calls the library, and imports it lazily, so that `--help` is fast."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from dpngram.errors import DpngramError, format_error, get_storage_error_types, log_traceback
from dpngram.runtime.garbage_collector import defer_garbage_collection

COMMANDS = [
    "demo",
    "discover",
    "status",
    "review",
    "labels",
    "export",
    "search",
    "evaluate",
    "sweep",
    "units",
    "words",
    "phones",
]


class LazyCommandGroup(click.Group):
    """Finds command `name` as `dpngram.cli.name.command`, and prints any error as one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _convert_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _convert_errors():
            return super().invoke(ctx)


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except (click.ClickException, click.exceptions.Exit):
        raise
    except Exception as error:
        raise click.ClickException(_describe_error(error)) from error


def _describe_error(error: Exception) -> str:
    if isinstance(error, (DpngramError, *get_storage_error_types())) and str(error):
        return str(error)
    cause = "out of memory" if isinstance(error, MemoryError) else f"unexpected {format_error(error)}"
    return f"{cause}; {log_traceback(error)}"


@click.group(cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dpngram")
def main() -> None:
    """Find the words that repeat in untranscribed speech."""
    defer_garbage_collection()
