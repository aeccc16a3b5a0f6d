"""Adding sentences to a finished run, without a job."""

from dpngram.asr.transcripts import TranscriptOptions, store_sentences, update_transcripts, write_transcripts


def add_transcripts(run, path=None, **options):
    """Return `run` with the entry of the sentences that a job with these options would use."""
    transcripts = update_transcripts(run, TranscriptOptions(path and str(path), **options))
    write_transcripts(run.store, transcripts)
    return store_sentences(run, transcripts)
