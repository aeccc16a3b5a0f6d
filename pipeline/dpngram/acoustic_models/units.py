"""The `units` command: segments → subsegments → clusters → one HMM per cluster → units.phn."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from operator import call
from typing import Any, Unpack, cast

from dpngram.acoustic_models.corpus import Corpus
from dpngram.acoustic_models.gmm_hmm import GmmHmm
from dpngram.acoustic_models.training import CorpusTrainer
from dpngram.acoustic_models.transcript_writer import open_transcript
from dpngram.acoustic_models.unit_initialization import initialize_units
from dpngram.arrays.hashing import compute_digest
from dpngram.run import Run
from dpngram.run.transcript_files import UNITS_FILE, open_transcript_directory
from dpngram.runtime.cluster import ClusterOptions, connect_pool
from dpngram.runtime.pool import Pool
from dpngram.segments.blocks import Parts
from dpngram.settings import override_settings
from dpngram.settings.acoustic_models import AcquisitionSettings
from dpngram.storage.job_result import RESULT_GROUP
from dpngram.storage.paths import AnyPath, join_path


def units(
    run: AnyPath | Run, *, settings: Mapping[str, Any] | None = None, **cluster: Unpack[ClusterOptions]
) -> str:
    """Train phone-like units on a finished run, write its units.phn, and return that file's path.

    `settings` override the defaults, as in `{"units.count": 50}`. Repeating an interrupted call resumes it.
    """
    corpus = Corpus.from_run(Run.open(run), override_settings(AcquisitionSettings(), settings or {}).units)
    open_transcript_directory(corpus.run, UNITS_FILE)  # fails before training if the file is protected
    with connect_corpus_pool(corpus, cluster) as pool:
        model = train_units(pool, corpus)
        with open_transcript(
            corpus.run, UNITS_FILE, [f"u{index}" for index in range(model.pause_label)]
        ) as write_alignment:
            CorpusTrainer(pool, corpus, "units").decode_corpus(model, write_alignment)
    return join_path(corpus.run.path, UNITS_FILE)


@contextmanager
def connect_corpus_pool(corpus: Corpus, cluster: ClusterOptions) -> Iterator[Pool]:
    """Yield a pool of CPU workers that can read the run, and delete stale features on success."""
    with connect_pool({"device": "cpu"} | cluster, corpus.run.settings.job, corpus.run.path) as pool:
        pool.wait_for_workers([join_path(corpus.run.store.path, f"{RESULT_GROUP}/zarr.json")])
        yield pool
        corpus.delete_stale_frames()


def train_units(pool: Pool, corpus: Corpus) -> GmmHmm:
    """Return the trained unit model, reusing any checkpoints in the store."""
    settings = corpus.settings
    name = f"models/pieces-{compute_digest(corpus.key, settings.count, settings.seed)}"
    model = corpus.run.store.get_or_compute(
        name, GmmHmm, partial(_initialize_model, pool, corpus), compact=True
    )
    return CorpusTrainer(pool, corpus, "units").train_model(model, settings.components, settings.passes)


def _initialize_model(pool: Pool, corpus: Corpus) -> GmmHmm:
    """Return the initial unit model. One worker computes it while the others store the features."""
    pool.call("cluster speakers", corpus.load_speaker_clusters)
    tasks = [
        partial(initialize_from_sample, corpus),
        *(partial(store_frames, corpus, shard) for shard in corpus.shards),
    ]
    return cast(GmmHmm, pool.map("initialize units", call, zip(tasks))[0])


def initialize_from_sample(corpus: Corpus) -> GmmHmm:
    return initialize_units(corpus.load_frames(corpus.sample), corpus.settings.count, corpus.settings.seed)


def store_frames(corpus: Corpus, shard: Parts) -> None:
    corpus.load_frames(shard)
