"""Connectionist temporal classification (CTC): the probability of a symbol sequence, and its best alignment.

`emissions` are `[frames, symbols + 1]` probabilities, whose last column is `WILDCARD`'s. A sequence of n symbols
has 2n + 1 states: the odd ones are its symbols, and the even ones are the blanks around them.
"""

import numpy as np

from dpngram.arrays.tables import Float32, Int64
from dpngram.asr.symbols import BLANK
from dpngram_kernels.jit import jit_compile, jit_inner

WILDCARD_RATIO = 0.2  # of its emission to that of the frame's most likely symbol
MAX_ALIGNMENT_CELLS = 2**28  # frames times states; beyond it, only a band around the diagonal is searched


def append_wildcard(posteriors: Float32) -> Float32:
    """Return the emissions of `posteriors` `[frames, symbols]`."""
    return np.column_stack([posteriors, WILDCARD_RATIO * posteriors.max(axis=1)])


def list_states(symbols: Int64) -> Int64:
    """Return the symbol of each state of the sequence `symbols`."""
    states = np.full(2 * len(symbols) + 1, BLANK)
    states[1::2] = symbols
    return states


def count_required_frames(symbols: Int64) -> int:
    """Return the length of the shortest alignment, which has a blank between equal symbols."""
    return len(symbols) + int(np.count_nonzero(symbols[1:] == symbols[:-1]))


def compute_log_likelihood(emissions: Float32, symbols: Int64) -> float:
    """Return the log probability of `symbols`, summed over all alignments, or -inf if there is none."""
    states = list_states(symbols)
    return _run_forward(emissions, states, np.zeros((2, len(states))))


def compute_logit_gradient(posteriors: Float32, symbols: Int64) -> Float32:
    """Return the gradient of the negative log likelihood of `symbols` with respect to the logits.

    It is zero for the frames of a wildcard, and everywhere if there is no alignment.
    """
    emissions, states = append_wildcard(posteriors), list_states(symbols)
    forward, occupancies = np.zeros((len(emissions), len(states))), np.zeros_like(emissions)
    if _run_forward(emissions, states, forward) > -np.inf:
        _run_backward(emissions, states, forward, occupancies)
    return np.asarray(posteriors * occupancies[:, :-1].sum(axis=1, keepdims=True) - occupancies[:, :-1])


def align_symbols(emissions: Float32, symbols: Int64) -> Int64 | None:
    """Return the state of each frame on the best path through `symbols`, or None if there is no path."""
    if len(emissions) < max(count_required_frames(symbols), 1):
        return None
    states, path = list_states(symbols), np.zeros(len(emissions), np.int64)
    width = min(len(states), MAX_ALIGNMENT_CELLS // len(emissions))
    offsets = np.arange(len(path)) * len(states) // len(path) - width // 2
    steps = np.zeros((len(path), width), np.int8)
    has_path = _run_viterbi(np.log(emissions), states, offsets.clip(0, len(states) - width), steps, path)
    return path if has_path else None


@jit_inner
def can_skip_blank(states: Int64, state: int) -> bool:
    return bool(state > 1 and states[state] != states[state - 2])


@jit_compile
def _run_forward(emissions: Float32, states: Int64, forward: np.ndarray) -> float:
    """Fill row `t % len(forward)` with frame t's normalized forward probabilities. Return the log likelihood."""
    frame_count, state_count, log_likelihood = len(emissions), len(states), 0.0
    for frame in range(frame_count):
        previous, current, total = forward[(frame - 1) % len(forward)], forward[frame % len(forward)], 0.0
        # Earlier states cannot reach the end in the frames that remain.
        first = max(0, state_count - 2 * (frame_count - frame))
        for state in range(first, min(state_count, 2 * frame + 2)):
            mass = 1.0
            if frame:
                mass = previous[state] + (previous[state - 1] if state else 0.0)
                mass += previous[state - 2] if can_skip_blank(states, state) else 0.0
            current[state] = mass * emissions[frame, states[state]]
            total += current[state]
        if total == 0:
            return -np.inf
        for state in range(state_count):
            current[state] = current[state] / total if state >= first else 0.0
        log_likelihood += np.log(total)
    return log_likelihood if frame_count else -np.inf


@jit_compile
def _run_backward(emissions: Float32, states: Int64, forward: np.ndarray, occupancies: Float32) -> None:
    """Add to `occupancies` the probability of each symbol in each frame, given the sequence."""
    state_count = len(states)
    backward = np.zeros(state_count + 2)
    backward[state_count - 1] = backward[max(state_count - 2, 0)] = 1
    for frame in range(len(emissions) - 1, -1, -1):
        total = 0.0
        for state in range(state_count):
            total += forward[frame, state] * backward[state]
        if not 0 < total < np.inf:
            return
        for state in range(state_count):
            occupancies[frame, states[state]] += forward[frame, state] * backward[state] / total
            backward[state] *= emissions[frame, states[state]] / total if forward[frame, state] else 0.0
        for state in range(state_count):
            backward[state] += backward[state + 1]
            if state + 2 < state_count and can_skip_blank(states, state + 2):
                backward[state] += backward[state + 2]


@jit_compile
def _run_viterbi(scores: Float32, states: Int64, offsets: Int64, steps: np.ndarray, path: Int64) -> bool:
    """Frame t searches `steps.shape[1]` states from `offsets[t]`. Fill `path`, and return whether it is valid."""
    totals, width = np.full(len(states), -np.inf), steps.shape[1]
    totals[0] = 0
    for frame in range(len(scores)):
        offset = offsets[frame]
        for state in range(offset + width - 1, offset - 1, -1):
            best, step = totals[state], 0
            if state and totals[state - 1] > best:
                best, step = totals[state - 1], 1
            if can_skip_blank(states, state) and totals[state - 2] > best:
                best, step = totals[state - 2], 2
            totals[state], steps[frame, state - offset] = best + scores[frame, states[state]], step
        for state in range(max(offset - 2, 0), offset):
            totals[state] = -np.inf
    state = len(states) - 1
    if state and totals[state - 1] > totals[state]:
        state -= 1
    if totals[state] == -np.inf:
        return False
    for frame in range(len(scores) - 1, -1, -1):
        path[frame] = state
        state -= steps[frame, state - offsets[frame]]
    return True
