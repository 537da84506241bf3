import re
import zlib
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

from ollaya._native import ngrams


def reference(text):
    """Of ASCII text: its words and pairs, and its runs of characters."""
    tokens = re.findall(r"[a-z0-9]+|\S", text.lower())
    runs = {
        edged[i : i + n] for t in tokens for edged in [f" {t} "] for n in (2, 3, 4) for i in range(len(edged) - n + 1)
    }
    return {*tokens, *pairwise(tokens)}, runs


@given(st.text("abAB1 .!\n", max_size=80))
def test_there_is_a_key_for_each_ngram(text):
    found = ngrams.keys(text)
    assert np.bincount(found & 1, minlength=2).tolist() == list(map(len, reference(text)))
    assert (np.diff(found.astype(int)) > 0).all()


@given(st.text(max_size=700), st.integers(1, 4))
def test_any_text_has_keys_and_shingles_and_spacing_changes_none(text, times):
    assert ngrams.shingles(text * times).tolist() == ngrams.shingles(f" {text * times}\n").tolist()
    assert bool(len(ngrams.keys(text * times))) == bool(text.strip())


def test_the_keys_never_change_since_stored_models_hold_them():
    assert zlib.crc32(ngrams.keys("Wo bleibt's? 订单 😡 नमस्ते").astype("<u4").tobytes()) == 3555173692


def test_emoji_and_ideographs_are_tokens_and_words_count_to_a_long_texts_end():
    for token, text in ("😡", "😡😡😡"), ("单", "订单号"), ("refund", "word " * 3000 + "Refund"):
        (key,) = [key for key in ngrams.keys(token) if not key & 1]
        assert key in ngrams.keys(text)


def test_each_kind_of_a_tfidf_vector_has_half_of_its_square():
    vocabulary, found = ngrams.keys("my card is lost and my wallet too"), ngrams.keys("the card was lost")
    idf = np.random.default_rng(0).uniform(1, 5, len(vocabulary)).astype(np.float32)
    positions, values, *counts = ngrams.Vocabulary(vocabulary, idf).tfidf("the card was lost")
    positions, values = np.frombuffer(positions, np.int32), np.frombuffer(values, np.float32)
    assert counts == [len(values), len(found)]
    assert positions.tolist() == np.flatnonzero(np.isin(vocabulary, found)).tolist()
    for kind in (0, 1):
        own = vocabulary[positions] & 1 == kind
        assert_allclose(values[own], normalize([idf[positions][own]])[0] / 2**0.5, rtol=1e-5)


def test_an_empty_text_or_vocabulary_gives_an_empty_vector():
    keys = ngrams.keys("a")
    assert ngrams.Vocabulary(keys, np.ones(len(keys), np.float32)).tfidf("") == (b"", b"", 0, 0)
    assert ngrams.Vocabulary(keys[:0], np.ones(0, np.float32)).tfidf("a") == (b"", b"", 0, len(keys))
