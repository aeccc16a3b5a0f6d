"""The task that learns a run's model: it selects the speech, trains, and stores each intermediate network."""

from collections.abc import Callable

import numpy as np

from dpngram.arrays.network import Network
from dpngram.arrays.time_units import convert_to_frames
from dpngram.asr.ctc import count_required_frames
from dpngram.asr.entries import get_corpus_entry_name
from dpngram.asr.examples import Example
from dpngram.asr.model import Model
from dpngram.asr.orthography import Word
from dpngram.asr.overlaps import find_overlaps
from dpngram.asr.sentence_merging import Sentences
from dpngram.asr.speech import load_utterances
from dpngram.asr.symbols import FIRST_LETTER, Vocabulary
from dpngram.asr.text_checks import MIN_LETTER_COUNT, TRANSCRIBE_MORE
from dpngram.asr.training import Trainer, UnusableTextError
from dpngram.segments.blocks import Parts, sample_parts
from dpngram.segments.entries import load_layout
from dpngram.storage.context import RunContext

MAX_TRANSCRIBED_FRAMES = convert_to_frames(
    10 * 3600
)  # of speech to train on; the language model has the same text
MAX_UNTRANSCRIBED_FRAMES = convert_to_frames(90 * 60)


def sample_untranscribed_parts(context: RunContext) -> Parts:
    return sample_parts(load_layout(context), MAX_UNTRANSCRIBED_FRAMES)


def learn_model(context: RunContext, sentences: Sentences, words: list[list[Word]]) -> Model:
    """Return the model of `sentences`, which consist of `words`, or raise `UnusableTextError`."""
    vocabulary = Vocabulary.from_sentences(words)
    examples = _load_examples(context, sentences, words, vocabulary)
    letter_count = sum(np.count_nonzero(example.symbols >= FIRST_LETTER) for example in examples)
    if letter_count < MIN_LETTER_COUNT:
        raise UnusableTextError(
            f"there is too little text: {letter_count} letters in the {len(examples)} of {len(sentences)} sentences "
            f"that have speech and no overlap, and {TRANSCRIBE_MORE}"
        )

    def load_or_train(name: str, compute: Callable[[], Network]) -> Network:
        return context.store.get_or_compute(get_corpus_entry_name(context, name), Network, compute)

    trainer = Trainer(vocabulary.symbol_count, load_or_train)
    network, language_model, validation = trainer.train_model(
        examples, _load_untranscribed(context, sentences)
    )
    return Model(network, vocabulary, language_model, validation)


def _load_examples(
    context: RunContext, sentences: Sentences, words: list[list[Word]], vocabulary: Vocabulary
) -> list[Example]:
    """Return the sentences that have known letters and enough speech for them, which no other speaker overlaps."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~sentences.is_overlapped))
    durations = (sentences.end - sentences.start)[rows]
    rows = rows[np.cumsum(durations, dtype=np.int64) - durations < MAX_TRANSCRIBED_FRAMES]
    speech = load_utterances(context, sentences[rows])
    examples = (
        Example(speech, speech.get_rows(utterance), vocabulary.encode_words(words[row]))
        for utterance, row in enumerate(rows)
    )
    return [
        example
        for example in examples
        if example.symbols.max() >= FIRST_LETTER
        and count_required_frames(example.symbols) <= example.frame_count
    ]


def _load_untranscribed(context: RunContext, sentences: Sentences) -> list[Example]:
    speech = load_utterances(context, sample_untranscribed_parts(context))
    segments = np.delete(np.arange(len(speech.start)), find_overlaps(sentences, speech)[0])
    return [
        Example(speech, slice(*speech.bounds[index : index + 2]), np.empty(0, np.int64)) for index in segments
    ]
