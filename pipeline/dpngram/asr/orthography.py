"""Splits typed text into words, and words into the symbols that a recognizer emits. See docs/transcripts.md."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple
from unicodedata import category, normalize

APOSTROPHES = "'\u2018\u2019\u02bb\u02bc\ua78b\ua78c`\u00b4"  # keyboards and autocorrection interchange them
COLONS = ":\u02d0\ua789\u00b7"  # length marks
CANONICAL_LETTERS = str.maketrans(
    dict.fromkeys(APOSTROPHES, "'") | dict.fromkeys(COLONS, ":") | {"\u03c2": "\u03c3"}  # Greek final sigma
)
STRESS_MARKS = "\u02c8\u02cc"
# Morpheme boundaries, and invisible controls of hyphenation, ligatures and text direction.
JOINERS = "-=~_\u2010\u2011\u203f\u00ad\u200c\u200d\u200e\u200f\u2060\ufeff"
# Unlike the letters of other scripts, these combining marks modify their base and are not sounds of their own.
DIACRITICS = "\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff"
TONE_ACCENTS = re.compile("[\u0300-\u0302\u0304\u030b-\u030d\u030f\u1dc4-\u1dc9]")
# Tone letters, superscript digits, step arrows, and the tone marks of Thai and Lao.
TONE_LETTERS = "\u02e5-\u02e9\u2070\u00b9\u00b2\u00b3\u2074-\u2079\ua700-\ua71f\u0e48-\u0e4b\u0ec8-\u0ecb"
OBSTRUENTS = "bcdfghjkpqstxz"  # an accent on one of these makes another letter, such as š
HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
MAX_HAN_WORD_LENGTH = 3  # the mean number of characters between separators in text that has word spaces

SYMBOL = re.compile(f".[{DIACRITICS}{TONE_LETTERS}]*")
TONE_LETTER = re.compile(f"[{TONE_LETTERS}]")
BRACKETED = r"\[+[^\[\]]*\]+|\(+[^()]*\)+|<+[^<>]*>+|\{+[^{}]*\}+"
# A bracket that touches a letter, as in "(be)cause", marks omitted sounds and not an annotation.
ANNOTATION = re.compile(rf"((?<![\w{DIACRITICS}])(?:{BRACKETED})(?!\w)|\[[^\[\]]*\]|(?<!\S)[?*]{{2,}}(?!\w))")
OMITTED_SOUNDS = re.compile(r"\([^()]*\)")
PAUSE = re.compile(r"\([\d.,\s…]*\)")
UNINTELLIGIBLE = re.compile(r"x{3,}|X{2,}|yyy|www|Xx{2,}")
SINGLE_QUOTATION = re.compile(r"(?<!\S)['\u2018](.*?[.,!?…])['\u2019](?!\w)")
# A word, in the character classes of `classify_character`.
WORD = r"'*(?:!(?=[aA]))?[aA0](?:[aA0']|[-:!]+(?=[aA0'])|\.(?=a)|(?<=0)[.,](?=0)|\([aA']+\))*"
WORD_PATTERNS = {
    final_colon: re.compile(rf"H|(?:\([aA']+\))?{WORD}{':*' * final_colon}") for final_colon in (False, True)
}


class Word(NamedTuple):
    spelling: str  # as typed, in NFC
    symbols: tuple[str, ...]  # lower-case letters, each with its diacritics; empty if the sound is unknown

    @property
    def is_unknown(self) -> bool:
        return not self.symbols

    @property
    def letters(self) -> tuple[str, ...]:
        """The symbols without their tone marks."""
        return tuple(filter(None, map(remove_tone_marks, self.symbols)))


class Conventions(NamedTuple):
    """The properties of a corpus's text that one sentence does not show."""

    final_colon_is_letter: bool = True
    han_has_spaces: bool = False
    brackets_enclose_speech: bool = False  # as in phonetic transcription


def split_sentences(texts: Iterable[str]) -> list[list[Word]]:
    """Return the words of each of `texts`, by the conventions that they show together."""
    texts = list(texts)
    conventions = infer_conventions(texts)
    return [split_words(text, conventions) for text in texts]


def infer_conventions(texts: list[str]) -> Conventions:
    corpus = normalize("NFC", "\n".join(texts))
    han_runs = re.findall(f"[{HAN}\u3040-\u30ff]+", corpus)
    phrases = [text.strip() for text in texts if " " in text.strip()]
    return Conventions(
        final_colon_is_letter=bool(re.search(r"[^\s\d:]:+[^\W\d]", corpus)),
        han_has_spaces=sum(map(len, han_runs)) <= MAX_HAN_WORD_LENGTH * len(han_runs),
        brackets_enclose_speech=2 * sum(text[0] + text[-1] == "[]" for text in phrases)
        > max(len(phrases), 2),
    )


def split_words(text: str, conventions: Conventions | None = None) -> list[Word]:
    """Return the words of `text`. Punctuation and pauses are dropped, and an annotation is an unknown word."""
    conventions = conventions or Conventions()
    text = SINGLE_QUOTATION.sub(r"\1", normalize("NFC", text).strip())
    if conventions.brackets_enclose_speech and text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    words: list[Word] = []
    for index, part in enumerate(ANNOTATION.split(text)):
        if index % 2 == 0:
            words += map(parse_word, iterate_spellings(part, conventions))
        elif not PAUSE.fullmatch(part):
            words.append(Word(part, ()))
    return words


def iterate_spellings(text: str, conventions: Conventions) -> Iterator[str]:
    classes = "".join(map(classify_character, text))
    if conventions.han_has_spaces:
        classes = classes.replace("H", "a")
    for match in WORD_PATTERNS[conventions.final_colon_is_letter].finditer(classes):
        yield text[match.start() : match.end()]


@cache
def classify_character(character: str) -> str:
    """Return `a` for a letter, `A` for a capital, `H` for Han, `0` for a digit, a punctuation class or a space."""
    for members in (APOSTROPHES, JOINERS, "!?", ":", ".", ",", "(", ")"):
        if character in members:
            return members[0]
    if re.match(f"[{HAN}]", character):
        return "H"
    if character.isdecimal():
        return "0"
    if category(character)[0] in "LM" or TONE_LETTER.match(character) or character in COLONS:
        return "A" if character.isupper() else "a"
    return " "


def parse_word(spelling: str) -> Word:
    spoken = OMITTED_SOUNDS.sub("", spelling).lower().replace("i\u0307", "i")  # the lower case of İ
    if UNINTELLIGIBLE.fullmatch(spelling) or not any(map(str.isalpha, spoken)):
        return Word(spelling, ())
    decomposed = normalize("NFD", spoken.translate(CANONICAL_LETTERS))
    sounds = "".join(character for character in decomposed if character not in f"{JOINERS}{STRESS_MARKS}.,")
    return Word(spelling, tuple(normalize("NFC", symbol) for symbol in SYMBOL.findall(sounds)))


@cache
def remove_tone_marks(symbol: str) -> str:
    decomposed = TONE_LETTER.sub("", normalize("NFD", symbol))
    return normalize("NFC", decomposed if decomposed[:1] in OBSTRUENTS else TONE_ACCENTS.sub("", decomposed))


def join_symbols(symbols: Iterable[str]) -> str:
    """Return the spelling of a word with `symbols`."""
    return normalize("NFC", "".join(symbols))


def normalize_for_cer(text: str) -> str:
    """Return the letters of `text` that a character error rate counts: no tone marks, case or spaces."""
    return join_symbols(letter for word in split_words(text) for letter in word.letters)
