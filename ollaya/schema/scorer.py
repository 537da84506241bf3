"""From a state's features and text to the logits of the questions that a model has learned.

An option's score is the sum of three linear terms: in the features, in their RBF kernel with some landmarks, and in the
TF-IDF of the text's n-grams. All the heads of a model share the landmarks and the vocabulary. The n-grams need no
encoder, and where they are sure they answer alone.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya._native import heads as native
from ollaya._native import ngrams
from ollaya.schema.arrays import Floats, Singles
from ollaya.schema.errors import OllayaError
from ollaya.schema.heads import PARTS, Heads, Link, positions
from ollaya.schema.questions import Question

GAMMA = 2.0  # the kernel of two unit vectors is exp(GAMMA * (cosine - 1))
_LARGEST = 1e6  # no sum of such numbers overflows
_LETTER = re.compile(r"[^\W\d_]")
_HALF = np.full(2, 8**-0.5)

Sparse = tuple[bytes, bytes, int, int]  # as `ngrams.Vocabulary.tfidf` gives it


def lengths_of(shares: Sequence[float]) -> Floats:
    """Of a vector's parts, so that the whole has the length 1."""
    return np.sqrt(np.divide(shares, sum(shares)))


def has_letters(texts: Sequence[str]) -> bool:
    return any(map(_LETTER.search, texts))


