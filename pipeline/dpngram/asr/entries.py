"""The entries of the ASR stage: the model, the aligned sentences, and each block's posteriors and draft.

Their names derive from the model's. In a run without a model, every table is empty.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.indexing import is_in_ids
from dpngram.arrays.tables import Id, Table
from dpngram.asr.validation import Validation
from dpngram.asr.words import CheckedSentences, Words
from dpngram.segments.entries import load_layout
from dpngram.storage.context import RunContext, compute_key, format_entry_name
from dpngram.storage.store import Store

REVISION = 3  # of training, alignment and decoding

MODEL_PREFIX = "corpus/asr"


def get_model_name(context: RunContext, *training_data: NDArray[Any]) -> str:
    return MODEL_PREFIX + compute_key(REVISION, context.entries.wide_blocks, *training_data)


def has_model(context: RunContext) -> bool:
    return bool(context.entries.asr_model)


def get_corpus_entry_name(context: RunContext, kind: str) -> str:
    return context.entries.asr_model.replace(MODEL_PREFIX, f"{MODEL_PREFIX}-{kind}-")


def get_block_entry_name(context: RunContext, kind: str, block_id: int) -> str:
    return format_entry_name(context.entries.asr_model.replace(MODEL_PREFIX, f"blocks/{kind}"), block_id)


def list_required_entries(context: RunContext) -> Iterator[str]:
    if has_model(context):
        yield context.entries.asr_model
        yield from (get_corpus_entry_name(context, kind) for kind in ("aligned", "checked"))
        for kind in ("posteriors", "draft"):
            yield from (get_block_entry_name(context, kind, id) for id in load_layout(context).block_ids)


def load_error_rate(context: RunContext) -> float | None:
    """Return the character error rate on the held-back sentences, in percent."""
    return (
        context.read_entry(context.entries.asr_model, Validation).error_rate if has_model(context) else None
    )


def load_aligned_words(context: RunContext) -> Words:
    """Return the words of the transcribed sentences that fit their sound, by sentence."""
    return _load_table(context, "aligned", Words)


def load_misfit_sentences(context: RunContext) -> CheckedSentences:
    sentences = _load_table(context, "checked", CheckedSentences)
    return sentences[sentences.reason != ""]


def load_aligned_sentences(context: RunContext) -> CheckedSentences:
    """Return the sentences that fit their sound, which have no `reason`."""
    sentences = _load_table(context, "checked", CheckedSentences)
    return sentences[sentences.reason == ""]


def load_draft(context: RunContext, recordings: Id | None = None) -> Words:
    """Return the decoded words outside the aligned sentences, by recording id and start. The default is all."""
    if not has_model(context):
        return Words.from_rows([])
    layout = load_layout(context)
    recordings = layout.recording if recordings is None else recordings
    draft = Words.concatenate(
        context.read_entry(get_block_entry_name(context, "draft", id), Words, Store.read)
        for id in np.unique(layout.block[is_in_ids(layout.recording, recordings)]).tolist()
    )
    draft = draft[is_in_ids(draft.recording, recordings)]
    return draft[np.lexsort((draft.start, draft.recording))]


def _load_table[Rows: Table](context: RunContext, kind: str, table_type: type[Rows]) -> Rows:
    if not has_model(context):
        return table_type.from_rows([])
    return context.read_entry(get_corpus_entry_name(context, kind), table_type)
