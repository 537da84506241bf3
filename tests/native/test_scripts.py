import re
import sys
import unicodedata
from collections import Counter
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ollaya._native import scripts

MIXED = st.text("ab éİß.@-_1²\nяЯ中ー\u0301\U00020000") | st.text()


def script_of(letter):
    named = (name for name, blocks in scripts.BLOCKS.items() if any(a <= ord(letter) <= b for a, b in blocks))
    return next(named, "other")


@given(MIXED)
def test_counts_match_plain_python(text):
    counts = Counter(script_of(c) for c in text if c.isalpha())
    latin, others, accented, _ = scripts.count_letters(text)
    assert latin == counts.pop("latin", 0)
    assert list(others.items()) == list(counts.items())
    assert accented == sum(c in scripts.ACCENTED for c in text.replace("ẞ", "").lower())


@given(MIXED)
def test_words_match_a_regular_expression(text):
    prose = re.sub(r"[\w-]*(?:[.@][\w-]+)+", " ", text)
    assert scripts.words(text) == ["".join(run) for is_word, run in groupby(prose, str.isalpha) if is_word]


def test_every_letter_of_unicode_is_counted():
    text = "".join(map(chr, range(sys.maxunicode + 1)))
    latin, others, _, _ = scripts.count_letters(text)
    assert latin + sum(others.values()) == sum(map(str.isalpha, text))


@pytest.mark.parametrize("name", [name for name in scripts.BLOCKS if name != "other"])
def test_blocks_hold_the_letters_that_unicode_names_so(name):
    spelling = {"han": "CJK", "kana": "KANA|HIRAGANA"}.get(name, name.upper())
    letters = [chr(c) for a, b in scripts.BLOCKS[name] for c in range(a, b + 1) if chr(c).isalpha()]
    # A block may also hold a few letters of a neighbour, as Greek holds some Coptic.
    assert sum(bool(re.search(spelling, unicodedata.name(c))) for c in letters) > 0.95 * len(letters)


@pytest.mark.parametrize(
    ("text", "has_word"),
    [("заказ", True), ("中文", True), ("है है मेरा", True), ("α β", False), ("Иван", False), ("Влади\u0301мир", False)],
)
def test_symbols_and_names_are_not_words(text, has_word):
    assert scripts.count_letters(f"see {text} here")[3] is has_word
