"""A suite of tasks on disk, and an engine that keeps the features of their texts between runs."""

import csv
import json
import sqlite3
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ollaya import Engine
from ollaya.jobs.train import train
from ollaya.schema.precisions import PRECISIONS
from ollaya.schema.results import Decision, Features
from ollaya.schema.validation import parse_questions
from ollaya.tables.labels import read_labels
from ollaya.tables.reader import open_table
from tests.support.paths import CACHE

csv.field_size_limit(1 << 30)


class Task(NamedTuple):
    name: str
    questions: dict
    train: list[dict]
    test: list[dict]

    @classmethod
    def read(cls, folder):
        """A folder of questions.json, train.csv and test.csv, with the states in the column `text`."""
        questions = json.loads((folder / "questions.json").read_bytes())
        return cls(folder.name, questions, rows_of(folder / "train.csv"), rows_of(folder / "test.csv"))

    def options(self, rows):
        """[rows, questions]: the right ones."""
        return read_labels(open_table(rows), parse_questions(self.questions)).options


def read_suite(folder, names=()):
    return {path.name: Task.read(path) for path in sorted(folder.glob("*/")) if not names or path.name in names}


def few_shot(data):
    train, test = (rows_of(data / f"banking77-{part}.csv") for part in ("train10", "test"))
    return Task("banking77-train10", json.loads((data / "banking77.questions.json").read_bytes()), train, test)


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def with_texts(rows, texts):
    return [row | {"text": text} for row, text in zip(rows, texts, strict=True)]


def lines_of(name):
    return (Path(__file__).parent / name).read_text(encoding="utf-8").splitlines()


def print_table(header, rows):
    """In Markdown. A float is a share."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:.1%}" if isinstance(cell, float) else "-" if cell is None else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


class Uncached:
    """`train` on a store of the benchmarks' own. It is that job's engine too."""

    def __init__(self, **settings):
        (CACHE / "accuracy").mkdir(parents=True, exist_ok=True)
        self.engine = Engine(CACHE / "accuracy/store", **settings)
        self._jobs = self.engine._for_jobs()

    def __getattr__(self, name):
        return getattr(self._jobs, name)

    def train(self, name, rows, questions, **options):
        return train(self, rows, name=name, questions=questions, **options).as_json()

    def answers(self, name, states):
        """The chosen options and whether they are accepted, each [states, questions]."""
        questions = self.show(name).questions
        chunks = (states[start : start + 64] for start in range(0, len(states), 64))
        found = [list(each.answers.values()) for chunk in chunks for each in self.decide(name, chunk, questions)]
        return np.array([[a.top for a in each] for each in found]), np.array(
            [[bool(a.accepted) for a in each] for each in found]
        )


class Trainer(Uncached):
    """The same on the CPU, reading no text twice."""

    def __init__(self):
        super().__init__(precision="int16", device="cpu")
        self._lock = threading.Lock()
        self._kept = sqlite3.connect(CACHE / "accuracy/features.db", timeout=600, check_same_thread=False)
        self._kept.execute("CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, vector, weights, cut)")

    def features(self, base, states, *, overflow=None):
        keys = [f"{base} {overflow} {state}" for state in states]
        with self._lock, self._kept as kept:
            query = "SELECT vector, weights, cut FROM features WHERE key = ?"
            found = {key: kept.execute(query, [key]).fetchone() for key in keys}
            new = {key: state for key, state in zip(keys, states, strict=True) if not found[key]}
            decisions = self._jobs.features(base, [*new.values()], overflow=overflow) if new else ()
            for key, each in zip(new, decisions, strict=True):
                found[key] = each.features.vector.tobytes(), each.features.weights, each.state_truncated
                kept.execute("INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?)", [key, *found[key]])
        where = {"device": "cpu", "precision": PRECISIONS["int8" if base.endswith("-int8") else "int16"]}
        return [
            Decision(
                base,
                "",
                {},
                state_truncated=bool(cut),
                **where,
                features=Features(np.frombuffer(vector, "<f4"), weights),
            )
            for vector, weights, cut in map(found.get, keys)
        ]
