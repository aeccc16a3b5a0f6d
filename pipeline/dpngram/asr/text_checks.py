"""The checks that a model can be learnt from transcribed text, as far as they need no features."""

from collections.abc import Iterable

from dpngram.asr.orthography import split_words
from dpngram.errors import DpngramError

MIN_LETTER_COUNT = 600  # about a minute of speech
NO_ENCODER = (
    "the run uses MFCCs, and sentences need an encoder's features. Add --features openai/whisper-tiny"
)
TRANSCRIBE_MORE = f"at least {MIN_LETTER_COUNT} are needed. Transcribe more: about ten minutes"


def check_text(path: str, texts: Iterable[str] | None, is_cepstral: bool, has_translations: bool) -> None:
    """Raise `DpngramError` if no model can be learnt once the sentences at `path` are added to a run.

    `texts` are those of all the run's sentences, or None if they are not known yet.
    """
    alternative = ". To use only the translations, add --tier ''" * has_translations
    if is_cepstral:
        raise DpngramError(f"--transcripts {path}: {NO_ENCODER}{alternative}")
    if texts is None:
        return
    letter_count = 0
    for text in texts:
        if (letter_count := letter_count + count_letters(text)) >= MIN_LETTER_COUNT:
            return
    raise DpngramError(
        f"--transcripts {path}: there is too little text: {letter_count} letters, and {TRANSCRIBE_MORE}{alternative}"
    )


def count_letters(text: str) -> int:
    # Square brackets around a whole sentence may enclose speech, so this is an upper bound.
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return sum(len(word.letters) for word in split_words(text))
