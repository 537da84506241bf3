"""From the encoder's similarities and the judge's log-odds to an answer's logits. Arrays in and arrays out.

A similarity is the encoder's logit, 20 times a cosine.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ollaya.backends.onnx.weights import Floats
from ollaya.models.embed.model import SCALE
from ollaya.models.embed.pooling import dots
from ollaya.models.hypotheses import is_statement
from ollaya.models.protocol import Logits
from ollaya.schema.questions import Question

SHORTLIST = 6  # options of a choice that the judge reads


class Weights(NamedTuple):
    """A recipe's `weights`: how much a similarity counts beside the judge's log-odds. A default changes nothing."""

    choice: float
    score: float  # less, since levels differ in tone, which an encoder hardly sees
    # The judge misses much that is only implied, which a noul's similarity makes up for. A denial is as similar as
    # the statement, so the cap and the biases together must stay below the log-odds that the judge gives against one.
    noul_cap: float
    noul_bias: float
    statement_bias: float = 0.0  # for a noul that is a lone statement, like the next two
    # In characters. In a longer text the judge already errs towards true, so what is added shrinks in proportion.
    statement_length: float = math.inf
    statement_against: float = 1.0  # scales negative log-odds: most statements are false, so a no is more often right
    choice_odds: float = 1.0  # scales the judge's log-odds in a choice
    # Whether many options are compared about their mean, so that one that is near to any text does not take a place.
    centred: bool = False
    outlier: float = math.inf  # how far a passage must stand out to be judged alone; see `passages.outliers`


class Verdict(NamedTuple):
    """On one excerpt of the state."""

    odds: Logits  # of the options that were judged
    similarities: Logits  # of all. A noul has one for a statement, or else false and true
    length: int  # in characters


def similarities(question: Question, passages: Floats, options: Floats, weights: Weights) -> Floats:
    """[passages, options], from their unit vectors."""
    if weights.centred and question.type == "choice" and len(options) > SHORTLIST:
        moved = (each - options.mean(axis=0) for each in (passages, options))
        passages, options = (each / np.linalg.norm(each, axis=1, keepdims=True).clip(1e-6) for each in moved)
    return SCALE * np.array([dots(options, passage) for passage in passages])


def shortlist(question: Question, similarities: Logits) -> list[int]:
    """The options to judge, in their own order."""
    most = SHORTLIST if question.type == "choice" else len(similarities)
    return sorted(np.argsort(-similarities, kind="stable")[:most].tolist())


def combine(question: Question, judged: list[int], verdicts: Sequence[Verdict], weights: Weights) -> Logits:
    """A noul is true if any excerpt makes it so. A score with several verdicts ends with that on an empty text."""
    if question.type == "noul":
        logits = np.array([_noul(question, verdict, weights) for verdict in verdicts])
        strongest: Logits = logits[np.argmax(logits[:, 1] - logits[:, 0])]
        return strongest
    # The judge gives any text about nothing some level, such as neutral. Only what it gives beyond that is evidence.
    evidence = [(verdict.odds - verdicts[-1].odds).max() for verdict in verdicts[:-1]]
    odds, similarities, _ = verdicts[int(np.argmax(evidence)) if evidence else 0]
    every = np.full_like(similarities, odds.min())  # so an option that was not judged ranks below all that were
    every[judged] = odds
    scale, weight = (weights.choice_odds, weights.choice) if question.type == "choice" else (1, weights.score)
    combined: Logits = np.float32(scale) * every + np.float32(weight) * similarities
    return combined


def _noul(question: Question, verdict: Verdict, weights: Weights) -> Logits:
    odds, similar = verdict.odds, np.clip(verdict.similarities, 0, weights.noul_cap)
    if not is_statement(question):
        false, true = odds + similar + weights.noul_bias
        return np.array([np.logaddexp(0, float(false)), true], np.float32)  # a text about neither side is false
    share = min(1, weights.statement_length / max(verdict.length, 1))
    (true,) = odds + share * (similar + weights.statement_bias) + weights.noul_bias
    return np.array([0, min(true, weights.statement_against * true)], np.float32)
