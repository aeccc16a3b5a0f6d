"""A job: one invocation of `discover`, which executes the stages in order."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from dpngram.asr.outputs import summarize_model, write_draft
from dpngram.asr.transcripts import store_sentences, write_transcripts
from dpngram.discovery.admission import Admission, validate_input
from dpngram.discovery.garbage_collection import collect_garbage, list_retained_entries
from dpngram.discovery.options import prune_options, write_options
from dpngram.discovery.output_files import write_outputs
from dpngram.discovery.provenance import describe_provenance, record_origin
from dpngram.discovery.request import Request
from dpngram.discovery.stages import Stages
from dpngram.discovery.summary import log_excluded_audio, summarize_corpus
from dpngram.discovery.user_pairs import adopt_pairs, locate_recordings
from dpngram.discovery.withdrawal import prune_transcripts
from dpngram.errors import DpngramError, JobError, format_error, get_storage_error_types
from dpngram.labels.sources import add_labels, update_log
from dpngram.labels.state import LabelState
from dpngram.recordings import stage as recordings
from dpngram.recordings.entries import load_recordings
from dpngram.recordings.skipped_files import SkippedFiles
from dpngram.report.stage import write_report
from dpngram.run import Run
from dpngram.runtime.pool import Pool
from dpngram.runtime.workers import VERSION
from dpngram.settings import flatten_settings, get_default_settings, migrate_settings
from dpngram.storage.context import RunContext
from dpngram.storage.job_result import commit_partial_result, commit_result, read_result
from dpngram.storage.job_status import Lease, StatusWriter
from dpngram.storage.paths import join_path, open_atomic
from dpngram.storage.store import CorruptEntryError
from dpngram.terms.entries import load_occurrences

MAX_ATTEMPTS = 5  # a job restarts its stages after it meets a corrupt entry
MAX_LOGGED_SKIPS = 20


class JobCancelled(BaseException):
    """Unwinds a job as an interrupt does."""


class Job:
    def __init__(
        self, pool: Pool, request: Request, start_time: float, is_cancelled: Callable[[], bool]
    ) -> None:
        self.pool, self.request, self.start_time, self.is_cancelled = pool, request, start_time, is_cancelled
        self.admission = Admission(request.path, request.source, request.options)
        self.context = RunContext(request.path, self.admission.store, request.options.settings)
        self.stages = Stages(pool, request.options.vad)
        self.status: StatusWriter = self.admission.status  # replaced by the lease once the input is accepted
        self.skipped: SkippedFiles = []
        self.term_count: int | None = None
        pool.heartbeat = self.send_heartbeat

    def execute(self) -> Run:
        has_workers, until = False, self.request.arguments.get("until")
        try:
            self.wait_for_workers()
            has_workers = True
            for attempts_left in reversed(range(MAX_ATTEMPTS)):
                try:
                    self.ingest_input()
                    self.run_stages(until)
                    self.import_labels()
                    if until:
                        self.status.check_ownership()
                        commit_partial_result(self.context)
                    else:
                        self.finalize_run()
                    break
                except CorruptEntryError as error:
                    if not attempts_left:
                        raise
                    self.pool.progress.log_message(f"{str(error).partition(':')[0]}; repairing the run")
        except BaseException as error:
            # After a JobError, the audio that was decoded is kept for the next attempt.
            is_refusal = isinstance(error, DpngramError) and not (has_workers and isinstance(error, JobError))
            with suppress(DpngramError, *get_storage_error_types()):
                if is_refusal and self.status is self.admission.status:
                    self.admission.roll_back()
                elif isinstance(error, Exception):
                    self.write_status(
                        "failed", str(error) if isinstance(error, DpngramError) else format_error(error)
                    )
                else:
                    self.write_status("interrupted")
            raise
        self.write_status("stopped" if until else "finished")
        return Run(**vars(self.context), is_committed=not until)

    def send_heartbeat(self) -> None:
        if self.is_cancelled():
            raise JobCancelled
        if self.status.is_due:
            self.write_status("running")

    def wait_for_workers(self) -> None:
        pool, paths, store = self.pool, self.request.listing.files.path, self.context.store
        markers = [join_path(path, "job/zarr.json") for path in (store.path, store.source) if path]
        pool.wait_for_workers([*markers, *paths[:: len(paths) // 8 + 1]])
        if pool.gpu_workers:
            self.stages.counters.device = "gpu"
            pool.progress.log_message(f"Searching on {len(pool.gpu_workers)} GPU(s), since workers have them")
        else:
            pool.progress.log_message(
                f"Searching on {pool.thread_count} CPU core(s): {pool.workers[0].no_gpu_reason}"
            )

    def ingest_input(self) -> None:
        """Decode and validate the input, and only then lease the run and store its manifest."""
        listing, arguments = self.request.listing, self.request.arguments
        with self.stages.measure_time("features"):
            update = recordings.run_stage(self.pool, self.context, listing.files, self.request.options.vad)
            self.skipped, progress = sorted(listing.skipped + update.skipped), self.pool.progress
            progress.warn_skipped(self.skipped[:MAX_LOGGED_SKIPS])
            if (unlogged_count := len(self.skipped) - MAX_LOGGED_SKIPS) > 0:
                progress.log_warning(f"Skipped {unlogged_count} more files, listed in run.json")
            transcripts = validate_input(
                self.pool,
                self.context,
                update,
                arguments.get("labels"),
                self.request.label_tier,
                self.request.transcripts,
            )
            if self.request.pairs:
                locate_recordings(self.request.pairs, update.recordings.originals)
            if self.status is self.admission.status:
                self.acquire_lease()
            # Sentences are relocated by the stored manifest, so they are written before it is replaced.
            write_transcripts(self.context.store, transcripts)
            self.context = recordings.commit_manifest(self.context, update)
            update_log(self.context, arguments.get("labels"))
            self.context = store_sentences(self.context, transcripts)

    def acquire_lease(self) -> None:
        """Acquire the run's lease, preempting any other job, and log the changed and non-default settings."""
        self.status = lease = Lease(self.context.store, asdict(self.context.settings))
        self.admission.status.delete()
        record_origin(lease.store, self.request)
        prune_options(lease.store, write_options(lease.store, self.admission.options))
        previous, defaults = (
            migrate_settings(lease.previous_settings),
            flatten_settings(asdict(get_default_settings())),
        )
        custom_values = []
        for key, value in flatten_settings(asdict(self.context.settings)).items():
            if previous.get(key, value) != value:
                self.pool.progress.log_message(
                    f"Changed {key} from {previous[key]} to {value}; what depends on it is redone"
                )
            elif defaults[key] != value:
                custom_values.append(f"{key}={value}")
        if custom_values := custom_values + ["VAD intervals"] * (self.admission.options.vad is not None):
            self.pool.progress.log_message(f"The run keeps these until --reset: {', '.join(custom_values)}")

    def run_stages(self, until: str | None) -> None:
        """Run the stages after recordings, up to and including `until`."""
        stages, pairs = self.stages, self.request.pairs
        for previous_stage, run_stage in [
            ("recordings", stages.run_segments),
            ("segments", stages.run_features),
            ("features", partial(adopt_pairs, self.pool, pairs) if pairs else stages.run_matches),
            ("matches", stages.run_terms),
            ("terms", stages.run_transcription),
        ]:
            if previous_stage == until:
                return
            self.context = run_stage(self.context)
            if run_stage == stages.run_segments:
                log_excluded_audio(self.pool.progress, Run(**vars(self.context)))

    def import_labels(self) -> None:
        """Add the labels file to the log. This follows the stages, since a row's effect depends on its term."""
        if path := self.request.arguments.get("labels"):
            occurrences = None
            with suppress(DpngramError):  # a job that stops early uses the terms of the last result, if any
                result = self.context if self.context.entries.occurrences else read_result(self.context.path)
                occurrences = load_occurrences(result) if result.entries.occurrences else None
            add_labels(LabelState(self.context, occurrences), path, self.request.label_tier)

    def finalize_run(self) -> None:
        """Write the output files, commit the result and collect garbage."""
        run, pool = Run(**vars(self.context)), self.pool
        provenance = describe_provenance(run, self.request)  # first, so that the outputs have all its labels
        self.status.check_ownership()
        with self.stages.measure_time("outputs"):
            self.term_count, occurrence_count = pool.call(
                "outputs", write_outputs, run, self.request.known_outputs
            )
            if warning := pool.call("outputs", write_draft, run):
                pool.progress.log_warning(warning)
        with self.stages.measure_time("report"):
            write_report(pool, run, self.build_summary(run))
        retained = list_retained_entries(run)
        self.status.check_ownership()
        with open_atomic(join_path(run.path, "run.json")) as stream:
            json.dump(
                self.build_summary(run)
                | {"terms": self.term_count, "occurrences": occurrence_count}
                | summarize_model(run)
                | {"provenance": provenance},
                stream,
                indent=2,
            )
        commit_result(run)
        prune_transcripts(pool.progress, run)
        collect_garbage(pool, run, retained)

    def build_summary(self, run: Run) -> dict[str, Any]:
        counters, seconds = (
            asdict(self.stages.counters),
            self.stages.seconds | {"total": time.monotonic() - self.start_time},
        )
        return {
            "version": VERSION,
            **summarize_corpus(run),
            **{key: counters[key] for key in ("cells", "cells_computed", "tiles", "tiles_reused", "device")},
            "workers": len(self.pool.workers),
            "seconds": {stage: round(value, 2) for stage, value in seconds.items()},
            "skipped": [{"path": path, "reason": reason} for path, reason in self.skipped],
            "settings": asdict(run.settings),
        }

    def write_status(self, state: str, error: str | None = None) -> None:
        stage, is_running = self.pool.progress.current, state == "running"
        self.status.write_status(
            state=state,
            stage={"finished": "done", "stopped": self.request.arguments.get("until")}.get(state, stage.name),
            share=round(stage.fraction_done, 4),
            seconds_left=stage.seconds_left if is_running else None,
            recordings=len(load_recordings(self.context)) if self.context.entries.catalogue else 0,
            tiles=self.stages.counters.tiles,
            tiles_done=self.stages.counters.tiles_done,
            terms=self.term_count,
            error=error,
            dashboard=self.pool.dashboard if is_running else None,
        )
