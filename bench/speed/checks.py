"""What do the checks behind `accepted` add to a decision? A trained model, against its twin without them.

The twin has no threshold and no check for unfamiliar states. Both run in this process on one thread, which leaves out
HTTP and so gives the larger ratio. They take turns on each state, and the times are CPU times.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from bench.accuracy.tasks import Task, Trainer
from bench.harness import table
from ollaya.schema.heads import Heads
from ollaya.schema.scorer import Scorer
from ollaya.schema.validation import parse_questions

MODELS = "checked", "unchecked"


class WithTwin(Trainer):
    def create(self, model, base, heads, fits, **layers):
        self._jobs.create(model, base, heads=heads, fits=fits, **layers)
        self.scorer = Scorer.decode(full := Heads.parse(heads[0]), heads[1])
        questions = {key: head._replace(outlier=()) for key, head in full.questions.items()}
        bare = full._replace(novelty=None, questions=questions)
        arrays = {name: np.resize(self.scorer.arrays[name], shape) for name, (_, shape) in bare.layout().items()}
        self._jobs.create(MODELS[1], base, heads=(bare.as_json(), Scorer(bare, arrays).encode()), **layers)


def rows(task, rounds):
    trainer, states = WithTwin(), [row["text"] for row in task.test]
    trainer.train(MODELS[0], task.train, task.questions, base="embed:small-int8")
    seconds, scorer = np.empty((rounds, len(states), 2)), trainer.scorer
    for turn, state in np.ndindex(rounds, len(states)):
        for side in (turn % 2, 1 - turn % 2):
            start = time.process_time()
            trainer.engine.decide(MODELS[side], states[state])
            seconds[turn, state, side] = time.process_time() - start
    questions = parse_questions(task.questions)
    early = np.array([all(scorer.early_logits(scorer.read([s]), q) is not None for q in questions) for s in states])
    for title, chosen in {"All": early | ~early, "Exit early": early, "Reach the encoder": ~early}.items():
        if chosen.any():
            checked, unchecked = np.median(seconds[:, chosen], axis=0).mean(axis=0) * 1000
            yield title, f"{checked:.3f} ms", f"{unchecked:.3f} ms", f"{checked / unchecked - 1:+.1%}", "at most 5%"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", type=Path, help="a task's folder in a suite")
    parser.add_argument("--rounds", type=int, default=8)
    args = parser.parse_args()
    table(["States", "With the checks", "Without", "Added", "Target"], rows(Task.read(args.task), args.rounds))
