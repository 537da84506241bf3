"""All of a state that does not fit an encoder: each window is planned as a state of its own, whatever the family."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from ollaya._native.probabilities import softmax
from ollaya.base.errors import check_request_tokens, refused
from ollaya.decisions.questions import Question, as_text
from ollaya.decisions.windows import Window, split, strength
from ollaya.families import learned
from ollaya.families.learned import Work
from ollaya.families.protocol import Ask, Logits, Network, Output, Plan, Row, RowNetwork, Rows, Scores

# In characters. A sentence fades in a window as long as the context; bench/windows.py measures how much.
SIZE, OVERLAP = 400, 200
_LEAST_OVERLAP = 6  # that of a window some words long


class _Part(NamedTuple):
    window: Window
    plan: Plan[Rows]


class _Best(NamedTuple):
    strength: float
    window: Window
    logits: Logits
    act_probability: Sequence[float]  # one or none


def plan(network: Network[Work], ask: Ask) -> Plan[Work]:
    """The plan of the whole state, unless that cuts it and the caller wants windows."""
    whole = learned.plan(network, ask)
    if not (ask.windows and whole.state_truncated and isinstance(network, RowNetwork)):
        return whole
    text, each = as_text(ask.state), replace(ask, features=ask.features or bool(_pooling(ask)))
    rows: list[Row] = []
    parts, evaluated = [], 0
    for part in _parts(network, each, text, Window(0, len(text)), SIZE, OVERLAP):
        parts.append(part)
        rows += part.plan.work.rows
        evaluated += part.plan.evaluated_tokens
        check_request_tokens(max(evaluated, len(rows)), ask.max_tokens)  # a row that costs no tokens still takes memory
    if not parts:  # the state is nothing but white space
        return replace(whole, state_truncated=False)
    work, input_tokens = Rows(rows, partial(_read, ask, parts)), sum(part.plan.input_tokens for part in parts)
    return cast(Plan[Work], Plan(input_tokens, evaluated, whole.state_tokens, False, work, whole.collapsed))


def _parts(network: RowNetwork, ask: Ask, text: str, whole: Window, size: int, overlap: int) -> Iterator[_Part]:
    """A window that does not fit either, for its script or beside long questions, is read in smaller ones."""
    if overlap < _LEAST_OVERLAP:
        message = f"the questions leave too little of the context of {ask.model} for a window of the state"
        raise refused(f"{message}; shorten them, or give them fewer options", "questions")
    for window in split(text, whole, size, overlap):
        ask.errand.go_on()
        if (piece := text[window.start : window.end]).isspace():
            continue
        planned = learned.plan(network, replace(ask, state=piece))
        if planned.state_truncated:
            yield from _parts(network, ask, text, window, size // 2, overlap // 2)
        else:
            yield _Part(window, planned)


def _pooling(ask: Ask) -> list[Question]:
    """The questions whose heads read a long state as they learned to: by the mean of its windows' features."""
    heads = ask.scorer.heads if ask.scorer else None
    return [question for question in ask.questions if heads and heads.pooled and question.id in heads.questions]


def _read(ask: Ask, parts: Sequence[_Part], outputs: Sequence[Output]) -> Scores:
    remaining = iter(outputs)
    best: dict[str, _Best] = {}  # by question
    features = []
    for window, planned in parts:
        scores = planned.work.read(list(islice(remaining, len(planned.work.rows))))
        if scores.features is not None:
            features.append(scores.features)
        for i, (question, logits) in enumerate(zip(ask.questions, scores.logits, strict=True)):
            found = _Best(_strength(question, logits), window, logits, scores.act_probabilities[i : i + 1])
            if question.id not in best or found.strength > best[question.id].strength:
                best[question.id] = found
    mean = np.mean(features, axis=0) if features else None
    pooled = {}
    if ask.scorer and mean is not None and (questions := _pooling(ask)):
        pooled = dict(zip((question.id for question in questions), ask.scorer.logits(mean, questions), strict=True))
    return Scores(
        logits=[pooled.get(key, each.logits) for key, each in best.items()],
        act_probabilities=[probability for each in best.values() for probability in each.act_probability],
        features=mean if ask.features else None,
        windows={key: each.window for key, each in best.items() if key not in pooled},
    )


def _strength(question: Question, logits: Logits) -> float:
    """From the network's own logits, so that a fit made from these answers leads to no other window."""
    try:
        return strength(question, softmax(logits.tolist()))
    except FloatingPointError:
        return math.inf  # no other window may hide the failure
