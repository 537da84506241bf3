"""Ask a model about every labelled row. Only numbers are kept, so memory does not depend on the texts."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from ollaya.jobs.asking import ROW_FAILURES, TRANSIENT_FAILURES, cut_warning, explained, patiently, replaced, sendable
from ollaya.jobs.progress import Reporter
from ollaya.jobs.protocol import EngineClient, RawQuestions, Result
from ollaya.learning.metrics import Predictions
from ollaya.schema.arrays import Flags, Floats, Ints
from ollaya.schema.errors import OllayaError
from ollaya.schema.questions import Content, Question
from ollaya.schema.results import Answer, Decision, Reason
from ollaya.tables.cells import unusable
from ollaya.tables.labels import UNLABELLED, Labels
from ollaya.tables.reader import Table

LISTED_FAILURES = 5


class Escalated(NamedTuple):
    position: int  # among a question's answers
    answered_by: str
    first_chosen: int  # the option that the first model would have given


@dataclass(frozen=True, slots=True)
class Collected:
    """One question's, on the rows that have a label for it."""

    question: Question
    rows: Ints  # positions in the table
    logits: Floats  # before any fit
    predictions: Predictions
    accepted: Flags | None
    escalated: list[Escalated]
    reasons: list[Reason | None]  # why each answer is not accepted
    truncated: Flags  # whether each row's state was cut
    routed: Flags  # whether another model than the named one read it


@dataclass(slots=True)
class Run:
    model: str  # as the server spells it
    digests: dict[str, str] = field(default_factory=dict)  # by name: the model's, or those of a router's targets
    answers: list[Collected] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)  # ms for each request, without loading
    truncated: int = 0
    precision: str = ""


def collect(
    engine: EngineClient,
    model: str,
    table: Table,
    labels: Labels,
    questions: RawQuestions,
    reporter: Reporter,
    overflow: str | None = None,
    escalate: bool = True,
) -> Run:
    """One request a row, as a live system would send them, so that the latencies mean something."""
    asked = {question.id: questions[question.id] for question in labels.questions}
    sheets = [_Sheet(question, column) for question, column in zip(labels.questions, labels.options.T, strict=True)]
    labelled = labels.labelled

    def decide(state: Content, escalate: bool) -> Result:
        request = partial(engine.decide, model, [state], asked, overflow=overflow, escalate=escalate)
        return patiently(request, reporter.poll)[0]

    advance = reporter.rows(model, int(labelled.sum()))
    run, failures = Run(model), []
    warned: set[tuple[str, str]] = set()
    for row, (_, cells) in enumerate(table.rows()):
        if not labelled[row]:
            continue
        ask = partial(_ask, decide, table.state(cells))
        try:
            decision, latency = ask(escalate)
            first = ask(False)[0] if any(answer.answered_by for answer in decision.answers.values()) else decision
        except _RowFailure as failure:
            failures.append(f"{table.place(row)} is left out: {failure}")
            advance(1)
            continue
        if run.digests.setdefault(decision.model, decision.digest) != decision.digest:
            raise replaced(decision.model)
        run.latencies.append(latency)
        run.model = decision.routing.router if decision.routing else decision.model
        run.precision = decision.precision
        run.truncated += decision.state_truncated
        warned.update((each.code, each.question) for each in decision.warnings)
        for sheet in sheets:
            sheet.record(row, decision, first.answers[sheet.question.id])
        advance(1)
    run.answers = [sheet.answers() for sheet in sheets if sheet.rows]
    if not run.answers:
        raise unusable(f"{model} answered no row of {table.name}; {failures[0]}")
    warnings = left_out(failures) + explained(warned) + [cut_warning(run.truncated)] * (run.truncated > 0)
    reporter.warn(*(f"{run.model}: {text}" for text in warnings))
    return run


def left_out(failures: list[str]) -> list[str]:
    """The first few, and a count of the rest."""
    more = len(failures) - LISTED_FAILURES
    return failures[:LISTED_FAILURES] + [f"{more} more rows are left out"] * (more > 0)


class _RowFailure(Exception):
    """A failure that is one row's alone."""


def _ask(
    decide: Callable[[Content, bool], Result], state: Content | None, escalate: bool, retry: bool = True
) -> tuple[Decision, float]:
    """The decision, and its milliseconds without loading."""
    try:
        state = sendable(state)
    except OllayaError as error:
        raise _RowFailure(error) from None
    start = time.perf_counter_ns()
    result = decide(state, escalate)
    if isinstance(result, Decision):
        return result, (time.perf_counter_ns() - start - result.load_duration) / 1e6
    if retry and result.code in TRANSIENT_FAILURES:
        return _ask(decide, state, escalate, retry=False)
    raise _RowFailure(result) if result.code in ROW_FAILURES else result


class _Sheet:
    """Room for one question's answers, filled from the top."""

    def __init__(self, question: Question, labels: Ints) -> None:
        self.question = question
        self.labels = labels
        room = np.count_nonzero(labels != UNLABELLED)
        self.logits, self.probabilities = (np.empty((room, len(question.labels))) for _ in range(2))
        self.rows: list[int] = []
        self.accepted: list[bool | None] = []
        self.escalated: list[Escalated] = []
        self.reasons: list[Reason | None] = []
        self.truncated: list[bool] = []
        self.routed: list[bool] = []

    def record(self, row: int, decision: Decision, first: Answer) -> None:
        """`first` is the answer without escalation."""
        if self.labels[row] != UNLABELLED:
            answer = decision.answers[self.question.id]
            if answer.answered_by:
                self.escalated.append(Escalated(len(self.rows), answer.answered_by, first.top))
            self.logits[len(self.rows)] = answer.logits
            self.probabilities[len(self.rows)] = answer.probabilities
            self.rows.append(row)
            self.accepted.append(answer.accepted)
            self.reasons.append(answer.reason)
            self.truncated.append(decision.state_truncated)
            self.routed.append(decision.routing is not None)

    def answers(self) -> Collected:
        rows = np.array(self.rows, np.intp)
        predictions = Predictions(self.probabilities[: len(rows)], self.labels[rows])
        accepted = None if set(self.accepted) == {None} else np.array(self.accepted, bool)
        logits, flags = self.logits[: len(rows)], (np.array(self.truncated), np.array(self.routed))
        return Collected(self.question, rows, logits, predictions, accepted, self.escalated, self.reasons, *flags)
