"""The symbols of the CTC head, and the conversion of words to them and back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dpngram.arrays.tables import Arrays, Int64, Text
from dpngram.asr.orthography import Word, join_symbols, normalize_for_cer

BLANK, SEPARATOR, FIRST_LETTER = 0, 1, 2
WILDCARD = -1  # any sound: an unknown word, or a letter that the head lacks. It indexes the last emission
MAX_LETTER_COUNT = 500  # the most frequent ones; the cost of every step is linear in their number


@dataclass(frozen=True, eq=False)
class Vocabulary(Arrays):
    letters: Text  # of the symbols from `FIRST_LETTER` on, without tone marks
    word_keys: Text  # each transcribed word's letters, joined
    word_spellings: Text  # the most frequent spelling of each

    @classmethod
    def from_sentences(cls, sentences: Sequence[Sequence[Word]]) -> Self:
        letter_counts = Counter(letter for words in sentences for word in words for letter in word.letters)
        inner_spellings = {word.spelling for words in sentences for word in words[1:]}
        # A capital that only starts sentences is not part of the spelling.
        spelling_counts = Counter(
            (get_word_key(word), word.spelling if word.spelling in inner_spellings else word.spelling.lower())
            for words in sentences
            for word in words
            if word.letters
        )
        spellings = dict(pair for pair, _ in reversed(spelling_counts.most_common()))
        letters = sorted(letter for letter, _ in letter_counts.most_common(MAX_LETTER_COUNT))
        return cls(*(np.array([*texts], object) for texts in (letters, spellings, spellings.values())))

    @property
    def symbol_count(self) -> int:
        return FIRST_LETTER + len(self.letters)

    @cached_property
    def _symbol_by_letter(self) -> dict[str, int]:
        return {letter: symbol for symbol, letter in enumerate(self.letters, FIRST_LETTER)}

    @cached_property
    def _spelling_by_key(self) -> dict[str, str]:
        return dict(zip(self.word_keys, self.word_spellings, strict=True))

    def encode_words(self, words: Iterable[Word]) -> Int64:
        """Return the symbols of `words`, joined by `SEPARATOR`."""
        symbols: list[int] = []
        for word in words:
            symbols += [self._symbol_by_letter.get(letter, WILDCARD) for letter in word.letters] or [WILDCARD]
            symbols.append(SEPARATOR)
        return np.array(symbols[:-1], np.int64)

    def spell_words(self, symbols: Int64) -> list[str]:
        """Return the words of `symbols`. A transcribed word has its usual spelling, with any tone marks."""
        letters = (" " if symbol == SEPARATOR else self.letters[symbol - FIRST_LETTER] for symbol in symbols)
        return [self._spelling_by_key.get(key, key) for key in join_symbols(letters).split()]

    def get_usual_spelling(self, spelling: str) -> str:
        """Return the most frequent of the transcribed spellings that have the letters of `spelling`."""
        return self._spelling_by_key.get(normalize_for_cer(spelling), spelling)


def get_word_key(word: Word) -> str:
    """Return what identifies `word` to the head, which ignores case and tone marks."""
    return join_symbols(word.letters)
