"""From a chunk of states to the cells that follow each row. The same code runs with a server and on Ray."""

from __future__ import annotations

import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ollaya.bulk.asking import PASSING_FAILURES, ROW_FAILURES, collapsed_questions, sendable
from ollaya.bulk.cells import Cell
from ollaya.decisions.errors import OllayaError
from ollaya.decisions.questions import Content, Question

# A chunk is one request, and the most that a kill can cost. Many options make for few rows, since each row is slow.
CHUNK_OPTIONS = 256
MIN_CHUNK_ROWS = 8
CHUNK_BYTES = 2 << 20

States = list[Content | None]
Chunk = tuple[int, States]  # the position of its first row, and the states from there on
Results = list[dict[str, Cell]]  # for each row, its cells by column
DecideBatch = Callable[[list[Content]], Sequence[Mapping[str, Any]]]

_ANSWER_TYPES = {"choice": "string", "score": "int64", "noul": "bool"}


def result_columns(questions: Sequence[Question], present: Container[str] | None = None) -> dict[str, str]:
    """Names and Arrow types. `<id>_accepted` is among them if it is `present` in the results, or that is not known."""
    columns = {}
    for question in questions:
        columns[f"{question.id}_answer"] = _ANSWER_TYPES[question.type]
        columns[f"{question.id}_probability"] = "double"
        if question.type != "choice":
            columns[f"{question.id}_{question.type}"] = "double"
        if present is None or f"{question.id}_accepted" in present:
            columns[f"{question.id}_accepted"] = "bool"
    return columns | {"state_truncated": "bool", "error": "string"}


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


def score(decide: DecideBatch, states: States) -> Results:
    results: dict[int, dict[str, Cell]] = {}
    sent = {}
    for i, state in enumerate(states):
        try:
            sent[i] = sendable(state)
        except OllayaError as error:
            results[i] = _failure(error.body())
    for i, response in zip(sent, decide(list(sent.values())) if sent else (), strict=True):
        if response.get("code") in PASSING_FAILURES:
            (response,) = decide([sent[i]])  # alone, in case the fault was a neighbour's
        if "error" in response and response["code"] not in ROW_FAILURES:
            raise OllayaError(response["code"], response["error"])
        results[i] = _failure(response) if "error" in response else _answers(response)
    return [results[i] for i in range(len(states))]


def _failure(body: Mapping[str, Any]) -> dict[str, Cell]:
    return {"error": f"{body['code']}: {body['error']}"}


def _answers(response: Mapping[str, Any]) -> dict[str, Cell]:
    cells = {"state_truncated": response["state_truncated"]}
    if collapsed := collapsed_questions(response):
        cells["collapsed"] = collapsed  # for the closing warning; it is no column
    for question_id, answer in response["answers"].items():
        parts = {key: answer[key] for key in ("score", "noul", "accepted") if key in answer}
        parts["answer"], parts["probability"] = _verdict(answer)
        cells |= {f"{question_id}_{key}": value for key, value in parts.items()}
    return cells


def _verdict(answer: Mapping[str, Any]) -> tuple[Cell, float]:
    if answer["type"] == "noul":
        return (True, answer["noul"]) if answer["noul"] >= 0.5 else (False, round(1 - answer["noul"], 4))
    probabilities = answer["probabilities"]
    if answer["type"] == "choice":
        return answer["choice"], probabilities[answer["choice"]]
    level = max(probabilities, key=probabilities.get)
    return int(level), probabilities[level]
