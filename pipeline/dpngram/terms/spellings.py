"""The spellings that a run with transcribed sentences suggests for its terms. They are never labels."""

from collections.abc import Iterator
from dataclasses import dataclass

from dpngram.arrays.tables import Int32, Table, Text
from dpngram.storage.context import RunContext, compute_key
from dpngram.terms.entries import OCCURRENCES_PREFIX

REVISION = 2  # of the merging of words into terms, and of their spelling


@dataclass(frozen=True, eq=False)
class Spellings(Table):
    """Row i is term i. They are stored in the entry of the occurrences."""

    spelling: Text  # "" if there is no suggestion
    transcribed_count: Int32  # occurrences in transcribed sentences; with 0, it is from the sound alone


def name_entries(context: RunContext) -> RunContext:
    """Return `context`, which has the clustered occurrences and a model, with the name of the merged ones."""
    clustered = context.entries.occurrences
    name = OCCURRENCES_PREFIX + compute_key(REVISION, clustered, context.entries.asr_model)
    return context.replace_entries(occurrences=name, clustered_occurrences=clustered)


def load_spellings(context: RunContext) -> Spellings:
    """Return the suggested spellings, which are empty if the run has no model."""
    if not context.entries.clustered_occurrences:
        return Spellings.from_rows([])
    return context.read_entry(context.entries.occurrences, Spellings)


def list_required_entries(context: RunContext) -> Iterator[str]:
    yield context.entries.clustered_occurrences
