"""The ASR stage: learns a model from the transcribed sentences, aligns them, and decodes each block."""

import numpy as np

from dpngram.arrays.tables import Bool
from dpngram.asr import entries
from dpngram.asr.alignment import align_sentence
from dpngram.asr.draft import decode_words
from dpngram.asr.head import compute_posteriors
from dpngram.asr.learning import learn_model, sample_untranscribed_parts
from dpngram.asr.model import load_model
from dpngram.asr.orthography import Word, split_sentences
from dpngram.asr.overlaps import find_overlaps, list_midpoints
from dpngram.asr.posteriors import PosteriorBlock
from dpngram.asr.sentence_merging import Sentences
from dpngram.asr.speech import Utterances, load_utterances
from dpngram.asr.text_checks import NO_ENCODER
from dpngram.asr.training import UnusableTextError
from dpngram.asr.transcripts import load_sentences
from dpngram.asr.words import CheckedSentences, Words
from dpngram.features.entries import load_wide_block
from dpngram.runtime.pool import Pool, split_into_batches
from dpngram.runtime.progress import Progress
from dpngram.segments.entries import load_layout
from dpngram.storage.context import RunContext

MAX_SENTENCES_PER_TASK, MAX_BLOCKS_PER_TASK = 2000, 8


def run_stage(pool: Pool, context: RunContext) -> RunContext:
    """Return `context` with the model's name. If the sentences give no model, log why, and return it with none."""
    context = context.replace_entries(asr_model="")
    sentences, words = _load_transcribed(context)
    if not words:
        return context
    named = name_entries(context, sentences)
    if reason := pool.call("train", run_training_task, named) if context.entries.wide_blocks else NO_ENCODER:
        pool.progress.log_warning(f"No word times, spellings or draft were made: {reason}")
        return context
    _align_sentences(pool, named, sentences, words)
    batches = split_into_batches(load_layout(context).block_ids, pool, MAX_BLOCKS_PER_TASK)
    pool.map("draft", run_decoding_task, ((named, block_ids.tolist()) for block_ids in batches))
    _log_results(pool.progress, named, len(sentences))
    return named


def name_entries(context: RunContext, sentences: Sentences) -> RunContext:
    """Name the model by the speech and text that it is learnt from, so that a new translation does not retrain it."""
    layout = load_layout(context)
    parts = (
        np.sort(layout.keys[find_overlaps(layout, sentences)[1]]),
        sample_untranscribed_parts(context).keys,
    )
    texts = sentences.recording, sentences.start, sentences.end, sentences.text
    return context.replace_entries(asr_model=entries.get_model_name(context, *parts, *texts))


def run_training_task(context: RunContext) -> str | None:
    """Write the model, or return why there is none."""
    if not context.store.is_intact(context.entries.asr_model):
        try:
            context.store.write(context.entries.asr_model, *learn_model(context, *_load_transcribed(context)))
        except UnusableTextError as error:
            return str(error)
    return None


def run_alignment_task(
    context: RunContext, sentences: Sentences, words: list[list[Word]], is_overlapped: Bool
) -> list[Words | str]:
    model, speech = load_model(context), load_utterances(context, sentences)
    return [align_sentence(model, speech, row, words[row], is_overlapped[row]) for row in range(len(words))]


def run_decoding_task(context: RunContext, block_ids: list[int]) -> None:
    """Write the posteriors and the draft of those of `block_ids` that lack them."""
    model, sentences = load_model(context), entries.load_aligned_sentences(context)
    for block_id in block_ids:
        names = [entries.get_block_entry_name(context, kind, block_id) for kind in ("posteriors", "draft")]
        if all(map(context.store.is_intact, names)):
            continue
        speech = Utterances.from_block(load_wide_block(context, block_id))
        posteriors = compute_posteriors(model.network, speech)
        draft = decode_words(model, speech, posteriors)
        transcribed_rows, _ = find_overlaps(sentences, list_midpoints(draft))
        context.store.write(names[0], PosteriorBlock.from_posteriors(speech, posteriors))
        context.store.write(names[1], draft[np.delete(np.arange(len(draft)), transcribed_rows)])


def _load_transcribed(context: RunContext) -> tuple[Sentences, list[list[Word]]]:
    """Return the sentences that have words, and their words."""
    sentences = load_sentences(context)
    words = split_sentences(sentences.text)
    return sentences[np.array([*map(bool, words)], bool)], [*filter(None, words)]


def _align_sentences(pool: Pool, context: RunContext, sentences: Sentences, words: list[list[Word]]) -> None:
    names = [entries.get_corpus_entry_name(context, kind) for kind in ("aligned", "checked")]
    if all(map(context.store.is_intact, names)):
        return
    # In order of block, a batch reads few blocks.
    layout, blocks, is_overlapped = (
        load_layout(context),
        np.zeros(len(words), np.uint64),
        sentences.is_overlapped,
    )
    rows, parts = find_overlaps(layout, sentences)
    blocks[rows] = layout.block[parts]
    order = np.argsort(blocks, kind="stable")
    tasks = (
        (context, sentences[batch], [words[row] for row in batch], is_overlapped[batch])
        for batch in split_into_batches(order, pool, MAX_SENTENCES_PER_TASK)
    )
    unordered = [result for batch in pool.map("align", run_alignment_task, tasks) for result in batch]
    results = [unordered[index] for index in np.argsort(order)]
    reasons = np.array([result if isinstance(result, str) else "" for result in results], object)
    context.store.write(
        names[0], Words.concatenate(result for result in results if isinstance(result, Words))
    )
    checked = CheckedSentences(sentences.recording, sentences.start, sentences.end, sentences.text, reasons)
    context.store.write(names[1], checked)


def _log_results(progress: Progress, context: RunContext, sentence_count: int) -> None:
    if misfit_count := len(entries.load_misfit_sentences(context)):
        progress.log_warning(
            f"{misfit_count} of {sentence_count} sentences do not fit their sound, and were not learnt from: "
            "see misfit_sentences in run.json"
        )
    validation = load_model(context).validation
    progress.log_message(
        f"Character error rate (CER) of the draft: {validation.error_rate}%, "
        f"on {validation.letter_count} letters of sentences that were held back from training"
    )
