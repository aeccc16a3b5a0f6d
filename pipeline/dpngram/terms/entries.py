"""The entry of the terms stage: the occurrences of all terms."""

from dpngram.storage.context import RunContext, compute_key
from dpngram.terms.occurrences import Occurrences, WordBoundaries

REVISION = 3  # of clustering and ranking

OCCURRENCES_PREFIX = "corpus/occurrences"


def name_entries(context: RunContext) -> RunContext:
    matches_key = context.entries.matches.removeprefix("corpus/matches")
    key = compute_key(REVISION, matches_key, context.settings.terms)
    return context.replace_entries(occurrences=OCCURRENCES_PREFIX + key)


def list_required_entries(context: RunContext) -> list[str]:
    return [context.entries.occurrences]


def load_boundaries(context: RunContext) -> WordBoundaries:
    """Return the word boundaries, which are in the same entry. There are none without wide frames."""
    return context.read_entry(context.entries.occurrences, WordBoundaries)


def load_occurrences(context: RunContext) -> Occurrences:
    return context.read_entry(context.entries.occurrences, Occurrences)
