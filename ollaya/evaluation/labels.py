"""The right answers in a table, checked before any model runs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ollaya.bulk.cells import Cell, cell_text, fold, is_blank, quoted, unusable
from ollaya.bulk.tables import Table
from ollaya.decisions.questions import Question, as_text
from ollaya.evaluation.metrics import Flags, Ints

UNLABELLED = -1
NOUL_WORDS = {"true": 1, "false": 0, "yes": 1, "no": 0, "1": 1, "0": 0}


@dataclass(frozen=True, slots=True)
class Labels:
    questions: list[Question]  # those with at least one label
    options: Ints  # [rows of the table, questions]: the right option, or UNLABELLED
    notes: list[str]

    @property
    def labelled(self) -> Flags:
        return np.asarray((self.options != UNLABELLED).any(axis=1))


def read_labels(table: Table, questions: Sequence[Question]) -> Labels:
    columns = [(question, table.find(question.id)) for question in questions]
    present = [(question, i) for question, i in columns if i is not None and i not in table.state_columns.values()]
    if not present:
        raise unusable(
            f"{table.path} has no column of labels. Expected one named after a question: "
            f"{quoted(question.id for question in questions)}. Found: {quoted(table.columns)}"
        )
    options = np.full((table.size, len(present)), UNLABELLED, np.intp)
    spellings = [_Spellings(question) for question, _ in present]
    for row, (number, cells) in enumerate(table.rows()):
        for j, (_, i) in enumerate(present):
            if is_blank(cells[i]):
                continue
            if (option := spellings[j].find(cells[i])) is None:
                raise unusable(
                    f"{table.path}, row {number}, column {quoted([table.columns[i]])}: {quoted([cell_text(cells[i])])} "
                    f"is not a label. Use one of {quoted(spellings[j].exact)}, or leave the cell empty"
                )
            options[row, j] = option

    used = (options != UNLABELLED).any(axis=0)
    if not used.any():
        raise unusable(f"{table.path} has no labelled row. Fill in {quoted(table.columns[i] for _, i in present)}")
    measured = [question for (question, _), keep in zip(present, used, strict=True) if keep]
    with_column = {question.id for question, _ in present}
    notes = [
        f"{quoted([question.id])} is not measured: "
        + ("its column is empty" if question.id in with_column else f"{table.path} has no column of labels for it")
        for question in questions
        if question not in measured
    ]
    notes += [
        f"the levels of {quoted([question.id])} are numbers, so its labels are read as their text and not as an index"
        for question in measured
        if _has_numbered_levels(question)
    ]
    return Labels(measured, options[:, used], notes)


def _has_numbered_levels(question: Question) -> bool:
    """With the levels "1" to "5", the cell 1 could mean the first or the second."""
    texts = (as_text(level).strip() for level in question.descriptions)
    return question.type == "score" and any(t in question.labels and t != str(i) for i, t in enumerate(texts))


class _Spellings:
    """The ways in which a cell may name a question's options."""

    def __init__(self, question: Question) -> None:
        pairs = list(NOUL_WORDS.items())
        if question.type != "noul":
            pairs = [] if _has_numbered_levels(question) else [(label, i) for i, label in enumerate(question.labels)]
        if question.type == "score":
            pairs += [(as_text(level), i) for i, level in enumerate(question.descriptions)]
        self.exact = _unambiguous(pairs)
        self.folded = _unambiguous([(fold(text), option) for text, option in pairs])

    def find(self, cell: Cell) -> int | None:
        text = cell_text(cell).strip()
        whole = re.sub(r"^(-?[0-9]+)[.,]0$", r"\1", text)  # pandas saves 1 as 1.0 in a column with gaps
        return self.exact.get(text, self.folded.get(fold(text), self.exact.get(whole)))


def _unambiguous(pairs: list[tuple[str, int]]) -> dict[str, int]:
    last, first = dict(pairs), dict(reversed(pairs))
    return {text: option for text, option in last.items() if first[text] == option}
