from unicodedata import normalize

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpngram.asr.orthography import join_symbols, normalize_for_cer, split_sentences, split_words


def format_words(words):
    return [(word.spelling, " ".join(word.symbols)) for word in words]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("«Ikóó, wó!»", [("Ikóó", "i k ó ó"), ("wó", "w ó")]),
        ("ɛ̃́ẹ̀", [("ɛ̃́ẹ̀", "ɛ̃́ ẹ̀")]),
        (
            "s' k\u2019a 'a \u0294a",
            [("s'", "s '"), ("k\u2019a", "k ' a"), ("'a", "' a"), ("\u0294a", "\u0294 a")],
        ),
        ("'go on,' ' he", [("go", "g o"), ("on", "o n"), ("he", "h e")]),
        (
            "a:t a\u02d0 ma?a !xu ta?",
            [("a:t", "a : t"), ("a\u02d0", "a :"), ("ma?a", "m a ? a"), ("!xu", "! x u"), ("ta", "t a")],
        ),
        (
            "ni-ka=m \u02c8a.ta no.No",
            [("ni-ka=m", "n i k a m"), ("\u02c8a.ta", "a t a"), ("no", "n o"), ("No", "n o")],
        ),
        (
            "a [laughs a lot] xxx. ??? <unk>",
            [("a", "a"), ("[laughs a lot]", ""), ("xxx", ""), ("???", ""), ("<unk>", "")],
        ),
        (
            "a (.) b (0.5) ((cough)) c[sic]",
            [("a", "a"), ("b", "b"), ("((cough))", ""), ("c", "c"), ("[sic]", "")],
        ),
        ("(be)cause o(f)", [("(be)cause", "c a u s e"), ("o(f)", "o")]),
        ("1,990 s7a ma⁵⁵", [("1,990", ""), ("s7a", "s 7 a"), ("ma⁵⁵", "m a⁵⁵")]),
        ("किताब।", [("किताब", "क ि त ा ब")]),
        ("我去。", [("我", "我"), ("去", "去")]),
        ("ไม่\u200bมา", [("ไม่", "ไ ม่"), ("มา", "ม า")]),
        ("… -- ?", []),
    ],
)
def test_text_splits_into_spellings_and_symbols(text, expected, form):
    assert format_words(split_words(normalize(form, text))) == expected


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["dice: hola", "a las 3:30"], ["dice", "hola"]),
        (["ma: ta", "ka:t"], ["ma:", "ta"]),
        (["我们 去 学校"], ["我们", "去", "学校"]),
        (["我们去学校"], ["我", "们", "去", "学", "校"]),
        (["[ma ta]", "[ka ti]", "[su li]"], ["ma", "ta"]),
        (["[door slams]", "ka ti", "su li"], ["[door slams]"]),
    ],
)
def test_conventions_come_from_the_corpus(texts, expected):
    assert [word.spelling for word in split_sentences(texts)[0]] == expected


def test_cer_text_drops_tones_and_keeps_other_diacritics():
    assert normalize_for_cer("Ẹ̀kọ́ šã́ ń, [laughs] έ ma˥˩") == "ẹkọšãnεma"


def test_hangul_symbols_are_jamo_that_join_again():
    (word,) = split_words("한글")
    assert (len(word.symbols), join_symbols(word.symbols)) == (6, "한글")


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(st.text("aÉ\u0301'(): [].?-3x我") | st.text())
def test_any_text_gives_the_same_words_in_both_unicode_forms(text):
    words = split_words(normalize("NFC", text))
    assert words == split_words(normalize("NFD", text))
    assert all(word.spelling in normalize("NFC", text) for word in words)
    assert all(symbol.strip() for word in words for symbol in word.symbols)


def test_a_middle_dot_is_a_length_mark_and_a_direction_mark_divides_no_word():
    words = split_words("ka\u00b7ri ma\u00b7 \u200fba\u200enda")
    assert ["".join(word.letters) for word in words] == ["ka:ri", "ma:", "banda"]
