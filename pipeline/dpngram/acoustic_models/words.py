"""The `words` command: units → lexicon → recognizer → words.wrd."""

import itertools
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, Literal, Unpack

import numpy as np

from dpngram.acoustic_models.corpus import Corpus
from dpngram.acoustic_models.frames import EMPTY_ALIGNMENT, Alignment
from dpngram.acoustic_models.gmm_hmm import GmmHmm
from dpngram.acoustic_models.recognizer import FRAME_STEP
from dpngram.acoustic_models.restarts import WordTrainer
from dpngram.acoustic_models.supervisions import (
    find_supervised_parts,
    insert_labels,
    read_word_labels,
    select_frequent_words,
    select_occurrences,
    select_supervisions,
)
from dpngram.acoustic_models.training import CorpusTrainer
from dpngram.acoustic_models.transcript_writer import open_transcript
from dpngram.acoustic_models.units import connect_corpus_pool, train_units
from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.errors import DpngramError
from dpngram.run import Run
from dpngram.run.transcript_files import RECOGNIZER_GROUP, WORDS_FILE, open_transcript_directory
from dpngram.runtime.cluster import ClusterOptions
from dpngram.segments.blocks import Parts
from dpngram.settings import override_settings
from dpngram.settings.acoustic_models import AcquisitionSettings, WordSettings
from dpngram.storage.paths import AnyPath, join_path

# Its attributes name the model that wrote words.wrd, and hold the other parameters that inference needs.
MIN_TOKENS_PER_WORD = 3  # on average


def words(
    run: AnyPath | Run,
    count: int,
    *,
    labels: AnyPath | None = None,
    tier: str | None = None,
    start: Literal["terms", "random"] = "terms",
    settings: Mapping[str, Any] | None = None,
    **cluster: Unpack[ClusterOptions],
) -> str:
    """Train `count` word models on a finished run, write its words.wrd, and return that file's path.

    The run's confirmed labels, to which the file `labels` is added, name and initialise their words. `start`
    selects the initialisation of the others. `settings`
    override the defaults, as in `{"words.seed": 1}`. Repeating an interrupted call resumes it.
    """
    sections, run = override_settings(AcquisitionSettings(), settings or {}), Run.open(run)
    corpus, view = Corpus.from_run(run, sections.units), run.preview_labels(labels, tier).view
    examples = view.confirmed if labels else select_frequent_words(run, view.confirmed, count)
    vocabulary, word_labels = read_word_labels(run, examples)
    supervisions = select_supervisions(run, vocabulary, word_labels)
    if labels and not vocabulary:
        raise DpngramError(f"{labels} contains no word labels")
    if start not in ("terms", "random"):
        raise DpngramError(f"start must be terms or random, not {start!r}")
    check_word_count(corpus, count, len(vocabulary), sections.words)
    open_transcript_directory(run, WORDS_FILE)  # fails before training if the file is protected
    run.add_labels(labels, tier)  # only now, since a rejected command must leave the run as it was
    parts = select_training_parts(corpus, supervisions)

    with connect_corpus_pool(corpus, cluster) as pool:
        terms = (
            select_occurrences(run, run.get_labelled_terms(view), parts)
            if start == "terms"
            else EMPTY_ALIGNMENT
        )
        arguments = corpus, parts, train_units(pool, corpus), count, supervisions, terms, sections.words
        models = pool.map(
            "train restarts",
            load_or_train_restart,
            ((*arguments, index) for index in range(sections.words.tries)),
        )
        trainer = CorpusTrainer(pool, corpus, "words", FRAME_STEP, supervisions)
        best_model = max(models, key=lambda model: float(model.fit))
        model = trainer.train_model(best_model, sections.words.components, sections.words.passes)
        alignments: list[Alignment] = []
        trainer.decode_corpus(model, alignments.append)
        with open_transcript(
            run, WORDS_FILE, names := assign_word_names(model, vocabulary)
        ) as write_alignment:
            write_alignment(insert_labels(run, Alignment.concatenate(alignments), vocabulary, word_labels))
        save_recognizer(corpus, model, names)
    return join_path(run.path, WORDS_FILE)


def check_word_count(corpus: Corpus, count: int, labelled_word_count: int, settings: WordSettings) -> None:
    """Raise `DpngramError` if `count` is too low for the labels, or too high for the sample's duration."""
    if count < max(labelled_word_count, 1):
        minimum = f"{labelled_word_count}, the number of words in the labels" if labelled_word_count else "1"
        raise DpngramError(f"count must be at least {minimum}, not {count}")
    sample = corpus.sample
    seconds = sample.speech.sum() / FRAME_RATE
    if count > (max_count := int(seconds / settings.length / MIN_TOKENS_PER_WORD)):
        hint = "; increase the setting units.sample" if len(sample) < len(corpus.run.layout) else ""
        raise DpngramError(
            f"count must be at most {max_count} for {seconds:.0f} s of speech, not {count}{hint}"
        )


def select_training_parts(corpus: Corpus, supervisions: Alignment) -> Parts:
    """Return the sample, plus the parts that contain a few `supervisions` of each word."""
    parts = corpus.sort_parts(corpus.run.layout)
    return parts[np.isin(parts.keys, corpus.sample.keys) | find_supervised_parts(parts, supervisions)]


def load_or_train_restart(
    corpus: Corpus,
    parts: Parts,
    unit_model: GmmHmm,
    word_count: int,
    supervisions: Alignment,
    terms: Alignment,
    settings: WordSettings,
    restart_index: int,
) -> GmmHmm:
    """Return the recognizer of one restart, from its checkpoint if there is one."""
    inputs = unit_model, word_count, supervisions, terms

    def train_restart() -> GmmHmm:
        return WordTrainer(corpus.load_frames(parts), *inputs, settings).train_restart(restart_index)

    key_settings = replace(settings, tries=1, components=1, passes=1)  # these do not affect a restart
    name = f"models/start-{compute_digest(corpus.key, *inputs, key_settings, restart_index)}"
    return corpus.run.store.get_or_compute(name, GmmHmm, train_restart, compact=True)


def assign_word_names(model: GmmHmm, vocabulary: list[str]) -> list[str]:
    """Return each word's name: `vocabulary` first, then w1, w2 and so on by decreasing frequency."""
    unused_names = (name for rank in itertools.count(1) if (name := f"w{rank}") not in vocabulary)
    names = {
        word: next(unused_names) for word in np.argsort(-model.priors[len(vocabulary) : -1], kind="stable")
    }
    return vocabulary + [names[word] for word in sorted(names)]


def save_recognizer(corpus: Corpus, model: GmmHmm, word_names: list[str]) -> None:
    """Store `model`, and record it in `RECOGNIZER_GROUP` with the parameters of its front end."""
    run, entry = corpus.run, f"models/recogniser-{compute_digest(model)}"
    run.store.get_or_compute(entry, GmmHmm, lambda: model, compact=True)
    corpus.load_speaker_clusters()
    attributes = {
        "model": entry,
        "words": word_names,
        "voices": corpus.speaker_clusters_entry,
        "bands": run.band_count,
        "segments": asdict(run.settings.segments),
    }
    run.store.write_attributes(RECOGNIZER_GROUP, attributes)
