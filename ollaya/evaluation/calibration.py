"""Calibrate one question: its fit, its threshold, and what the user should know about them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ollaya.bulk.cells import quoted
from ollaya.decisions.questions import Question
from ollaya.evaluation.fitting import Fit, choose_fit, cross_validate, no_fit, shuffled
from ollaya.evaluation.metrics import Floats, Ints, Predictions, measure
from ollaya.evaluation.thresholds import Promise, choose_threshold, rows_to_test

FEW_ROWS = 50
# A fit has few parameters, while every test row lets the threshold accept more.
TEST_SHARE = 2 / 3


@dataclass(frozen=True, slots=True)
class Calibration:
    fit: Fit
    fit_rows: int
    threshold: float | None = None
    tested: Predictions | None = None  # the rows that chose the threshold


def calibrate(logits: Floats, labels: Ints, promise: Promise | None) -> Calibration:
    test_rows = int(len(labels) * TEST_SHARE)
    if promise and test_rows >= promise.fewest_answers:
        tested, seen = np.split(shuffled(len(labels)), [test_rows])
        fit = choose_fit(logits[seen], labels[seen])
        planning, testing = (Predictions(fit.apply(logits[rows]), labels[rows]) for rows in (seen, tested))
        threshold = choose_threshold(planning, testing, promise)
        if threshold is not None:
            # The promise is about this very fit, so it is not repeated on all rows.
            return Calibration(fit, len(seen), threshold, testing)
    return Calibration(choose_fit(logits, labels), len(labels))


@dataclass(frozen=True, slots=True)
class Outcome:
    stored: dict[str, Any]  # a fit as /api/create takes it, but for the question
    before: dict[str, Any]
    after: dict[str, Any]
    summary: str
    warnings: list[str]


def calibrate_question(question: Question, logits: Floats, labels: Ints, promise: Promise | None) -> Outcome:
    result = calibrate(logits, labels, promise)
    fit = result.fit
    before = Predictions(no_fit(logits, labels).apply(logits), labels)
    # The choice between fits is repeated in every fold, so that it cannot flatter the figures.
    after = before if fit.changes_nothing else cross_validate(choose_fit, logits, labels, result.fit_rows)
    stored = {"temperature": fit.temperature, "bias": fit.bias.tolist()}
    summary, warnings = _describe_fit(fit), _warnings(question, labels)
    if promise:
        stored["threshold"] = result.threshold
        summary += "; " + _describe_threshold(result)
        if result.threshold is None:
            warnings.append(_why_no_threshold(after, promise))
    return Outcome(stored, measure(before), measure(after), summary, warnings)


def _describe_fit(fit: Fit) -> str:
    if fit.changes_nothing:
        return "probabilities unchanged, as no fit showed a gain"
    return f"temperature {fit.temperature:.2f}" + (" with a bias per option" if fit.bias.any() else "")


def _describe_threshold(result: Calibration) -> str:
    if result.threshold is None or result.tested is None:
        return "no threshold, so no answer is accepted"
    accepted = result.tested.top >= result.threshold
    return (
        f"threshold {result.threshold:.4f} accepts {accepted.sum()} of {len(accepted)} held-out rows "
        f"({accepted.mean():.0%}), {result.tested.wrong[accepted].sum()} of them wrong"
    )


def _warnings(question: Question, labels: Ints) -> list[str]:
    counts = np.bincount(labels, minlength=len(question.labels))
    unseen = [label for label, count in zip(question.labels, counts, strict=True) if not count]
    warnings = []
    if len(labels) < FEW_ROWS:
        warnings.append(f"too few labelled rows ({len(labels)}) for a reliable fit. Label at least {FEW_ROWS}")
    if np.count_nonzero(counts) == 1:
        only = quoted([question.labels[labels[0]]])
        warnings.append(f"every row has the label {only}, so nothing is fitted. Add rows with the other labels")
    elif unseen:
        warnings.append(f"no row has the label {quoted(unseen)}, so the fit is untested there. Add rows that do")
    return warnings


def _why_no_threshold(predictions: Predictions, promise: Promise) -> str:
    rows = len(predictions.labels)
    too_few = f"{rows} rows are too few to promise {promise}"
    fewest = math.ceil(promise.fewest_answers / TEST_SHARE)
    estimate = rows_to_test(predictions, promise)
    if estimate is not None:
        needed = float(f"{max(estimate / TEST_SHARE, 1.5 * rows) * 1.05:.2g}")  # two digits, never rounded down
        return f"{too_few}. Label about {needed:,.0f} rows in all, or raise --max-error"
    if rows < fewest:
        return f"{too_few}. Even a model that never errs needs about {fewest:,} rows"
    return (
        f"cannot promise {promise}: even the surest answers are wrong too often, so more rows are unlikely to help "
        f"(a model that never errs needs about {fewest:,} rows). Raise --max-error, reword the question or try "
        "another model"
    )