def last_parts(features: Singles, parts: int = 2) -> Singles:
    """Format 2 leaves out the embedding layer, from which words are most easily read back. Its n-grams stand in."""
    return features[..., features.shape[-1] // PARTS * (PARTS - parts) :]


def novelty_inputs(features: Singles) -> Singles:
    """The directions of the two layers, not centred. Their length is 1/2, so no two are over 1 apart."""
    inputs = features.copy()
    native.to_directions(inputs, np.zeros(inputs.shape[1], np.float32), _HALF)
    return inputs


class Quantized(NamedTuple):
    """Rows in 8 bits."""

    codes: NDArray[np.int8]  # [rows, width]
    scales: Singles  # [rows]

    @classmethod
    def of(cls, rows: Singles) -> Quantized:
        """Each keeps its length."""
        codes = np.rint(127 * rows / np.abs(rows).max(axis=1, keepdims=True, initial=1e-9))
        return cls(codes.astype(np.int8), np.linalg.norm(rows, axis=1) / np.maximum(np.linalg.norm(codes, axis=1), 1))

    def rows(self) -> Singles:
        return np.multiply(self.codes, self.scales[:, None], dtype=np.float32)

    def named(self, name: str) -> dict[str, NDArray[Any]]:
        return {f"{name}_codes": self.codes, f"{name}_scales": self.scales}


class Lexical(NamedTuple):
    """What the n-grams say of a state."""

    scores: Floats  # the first stage's, for each option of each head
    vectors: Sequence[Sparse]  # each field's TF-IDF
    known: float  # the share of them that the vocabulary has
    length: int  # characters


class Scored(NamedTuple):
    scores: Floats  # [each option of each head]
    distance: float = 0.0  # from the training rows
    known: float = 1.0  # the share of its n-grams that the vocabulary has


class Scorer:
    """Any thread may ask it."""

    def __init__(self, heads: Heads, arrays: Mapping[str, NDArray[Any]]) -> None:
        """`arrays` are those of `heads.layout()`."""
        self.heads = heads
        self.arrays = {name: np.ascontiguousarray(arrays[name], kind) for name, (kind, _) in heads.layout().items()}
        self._landmarks, self._components, self._novelty = (
            Quantized(self.arrays[f"{name}_codes"], self.arrays[f"{name}_scales"])
            for name in ("landmark", "component", "novelty")
        )
        self._lengths = lengths_of(heads.shares)
        self._vocabulary = ngrams.Vocabulary(self.arrays["vocabulary"], self.arrays["idf"])
        self._blended = native.Linear(self.arrays["ngram_weights"])
        self._early = native.Linear(self.arrays["early_weights"]) if heads.logistic else self._blended
        self._blends = np.array([head.blend for head in heads.questions.values() for _ in head.labels])
        starts = accumulate((len(head.labels) for head in heads.questions.values()), initial=0)
        self._starts = dict(zip(heads.questions, starts, strict=False))

    def read(self, texts: Sequence[str]) -> Lexical:
        """`texts` are a state's prepared fields."""
        vectors, known, found = list(map(self._vocabulary.tfidf, texts)), 0, 0
        for _, _, own_known, own_found in vectors:
            known, found = known + own_known, found + own_found
        if self.heads.novelty and self.heads.novelty.letters and not has_letters(texts):
            known = 0
        return Lexical(self._early.scores(vectors), vectors, known / max(found, 1), sum(map(len, texts)))

    def early_logits(self, lexical: Lexical, question: Question) -> Singles | None:
        """None unless the n-grams alone are sure of it."""
        head, typical = self.heads.questions[question.id], self.heads.typical
        if not (head.early and typical and lexical.known >= typical.min_known):
            return None
        logits, top = self._logits(head.early, lexical.scores, question)
        return logits if top >= head.exit and typical.shortest <= lexical.length <= typical.longest else None

    def score(self, features: Singles, lexical: Lexical | None = None) -> Scored:
        """`features` are the mean of the fields'. Format 1 reads no n-grams."""
        arrays, features = self.arrays, last_parts(features, len(self.heads.shares))
        if features.shape != arrays["centre"].shape or not np.isfinite(features).all():
            raise OllayaError("INFERENCE_FAILED", "the model's heads cannot read its network's output; train it again")
        directions = np.array([features], np.float32)
        native.to_directions(directions, arrays["centre"], self._lengths)
        if self.heads.format == 1:
            return Scored(self._kernel_scores(directions[0]))
        lexical = lexical or self.read(())
        scores = self._kernel_scores(native.products(directions[0], *self._components))
        blended = self._blends * self._blended.scores(lexical.vectors)
        scores += native.scores(arrays["linear"], directions[0]) + arrays["intercepts"] + blended
        return Scored(scores, self._distance(features), lexical.known)

    def logits(self, scored: Scored, question: Question) -> Singles:
        """For a question that has passed `Heads.check`, in the order of its own labels."""
        return self._logits(self.heads.questions[question.id].link, scored.scores, question)[0]

    def is_familiar(self, scored: Scored, question: Question) -> bool:
        check, head, start = self.heads.novelty, self.heads.questions[question.id], self._starts[question.id]
        if check and (scored.known < check.min_known or scored.distance > check.max_distance):
            return False
        top = scored.scores[start : start + len(head.labels)].max() if head.outlier else 0
        return not head.outlier or scored.distance - head.outlier[0] * top <= head.outlier[1]

    def _logits(self, link: Link, scores: Floats, question: Question) -> tuple[Singles, float]:
        """With the top probability."""
        labels, start = self.heads.questions[question.id].labels, self._starts[question.id]
        logits, top = native.link(scores[start : start + len(labels)], *link, question.type == "score")
        return logits if question.labels == labels else logits[positions(question.labels, labels)], top

    def _kernel_scores(self, direction: Singles) -> Floats:
        kernel = native.products(direction, *self._landmarks)
        native.to_rbf(kernel, GAMMA)
        return native.scores(self.arrays["coefficients"], kernel)

    def _distance(self, features: Singles) -> float:
        if not self.heads.novelty:
            return 0.0
        offset = novelty_inputs(features[None])[0] - self.arrays["novelty_centre"]
        return _square(offset) - _square(native.products(offset, *self._novelty))

    def encode(self) -> bytes:
        """The layer `heads.arrays`."""
        return b"".join(array.tobytes() for array in self.arrays.values())

    @classmethod
    def decode(cls, heads: Heads, data: bytes) -> Scorer:
        """The arrays are views of `data`, which has the right size. Raises ValueError if no training gives them."""
        arrays, offset = {}, 0
        for name, (kind, shape) in heads.layout().items():
            arrays[name] = np.frombuffer(data, kind, prod(shape), offset).reshape(shape)
            offset += arrays[name].nbytes
        scorer = cls(heads, arrays)
        bounded = all((np.abs(array) <= _LARGEST).all() for array in arrays.values() if array.dtype.kind == "f")
        if not (bounded and all(map(_are_short, (scorer._landmarks, scorer._components, scorer._novelty)))):
            raise ValueError("the heads hold numbers that are out of range")
        return scorer


def _square(vector: Singles) -> float:
    return float(native.scores(vector[None], vector)[0])


def _are_short(rows: Quantized) -> bool:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows.codes, rows.codes, dtype=np.int32))
    return bool((lengths * np.abs(rows.scales) < 2).all())
