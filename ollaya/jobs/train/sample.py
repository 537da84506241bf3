"""The rows that were drawn at random, in a table that also has rows which were picked for being hard."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ollaya.jobs.train.runs import TrainingRun
from ollaya.schema.arrays import Flags
from ollaya.schema.validation import parse_questions
from ollaya.tables.cells import quoted, unusable
from ollaya.tables.labels import Labels, read_labels
from ollaya.tables.reader import Table


def read_sample(table: Table, column: str, labels: Labels) -> Flags:
    """[rows of the table]: those with a yes in `column`."""
    if table.find(column) is None:
        raise unusable(f"{table.name} has no column {quoted([column])}. Its columns are {quoted(table.columns)}")
    marks = read_labels(replace(table, label_columns={}), parse_questions({column: {"type": "noul"}}))
    sampled = np.asarray(marks.options[:, 0] == 1)
    for question, options in zip(labels.questions, labels.options.T, strict=True):
        _check(question.id, sampled[options >= 0])
    return sampled


def on_sample(run: TrainingRun, sampled: Flags | None) -> TrainingRun:
    """The same model, with only the sampled rows to judge it by."""
    if sampled is None:
        return run
    masks = [sampled[each.rows] for each in run.examples]
    for each, kept in zip(run.examples, masks, strict=True):
        _check(each.question.id, kept)  # again, since a row may not have been read
    return run.take(masks)


def _check(key: str, sampled: Flags) -> None:
    if not sampled.any():
        raise unusable(f"no row with a label for {quoted([key])} has a yes in --sampled-column. Label some random rows")
