"""A sweep's grid: the values of each setting, and their combinations."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import product
from typing import Any

from dpngram.errors import DpngramError
from dpngram.features.sources import resolve_source
from dpngram.settings import Settings, flatten_settings, override_settings

UNSWEPT_SECTIONS = ("transcription", "report", "job")  # the terms do not depend on these
MAX_POINT_COUNT = 10_000

Grid = Mapping[str, Iterable[Any]]


def list_points(base: Settings, grid: Grid) -> list[Settings]:
    """Return `base` with each combination of the values in `grid`. The last key varies fastest."""
    if not grid:
        raise DpngramError("the grid is empty: give a setting and its values, such as terms.threshold=3,4")
    columns = [_validate_values(base, key, values) for key, values in grid.items()]
    if (count := math.prod(map(len, columns))) > MAX_POINT_COUNT:
        raise DpngramError(f"the grid has {count:,} points, and the limit is {MAX_POINT_COUNT:,}")
    return [override_settings(base, dict(zip(grid, row, strict=True))) for row in product(*columns)]


def get_values(settings: Settings, keys: Iterable[str]) -> dict[str, Any]:
    values = flatten_settings(asdict(settings))
    return {key: values[key] for key in keys}


def _validate_values(base: Settings, key: str, values: Iterable[Any]) -> list[Any]:
    """Return `values`, converted to the type of setting `key`."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise DpngramError(f"the grid needs a list of values for {key}, not {values!r}")
    converted: list[Any] = []
    for value in values:
        settings = override_settings(base, {key: value})
        settings = resolve_source(settings) if key.startswith("features.") else settings
        if (value := get_values(settings, [key])[key]) in converted:
            raise DpngramError(f"the grid gives {key}={value} twice")
        converted.append(value)
    if not converted:
        raise DpngramError(f"the grid gives no value for {key}")
    if key.partition(".")[0] in UNSWEPT_SECTIONS:
        raise DpngramError(f"{key} does not affect the terms, so it cannot be swept")
    return converted
