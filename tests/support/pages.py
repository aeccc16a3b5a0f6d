"""Reports of a finished run, written with no cluster."""

import json
import re
import shutil
from base64 import b64decode
from dataclasses import replace
from pathlib import Path

import numpy as np

from dpngram.report.entries import Clip
from dpngram.report.stage import write_report
from dpngram.runtime.pool import InlinePool
from dpngram.settings import override_settings
from dpngram.storage.store import Store
from dpngram.terms.occurrences import Occurrences

MARKUP_INJECTION = '=1+1;@a,"x"</script><img src=x onerror=alert(1)><!--'


def write_test_report(run, output_directory, size=50, **summary):
    """Write the report of `run` in `output_directory`, and return its path.

    In a directory other than `run.path`, the clips are cached in a copy of the store that starts without any.
    """
    store = Store(str(output_directory / "store.zarr"))
    if store.path != run.store.path:
        shutil.copytree(
            run.store.path, store.path, ignore=shutil.ignore_patterns("clips-*"), dirs_exist_ok=True
        )
    settings = override_settings(run.settings, {"report.size": size})
    relocated = replace(run, path=str(output_directory), store=store, settings=settings)
    write_report(InlinePool(), relocated, run.summary | summary)
    return output_directory / "report.html"


def read_page_data(path):
    return json.loads(re.search(r'id="page-data">([^<]*)<', path.read_text("utf-8"))[1])


def read_page_clips(path):
    """Return the clips of the page at `path`, by key."""
    elements = re.findall(r'data-key="(.*?)" data-origin="(.*?)">([^<]*)<', Path(path).read_text("utf-8"))
    return {key: Clip(float(origin), b64decode(audio)) for key, origin, audio in elements}


def replace_tables(run, **tables):
    """Return `run` with the named entries replaced by `tables`, which are written to its store."""
    names = {entry: run.store.write_version(f"models/{entry}", table) for entry, table in tables.items()}
    return replace(run, entries=replace(run.entries, **names))


def add_random_terms(run, term_count):
    """Return `run` with `term_count` terms, each of three 0.5 s occurrences at random times."""
    rng, occurrence_count = np.random.default_rng(0), 3 * term_count
    recordings = run.recordings[rng.integers(0, len(run.recordings), occurrence_count)]
    start, scores = rng.integers(0, recordings.frames - 50), rng.random(occurrence_count)
    occurrences = Occurrences(
        np.arange(occurrence_count) // 3, recordings.id, start, start + 50, scores, scores
    )
    return replace_tables(run, occurrences=occurrences)
