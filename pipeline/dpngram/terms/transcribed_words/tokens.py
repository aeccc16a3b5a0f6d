"""Tokens: the candidate occurrences, from the clustered terms and from the aligned and decoded words."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.indexing import map_distinct
from dpngram.arrays.intervals import compute_iou
from dpngram.arrays.tables import Float64, Id, Int8, Int32, Int64, Table, Text
from dpngram.asr.orthography import normalize_for_cer
from dpngram.asr.overlaps import find_overlaps
from dpngram.asr.speech import iterate_block_rows, locate_intervals
from dpngram.asr.words import Words
from dpngram.features.entries import load_wide_block
from dpngram.storage.context import RunContext
from dpngram.terms.occurrences import Occurrences
from dpngram.terms.word_lattice.embeddings import SLOT_COUNT, embed_intervals
from dpngram_kernels.wide_frames import WIDE_WIDTH

CLUSTERED, ALIGNED, DECODED, JOINED = range(4)  # the sources; the last is two adjacent decoded words
MIN_DUPLICATE_IOU = 0.6


@dataclass(frozen=True, eq=False)
class SpellingKeys(Table):
    key: Id  # a hash, which is the same for spellings that differ only in case, tone marks and spaces


@dataclass(frozen=True, eq=False)
class TokenEmbeddings(Table):
    embedding: Int8  # zeros for a token that has no frames


@dataclass(frozen=True, eq=False)
class Duplicates(Table):
    pair: Int32  # [n, 2]: each ordered pair of tokens that are about the same interval


@dataclass(frozen=True, eq=False)
class Tokens(SpellingKeys):
    recording: Id
    start: Int32
    end: Int32
    source: Int8
    term: Int32  # -1 unless it is `CLUSTERED`

    @cached_property
    def overlaps(self) -> tuple[Int64, Int64, Float64]:
        """The two rows and the IoU of each ordered pair of overlapping tokens."""
        rows, others = find_overlaps(self, self)
        rows, others = rows[rows != others], others[rows != others]
        return (
            rows,
            others,
            compute_iou(self.start[rows], self.end[rows], self.start[others], self.end[others]),
        )

    @property
    def duplicates(self) -> Duplicates:
        rows, others, ious = self.overlaps
        return Duplicates(np.column_stack([rows, others]))[ious >= MIN_DUPLICATE_IOU]


def compute_keys(spellings: Text) -> Id:
    return map_distinct(spellings.tolist(), _compute_key).astype(np.uint64)


def _compute_key(spelling: str) -> int:
    """Return the hash of the letters of `spelling`, or 0 if it has none."""
    return int(compute_digest(letters), 16) if (letters := normalize_for_cer(spelling)) else 0


def list_tokens(occurrences: Occurrences, term_keys: Id, aligned: Words, draft: Words) -> Tokens:
    """Return the tokens of all sources. `draft` is in order of time. Words of unknown sound are left out."""
    is_adjacent = (draft.end[:-1] == draft.start[1:]) & (draft.recording[:-1] == draft.recording[1:])
    first, second = draft[:-1][is_adjacent], draft[1:][is_adjacent]
    joined = replace(first, end=second.end, word=first.word + second.word)
    words = Words.concatenate([aligned, draft, joined])
    tokens = Tokens(
        np.concatenate([term_keys[occurrences.term], compute_keys(words.word)]),
        np.r_[occurrences.recording, words.recording],
        np.r_[occurrences.start, words.start],
        np.r_[occurrences.end, words.end],
        np.repeat([CLUSTERED, ALIGNED, DECODED, JOINED], [*map(len, (occurrences, aligned, draft, joined))]),
        np.r_[occurrences.term, np.full(len(words), -1)],
    )
    return tokens[(tokens.end > tokens.start) & ((tokens.key != 0) | (tokens.source == CLUSTERED))]


def embed_tokens(context: RunContext, tokens: Tokens) -> TokenEmbeddings:
    embeddings = np.zeros((len(tokens), SLOT_COUNT * WIDE_WIDTH), np.int8)
    for block_id, rows in iterate_block_rows(context, tokens):
        block = load_wide_block(context, block_id)
        found, intervals = locate_intervals(block, tokens[rows])
        embeddings[rows[found]] = embed_intervals(block.frames, intervals)
    return TokenEmbeddings(embeddings)
