"""Ask a model about every labelled row. Only numbers are kept, so memory does not depend on the texts."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ollaya._native.calibration import softmax
from ollaya.bulk.asking import (
    PASSING_FAILURES,
    ROW_FAILURES,
    collapsed_questions,
    collapsed_warning,
    patiently,
    sendable,
)
from ollaya.bulk.cells import unusable
from ollaya.bulk.tables import Table
from ollaya.client import Client
from ollaya.decisions.answers import DIGITS
from ollaya.decisions.errors import OllayaError
from ollaya.decisions.questions import Question
from ollaya.evaluation.labels import UNLABELLED, Labels
from ollaya.evaluation.metrics import Flags, Floats, Ints, Predictions

ROUNDING = 0.5 * 10**-DIGITS  # the most that a response's probability is off by
LISTED_FAILURES = 5


@dataclass(frozen=True, slots=True)
class Answers:
    """One question's, on the rows that have a label for it."""

    question: Question
    rows: Ints  # positions in the table
    logits: Floats  # before any fit
    predictions: Predictions
    accepted: Flags | None


@dataclass(slots=True)
class Run:
    model: str  # as the server spells it
    answers: list[Answers] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)  # ms for each request, without loading
    truncated: int = 0
    warnings: list[str] = field(default_factory=list)


def collect(
    client: Client, model: str, table: Table, labels: Labels, raw: Mapping[str, Any], advance: Callable[[], object]
) -> Run:
    """One request a row, as a live system would send them, so that the latencies mean something."""
    asked = {question.id: raw[question.id] for question in labels.questions}
    sheets = [_Sheet(question, column) for question, column in zip(labels.questions, labels.options.T, strict=True)]
    labelled = labels.labelled
    run, failures, collapsed = Run(model), [], set()
    for row, (number, cells) in enumerate(table.rows()):
        if not labelled[row]:
            continue
        ask = partial(_ask, client, model, table.state(cells), asked, run)
        response = ask()
        if isinstance(response, OllayaError) and response.code in PASSING_FAILURES:
            response = ask()
        advance()
        if isinstance(response, OllayaError):
            failures.append(f"row {number} is left out: {response}")
            continue
        run.model = response["routing"]["router"] if response["routing"] else response["model"]
        run.truncated += response["state_truncated"]
        collapsed.update(collapsed_questions(response))
        for sheet in sheets:
            sheet.record(row, response["answers"][sheet.question.id])
    run.answers = [sheet.answers() for sheet in sheets if sheet.rows]
    if not run.answers:
        raise unusable(f"{model} answered no row of {table.path}; {failures[0]}")
    run.warnings = failures[:LISTED_FAILURES]
    if len(failures) > LISTED_FAILURES:
        run.warnings.append(f"{len(failures) - LISTED_FAILURES} more rows are left out")
    if collapsed:
        run.warnings.append(collapsed_warning(collapsed))
    return run


def _ask(
    client: Client, model: str, state: Any, questions: dict[str, Any], run: Run
) -> Mapping[str, Any] | OllayaError:
    """The response, or the failure if it is this row's alone."""
    try:
        request = partial(client.decide, model, sendable(state), questions, extras=["logits"])
    except OllayaError as error:
        return error
    start = time.perf_counter_ns()
    try:
        response = patiently(request)
    except OllayaError as error:
        if error.code not in ROW_FAILURES:
            raise
        return error
    run.latencies.append((time.perf_counter_ns() - start - response["load_duration"]) / 1e6)
    return response


class _Sheet:
    """Room for one question's answers, filled from the top."""

    def __init__(self, question: Question, labels: Ints) -> None:
        self.question = question
        self.labels = labels
        room = np.count_nonzero(labels != UNLABELLED)
        self.logits, self.probabilities = (np.empty((room, len(question.labels))) for _ in range(2))
        self.rows: list[int] = []
        self.accepted: list[bool | None] = []

    def record(self, row: int, answer: Mapping[str, Any]) -> None:
        if self.labels[row] != UNLABELLED:
            self.logits[len(self.rows)] = answer["logits"]
            self.probabilities[len(self.rows)] = _probabilities(answer)
            self.rows.append(row)
            self.accepted.append(answer.get("accepted"))

    def answers(self) -> Answers:
        rows = np.array(self.rows, np.intp)
        predictions = Predictions(self.probabilities[: len(rows)], self.labels[rows])
        accepted = None if set(self.accepted) == {None} else np.array(self.accepted, bool)
        return Answers(self.question, rows, self.logits[: len(rows)], predictions, accepted)


def _probabilities(answer: Mapping[str, Any]) -> list[float]:
    """Unrounded if the logits give them. A fit shows only in the rounded ones, where 0 means just "tiny"."""
    stated = [1 - answer["noul"], answer["noul"]] if answer["type"] == "noul" else answer["probabilities"].values()
    exact = softmax(answer["logits"])
    if all(abs(p - rounded) <= ROUNDING * 1.001 for p, rounded in zip(exact, stated, strict=True)):
        return exact
    return [max(p, ROUNDING) for p in stated]
