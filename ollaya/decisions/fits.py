"""Corrections fitted to one question on a user's own data: the `fits` layer."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ollaya.decisions import jsontext
from ollaya.decisions.calibration import LIMIT
from ollaya.decisions.errors import Path
from ollaya.decisions.issues import Issues, first
from ollaya.decisions.questions import Question
from ollaya.decisions.validation import MAX_QUESTIONS, check_question


@dataclass(frozen=True, slots=True)
class Fit:
    question: Question
    temperature: float
    bias: list[float] | None
    threshold: float | None  # None makes no promise about errors; infinity accepts nothing


class Fits:
    def __init__(self, fits: Iterable[Fit] = ()) -> None:
        self._by_content: dict[bytes, list[Fit]] = {}
        for fit in fits:
            self._by_content.setdefault(_content(fit.question), []).append(fit)

    def find(self, question: Question) -> Fit | None:
        """The fit made for this very question. Ids only decide between fits of the same content."""
        same = self._by_content.get(_content(question)) if self._by_content else None
        return next((fit for fit in same if fit.question.id == question.id), same[0]) if same else None


def _content(question: Question) -> bytes:
    # As text, since a model tells apart what == does not: the order of keys, and 1, 1.0 and true.
    return jsontext.dumps([question.type, question.instructions, question.labels, question.descriptions])


def check_fits(issues: Issues, raw: Any) -> list[Fit]:
    """The result means something only if `issues` stays empty."""
    if not issues.given(list, raw, ("fits",)):
        return []
    issues.count(raw, 0, MAX_QUESTIONS, ("fits",))
    return [fit for index, item in enumerate(first(raw)) if (fit := _check_fit(issues, item, ("fits", index)))]


def _check_fit(issues: Issues, raw: Any, path: Path) -> Fit | None:
    if not issues.is_a(dict, raw, path):
        return None
    issues.required(str, raw.get("id"), (*path, "id"))
    question = None
    if issues.present(raw.get("question"), (*path, "question")):
        question = check_question(issues, raw.get("id"), raw["question"], (*path, "question"))
    temperature, bias, threshold = raw.get("temperature"), raw.get("bias"), raw.get("threshold")
    if temperature is not None:
        _check_between(issues, temperature, 1 / LIMIT, LIMIT, (*path, "temperature"))
    if issues.given(list, bias, (*path, "bias")):
        if question:
            issues.count(bias, len(question.labels), len(question.labels), (*path, "bias"))
        for index, value in enumerate(first(bias)):
            _check_between(issues, value, -LIMIT, LIMIT, (*path, "bias", index))
    if threshold is not None:
        _check_between(issues, threshold, 0, 1, (*path, "threshold"))
    elif "threshold" in raw:
        threshold = math.inf
    return Fit(question, temperature or 1.0, bias, threshold) if question else None


def _check_between(issues: Issues, value: Any, low: float, high: float, path: Path) -> None:
    if issues.number(value, path) and not low <= value <= high:
        issues.add(path, f"expected a number from {low:g} to {high:g}", "calibration")
