"""What `train` learns from: a table's labels, and a teacher's answers where it has none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ollaya.jobs import inputs
from ollaya.jobs.names import canonical
from ollaya.jobs.options import listed
from ollaya.jobs.progress import Reporter
from ollaya.jobs.protocol import EngineClient, RawQuestions
from ollaya.jobs.states import check_no_leak
from ollaya.jobs.train.options import TrainOptions
from ollaya.jobs.train.sample import read_sample
from ollaya.jobs.train.teacher import ask_teacher
from ollaya.schema.arrays import Flags, Singles
from ollaya.schema.errors import refused
from ollaya.schema.validation import parse_questions
from ollaya.schema.wording import has_no_wording
from ollaya.tables.cells import quoted, unusable
from ollaya.tables.joining import join
from ollaya.tables.labels import UNLABELLED, Labels
from ollaya.tables.questions import choose_questions
from ollaya.tables.reader import Table
from ollaya.tables.review import check_review_format

_NEED_LABELS = (
    *("max_error", "min_accuracy", "min_accepted", "min_recall", "escalate"),
    *("label_column", "sampled_column", "report", "review"),
)


@dataclass(frozen=True, slots=True)
class Rows:
    table: Table
    questions: RawQuestions
    labels: Labels  # with the teacher's top answers where the table has no label
    sampled: Flags | None  # [rows]: those that may measure the model
    taught: Mapping[str, Singles] = field(default_factory=dict)  # by question, [rows, options]: those, or zeros


def check_has_rows(data: inputs.Data, keywords: Mapping[str, object]) -> None:
    """`keywords` are the options as they were given, since --max-error has a default."""
    if data is None and keywords.get("unlabelled") is None:
        raise refused("give labelled rows with --data, or rows for a teacher to answer with --unlabelled")
    for key in _NEED_LABELS if data is None else ():
        if keywords.get(key) and keywords[key] != "none":
            raise refused(f"--{key.replace('_', '-')} needs labelled rows. Give some with --data, or leave it out")


def read_labelled(
    engine: EngineClient, data: inputs.Data, base: str, options: TrainOptions, reporter: Reporter
) -> Rows:
    table = _with_outputs_checked(
        engine, inputs.open_data(data, options, reporter, group_column=options.group_column), options
    )
    given, model = inputs.given_questions(engine, options), options.teacher or base
    own = None if given or table.label_columns else inputs.ensure_model(engine, model, reporter).questions
    questions = choose_questions(table, given, own)
    labels = inputs.read_labels(table, questions, reporter)
    check_no_leak(table, labels, listed(options.known_column))
    sampled = read_sample(table, options.sampled_column, labels) if options.sampled_column else None
    return Rows(table, questions, labels, sampled)


def add_unlabelled(
    engine: EngineClient, labelled: Rows | None, teacher: str, options: TrainOptions, reporter: Reporter
) -> Rows:
    """With all of the questions, and the rows that the teacher is to answer. It is not asked yet."""
    if canonical(teacher) == canonical(options.name):
        raise refused(f"{canonical(options.name)} would replace its own teacher. Give the new model another --name")
    described = inputs.ensure_models(engine, teacher, reporter)
    own = inputs.own_questions(described) or {}
    if labelled:
        table, questions = labelled.table, labelled.questions
        if options.unlabelled is not None:
            more = _read_unlabelled(options, reporter, list(table.state_columns))
            table = replace(join([table, more]), paths=table.paths + more.paths, group_column=table.group_column)
    else:
        table = _read_unlabelled(options, reporter, inputs.own_columns(described), options.group_column)
        questions = inputs.given_questions(engine, options) or own
    if not questions:
        raise refused(f"{teacher} has no questions built in. Give some with --questions or --preset")
    parsed = parse_questions(questions)
    if bare := [each.id for each in parsed if each.type == "noul" and has_no_wording(each) and each.id not in own]:
        raise refused(
            f"{teacher} reads a question's wording, and the yes/no question {quoted(bare)} has none. "
            "Give it a statement with --questions"
        )
    found, sampled = np.full((table.size, len(parsed)), UNLABELLED), None
    if labelled:
        places = [list(questions).index(question.id) for question in labelled.labels.questions]
        found[: labelled.table.size, places] = labelled.labels.options
        if labelled.sampled is not None:
            sampled = np.pad(labelled.sampled, (0, table.size - labelled.table.size), constant_values=True)
    return Rows(_with_outputs_checked(engine, table, options), questions, Labels(list(parsed), found, []), sampled)


def with_answers(engine: EngineClient, rows: Rows, teacher: str, reporter: Reporter) -> Rows:
    options, taught = rows.labels.options.copy(), {}
    answers = ask_teacher(engine, teacher, rows.table, rows.questions, (options == UNLABELLED).any(axis=1), reporter)
    for key, column, shares in zip(rows.questions, options.T, answers, strict=True):
        shares[column != UNLABELLED] = 0
        answered, taught[key] = shares.any(axis=1), shares
        column[answered] = shares[answered].argmax(axis=1)
    return replace(rows, labels=replace(rows.labels, options=options), taught=taught)


def _read_unlabelled(
    options: TrainOptions, reporter: Reporter, columns: Sequence[str], group_column: str | None = None
) -> Table:
    options = replace(options, label_column=())
    table = inputs.open_data(options.unlabelled, options, reporter, columns, group_column=group_column)
    if all(table.state(cells) is None for _, cells in table.rows()):
        raise unusable(
            f"no row of {table.name} has a state in {quoted(list(table.state_columns))}. "
            "Add rows for the teacher to answer, or name their column with --state-column"
        )
    return table


def _with_outputs_checked(engine: EngineClient, table: Table, options: TrainOptions) -> Table:
    """Refuse now what could not be written at the end."""
    for path in filter(None, (options.report, options.review)):
        inputs.check_output(path, table)
    if options.review:
        check_review_format(Path(options.review))
    engine.check_may_create()
    return table
