"""A first stage that answers from the n-gram model alone, where that is sure, so that the encoder need not run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ollaya.learning.acceptance import FEW_OPTIONS, rare_labels
from ollaya.learning.dataset import Examples, Fields
from ollaya.learning.metrics import Predictions
from ollaya.schema.arrays import Flags, Floats
from ollaya.schema.heads import Typical

MANY_OPTIONS = 30  # so many labels leave few states on the subject that fit none
MANY_ROWS = 6000  # so many measure the cost well. With fewer, new states lose up to twice what the held-out ones did
LEAST_SHARE = 0.2  # a stage that answers fewer is not worth its time
LEAST_ROWS = 200
RARE_ROWS = 30  # a few rows of a rare label do not show all the words by which it is known


class Limits(NamedTuple):
    # The n-grams alone know less of what is unfamiliar, so these shares of the rows' own states go on to the encoder.
    too_unknown: float = 0.25
    odd_length: float = 0.02  # at each end
    sure: float = 0.9
    most_lost: float = 0.0015  # of the accuracy
    most_wrong: float = 0.02  # of the answers that exit

    @classmethod
    def of(cls, rows: int, options: int) -> Limits:
        if options < MANY_OPTIONS:
            return cls()
        if rows < MANY_ROWS:
            return cls(too_unknown=0.1)
        return cls(too_unknown=0.05, odd_length=0.01, sure=0.8, most_lost=0.003, most_wrong=0.03)


def typical_states(texts: Sequence[Fields], known: Floats, options: int) -> tuple[Typical, Flags]:
    """The first stage's check, and which states pass it. `options` is the most that a question has."""
    limits, lengths = Limits.of(len(texts), options), np.array([sum(map(len, fields)) for fields in texts])
    shortest, longest = np.quantile(lengths, [limits.odd_length, 1 - limits.odd_length]).tolist()
    check = Typical(max(float(np.quantile(known, limits.too_unknown)), 1e-6), shortest, longest)
    return check, (known >= check.min_known) & (lengths >= shortest) & (lengths <= longest)


def wants_logistic(examples: Examples) -> bool:
    """Among many options, least squares is right less often than logistic regression, and sure of far fewer states."""
    return len(examples.question.labels) > FEW_OPTIONS and len(examples.labels) >= LEAST_ROWS


def exit_threshold(early: Predictions, late: Predictions, typical: Flags) -> float | None:
    """The lowest top probability from which the first stage may answer. Both stages' answers are held out."""
    labels, top = early.labels, early.top
    counts = np.bincount(labels, minlength=(options := early.probabilities.shape[1]))
    if len(labels) < LEAST_ROWS or (
        options <= FEW_OPTIONS and (counts[rare_labels(labels, options)] < RARE_ROWS).any()
    ):
        return None
    # Of two options, the rarer is what people look for, so its rows weigh as they do in the balanced accuracy.
    weights = np.maximum(len(labels) / (2 * counts[labels]), 1) if options == 2 else 1
    limits = Limits.of(len(labels), options)
    (rows,) = np.nonzero(typical & (top >= limits.sure))
    rows = rows[np.argsort(-top[rows], kind="stable")]
    lost = np.cumsum((weights * (1.0 * early.wrong - late.wrong))[rows])
    wrong = np.cumsum(early.wrong[rows]) / np.arange(1, len(rows) + 1)
    (good,) = np.nonzero((lost <= limits.most_lost * len(labels)) & (wrong <= limits.most_wrong))
    if not len(good) or good[-1] < LEAST_SHARE * len(labels):
        return None
    return float(top[rows[good[-1]]])
