"""CTC prefix beam search. Prefixes that reach the same state of the language model are merged."""

import numpy as np

from dpngram.arrays.tables import Float32, Int32, Int64
from dpngram.asr.language_model import START_STATE, LanguageModel
from dpngram.asr.symbols import BLANK, SEPARATOR
from dpngram_kernels.jit import jit_compile

BEAM_SIZE = 32
MIN_POSTERIOR = 1e-3  # of a symbol that extends a prefix
LANGUAGE_MODEL_WEIGHT = 0.65
SYMBOL_BONUS = 1.1  # nats for each symbol, which offset the language model's preference for short text


class Decoder:
    """Decodes with one language model. It has scratch memory, so each thread needs its own."""

    def __init__(self, model: LanguageModel) -> None:
        self.factors = model.probabilities**LANGUAGE_MODEL_WEIGHT * np.exp(np.float32(SYMBOL_BONUS))
        self.next_states, self.slots = model.next_states, np.full(len(model.next_states), -1, np.int32)

    def decode_symbols(self, posteriors: Float32) -> Int64:
        """Return the most likely symbols of `posteriors` `[frames, symbols]`, with no separator at either end."""
        return _search_prefixes(posteriors, self.factors, self.next_states, self.slots)


@jit_compile
def _search_prefixes(posteriors: Float32, factors: Float32, next_states: Int32, slots: Int32) -> Int64:
    """`slots` maps a state to its candidate in the current frame. It is all -1 before and after the call."""
    frame_count, symbol_count = posteriors.shape
    capacity = BEAM_SIZE * symbol_count
    # The prefixes are a tree, whose node 0 is the initial separator.
    parents = np.zeros(frame_count * BEAM_SIZE + 1, np.int64)
    symbols, node_count = np.full(len(parents), SEPARATOR), 1
    nodes, states, size = np.zeros(BEAM_SIZE, np.int64), np.full(BEAM_SIZE, START_STATE), 1
    masses = np.ones((BEAM_SIZE, 2))  # of the paths that end in a blank, and in the last symbol
    masses[0, 0] = 0
    candidates = np.zeros(
        (capacity, 3), np.int64
    )  # the state, a node, and the symbol that extends it or BLANK
    candidate_masses = np.zeros((capacity, 3))  # those two, and the mass of the prefix that is kept
    for frame in posteriors:
        count = 0
        for beam in range(size):
            last, total = symbols[nodes[beam]], masses[beam, 0] + masses[beam, 1]
            for symbol in range(symbol_count):
                if symbol == BLANK:
                    state, blank_mass = states[beam], total * frame[BLANK]
                    symbol_mass = (total if last == SEPARATOR else masses[beam, 1]) * frame[last]
                elif frame[symbol] < MIN_POSTERIOR or symbol == last == SEPARATOR:
                    continue
                else:
                    state, blank_mass = next_states[states[beam], symbol], 0.0
                    symbol_mass = masses[beam, 0] if symbol == last else total
                    symbol_mass *= frame[symbol] * factors[states[beam], symbol]
                if slots[state] < 0:
                    slots[state], candidates[count, 0] = count, state
                    candidate_masses[count, 0], candidate_masses[count, 1], candidate_masses[count, 2] = (
                        0,
                        0,
                        -1,
                    )
                    count += 1
                slot = slots[state]
                candidate_masses[slot, 0] += blank_mass
                candidate_masses[slot, 1] += symbol_mass
                if blank_mass + symbol_mass > candidate_masses[slot, 2]:
                    candidate_masses[slot, 2] = blank_mass + symbol_mass
                    candidates[slot, 1], candidates[slot, 2] = nodes[beam], symbol
        totals = candidate_masses[:count, 0] + candidate_masses[:count, 1]
        order, size = np.argsort(-totals), min(count, BEAM_SIZE)
        for slot in range(count):
            slots[candidates[slot, 0]] = -1
        for beam in range(size):
            slot = order[beam]
            states[beam], nodes[beam] = candidates[slot, 0], candidates[slot, 1]
            masses[beam, 0] = candidate_masses[slot, 0] / totals[order[0]]
            masses[beam, 1] = candidate_masses[slot, 1] / totals[order[0]]
            if candidates[slot, 2] != BLANK:
                parents[node_count], symbols[node_count] = nodes[beam], candidates[slot, 2]
                nodes[beam], node_count = node_count, node_count + 1

    best_node, best_mass = 0, 0.0
    for beam in range(size):
        node, mass = nodes[beam], masses[beam, 0] + masses[beam, 1]
        if symbols[node] == SEPARATOR:
            node = parents[node]
        else:
            mass *= factors[states[beam], SEPARATOR]
        if mass > best_mass:
            best_node, best_mass = node, mass
    result, start = np.zeros(frame_count, np.int64), frame_count
    while best_node:
        start -= 1
        result[start], best_node = symbols[best_node], parents[best_node]
    return result[start:]
