"""The `provenance` of run.json: all that the result depends on, other than the settings."""

import os
import platform
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.asr.transcripts import load_sentences, read_stored
from dpngram.discovery.request import Request
from dpngram.features.sample import CalibrationSample
from dpngram.features.sources import get_source
from dpngram.features.sources.encoder import EncoderSource
from dpngram.features.sources.huggingface import HuggingFaceSource
from dpngram.features.sources.model_files import locate_model, read_config, select_layer
from dpngram.labels.log import summarize_log
from dpngram.run import Run
from dpngram.storage.paths import resolve_path
from dpngram.storage.store import Store

ORIGIN_GROUP = "job/origin"
FIT_PREFIXES = ("corpus/calibration", "corpus/projection")
LIBRARIES = ("dpngram", "numpy", "scipy", "numba", "soundfile", "av", "soxr", "zarr", "dask", "distributed")


def record_origin(store: Store, request: Request) -> None:
    """Record the source of the VAD intervals and of the fits, which later jobs keep using without their options."""
    origin = store.read_attributes(ORIGIN_GROUP)
    if request.source and store.source:
        inherited = Store(store.source).read_attributes(ORIGIN_GROUP)
        own_fits, offered_fits = (
            {name for prefix in FIT_PREFIXES for name in Store(path).list_entries(prefix)}
            for path in (store.path, store.source)
        )
        fits = {name: inherited.get("fits", {}).get(name, request.source) for name in offered_fits - own_fits}
        origin = inherited | origin | {"from": request.source, "fits": origin.get("fits", {}) | fits}
    if path := request.arguments.get("vad"):
        origin["vad"] = {compute_digest(request.options.vad): resolve_path(path)}
    if origin:
        store.write_attributes(ORIGIN_GROUP, origin)


def describe_provenance(run: Run, request: Request) -> dict[str, Any]:
    origin, vad, entries = run.store.read_attributes(ORIGIN_GROUP), request.options.vad, run.entries
    manifest = run.manifest[np.lexsort((run.manifest.name, run.manifest.id))]
    vad_digest, pairs = compute_digest(vad), request.arguments.get("pairs")
    pairs_path = resolve_path(pairs) if isinstance(pairs, str | os.PathLike) else None
    return {
        "inputs": {
            "paths": [*map(resolve_path, request.inputs)],
            "files": len(manifest),
            "digest": compute_digest(manifest.id, manifest.name, manifest.speaker),
        },
        "vad": vad
        and {"path": origin.get("vad", {}).get(vad_digest), "intervals": len(vad), "digest": vad_digest},
        "pairs": request.pairs
        and {"path": pairs_path, "count": len(request.pairs.sides) // 2, "digest": request.pairs.digest},
        "transcripts": _describe_transcripts(run),
        "labels": dict(zip(("changes", "digest"), summarize_log(run.store), strict=True)),
        "from": origin.get("from"),
        "projection": _describe_fit(run, entries.projection, origin),
        "calibration": _describe_fit(run, entries.calibration, origin),
        "encoder": _describe_encoder(run),
        "versions": {"python": platform.python_version()} | _list_versions(run),
        "entries": {name: value for name, value in asdict(entries).items() if value},
    }


def _list_versions(run: Run) -> dict[str, str]:
    versions = {}
    for name in LIBRARIES + ("torch", "transformers") * isinstance(get_source(run), HuggingFaceSource):
        with suppress(PackageNotFoundError):  # only the workers need PyTorch
            versions[name] = version(name)
    return versions


def _describe_transcripts(run: Run) -> dict[str, Any] | None:
    if not run.entries.sentences:
        return None
    paths = sorted({source.path for source in read_stored(run.store).sources} - {""})
    return {
        "paths": paths,
        "sentences": len(sentences := load_sentences(run)),
        "digest": compute_digest(sentences),
    }


def _describe_fit(run: Run, name: str, origin: dict[str, Any]) -> dict[str, Any] | None:
    """Describe the projection or calibration in entry `name`. Its `source` is None if this run fitted it."""
    if not name:
        return None
    sample = run.store.read(name, CalibrationSample)
    return {
        "source": origin.get("fits", {}).get(name),
        "digest": name.rpartition("-")[2],
        "corpus_speech_seconds": int(sample.corpus) / FRAME_RATE,
        "sampled_recordings": len(np.unique(sample.sampled)),
    }


def _describe_encoder(run: Run) -> dict[str, Any] | None:
    if not isinstance(get_source(run), EncoderSource):
        return None
    settings = run.settings.features
    directory = locate_model(settings.source)
    return {
        "name": settings.source,
        "revision": directory.name if directory.parent.name == "snapshots" else None,  # the hub's commit
        "layer": select_layer(read_config(directory, settings.source), settings.layer),
        "digest": run.entries.features,
    }
