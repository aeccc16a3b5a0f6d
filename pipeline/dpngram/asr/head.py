"""The CTC head: a small network from a few neighbouring wide frames to symbols, and its training.

Ten minutes of speech are 20,000 frames, which the network could memorise. So each utterance is augmented with a
random speaking rate, a constant offset as another speaker would cause, and noise.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from dpngram.arrays.network import Network, RMSProp, apply_softmax
from dpngram.arrays.tables import Float32, Float64, Int64
from dpngram.asr.ctc import compute_logit_gradient
from dpngram.asr.examples import Example
from dpngram.asr.speech import Utterances
from dpngram_kernels.wide_frames import WIDE_SCALE, WIDE_WIDTH

CONTEXT_OFFSETS = np.array([-4, -2, 0, 2, 4])  # wide frames
INPUT_WIDTH, HIDDEN_WIDTH = len(CONTEXT_OFFSETS) * WIDE_WIDTH, 256
INPUT_SCALE = np.float32(WIDE_WIDTH**0.5 / WIDE_SCALE)  # gives each input a mean square of 1
INITIAL_GAINS = 0.3, 1, 0.1  # of each layer. Small ones let the alignment emerge before details are learnt
BATCH_SIZE, INFERENCE_BATCH_SIZE = 512, 4096  # frames; a training batch is whole utterances, so at least that
RANDOM_POOL_SIZE = 4096  # rows of noise and dropout masks, generated once and then sampled
DROPOUT, NOISE_DEVIATION, OFFSET_DEVIATION, MAX_LOG_STRETCH = 0.1, 1.0, 0.8, 0.15


def create_network(symbol_count: int, rng: np.random.Generator) -> Network:
    sizes = pairwise([INPUT_WIDTH, HIDDEN_WIDTH, HIDDEN_WIDTH, symbol_count])
    return Network(
        *(
            rng.standard_normal((inputs + 1, outputs), np.float32) * gain / inputs**0.5
            for (inputs, outputs), gain in zip(sizes, INITIAL_GAINS, strict=True)
        )
    )


def combine_networks(networks: Sequence[Network]) -> Network:
    """Return one wider network whose logits are the mean of those of `networks`."""
    second, last = (
        [network.second for network in networks],
        [network.last / len(networks) for network in networks],
    )
    return Network(
        np.hstack([network.first for network in networks]),
        np.vstack(
            [block_diag(*(layer[:-1] for layer in second)), np.hstack([layer[-1] for layer in second])]
        ),
        np.vstack([*(layer[:-1] for layer in last), sum(layer[-1] for layer in last)]),
    )


def compute_posteriors(network: Network, speech: Utterances, rows: slice | None = None) -> Float32:
    """Return the probability `[frames, symbols]` of each symbol in `rows` of `speech`, by default all of them."""
    start, stop, _ = (rows or slice(None)).indices(len(speech.frames))
    posteriors = np.empty((stop - start, network.last.shape[1]), np.float32)
    for first in range(start, stop, INFERENCE_BATCH_SIZE):
        inputs = _gather_context(speech, np.arange(first, min(first + INFERENCE_BATCH_SIZE, stop)), 1)
        logits = network.compute_activations(inputs.reshape(-1, INPUT_WIDTH))[-1]
        posteriors[first - start :][: len(logits)] = apply_softmax(logits)
    return posteriors


def train_network(
    initial: Network, example_sets: Sequence[Sequence[Example]], step_count: int, rng: np.random.Generator
) -> Network:
    """Return `initial` after `step_count` updates. An example is drawn by first drawing one of `example_sets`."""
    layers = [layer.copy() for layer in initial.columns().values()]
    network, optimizers = Network(*layers), [RMSProp(layer, step_count) for layer in layers]
    example_sets = [examples for examples in example_sets if examples]
    noise = NOISE_DEVIATION * rng.standard_normal((RANDOM_POOL_SIZE, INPUT_WIDTH), np.float32)
    masks = np.asarray((rng.random((RANDOM_POOL_SIZE, HIDDEN_WIDTH)) > DROPOUT) / (1 - DROPOUT), np.float32)
    for step in range(1, step_count + 1):
        sequences, parts, bounds = [], [], [0]
        while bounds[-1] < BATCH_SIZE:
            examples = example_sets[int(rng.integers(len(example_sets)))]
            example = examples[int(rng.integers(len(examples)))]
            sequences.append(example.symbols)
            parts.append(_augment_example(example, rng))
            bounds.append(bounds[-1] + len(parts[-1]))
        inputs, pool_rows = np.concatenate(parts), rng.integers(RANDOM_POOL_SIZE, size=(3, bounds[-1]))
        inputs += noise.take(pool_rows[0], axis=0)
        dropout_masks = masks.take(pool_rows[1:], axis=0)
        *activations, logits = network.compute_activations(inputs, dropout_masks)
        posteriors = np.split(apply_softmax(logits), bounds[1:-1])
        error = np.concatenate([*map(compute_logit_gradient, posteriors, sequences)])
        for update, terms in zip(
            optimizers, network.propagate_error(activations, error, dropout_masks), strict=True
        ):
            update(step, terms)
    return network


def _augment_example(example: Example, rng: np.random.Generator) -> Float32:
    stretch = float(np.exp(rng.uniform(-MAX_LOG_STRETCH, MAX_LOG_STRETCH)))
    positions = np.arange(example.rows.start, example.rows.stop - 0.5, stretch)
    inputs = _gather_context(example.speech, positions, stretch)
    inputs += OFFSET_DEVIATION * rng.standard_normal(WIDE_WIDTH, np.float32)
    return inputs.reshape(-1, INPUT_WIDTH)


def _gather_context(speech: Utterances, positions: Float64 | Int64, stretch: float) -> Float32:
    """Return the frames `[positions, offsets, width]` around the fractional rows `positions`, within a segment."""
    segment = speech.segment_by_row[positions.astype(np.intp), None]
    rows = np.rint(positions[:, None] + stretch * CONTEXT_OFFSETS).astype(np.intp)
    rows = np.minimum(np.maximum(rows, speech.bounds[segment]), speech.bounds[segment + 1] - 1)
    return np.asarray(speech.frames.take(rows, axis=0) * INPUT_SCALE)
