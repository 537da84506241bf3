"""A bulk job: refuse what cannot work, score the chunks that are not done, and publish the output in one rename."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ollaya import __version__
from ollaya.bulk import scoring, writers
from ollaya.bulk.cells import column_key, quoted, unusable
from ollaya.bulk.journal import Journal, open_journal
from ollaya.bulk.tables import Table
from ollaya.decisions.questions import Question
from ollaya.decisions.validation import parse_questions


def check_destination(path: Path, source: Path) -> None:
    """Refuse a file that could not be written at the end, or that is the very input."""
    if path.exists() and not path.is_file():
        raise unusable(f"cannot write {path}: it is a folder or a device. Give a file's name")
    if path.exists() and source.exists() and path.samefile(source):
        raise unusable(f"{path} is the input, which is never overwritten. Give the output another name")
    if path.exists() and not os.access(path, os.W_OK):
        raise unusable(f"cannot write {path}: it is read-only")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise unusable(f"cannot write {path}: {error.strerror}") from None


def _check_columns(table: Table, questions: Sequence[Question]) -> None:
    added = {column_key(name) for name in scoring.result_columns(questions)}
    if clashes := [name for name in table.columns if column_key(name) in added]:
        raise unusable(f"{table.path} has the column {quoted(clashes)}, which the output adds. Rename it in the input")


@dataclass(frozen=True, slots=True)
class Plan:
    table: Table
    output: Path
    model: str
    digests: dict[str, str]  # of the model and, for a router, its targets
    questions: dict[str, Any]  # as a request holds them


@dataclass(slots=True)
class Tally:
    failed: int = 0
    truncated: int = 0
    collapsed: set[str] = field(default_factory=set)  # questions whose options the model could not tell apart


class Job:
    def __init__(self, plan: Plan, questions: Sequence[Question], folder: Path, journal: Journal) -> None:
        self.plan = plan
        self.folder = folder
        self.journal = journal
        self._questions = questions
        self._input = _file_digest(plan.table.path)
        parts = {
            "the input": self._input,
            "the state columns": plan.table.state_columns,
            "the model": list(plan.digests.values()),
            "the questions": plan.questions,
            "Ollaya's version": __version__,
        }
        self.changed = journal.begin({part: json.dumps(value) for part, value in parts.items()})

    def pending(self) -> Iterator[scoring.Chunk]:
        table = self.plan.table
        states = (table.state(cells) for _, cells in table.rows())
        return (chunk for chunk in scoring.chunks(states, self._questions) if not self.journal.has(chunk[0]))

    def publish(self, raw_cells: bool) -> Tally:
        present: set[str] = set()
        tally = Tally()
        for result in self.journal.results():
            present.update(result)
            tally.failed += "error" in result
            tally.truncated += result.get("state_truncated", False)
            tally.collapsed.update(result.get("collapsed", ()))
        columns = scoring.result_columns(self._questions, present)
        cells = ([result.get(column) for column in columns] for result in self.journal.results())
        draft = self.folder / f"draft{self.plan.output.suffix}"
        try:
            writers.write_table(draft, self.plan.table, columns, cells, raw_cells)
        finally:  # a changed input is the likeliest cause of a failure there too
            if _file_digest(self.plan.table.path) != self._input:
                raise unusable(f"{self.plan.table.path} changed during the run. Run the command again")
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if self.plan.output.exists():
            shutil.copymode(self.plan.output, draft)
        draft.replace(self.plan.output.resolve())
        return tally


@contextmanager
def open_job(plan: Plan) -> Iterator[Job]:
    """The job's folder lies beside the output, and outlasts the block only if that fails with some rows done."""
    questions = parse_questions(plan.questions)
    _check_columns(plan.table, questions)
    output = plan.output.resolve()
    folder = output.with_name(f"{output.name}.ollaya-partial")
    folder.mkdir(mode=0o700, exist_ok=True)
    worth_keeping = True  # until the journal is open, it may be another run's
    try:
        with open_journal(folder) as journal:
            try:
                yield Job(plan, questions, folder, journal)
            finally:
                worth_keeping = journal.rows() > 0
        worth_keeping = False
    finally:
        if not worth_keeping:
            shutil.rmtree(folder)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
