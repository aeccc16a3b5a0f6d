"""Each option of each command is a keyword of the Python function of the same name."""

import inspect
from operator import attrgetter

import click
import pytest

import dpngram
from dpngram.cli import COMMANDS, main
from dpngram.discovery.request import RunArguments
from dpngram.runtime.cluster import ClusterOptions

OPTION_TYPES = {"cluster": ClusterOptions, "arguments": RunArguments}  # by the name of a ** parameter
OUTPUT_FLAGS = {"as_json", "dry_run"}
SECOND_FUNCTIONS = {"discover": "estimate", "words": "transcribe"}


def list_commands():
    for name in set(COMMANDS) - {"labels"}:  # its counterparts are methods of `Run`
        command = main.get_command(None, name)
        if isinstance(command, click.Group):
            yield from ((f"{name}.{child_name}", child) for child_name, child in command.commands.items())
        else:
            yield name, command


def list_keywords(name):
    code = attrgetter(name)(dpngram).__code__
    count = code.co_argcount + code.co_kwonlyargcount
    keywords = set(code.co_varnames[:count])
    if code.co_flags & inspect.CO_VARKEYWORDS:
        keywords |= OPTION_TYPES[code.co_varnames[count]].__optional_keys__
    return keywords


@pytest.mark.parametrize(("name", "command"), sorted(list_commands()))
def test_each_option_is_a_keyword(name, command):
    keywords = list_keywords(name) | list_keywords(SECOND_FUNCTIONS.get(name, name))
    options = {option.name for option in command.params if isinstance(option, click.Option)}
    assert options - OUTPUT_FLAGS <= keywords
