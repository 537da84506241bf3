"""Does `train` keep its promise? Seeded draws of training and test rows, by group, from each task's pooled rows.

A draw breaks the promise if a binomial test at 95% finds more than 5% of its accepted test answers wrong. Test rows are
answered by the model's own heads and fits, from features that are kept on disk.
"""

import argparse
from pathlib import Path
from random import Random

import numpy as np
from scipy.special import bdtrc, softmax

from bench.accuracy.suite import near_copies
from bench.accuracy.tasks import Trainer, print_table, read_suite
from ollaya.jobs.train.features import Base
from ollaya.learning.groups import alike_in_meaning, alike_in_words
from ollaya.learning.selection import SHARES, directions_of
from ollaya.models.text.fields import prepare
from ollaya.schema.fits import Conditions, check_fits
from ollaya.schema.heads import Heads
from ollaya.schema.issues import Issues
from ollaya.schema.results import Answer
from ollaya.schema.scorer import Scorer

MAX_ERROR = 0.05
MOST_MISSED, LEAST_KEPT = 0.25, 0.8
POOL, TESTED = 1600, 500


class Unstored(Trainer):
    def create(self, model, base, heads, fits, **_):
        self.base, self.scorer = base, Scorer.decode(Heads.parse(heads[0]), heads[1])
        self.fits = check_fits(Issues(), fits)

    def answers(self, name, states):
        scorer, found = self.scorer, []
        texts = [prepare(state, scorer.heads.keep).fields[0] for state in states]
        for text, read in zip(texts, self.features(self.base, texts), strict=True):
            lexical = scorer.read([text])
            scored = scorer.score(read.features.vector, lexical)
            found.append([self._answer(fit, lexical, scored, read.state_truncated) for fit in self.fits])
        return np.moveaxis(np.array(found), -1, 0)

    def _answer(self, fit, lexical, scored, cut):
        flagged, logits = None, self.scorer.early_logits(lexical, fit.question)
        conditions = Conditions("cut", "int16", cut and logits is None)
        if logits is None:
            logits = self.scorer.logits(scored, fit.question)
            flagged = None if self.scorer.is_familiar(scored, fit.question) else "unfamiliar"
        answer = Answer(fit.question, softmax(logits.astype(float)).tolist())
        return answer.top, fit.reason(answer, conditions, flagged) is None


def pooled_groups(trainer, task, base):
    """The rows of each group, as `train` finds them."""
    rows = task.train[: POOL - min(len(task.test), 600)] + task.test[:600]
    texts = [prepare(row["text"], "visible").fields for row in rows]
    directions = directions_of(Base(trainer, base, None).encode(texts, lambda _: None).features, SHARES[0])
    numbers = alike_in_meaning(alike_in_words([text for (text,) in texts]), directions, 2)
    return [[rows[i] for i in np.flatnonzero(numbers == number)] for number in np.unique(numbers)]


def split(groups, rows, rng):
    """About so many rows to train on, but at most 60% of them, and the others."""
    groups, size = rng.sample(groups, len(groups)), min(rows, int(0.6 * sum(map(len, groups))))
    end = int(np.searchsorted(np.cumsum([len(group) for group in groups]), size))
    return ([row for group in part for row in group] for part in (groups[:end], groups[end:]))


def draw(trainer, task, base, groups, copied, rows, seed):
    """For each question: whether it has a threshold, whether it broke the promise, and its figures."""
    train, test = split(groups, rows // (4 if copied else 1), rng := Random(seed))
    if copied:  # a test row is any one of its copies, so that both sets have the same mix of forms
        train = [copy for row in train for copy in near_copies([row], Random(row["text"]))]
        test = [rng.choice(near_copies([row], Random(row["text"]))) for row in test[:TESTED]]
    reported = trainer.train("drawn", train, task.questions, base=base)["questions"]
    columns = [list(task.questions).index(key) for key in reported]
    chosen, accepted = trainer.answers("drawn", [row["text"] for row in test[:TESTED]])
    wrong = chosen != task.options(test[:TESTED])[:, columns]
    return [
        (
            sure.any(),
            bdtrc((bad & sure).sum() - 1, sure.sum(), MAX_ERROR) < 0.05,
            each["accuracy"],
            1 - bad.mean(),
            sure.mean(),
        )
        for each, bad, sure in zip(reported.values(), wrong.T, accepted.T == 1, strict=True)
    ]


def draw_rare(trainer, task, base, groups, rows, seed):
    """One yes in a hundred, or three. The shares of yes accepted as no and of no accepted, and the bounds met."""
    (key,), (train, test) = task.questions, split(groups, rows, Random(seed))
    yes, no = ([row for row in train if row[key] == label] for label in ("true", "false"))
    trainer.train("drawn", no + Random(seed).sample(yes, max(round(len(no) / 99), 3)), task.questions, base=base)
    (chosen, accepted), true = trainer.answers("drawn", [r["text"] for r in test[:TESTED]]), task.options(test[:TESTED])
    missed, kept = (accepted * (chosen == 0))[true == 1].mean(), accepted[true == 0].mean()
    return missed, kept, missed <= MOST_MISSED, missed <= MOST_MISSED and kept >= LEAST_KEPT


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path, help="a folder of tasks")
    parser.add_argument("--tasks", nargs="+", default=())
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--rows", type=int, default=800, help="to train on, copies included")
    parser.add_argument("--rare", action="store_true", help="draw the yes/no tasks with one yes in a hundred")
    args, trainer = parser.parse_args(), Unstored()
    suite = read_suite(args.suite, args.tasks)

    def rare_lines():
        for name, task in suite.items():
            if [question["type"] for question in task.questions.values()] == ["noul"]:
                base = "embed:multilingual" if name == "injection" else "embed"
                groups = pooled_groups(trainer, task, base)
                found = [draw_rare(trainer, task, base, groups, args.rows, seed) for seed in range(args.draws)]
                yield [name, *np.mean(found, axis=0).tolist()]

    def lines():
        for name, task in suite.items():
            base = "embed:multilingual" if name == "languages" else "embed"
            groups = pooled_groups(trainer, task, base)
            for copied in (False, True):
                found = [draw(trainer, task, base, groups, copied, args.rows, seed) for seed in range(args.draws)]
                yield [
                    name,
                    "near copies" if copied else "plain",
                    *np.vstack(found).astype(float).mean(axis=0).tolist(),
                ]

    if args.rare:
        print_table(("Task", "Yes accepted as no", "The rest accepted", "First bound met", "Both met"), rare_lines())
    else:
        print_table(("Task", "Rows", "With a threshold", "Promise broken", "Reported", "Tested", "Accepted"), lines())


if __name__ == "__main__":
    main()
