import numpy as np
import pytest

from dpngram.arrays.network import apply_softmax
from dpngram.asr import head, training
from dpngram.asr.examples import Example
from dpngram.asr.speech import Utterances
from dpngram.asr.symbols import SEPARATOR

SYMBOL_COUNT = 10
MEANS = np.random.default_rng(0).normal(0, 9, (SYMBOL_COUNT, 128))
TRAINER = training.Trainer(SYMBOL_COUNT, lambda name, compute: compute())


def create_example(word_count):
    """Return an utterance of three-letter words, whose speaking rate drifts, and the first row of each word."""
    rng = np.random.default_rng(word_count)
    symbols = np.c_[[rng.permutation(8)[:3] + 2 for _ in range(word_count)], [SEPARATOR] * word_count].ravel()
    lengths = rng.poisson(np.linspace(1.9, 1.1, len(symbols))) + 2
    frames = (MEANS[symbols] + rng.normal(0, 4, (len(symbols), 128))).repeat(lengths, 0)
    speech = Utterances([1], [0], [2 * len(frames)], [len(frames)], frames, [0])
    return Example(speech, slice(0, len(frames)), symbols[:-1]), (np.cumsum(lengths) - lengths)[::4]


def test_a_long_sentence_is_cut_at_its_word_boundaries(monkeypatch):
    monkeypatch.setattr(head, "HIDDEN_WIDTH", 32)
    monkeypatch.setattr(head, "BATCH_SIZE", 128)
    monkeypatch.setattr(training, "SPLITTING_ROUND_COUNT", 2)
    example, word_starts = create_example(200)
    short = [create_example(word_count)[0] for word_count in range(3, 13)]
    clauses = TRAINER.split_long_examples([*short, example])[len(short) :]
    word_indices = np.cumsum([0, *((len(clause.symbols) + 1) // 4 for clause in clauses)])
    assert len(clauses) > 8 and word_indices[-1] == 200
    assert np.median(abs([clause.rows.start for clause in clauses] - word_starts[word_indices[:-1]])) <= 4


def test_a_few_sentences_are_refused():
    with pytest.raises(training.UnusableTextError, match="too few sentences: 2"):
        TRAINER.train_model([create_example(10)[0]] * 2, [])


def test_a_combined_network_has_the_mean_logits():
    rng, speech = np.random.default_rng(0), create_example(3)[0].speech
    networks = [head.create_network(SYMBOL_COUNT, rng) for _ in range(2)]
    expected = apply_softmax(
        sum(np.log(head.compute_posteriors(network, speech)) for network in networks) / 2
    )
    assert head.compute_posteriors(head.combine_networks(networks), speech) == pytest.approx(
        expected, rel=1e-4
    )
