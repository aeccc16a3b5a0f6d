"""Find the words that repeat in untranscribed speech. Each command is a function here, loaded on first use."""

import importlib
from typing import TYPE_CHECKING, Any

from dpngram.errors import DpngramError as DpngramError

if TYPE_CHECKING:
    from dpngram import phones as phones
    from dpngram.acoustic_models.inference import transcribe as transcribe
    from dpngram.acoustic_models.units import units as units
    from dpngram.acoustic_models.words import words as words
    from dpngram.discovery.api import discover as discover
    from dpngram.discovery.api import submit as submit
    from dpngram.discovery.demo import demo as demo
    from dpngram.discovery.reviewing import review as review
    from dpngram.evaluation import evaluate as evaluate
    from dpngram.exports import export as export
    from dpngram.planning import estimate as estimate
    from dpngram.plots import plot_match as plot_match
    from dpngram.queries import search as search
    from dpngram.run import Run as Run
    from dpngram.storage.job_status import status as status
    from dpngram.sweeps import sweep as sweep

_MODULE_BY_NAME = {
    "Run": "run",
    "demo": "discovery.demo",
    "discover": "discovery.api",
    "estimate": "planning",
    "evaluate": "evaluation",
    "export": "exports",
    "plot_match": "plots",
    "review": "discovery.reviewing",
    "search": "queries",
    "status": "storage.job_status",
    "submit": "discovery.api",
    "sweep": "sweeps",
    "transcribe": "acoustic_models.inference",
    "units": "acoustic_models.units",
    "words": "acoustic_models.words",
}


def __getattr__(name: str) -> Any:
    if name == "phones":
        return importlib.import_module(f"{__name__}.phones")
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return ["DpngramError", "phones", *_MODULE_BY_NAME]
