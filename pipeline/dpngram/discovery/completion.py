"""Recognizing a rerun with nothing to do, without starting a cluster or importing the stages.

A finished job records a digest of its inputs and of the run's bytes. While that holds, a job would only check every
entry and write the same outputs again. After any difference, such as a corrupt byte, the whole job runs.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import xxhash

import dpngram_kernels
from dpngram.arrays.hashing import compute_digest
from dpngram.asr.transcripts import read_stored
from dpngram.discovery.request import Request
from dpngram.labels.log import summarize_log
from dpngram.recordings.inputs.stamps import format_local_stamp
from dpngram.run import Run
from dpngram.runtime.cluster import is_local_cluster
from dpngram.storage.paths import is_url, open_atomic, resolve_path
from dpngram.storage.run_directory import STORE_NAME, is_run, open_store

RECORD_FILE, SUMMARY_FILE = f"{STORE_NAME}/job/completion", "run.json"
MAX_RUN_BYTES = 2**31  # the cluster checks a larger run, beside which its start costs little
CODE_DIRECTORIES = Path(__file__).parents[1], Path(dpngram_kernels.__file__).parent


def hash_inputs(request: Request) -> str | None:
    """Return a digest of all that the job reads outside its run, or None if the job must run in any case."""
    labels, options = request.arguments.get("labels"), request.options
    paths = [*filter(None, (request.path, request.source, resolve_path(labels) if labels else None))]
    if not is_local_cluster(request.cluster) or request.arguments.get("until") or any(map(is_url, paths)):
        return None
    stored = read_stored(open_store(request.path)).sources if is_run(request.path) else []
    transcripts = {*filter(None, (request.transcripts.path, *(source.path for source in stored)))}
    if any(map(is_url, transcripts)):
        return None
    trees = {*paths[1:], *transcripts, options.settings.features.source}
    files = {
        file
        for tree in (*map(Path, filter(os.path.isabs, trees)), *CODE_DIRECTORIES)
        for file in _list_files(tree)
    }
    # Kaldi and Lhotse spread transcripts over sibling files.
    files.update(
        file
        for path in map(Path, transcripts)
        if path.is_file()
        for file in path.parent.iterdir()
        if file.is_file()
    )
    return compute_digest(
        [request.path, request.source, request.inputs, request.transcripts, request.label_tier],
        [asdict(options.settings), options.vad, request.pairs and request.pairs.digest],
        [request.listing.files.without_spans(), request.listing.skipped],
        [spans and sorted(spans) for spans in request.listing.files.spans],
        [(str(file), format_local_stamp(file.stat())) for file in sorted(files)],
    )


def record_completion(request: Request, run: Run, inputs_digest: str, warnings: list[str]) -> None:
    """Record that `run` is complete for `inputs_digest`, with its job's `warnings`, unless a rerun could change it."""
    summary = run.summary
    has_undecoded_files = len(summary["skipped"]) != len(request.listing.skipped)  # may be readable next time
    has_new_labels = summary["provenance"]["labels"]["digest"] != summarize_log(run.store)[1]
    with suppress(OSError):  # the next job then runs in full
        if not (has_undecoded_files or has_new_labels) and (run_digest := _hash_run(Path(request.path))):
            Path(request.path, RECORD_FILE).write_text(json.dumps([inputs_digest, run_digest, *warnings]))


def reuse_result(path: str, inputs_digest: str, start_time: float) -> tuple[Run, list[str]] | None:
    """Return the run at `path` and its warnings if it is complete for `inputs_digest`. Update run.json's counters."""
    try:
        recorded_inputs, recorded_run, *warnings = json.loads(Path(path, RECORD_FILE).read_bytes())
        if recorded_inputs != inputs_digest or recorded_run != _hash_run(Path(path)):
            return None
    except (OSError, ValueError, TypeError):
        return None
    summary = (run := Run.open(path)).summary
    seconds = dict.fromkeys(summary["seconds"], 0.0) | {"total": round(time.monotonic() - start_time, 2)}
    with open_atomic(str(Path(path, SUMMARY_FILE))) as stream:
        counters = {"cells_computed": 0, "tiles_reused": summary["tiles"], "seconds": seconds}
        json.dump(summary | counters, stream, indent=2)
    return run, warnings


def _hash_run(directory: Path) -> str:
    """Return a digest of the files of a run, or "" if they are too large. It omits the summary's counters."""
    hasher, byte_count = xxhash.xxh3_64(), 0
    files = []
    for file in _list_files(directory):
        if (byte_count := byte_count + file.stat().st_size) > MAX_RUN_BYTES:
            return ""
        files.append(file)
    for file in sorted({*files} - {directory / RECORD_FILE, directory / SUMMARY_FILE}):
        hasher.update(os.fsencode(file) + xxhash.xxh3_64_digest(file.read_bytes()))
    try:
        summary = json.loads((directory / SUMMARY_FILE).read_bytes())
        return compute_digest(
            hasher.hexdigest(), summary | dict.fromkeys(["cells_computed", "tiles_reused", "seconds"])
        )
    except (ValueError, TypeError):
        return ""


def _list_files(path: Path) -> Iterator[Path]:
    """Yield `path` if it is a file, or else the files below it, without compiled code."""
    if path.is_file():
        yield path
    visited = set()  # symbolic links may form a cycle
    for directory, subdirectories, names in path.walk(follow_symlinks=True):
        if (identity := ((status := directory.stat()).st_dev, status.st_ino)) in visited:
            subdirectories.clear()
            continue
        visited.add(identity)
        subdirectories[:] = sorted({*subdirectories} - {"__pycache__"})
        yield from filter(Path.is_file, (directory / name for name in names))
