"""The rows that were drawn at random, in a table that also has rows which were picked for being hard."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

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
        check_sampled(question.id, sampled[options >= 0])
    return sampled


def check_sampled(key: str, sampled: Flags) -> None:
    if not sampled.any():
        raise unusable(f"no row with a label for {quoted([key])} has a yes in --sampled-column. Label some random rows")
