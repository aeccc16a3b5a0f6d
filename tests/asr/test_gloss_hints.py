import numpy as np

from dpngram.asr.gloss_hints import compute_gloss_hints


def make_translations(generator, count):
    """Return random sentences of 3 to 12 words with Zipfian frequencies."""
    weights = 1 / np.arange(1, 301)
    return [
        " ".join(
            f"w{word}" for word in generator.choice(300, generator.integers(3, 13), p=weights / weights.sum())
        )
        for _ in range(count)
    ]


def list_hints(terms, rows, translations):
    translations = np.array(translations, object)
    return [row[:3] for row in compute_gloss_hints(np.array(terms), translations[rows], translations).rows()]


def test_planted_word_is_the_hint_whatever_its_case_or_clitic():
    translations = make_translations(np.random.default_rng(0), 400)
    for row, spelling in enumerate(["Eau", "l'eau,", "d\u2019eau", "eau.", "«eau»"]):
        translations[row] += f" {spelling}"
    assert list_hints([7] * 7, list(range(7)), translations) == [(7, "eau", 5)]


def test_independent_terms_rarely_get_a_hint():
    generator = np.random.default_rng(1)
    translations, terms = (
        make_translations(generator, 400),
        np.repeat(np.arange(300), generator.integers(2, 40, 300)),
    )
    assert len(list_hints(terms, generator.integers(0, 400, len(terms)), translations)) <= 3


def test_repeated_sentence_counts_once():
    translations = ["the dog barks"] * 6 + make_translations(np.random.default_rng(2), 200)
    assert list_hints([0] * 6, list(range(6)), translations) == []


def test_no_occurrence_in_a_translated_sentence_gives_no_hints():
    assert list_hints([], [], ["a dog"]) == list_hints([1, 1], [0, 0], [""]) == []
