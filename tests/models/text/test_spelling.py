import unicodedata

import pytest

from ollaya.models.text import normalise


@pytest.mark.parametrize(
    "text",
    [
        "Our order never came",
        "I think I've lost it. Why? It's been 3 days!",
        "My PIN fails at the ATM",
        "Order AB12CD is late\n\nPlease help",
        "Où est ma carte ? Elle a été volée",
        "Где моя карта",
        "Ο λογαριασμος μου",
    ],
)
def test_capitals_and_decomposed_letters_get_the_ordinary_spelling(text):
    assert normalise(text) == normalise(text.upper()) == normalise(unicodedata.normalize("NFD", text)) == text


@pytest.mark.parametrize("text", ["NATO", "Is it HSBC or NASA?", "The UNESCO grant", "Send USD EUR GBP", "我的卡", ""])
def test_acronyms_stay(text):
    assert normalise(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello. WHERE IS IT? Thanks", "Hello. Where is it? Thanks"),
        ("I said DO NOT CHARGE ME again", "I said do not charge me again"),
        ("REFUND", "Refund"),
        ("DIE STRAßE FEHLT", "Die straße fehlt"),
        ("ｃａｒｄ ﬁle 𝐛𝐨𝐥𝐝", "card file bold"),
        ("\ufeffig\u200bno\xadre\u202e\U000e0041 it\x00\ud800", "ignore it"),
        ("e\u200b\u0301", "é"),
        (" a \t b\xa0c \r\n\r\n \r\n\r\nd\u2028e\n", "a b c\n\nd\ne"),
    ],
    ids=ascii,
)
def test_normalise(text, expected):
    assert normalise(text) == expected


def test_a_long_run_of_marks_loses_none():
    text = "x" + "\u0301\u0316" * 1000
    assert sorted(normalise(text)) == sorted(text)


@pytest.mark.parametrize("unit", ["e\u0301\u0323x", "\u1100\u1161\u11a8", "\uff76\uff9e中", "=\u0338"])
@pytest.mark.parametrize("lead", ["", "a", "ab"])
def test_a_long_text_composes_as_it_would_in_one_piece(unit, lead):
    text = lead + unit * 20_000
    assert normalise(text) == unicodedata.normalize("NFKC", text)
