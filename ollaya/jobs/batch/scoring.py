"""From a chunk of states to the cells that follow each row. The same code runs with a server and on Ray."""

from __future__ import annotations

import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ollaya._native.probabilities import expectation
from ollaya.jobs.asking import ROW_FAILURES, patiently, sendable, with_retries
from ollaya.jobs.protocol import EngineClient, RawQuestions, Result
from ollaya.schema.answers import DIGITS
from ollaya.schema.errors import OllayaError
from ollaya.schema.questions import Content, Question
from ollaya.schema.results import Answer, Decision
from ollaya.tables.cells import Cell

# A chunk is one request, and the most that a kill can cost. Many options make for few rows, since each row is slow.
CHUNK_OPTIONS = 256
MIN_CHUNK_ROWS = 8
CHUNK_BYTES = 1 << 19  # a JSON value takes at least three, so a chunk also stays under a request's limit on values

States = list[Content | None]
Chunk = tuple[int, States]  # the position of its first row, and the states from there on
Results = list[dict[str, Cell]]  # for each row, its cells by column

_ANSWER_TYPES = {"choice": "string", "score": "int64", "noul": "bool"}
_OCCASIONAL_TYPES = {"accepted": "bool", "reason": "string", "answered_by": "string"}


class Request(NamedTuple):
    """What is asked about every chunk."""

    model: str
    questions: RawQuestions
    overflow: str | None
    snapshot: str

    def send(self, engine: EngineClient, poll: Callable[[], object], states: list[Content]) -> list[Result]:
        """Unlike labelled rows, these are what the model meets in use, so `drift` counts them."""
        decide = partial(engine.decide, self.model, states, self.questions, overflow=self.overflow)
        return patiently(lambda: decide(snapshot=self.snapshot, drift=True), poll)


def result_columns(questions: Sequence[Question], present: Container[str]) -> dict[str, str]:
    """Names and Arrow types. Some are among them only if they are `present`."""
    columns = {}
    for question in questions:
        columns[f"{question.id}_answer"] = _ANSWER_TYPES[question.type]
        columns[f"{question.id}_probability"] = "double"
        if question.type != "choice":
            columns[f"{question.id}_{question.type}"] = "double"
        occasional = {f"{question.id}_{key}": kind for key, kind in _OCCASIONAL_TYPES.items()}
        columns |= {name: kind for name, kind in occasional.items() if name in present}
    return columns | {"state_truncated": "bool", "error": "string"}


def cell(result: Mapping[str, Cell], column: str) -> Cell:
    """Where some rows were escalated, the others were answered by the first model."""
    return result.get(column, result.get("model") if column.endswith("_answered_by") else None)


def chunks(states: Iterable[Content | None], questions: Sequence[Question]) -> Iterator[Chunk]:
    rows = max(CHUNK_OPTIONS // sum(len(question.labels) for question in questions), MIN_CHUNK_ROWS)
    first, size = 0, 0
    chunk: States = []
    for state in states:
        chunk.append(state)
        size += len(json.dumps(state))
        if len(chunk) == rows or size >= CHUNK_BYTES:
            yield first, chunk
            first, size, chunk = first + len(chunk), 0, []
    if chunk:
        yield first, chunk


def score(decide: Callable[[list[Content]], Sequence[Result]], states: States) -> Results:
    results: dict[int, dict[str, Cell]] = {}
    sent = {}
    for i, state in enumerate(states):
        try:
            sent[i] = sendable(state)
        except OllayaError as error:
            results[i] = _failure(error)
    for i, result in zip(sent, with_retries(decide, list(sent.values())), strict=True):
        if isinstance(result, OllayaError) and result.code not in ROW_FAILURES:
            raise result
        results[i] = _failure(result) if isinstance(result, OllayaError) else _answers(result)
    return [results[i] for i in range(len(states))]


def _failure(error: OllayaError) -> dict[str, Cell]:
    return {"error": f"{error.code}: {error}"}


def _answers(decision: Decision) -> dict[str, Cell]:
    cells: dict[str, Cell] = {"state_truncated": decision.state_truncated}
    cells["by"] = [decision.digest, f"{decision.precision} on {decision.device}"]  # for `Job.add`
    cells["model"] = decision.model  # for `cell`
    if decision.warnings:  # for the closing lines; it is no column
        cells["warnings"] = [(each.code, each.question) for each in decision.warnings]
    for question_id, answer in decision.answers.items():
        cells |= {f"{question_id}_{key}": value for key, value in _answer(answer).items()}
    return cells


def _answer(answer: Answer) -> dict[str, Cell]:
    cells: dict[str, Cell] = {"answer": answer.label, "probability": round(answer.probability, DIGITS)}
    if answer.question.type == "noul":
        cells |= {"answer": bool(answer.top), "noul": round(answer.probabilities[1], DIGITS)}
    if answer.question.type == "score":
        cells |= {"answer": answer.top, "score": round(expectation(answer.probabilities), DIGITS)}
    if answer.accepted is not None:
        cells |= {"accepted": answer.accepted, "reason": answer.reason}
    return cells | ({"answered_by": answer.answered_by} if answer.answered_by else {})
