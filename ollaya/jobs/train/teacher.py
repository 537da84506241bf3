"""A teacher's answers to a table's rows. They are kept in the store's folder, so none is asked for twice."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from hashlib import blake2b

import numpy as np

from ollaya.jobs.asking import explained, patiently, sendable, with_retries
from ollaya.jobs.batch.scoring import chunks
from ollaya.jobs.collecting import left_out
from ollaya.jobs.progress import Reporter
from ollaya.jobs.protocol import EngineClient, RawQuestions
from ollaya.schema.arrays import Flags, Singles
from ollaya.schema.errors import OllayaError
from ollaya.schema.questions import Content
from ollaya.schema.results import Decision
from ollaya.schema.validation import parse_questions
from ollaya.store.files import storage_errors
from ollaya.store.local import Store
from ollaya.tables.cells import unusable
from ollaya.tables.reader import Table

FILE = "teacher-answers.db"
MOST_FAILED = 0.05  # of the rows. With more, the model would not know a whole kind of state


def ask_teacher(
    engine: EngineClient, teacher: str, table: Table, questions: RawQuestions, wanted: Flags, reporter: Reporter
) -> list[Singles]:
    """For each question, [rows, options]: the probabilities, or zeros for a row that is not wanted or has no answer."""
    parsed = parse_questions(questions)
    ends = np.cumsum([len(question.labels) for question in parsed])
    found, failures = np.zeros((table.size, ends[-1]), np.float32), []

    def states(rows: Flags) -> Iterator[Content | None]:
        return (table.state(cells) if chosen else None for (_, cells), chosen in zip(table.rows(), rows, strict=True))

    with engine.snapshot(teacher) as snapshot, _database(engine) as database:
        answers, missing = _Answers(engine, teacher, snapshot.id, questions, database), np.zeros_like(wanted)
        reporter.step("reading")
        for row, state in enumerate(states(wanted)):
            if state is not None and (known := answers.recall(state)) is not None:
                found[row] = known
            else:
                missing[row] = state is not None
        done = int(found.any(axis=1).sum())
        advance = reporter.rows(teacher, total := done + int(missing.sum()), done)
        for first, chunk in chunks(states(missing), parsed):
            rows = {row: state for row, state in enumerate(chunk, first) if state is not None}
            for row, result in zip(rows, answers.ask(list(rows.values()), reporter.poll), strict=True):
                if isinstance(result, OllayaError):
                    failures.append(f"{table.place(row)} is left out: {result}")
                else:
                    found[row] = result
            advance(len(rows))
    if len(failures) > MOST_FAILED * total:
        raise unusable(f"{teacher} did not answer {len(failures):,} of {total:,} rows; {failures[0]}")
    reporter.warn(*(f"{teacher}: {text}" for text in left_out(failures) + explained(answers.warnings)))
    return np.hsplit(found, ends[:-1])


class _Answers:
    """The database holds no text: a key is a hash of the teacher's version, the questions and the state."""

    def __init__(
        self, engine: EngineClient, teacher: str, snapshot: str, questions: RawQuestions, database: sqlite3.Connection
    ) -> None:
        self._decide = partial(engine.decide, teacher, questions=questions, snapshot=snapshot)
        self._ids, self._database = list(questions), database
        self._asked = blake2b(json.dumps([snapshot, questions]).encode()).digest()
        self.warnings: set[tuple[str, str]] = set()

    def recall(self, state: Content) -> Singles | None:
        found = self._database.execute("SELECT shares FROM answers WHERE key = ?", [self._key(state)]).fetchone()
        return np.frombuffer(found[0], "<f4") if found else None

    def ask(self, states: Sequence[Content], poll: Callable[[], object]) -> list[Singles | OllayaError]:
        results: dict[bytes, Singles | OllayaError] = {}
        new = {}
        for key, state in zip(keys := list(map(self._key, states)), states, strict=True):
            try:
                if (known := self.recall(state)) is None:
                    new[key] = sendable(state)
                else:
                    results[key] = known
            except OllayaError as error:
                results[key] = error
        decisions = with_retries(lambda each: patiently(partial(self._decide, each), poll), list(new.values()))
        for key, decision in zip(new, decisions, strict=True):
            results[key] = decision if isinstance(decision, OllayaError) else self._shares(decision)
        with self._database as database:
            rows = ((key, each.tobytes()) for key in new if not isinstance(each := results[key], OllayaError))
            database.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?)", rows)
        return [results[key] for key in keys]

    def _shares(self, decision: Decision) -> Singles:
        self.warnings.update((each.code, each.question) for each in decision.warnings)
        return np.concatenate([decision.answers[key].probabilities for key in self._ids], dtype="<f4")

    def _key(self, state: Content) -> bytes:
        return blake2b(json.dumps(state).encode(), digest_size=16, key=self._asked).digest()


@contextmanager
def _database(engine: EngineClient) -> Iterator[sqlite3.Connection]:
    store = Store(engine.settings().models)
    with storage_errors("keep the teacher's answers"):
        store.create()
        (store.root / FILE).touch(0o600)
    try:
        with closing(sqlite3.connect(store.root / FILE, timeout=60)) as kept:
            kept.execute("CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, shares BLOB) WITHOUT ROWID")
            yield kept
    except sqlite3.DatabaseError as error:
        advice = "free some space" if isinstance(error, sqlite3.OperationalError) else f"delete {FILE} from the store"
        raise OllayaError(
            "STORAGE_ERROR", f"could not keep the teacher's answers: {error}; {advice} and try again"
        ) from None
