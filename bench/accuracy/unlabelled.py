"""How close does `train --unlabelled` come to its teacher, and what do five labelled rows of each label add?

The figures are accuracy and then balanced accuracy on the test rows. The teacher's answers are kept between runs, and
its CPU time and the student's are the medians for one state at a time, in this process.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np

from bench.accuracy.suite import measure
from bench.accuracy.tasks import Trainer, print_table, read_suite
from ollaya.jobs.inputs import ensure_model
from ollaya.jobs.progress import Reporter
from ollaya.jobs.train.teacher import ask_teacher
from ollaya.tables.reader import open_table

LABELLED, TIMED = 5, 20
HEADER = "Task", "Teacher", "Student", "Five rows alone", "Student with them", "Teacher's ms", "Student's ms"


class Teacher:
    def __init__(self, trainer, task):
        self._trainer, self._questions = trainer, task.questions

    def answers(self, name, states):
        table, every = open_table([{"text": text} for text in states]), np.ones(len(states), bool)
        shares = ask_teacher(self._trainer, name, table, self._questions, every, Reporter())
        chosen = np.column_stack([each.argmax(axis=1) for each in shares])
        return chosen, np.zeros_like(chosen, bool)


def few_rows(task):
    """The first of each label, for each question."""
    columns = task.options(task.train).T
    firsts = {i for column in columns for label in set(column) for i in np.flatnonzero(column == label)[:LABELLED]}
    return [task.train[i] for i in sorted(firsts)]


def milliseconds(trainer, model, task):
    def once(row):
        start = time.process_time()
        trainer.engine.decide(model, row["text"], task.questions)
        return 1000 * (time.process_time() - start)

    return statistics.median(map(once, task.test[:TIMED]))


def measured(trainer, task, teacher):
    """[models, figures], and the two times."""

    def student(rows, **options):
        trainer.train("student", rows, task.questions, **options)
        return measure(trainer, "student", task, task.test)[:2]

    taught, few = {"unlabelled": [{"text": row["text"]} for row in task.train], "teacher": teacher}, few_rows(task)
    figures = [measure(Teacher(trainer, task), teacher, task, task.test)[:2], student(None, **taught)]
    times = [milliseconds(trainer, model, task) for model in ("zeroshot", "student")]
    return np.array([*figures, student(few), student(few, **taught)]), np.array(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="a folder of tasks")
    parser.add_argument("--tasks", nargs="+", default=())
    parser.add_argument("--int8", action="store_true", help="get the teacher's answers at int8, in half the time")
    args, trainer, found = parser.parse_args(), Trainer(), []
    for name in ("zeroshot", "zeroshot:multilingual"):
        ensure_model(trainer, name, Reporter())
    trainer.engine.create("zeroshot:int8", "zeroshot", parameters={"precision": "int8"})

    def line(title, figures, times):
        return [title, *(f"{one:.1%}, {other:.1%}" for one, other in figures), *(f"{each:.2f}" for each in times)]

    def lines():
        for name, task in read_suite(args.suite, args.tasks).items():
            found.append(measured(trainer, task, "zeroshot" + ":int8" * args.int8))
            yield line(name, *found[-1])
        yield line("Mean", *(np.mean(each, axis=0) for each in zip(*found, strict=True)))

    print_table(HEADER, lines())


if __name__ == "__main__":
    main()
