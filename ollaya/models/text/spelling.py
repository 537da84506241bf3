"""One spelling for texts that read alike: Unicode forms, invisible characters, white space and capitals."""

from __future__ import annotations

import re
import unicodedata

# Controls, surrogates and Unicode's default ignorable code points.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    r"\u202a-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
# CPython sorts a run of combining marks in quadratic time, so a joiner ends it after 30 (UAX #15, stream-safe text).
# PERF: a pattern that starts with one class is searched several times as fast.
_MANY_MARKS = re.compile(r"[^\w\x00-\x7f][^\w\x00-\x7f]{29}")
# Each call holds the GIL to its end, so a long text goes in pieces. Nothing combines with these characters' left side.
_PIECE = re.compile(r"(?s).{1,16384}[^ -~\u4e00-\u9fff]*")
_JOINER = "\u034f"
_BLANK_LINES = re.compile(r"\n\n\n+")

_CAPITAL = "[" + "".join(c for c in map(chr, [*range(0x590), *range(0x1E00, 0x2000)]) if c.isupper()) + "]"
_TWO_CAPITALS = re.compile(_CAPITAL * 2)
_SENTENCE_END = re.compile(r"([.!?:][\"'”’)]?\s|\n)")
_WORD = re.compile(r"(\w++(?:['’]\w++)*+)")
_CODE = re.compile(r"[^\W\d]\d")
_ACRONYMS = frozenset(
    """
    API ATM AUD BBC BIC CAD CEO CHF CPU CSS CSV CVC CVV DNS DVD EUR FAQ GBP GDPR GPS GPU HTML HTTP HTTPS IBAN
    ID IP JPY JSON NFC OK PC PDF PIN SEPA SIM SMS SQL SSL TV UK URL USA USB USD VAT VPN XML
    """.split()  # noqa: SIM905
)
_MAX_ACRONYM = 4  # letters
_ENGLISH_I = frozenset(f"I{mark}{verb}" for mark in "'’" for verb in ("M", "D", "LL", "VE")) | {"I"}


def normalise(text: str) -> str:
    """NFKC with no invisible characters, single spaces, at most one blank line in a row, and no shouting."""
    if not (text.isascii() and text.isprintable()):
        text = "".join([_composed(piece) for piece in _PIECE.findall(text)])
    if text.isprintable():
        text = " ".join(text.split())
    else:
        text = _BLANK_LINES.sub("\n\n", "\n".join([" ".join(line.split()) for line in text.splitlines()])).strip()
    if not _TWO_CAPITALS.search(text):
        return text
    all_capitals = text.isupper() and " " in text
    sentences = _SENTENCE_END.split(text)
    return "".join(
        [_ordinary_case(s, all_capitals) if all_capitals or _TWO_CAPITALS.search(s) else s for s in sentences]
    )


def _composed(text: str) -> str:
    text = _INVISIBLE.sub("", text).replace("\uff9e", "\u3099").replace("\uff9f", "\u309a")  # letters that become marks
    return unicodedata.normalize("NFKC", _MANY_MARKS.sub(rf"\g<0>{_JOINER}", text)).replace(_JOINER, "")


def _ordinary_case(sentence: str, all_capitals: bool) -> str:
    pieces = _WORD.split(sentence)
    words = [i for i in range(1, len(pieces), 2) if not pieces[i].isdigit()]
    runs: list[list[int]] = [[]]
    for i in words:
        if pieces[i].replace("ß", "").isupper():  # ß is often left as it is among capitals
            runs[-1].append(i)
        elif runs[-1]:
            runs.append([])
    for run in runs:
        plain = [i for i in run if pieces[i] not in _ACRONYMS and not _CODE.search(pieces[i])]
        if all_capitals or _is_shouted([pieces[i] for i in plain], len(run), is_sentence=len(run) == len(words)):
            for i in plain:
                word = pieces[i].replace("İ", "I").lower()
                pieces[i] = word.capitalize() if i == 1 or pieces[i] in _ENGLISH_I else word
    return "".join(pieces)


def _is_shouted(words: list[str], length: int, *, is_sentence: bool) -> bool:
    """Of a run of `length` words in capitals, `words` are those that are not known as acronyms or codes."""
    has_long_word = any(len(word) > _MAX_ACRONYM for word in words)
    if is_sentence:
        return length > 1 or has_long_word
    return sum(len(word) > 1 for word in words) >= (2 if has_long_word else 3)
