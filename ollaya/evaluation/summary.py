"""What is kept of a model's run: its figures, and the little that the report draws."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ollaya.decisions.questions import Question
from ollaya.evaluation import metrics
from ollaya.evaluation.collecting import Answers, Run

MISTAKES = 8
HEADINGS = {
    "accuracy": "Accuracy",
    "accuracy_interval": "95% interval",
    "majority": "Majority",
    "macro_f1": "Macro F1",
    "ece": "ECE",
    "brier": "Brier",
    "nll": "NLL",
    "mae": "MAE",
    "coverage": "Coverage",
    "accepted_error": "Accepted error",
}
SHARES = ("accuracy", "majority", "coverage", "accepted_error")


@dataclass(frozen=True, slots=True)
class Mistake:
    row: int  # position in the table
    label: int
    chosen: int
    probability: float


@dataclass(frozen=True, slots=True)
class Finding:
    """One model on one question."""

    question: Question
    figures: dict[str, Any]
    reliability: list[tuple[int, float, float]]
    error_by_coverage: list[tuple[float, float]]
    confusion: list[list[int]]
    mistakes: list[Mistake]


@dataclass(frozen=True, slots=True)
class Summary:
    model: str
    latency_ms: dict[str, float]
    truncated: int
    findings: dict[str, Finding]

    def as_json(self) -> dict[str, Any]:
        questions = {question_id: finding.figures for question_id, finding in self.findings.items()}
        return {"model": self.model, "latency_ms": self.latency_ms, "truncated": self.truncated, "questions": questions}


def summarise(run: Run) -> Summary:
    latency = {f"p{percent}": round(float(np.percentile(run.latencies, percent)), 3) for percent in (50, 95)}
    findings = {answers.question.id: _finding(answers) for answers in run.answers}
    return Summary(run.model, latency, run.truncated, findings)


def _finding(answers: Answers) -> Finding:
    predictions = answers.predictions
    top, chosen, wrong = predictions.top, predictions.chosen, np.flatnonzero(predictions.wrong)
    surest = wrong[np.argsort(-top[wrong], kind="stable")[:MISTAKES]]
    return Finding(
        answers.question,
        metrics.measure(predictions, answers.question.type == "score", answers.accepted),
        metrics.reliability(predictions),
        metrics.error_by_coverage(predictions),
        metrics.confusion(predictions).tolist(),
        [Mistake(int(answers.rows[i]), int(predictions.labels[i]), int(chosen[i]), float(top[i])) for i in surest],
    )


def by_question(summaries: Sequence[Summary]) -> dict[str, list[tuple[Summary, Finding]]]:
    grouped: dict[str, list[tuple[Summary, Finding]]] = {}
    for summary in summaries:
        for question_id, finding in summary.findings.items():
            grouped.setdefault(question_id, []).append((summary, finding))
    return grouped


def figure_table(rows: Sequence[dict[str, Any]]) -> list[list[str]]:
    """The headings, then each row's figures as people read them. Columns that no row has are left out."""
    keys = [key for key in HEADINGS if any(key in figures for figures in rows)]
    body = [[f"{figures['n']:,}", *(_figure_text(key, figures.get(key)) for key in keys)] for figures in rows]
    return [["Rows", *(HEADINGS[key] for key in keys)], *body]


def _figure_text(key: str, value: Any) -> str:
    if value is None:
        return "-"
    if key == "accuracy_interval":
        return f"{value[0] * 100:.1f}-{value[1]:.1%}"
    return f"{value:.1%}" if key in SHARES else f"{value:.3f}"
