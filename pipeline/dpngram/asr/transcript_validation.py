"""Refuses the transcript options of a job, before it changes its run."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from dpngram.asr.sentence_merging import Sentences as Sentences
from dpngram.asr.text_checks import check_text
from dpngram.asr.transcript_files import (
    TranscriptSource,
    is_plain_transcript,
    list_transcript_files,
    read_transcripts,
)
from dpngram.asr.transcripts import (
    TranscriptOptions,
    Transcripts,
    read_corrections,
    read_sources,
    select_requested_source,
    select_sentences,
)
from dpngram.errors import DpngramError
from dpngram.formats.annotations import TIERED_SUFFIXES, has_tiers
from dpngram.formats.sentences import SentenceRows
from dpngram.storage.context import RunContext
from dpngram.storage.paths import AnyPath, is_url
from dpngram.storage.run_directory import is_run, open_store


def check_transcripts(
    options: TranscriptOptions,
    labels: AnyPath | None,
    run_paths: Iterable[str | None],
    is_cepstral: bool = False,
) -> tuple[TranscriptOptions, str | None]:
    """Validate `options` before any audio is decoded. `run_paths` may have stored sources.

    `--tier` belongs to `labels` if only they have tiers. Return the options without it then, and the labels' tier.
    """
    if options.path and is_url(options.path):
        raise DpngramError(f"--transcripts must be a local path, not {options.path}")
    files = list_transcript_files(Path(options.path)) if options.path else []
    is_tiered = any(file.suffix.lower() in TIERED_SUFFIXES for file in files)
    label_tier = None
    if labels and not is_tiered and (not files or has_tiers(Path(labels))):
        options, label_tier = options._replace(tier=None), options.tier
    stores = [open_store(path) for path in run_paths if path and is_run(path)]
    sources = [] if options.reset else next(filter(None, map(read_sources, stores)), [])
    if is_tiered:
        options = inherit_tier_names(options, sources)
    if source := select_requested_source(sources, options):
        transcripts = read_transcripts(source, None, [])  # `update_transcripts` logs the warnings
        rows = SentenceRows.concatenate(transcript.sentences for transcript in transcripts.values())
        if any(rows.text):
            # A run may have more sentences, and plain text is read only once the recordings are known.
            is_complete = not stores and not any(map(is_plain_transcript, files))
            check_text(source.path, rows.text if is_complete else None, is_cepstral, any(rows.translation))
    return options, label_tier


def inherit_tier_names(options: TranscriptOptions, sources: list[TranscriptSource]) -> TranscriptOptions:
    """Return `options` with the tier names of the latest source whose tiers a new path has, as a merged export does."""
    if not options.path or options.tier is not None or options.path in (source.path for source in sources):
        return options
    for _, tier, translations in reversed(sources):
        if tier or translations:
            translations = translations if options.translations is None else options.translations
            with suppress(DpngramError):
                read_transcripts(TranscriptSource(options.path, tier or None, translations), None, [])
                return options._replace(tier=tier or None, translations=translations)
    return options


def check_requested_text(context: RunContext, transcripts: Transcripts, is_cepstral: bool) -> None:
    """Raise `DpngramError` if the job names transcribed sentences from which no model can be learnt."""

    def iterate_texts() -> Iterator[str]:
        yield from select_sentences(context, transcripts.edits).text
        yield from read_corrections(context).text

    if (rows := transcripts.requested) and any(rows.text):
        check_text(transcripts.sources[-1].path, iterate_texts(), is_cepstral, any(rows.translation))
