"""What people use in place of `train`, on a suite of tasks: TF-IDF, fastText, SetFit and transformers' Trainer.

Each result is kept as it finishes, so a run can be stopped and taken up again. SetFit takes hours for the suite on a
CPU, so it and the Trainer run only when named. The table shows all that is kept.
"""

import argparse
import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from bench.accuracy.suite import FIGURES, measure
from bench.accuracy.tasks import few_shot, print_table, read_suite
from bench.speed.machine import has_bfloat16
from tests.support.paths import CACHE, ROOT

METHODS = {"tfidf": "TF-IDF and logistic regression", "fasttext": "fastText", "setfit": "SetFit", "trainer": "Trainer"}
FOLDER = CACHE / "accuracy/peers"
# The figure that a task is judged by, where accuracy would reward saying no, and scikit-learn's name for it.
MEASURES = {"flags": ("Balanced", "balanced_accuracy"), "tags": ("F1 of yes", "f1")}
ACCURACY = "Accuracy", "accuracy"
# The weights of `embed` and `embed:multilingual`.
BODY = "sentence-transformers/all-MiniLM-L6-v2"
BODIES = {"languages": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"}


def title_of(task):
    return MEASURES.get(task.name, ACCURACY)[0]


def kept(task, method):
    return FOLDER / f"{task.name}.{method}.json"


def run(task, method):
    request = {
        "texts": [row["text"] for row in task.train],
        "labels": task.options(task.train).tolist(),
        "states": [row["text"] for row in task.test],
        "scoring": MEASURES.get(task.name, ACCURACY)[1],
        "body": BODIES.get(task.name, BODY),
        "bfloat16": has_bfloat16(),
    }
    command = [ROOT / ".venv-peers/bin/python", "-m", "bench.accuracy.training_peers", method]
    reply = subprocess.check_output(command, input=json.dumps(request).encode(), cwd=ROOT)
    FOLDER.mkdir(parents=True, exist_ok=True)
    kept(task, method).write_bytes(reply)


def figure(task, method):
    if not kept(task, method).exists():
        return "not measured"
    chosen = np.array(json.loads(kept(task, method).read_bytes())["chosen"])
    peer = SimpleNamespace(answers=lambda *_: (chosen, np.ones_like(chosen, bool)))
    return measure(peer, task.name, task, task.test)[FIGURES.index(title_of(task))]


def cpu_seconds(task, method):
    return round(json.loads(kept(task, method).read_bytes())["cpu_seconds"]) if kept(task, method).exists() else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="a folder of tasks")
    parser.add_argument("--data", type=Path, help="a folder with BANKING77, to add the task of ten rows a label")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=["tfidf", "fasttext"], help="those to run")
    parser.add_argument("--tasks", nargs="+", default=())
    args = parser.parse_args()
    tasks = [*read_suite(args.suite).values(), *([few_shot(args.data)] if args.data else [])]
    tasks = [task for task in tasks if not args.tasks or task.name in args.tasks]
    for method in args.methods:
        for task in sorted(tasks, key=lambda task: len(task.train)):
            if not kept(task, method).exists():
                run(task, method)
    rows = ([task.name, title_of(task), *(figure(task, method) for method in METHODS)] for task in tasks)
    print_table(("Task", "Measure", *METHODS.values()), rows)


if __name__ == "__main__":
    main()
