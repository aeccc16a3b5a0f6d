"""Learning a model from sentences with no word times.

Two briefly trained heads each judge the sentences that the other was trained on, which rejects text that does not
fit its sound. Two new heads are trained on the rest, and their mean is scored on held-back sentences. Both then
learn those too, and one also learns their decoding of untranscribed speech, which has the corpus's other speakers.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from rapidfuzz.distance import Levenshtein

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.network import Network
from dpngram.asr.beam_search import Decoder
from dpngram.asr.ctc import align_symbols, append_wildcard
from dpngram.asr.examples import Example, split_example
from dpngram.asr.head import BATCH_SIZE, combine_networks, compute_posteriors, create_network, train_network
from dpngram.asr.language_model import LanguageModel, fit_language_model
from dpngram.asr.sentence_fit import choose_min_fit, measure_fit
from dpngram.asr.symbols import FIRST_LETTER, WILDCARD
from dpngram.asr.validation import Validation

MIN_STEP_COUNT, MAX_STEP_COUNT, MAX_SCREENING_STEP_COUNT = 150, 4000, 800
MIN_EXAMPLE_COUNT = 8  # so that some fit, to train on and to hold back
SPLITTING_ROUND_COUNT = 4
SPLITTING_EPOCHS, SCREENING_EPOCHS, SUPERVISED_EPOCHS, FINAL_EPOCHS, DECODED_EPOCHS = 6, 28, 50, 15, 2
HELD_BACK_FRACTION, MAX_HELD_BACK_COUNT = 1 / 8, 300
MIN_USABLE_FIT = (
    0.17  # of `choose_min_fit`. Below it, even the typical sentence fits little better than random text
)

# Returns the network of that name from the store, or else computes and stores it.
Checkpoint = Callable[[str, Callable[[], Network]], Network]


class UnusableTextError(Exception):
    """No model can be learnt from the sentences. The message names the cause and the remedy."""


@dataclass(frozen=True)
class Trainer:
    symbol_count: int
    checkpoint: Checkpoint

    def train_head(
        self, name: str, initial: Network | None, step_count: int, *example_sets: list[Example]
    ) -> Network:
        """Return the network `name`. Its random numbers depend only on `name`, so a resumed job gives the same."""
        rng, step_count = (
            np.random.default_rng(list(name.encode())),
            min(max(step_count, MIN_STEP_COUNT), MAX_STEP_COUNT),
        )
        network = initial or create_network(self.symbol_count, rng)
        return self.checkpoint(name, partial(train_network, network, example_sets, step_count, rng))

    def fit_language_model(self, examples: Sequence[Example]) -> LanguageModel:
        return fit_language_model([example.symbols for example in examples], self.symbol_count)

    def split_long_examples(self, examples: list[Example]) -> list[Example]:
        """Return `examples` with each long one cut into clauses, since training time is quadratic in their length.

        The first cuts assume a constant speaking rate. Each round trains a head on the clauses, and cuts again.
        """
        long, short = ([example for example in examples if example.is_long == flag] for flag in (True, False))
        clauses = [
            clause
            for example in long
            for clause in split_example(
                example, np.arange(example.frame_count) * 2 * len(example.symbols) // example.frame_count
            )
        ]
        for round_index in range(SPLITTING_ROUND_COUNT * bool(long)):
            step_count = min(count_steps(short + clauses, SPLITTING_EPOCHS), MAX_SCREENING_STEP_COUNT)
            network = self.train_head(f"split{round_index}", None, step_count, short, clauses)
            clauses = []
            for example in long:
                emissions = append_wildcard(compute_posteriors(network, example.speech, example.rows))
                if (path := align_symbols(emissions, example.symbols)) is not None:
                    clauses += split_example(example, path)
        return short + clauses

    def measure_fits(self, examples: list[Example]) -> list[float]:
        """Return the fit of each of `examples` under a head that was trained on the other half of them."""
        fits, language_model = [0.0] * len(examples), self.fit_language_model(examples)
        step_count = min(count_steps(examples, SCREENING_EPOCHS / 2), MAX_SCREENING_STEP_COUNT)
        networks = run_pair(
            lambda fold: self.train_head(f"fold{fold}", None, step_count, examples[1 - fold :: 2])
        )
        for fold, network in enumerate(networks):
            fits[fold::2] = [
                measure_fit(compute_posteriors(network, speech, rows), symbols, language_model)
                for speech, rows, symbols in examples[fold::2]
            ]
        return fits

    def train_model(
        self, examples: list[Example], untranscribed: list[Example]
    ) -> tuple[Network, LanguageModel, Validation]:
        """Learn from `examples`, and from the speech of `untranscribed`, whose symbols are ignored."""
        examples = self.split_long_examples(examples)
        if len(examples) < MIN_EXAMPLE_COUNT:
            raise UnusableTextError(
                f"there are too few sentences: {len(examples)}, and {MIN_EXAMPLE_COUNT} are needed. Transcribe more"
            )
        # This order is random, keeps equal texts together, and changes little when a sentence is corrected.
        examples = sorted(examples, key=lambda example: compute_digest(example.symbols))
        fits = np.array(self.measure_fits(examples))
        if (min_fit := choose_min_fit(fits)) < MIN_USABLE_FIT:
            raise UnusableTextError(
                "the sentences do not fit their sound. Check that --tier names the transcription and not a "
                "translation, and that the times are those of these recordings. Or else transcribe more"
            )
        examples = [example for example, fit in zip(examples, fits, strict=True) if fit >= min_fit]
        complete = [row for row, example in enumerate(examples) if WILDCARD not in example.symbols]
        held_back_count = min(int(np.ceil(HELD_BACK_FRACTION * len(examples))), MAX_HELD_BACK_COUNT)
        held_back_rows = set((complete or range(len(examples)))[:held_back_count])
        training = [example for row, example in enumerate(examples) if row not in held_back_rows]
        held_back = [examples[row] for row in sorted(held_back_rows)]

        step_count = count_steps(training, SUPERVISED_EPOCHS)
        networks = run_pair(lambda member: self.train_head(f"supervised{member}", None, step_count, training))
        network = combine_networks(networks)
        errors = count_errors(
            held_back, decode_examples(network, self.fit_language_model(training), held_back)
        )

        language_model = self.fit_language_model(examples)

        def train_final(member: int) -> Network:
            decoded = decode_examples(network, language_model, untranscribed) if member else []
            decoded = [example for example in decoded if len(example.symbols)]
            step_count = count_steps(examples, FINAL_EPOCHS) + count_steps(decoded, DECODED_EPOCHS)
            return self.train_head(f"final{member}", networks[member], step_count, examples, decoded)

        validation = Validation(*map(np.asarray, (*errors, min_fit)))
        return combine_networks(run_pair(train_final)), language_model, validation


def run_pair(train: Callable[[int], Network]) -> list[Network]:
    """Return `[train(0), train(1)]`, computed on two threads."""
    with ThreadPoolExecutor(2) as executor:
        return list(executor.map(train, range(2)))


def count_steps(examples: Sequence[Example], epoch_count: float) -> int:
    return round(epoch_count * sum(example.frame_count for example in examples) / BATCH_SIZE)


def decode_examples(
    network: Network, language_model: LanguageModel, examples: list[Example]
) -> list[Example]:
    decoder = Decoder(language_model)
    return [
        Example(speech, rows, decoder.decode_symbols(compute_posteriors(network, speech, rows)))
        for speech, rows, _ in examples
    ]


def count_errors(references: list[Example], hypotheses: list[Example]) -> tuple[int, int]:
    """Return the total edit distance between the letters of the two lists, and the letters in `references`."""
    expected, actual = (
        [example.symbols[example.symbols >= FIRST_LETTER].tolist() for example in examples]
        for examples in (references, hypotheses)
    )
    return sum(map(Levenshtein.distance, expected, actual)), sum(map(len, expected))
