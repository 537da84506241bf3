"""What early exit costs: on each task's test rows, the answers of the first stage against those of the second.

python -m bench early SUITE [--data FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np

from bench.accuracy.tasks import Task, Trainer, print_table, read_suite, rows_of
from bench.sets import read_questions
from ollaya.models.protocol import Request
from ollaya.models.trained import first_stage
from ollaya.store.local import Store
from tests.support.paths import CACHE

NAME = "early"


def measure(trainer, task):
    """The base, the share of the answers that exit, the share of those that are wrong, and the points lost."""
    base = trainer.train(NAME, task.train, task.questions)["base"]
    model = Store(CACHE / "accuracy/store").resolve(NAME)
    scorer, questions = model.read_scorer(), model.layers.questions
    firsts = (first_stage(Request(NAME, row["text"], questions, scorer=scorer)) for row in task.test)
    wrong = []
    for first, options in zip(firsts, task.options(task.test), strict=True):
        if not first.early:
            continue
        (decision,) = trainer.features(base, first.fields)
        scored = scorer.score(decision.features.vector, first.lexical)
        for question, right in zip(questions, options, strict=True):
            if question.id in first.early:
                wrong.append([z.argmax() != right for z in (first.early[question.id], scorer.logits(scored, question))])
    (early, late), answers = np.reshape(wrong, (-1, 2)).sum(axis=0), len(task.test) * len(questions)
    return base, len(wrong) / answers, float(early / len(wrong)) if wrong else None, 100 * (early - late) / answers


def rows(trainer, suite, data):
    losses = []
    for task in suite:
        *figures, lost = measure(trainer, task)
        losses.append(lost)
        yield task.name, *figures, f"{lost:.2f}"
    yield "Mean", None, None, None, f"{np.mean(losses):.2f}"
    if data:
        parts = (rows_of(data / f"banking77-{part}.csv") for part in ("train", "test"))
        *figures, lost = measure(trainer, Task("", read_questions(data, "banking77"), *parts))
        yield "banking77, all rows", *figures, f"{lost:.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path, help="a folder of tasks")
    parser.add_argument("--data", type=Path, help="a folder with banking77-train.csv and banking77-test.csv")
    parser.add_argument("--tasks", nargs="+", default=())
    args = parser.parse_args()
    header = "Task", "Base", "Exit early", "Wrong among those", "Points of accuracy lost"
    print_table(header, rows(Trainer(), read_suite(args.suite, args.tasks).values(), args.data))
