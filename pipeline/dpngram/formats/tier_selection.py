"""Selects the tiers to read from annotation files: one for each file, or one for each speaker."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dpngram.arrays.intervals import compute_union_length
from dpngram.errors import DpngramError
from dpngram.formats.intervals import Tier

# The Montreal Forced Aligner's `A - words`, and ELAN's `words@A`.
SPEAKER_CONVENTIONS = (re.compile(r".+ - (.+)"), re.compile(r"(.+?)\s*@.+"))
SEPARATOR = re.compile(r"[\s_\-:./()\[\]]+|(?<=\D)(?=\d+$)")
MAX_SPEAKER_OVERLAP = 0.5  # fraction of the shorter tier; two layers of the same speech overlap by more


class AnnotationTier(NamedTuple):
    name: str
    spans: Tier
    participant: str = ""
    linguistic_type: str = ""
    root: str = ""  # the top-level tier that this one depends on, if any


class MissingTierError(DpngramError):
    """No file has labels on the requested tier."""


def select_tiers(
    path: Path, tiers_by_file: Mapping[Path, Sequence[AnnotationTier]], tier_name: str | None, keyword: str
) -> dict[Path, list[AnnotationTier]]:
    """Return the non-empty tiers to read from each file that has any. `path` is for error messages.

    With no `tier_name`, select the tiers with `keyword` in their names or, if there are none, all tiers.
    They must be one layer of annotation: tiers of the same name, or tiers that differ only by speaker.
    """
    non_empty = {file: [tier for tier in tiers if tier.spans] for file, tiers in tiers_by_file.items()}
    names = sorted({tier.name for tiers in non_empty.values() for tier in tiers})
    if not names:
        raise MissingTierError(f"{path} has no labelled intervals")
    available_tiers = f"tiers with labels: {', '.join(map(repr, names))}"
    all_names = {tier.name for tiers in tiers_by_file.values() for tier in tiers}
    is_pattern = False
    if tier_name is None:
        default_names = {name for name in all_names if keyword in name.casefold()} or all_names
        selected = {
            file: [tier for tier in tiers if tier.name in default_names] for file, tiers in non_empty.items()
        }
    else:
        name_exists = tier_name.casefold() in map(str.casefold, all_names)
        is_pattern = "*" in tier_name and not name_exists
        selected = {
            file: find_tiers_by_pattern(tiers, tier_name)
            if is_pattern
            else find_tiers_by_name(tiers, tier_name, name_exists)
            for file, tiers in non_empty.items()
        }
    if not (selected := {file: tiers for file, tiers in selected.items() if tiers}):
        missing_name = min(default_names) if tier_name is None else tier_name
        raise MissingTierError(f"{path}: no labels on tier {missing_name!r}; {available_tiers}")
    if not is_pattern and not is_one_layer(list(selected.values()), keyword if tier_name is None else ""):
        raise DpngramError(
            f"{path}: the tier is ambiguous, so specify one (a * matches several); {available_tiers}"
        )
    return selected


def find_tiers_by_pattern(tiers: Sequence[AnnotationTier], pattern: str) -> list[AnnotationTier]:
    return [tier for tier in tiers if fnmatchcase(tier.name.casefold(), pattern.casefold())]


def find_tiers_by_name(tiers: Sequence[AnnotationTier], name: str, name_exists: bool) -> list[AnnotationTier]:
    """Return the tier `name` of one file, or else each speaker's. `name_exists` if any file has that tier."""
    layer = name.casefold()
    matches = (
        [tier for tier in tiers if tier.name == name]
        or [tier for tier in tiers if tier.name.casefold() == layer]
        or [tier for tier in tiers if get_declared_layer(tier) == layer]
    )
    if matches:
        return matches
    matches = [tier for tier in tiers if layer in get_possible_layers(tier)]
    return [] if name_exists and len(matches) == 1 else matches  # a lone `words-gloss` is not `words`


def get_declared_layer(tier: AnnotationTier) -> str | None:
    """Return the tier's name without its speaker, if a naming convention or the participant identifies it."""
    name = tier.name.casefold()
    for convention in SPEAKER_CONVENTIONS:
        if match := convention.fullmatch(name):
            return match[1]
    if name == tier.participant.casefold():
        return tier.linguistic_type.casefold()
    return None


def get_possible_layers(tier: AnnotationTier) -> set[str]:
    """Return what may remain of the tier's name once a speaker is removed from its start or its end."""
    name = tier.name.casefold()
    if declared_layer := get_declared_layer(tier):
        return {name, declared_layer}
    layers = {name}
    for separator in SEPARATOR.finditer(name):
        layers |= {name[: separator.start()], name[separator.end() :]}
    if tier.participant:
        layers.add(tier.linguistic_type.casefold())
    return layers - {""}


def is_one_layer(tiers_by_file: list[list[AnnotationTier]], keyword: str) -> bool:
    tiers = [tier for file_tiers in tiers_by_file for tier in file_tiers]
    layers = set.intersection(*map(get_possible_layers, tiers))
    if keyword in tiers[0].name.casefold():
        layers = {layer for layer in layers if keyword in layer}
    pairs = (pair for file_tiers in tiers_by_file for pair in combinations(file_tiers, 2))
    return bool(layers) and all(have_different_speakers(*pair) for pair in pairs)


def have_different_speakers(first: AnnotationTier, second: AnnotationTier) -> bool:
    if first.name.casefold() == second.name.casefold():
        return False
    if get_declared_layer(first) and get_declared_layer(first) == get_declared_layer(second):
        return True
    if first.participant and second.participant:
        return first.participant != second.participant
    # The names alone cannot distinguish `words_A` and `words_B` from `words_ipa` and `words_gloss`.
    durations = [compute_covered_duration(spans) for spans in (first.spans, second.spans)]
    overlap = sum(durations) - compute_covered_duration(first.spans + second.spans)
    return overlap < MAX_SPEAKER_OVERLAP * min(durations)


def compute_covered_duration(spans: Tier) -> float:
    """Return the length of the union of `spans`, in seconds. Spans with no times are ignored."""
    times = np.array([(start, end) for start, end, _ in spans if start < end]).reshape(-1, 2)
    return float(compute_union_length(times[:, 0], times[:, 1]))
