"""What a question reads of a state, and which passages of a long one the judge gets."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ollaya.backends.onnx.weights import Floats
from ollaya.models.embed.pooling import dots
from ollaya.models.protocol import Logits
from ollaya.models.text import normalise, split_message
from ollaya.schema.questions import Content, as_text

# In characters.
_ONE_PASSAGE = 500  # a text up to this length is not split
_SHORTEST, _LONGEST = 30, 300  # of a passage, which is a sentence where it can be: one fades in the vector of several
_WHOLE = 2000  # the judge reads a text up to this length whole, if it fits
_EXCERPT = 1000  # about the most that it reads of a longer one

_PASSAGE = re.compile(
    rf".{{{_SHORTEST},{_LONGEST}}}?(?:[.!?]\s|[。！？।]|\n\n|\Z)|.{{{_SHORTEST},{_LONGEST}}}\s|.{{1,{_LONGEST}}}", re.S
)
_MOST_RELEVANT = 3  # passages
_OUTLIER = 3.0  # standard deviations above the mean relevance
_ROUNDING = 1e-4  # a standard deviation below which passages count as equal


def readable(state: Content, *, everything: bool) -> str:
    """An e-mail's newest message, or with `everything` its quotes, links and hidden text too. HTML becomes text."""

    def read(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: read(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(read, value))
        if not isinstance(value, str):
            return value
        parts = split_message(value)
        return normalise(f"{parts.whole}\n\n{parts.hidden}" if everything else parts.newest)

    return as_text(read(state))


def split(text: str) -> list[str]:
    """Passages that together are the text."""
    return [text] if len(text) <= _ONE_PASSAGE else _PASSAGE.findall(text)


def selections(passages: Sequence[str], relevance: Logits) -> Iterator[list[int]]:
    """Ever fewer passages for the judge, down to the most relevant one. It reads the first selection that fits."""
    if sum(map(len, passages)) <= _WHOLE:
        yield list(range(len(passages)))
    ranked = np.argsort(-relevance, kind="stable")[:_MOST_RELEVANT].tolist()
    # A passage that stands out is the one to go by, and others would only dilute it. If none does, the question is
    # likely about the text as a whole, and the opening says most of that.
    if relevance.max() - relevance.mean() <= _OUTLIER * relevance.std():
        opening = (index for index in range(len(passages)) if index not in ranked)
        while sum(len(passages[i]) for i in ranked) < _EXCERPT and (index := next(opening, None)) is not None:
            ranked.append(index)
    for count in range(len(ranked), 0, -1):
        yield sorted(ranked[:count])


def outliers(vectors: Floats, relevance: Logits, least: float) -> list[int]:
    """The few passages to judge alone, since among others a deciding sentence fades.

    A passage's relevance and its distance from the text's mean, each in standard deviations, add up to over `least`.
    The distance finds what an encoder cannot tie to the question, such as a complaint in a text about something else.
    """
    distance = -dots(vectors, vectors.mean(axis=0))
    scores = np.sum([(each - each.mean()) / max(each.std(), _ROUNDING) for each in (relevance, distance)], axis=0)
    return [i for i in np.argsort(-scores, kind="stable")[:_MOST_RELEVANT].tolist() if scores[i] > least]
