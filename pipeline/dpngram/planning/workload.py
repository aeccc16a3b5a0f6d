"""The size of a job, and how much of each stage's work its run or `from_run` has stored."""

from dataclasses import dataclass

import numpy as np

from dpngram.arrays.time_units import FRAME_RATE, convert_to_frames
from dpngram.asr import stage as asr
from dpngram.asr.orthography import split_sentences
from dpngram.asr.sentence_merging import SentenceEdits, Sentences
from dpngram.asr.transcripts import TranscriptOptions, read_corrections, select_sentences, update_transcripts
from dpngram.discovery.request import Request
from dpngram.discovery.user_pairs import name_pairs_entry
from dpngram.features.sources.protocol import FeatureSource
from dpngram.matches import entries as match_entries
from dpngram.planning.corpus import Corpus, count_allowed_frames
from dpngram.planning.stored_features import find_stored_features, plan_layout
from dpngram.planning.stored_tiles import plan_tiles
from dpngram.recordings.entries import load_allowed_spans, load_manifest
from dpngram.report.clips import MAX_COPIED_BYTE_RATE
from dpngram.report.entries import CLIPS_PREFIX
from dpngram.report.opus import BYTE_RATE
from dpngram.runtime.pool import Pool
from dpngram.segments.blocks import Layout
from dpngram.settings import Settings
from dpngram.storage.context import RunContext
from dpngram.terms import entries as term_entries
from dpngram.terms import spellings
from dpngram.terms.shards import count_shards
from dpngram.transcription import entries as transcription_entries


@dataclass(frozen=True)
class Workload:
    settings: Settings
    source: type[FeatureSource]
    pending: dict[str, float]  # for each stage that the job runs, the fraction of its work that is not stored
    recording_count: int
    file_count: int
    audio_seconds: float
    longest_seconds: float  # of a recording
    speech_seconds: float
    transcribed_seconds: float
    block_count: int
    shard_count: int  # of the terms stage
    tile_count: int
    cell_count: int
    unencoded_fraction: float  # of the speech, which has no stored wide frames
    needs_fit: bool  # of the projection
    needs_merge: bool  # of the checkpoints
    clip_seconds: float  # of audio in a report that has all the speech
    clip_byte_rate: float
    reencoded_fraction: float  # of those clips, whose packets cannot be copied from their files


def count_work(pool: Pool, request: Request, corpus: Corpus, speech_fraction: float) -> Workload:
    """Return the work of `request`. `speech_fraction` is of the allowed audio that has no stored segments."""
    context, layout, unsegmented = plan_layout(corpus, speech_fraction)
    features = find_stored_features(pool, corpus, context, layout)
    context, store, manifest = features.context, corpus.store, load_manifest(context)
    sentences = _select_transcribed(corpus, context, request.transcripts)
    if has_draft := bool(len(sentences)) and not features.source.is_cepstral:
        context = asr.name_entries(context, sentences)
    context = match_entries.name_entries(context, layout)
    tiles = plan_tiles(context, layout)
    if request.pairs:
        context = name_pairs_entry(context, request.pairs)
    context = term_entries.name_entries(context)

    frames, speech_frames = manifest.frames.astype(np.int64), int(layout.speech.sum(dtype=np.int64))
    pending = {
        "recordings": frames[manifest.pack == ""].sum() / frames.sum(),
        "segments": unsegmented,
        "features": features.pending_fraction,
        "draft": has_draft and not store.has_entry(context.entries.asr_model),
        "matches": 0 if request.pairs else tiles.cells_left / max(tiles.cell_count, 1),
        "terms": not store.has_entry(context.entries.occurrences),
        "transcription": not _has_transcription(corpus, context),
        "report": unsegmented if corpus.result and corpus.result.store.list_entries(CLIPS_PREFIX) else 1,
    }
    until = request.arguments.get("until") or "report"
    stages = list(pending)[: list(pending).index("draft" if until == "features" else until) + 1]
    byte_rates = manifest.size / np.maximum(frames, 1) * FRAME_RATE
    is_copied = manifest.size <= MAX_COPIED_BYTE_RATE * (frames / FRAME_RATE + 1)
    is_copied &= count_allowed_frames(context) >= manifest.originals.frames.sum(dtype=np.int64)
    is_copied &= np.array([path.lower().endswith((".opus", ".ogg", ".oga")) for path in manifest.path])
    return Workload(
        settings=context.settings,
        source=features.source,
        pending={stage: float(pending[stage]) for stage in stages if has_draft or stage != "draft"},
        recording_count=len(manifest.originals),
        file_count=len(manifest),
        audio_seconds=frames.sum().item() / FRAME_RATE,
        longest_seconds=frames.max().item() / FRAME_RATE,
        speech_seconds=speech_frames / FRAME_RATE,
        transcribed_seconds=(sentences.end - sentences.start).sum(dtype=np.int64).item() / FRAME_RATE,
        block_count=len(layout.block_ids),
        shard_count=max(count_shards(layout), 1),
        tile_count=0 if request.pairs else tiles.tile_count,
        cell_count=0 if request.pairs else tiles.cell_count,
        unencoded_fraction=features.unencoded_fraction,
        needs_fit=features.needs_fit,
        needs_merge=not store.has_entry(context.entries.matches),
        clip_seconds=_estimate_clip_seconds(context, layout),
        clip_byte_rate=float(np.average(np.where(is_copied, byte_rates, BYTE_RATE), weights=frames)),
        reencoded_fraction=float(np.average(~is_copied, weights=frames)),
    )


def _select_transcribed(corpus: Corpus, context: RunContext, options: TranscriptOptions) -> Sentences:
    """Return the sentences with words that the job would learn from."""
    edits = update_transcripts(context, options).edits
    if decoded := corpus.select_decoded(context):
        edits = SentenceEdits.concatenate([edits, read_corrections(decoded)])
    sentences = select_sentences(context, edits)
    return sentences[np.array([*map(bool, split_sentences(sentences.text))], bool)]


def _has_transcription(corpus: Corpus, context: RunContext) -> bool:
    if context.entries.asr_model:  # it then follows the occurrences into which the words were merged
        context = spellings.name_entries(context)
    return bool(corpus.store.list_entries(transcription_entries.name_entries(context).entries.transcriptions))


def _estimate_clip_seconds(context: RunContext, layout: Layout) -> float:
    """Return the duration of the clips that cover all speech."""
    margin = convert_to_frames(context.settings.report.context)
    _, clips = load_allowed_spans(context).merged.intersect(
        layout.recording, layout.start - margin, layout.end + margin
    )
    return float((clips.end - clips.start).sum(dtype=np.int64) / FRAME_RATE)
