"""Is a model right on a plain statement, and where it is not, does it still rank the texts?

python -m bench statements [MODEL…] [--suite SUITE [--rows N] [--split train]]

The clean texts of statements.csv are model-written and model-labelled. A suite adds its tasks that are nouls.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

from bench.accuracy.asking import Asker, balanced
from bench.accuracy.tasks import print_table, read_suite, rows_of
from bench.sets import sample


def statements():
    """(statement, text, whether it holds)."""
    rows = rows_of(Path(__file__).with_suffix(".csv"))
    return [(row["statement"], row[k], k == "true") for row in rows for k in ("true", "false", "unrelated") if row[k]]


def figures(true, labels):
    """Balanced accuracy and the area under the ROC curve."""
    positive, negative = true[labels == 1], true[labels == 0]
    return balanced(true > 0.5, labels), mannwhitneyu(positive, negative).statistic / positive.size / negative.size


def measured(asker, model, args):
    def ask(text, questions):
        return [true for _, true in asker.ask(model, text, questions)[0]]

    clean = statements()
    true = np.array([ask(text, {"q": {"type": "noul", "instructions": each}})[0] for each, text, _ in clean])
    yield "Clean texts", len(clean), *figures(true, np.array([holds for *_, holds in clean]))
    for task in read_suite(args.suite).values() if args.suite else ():
        if all(question["type"] == "noul" for question in task.questions.values()):
            rows = sample(getattr(task, args.split), args.rows)
            true = np.array([ask(row["text"], task.questions) for row in rows])
            yield f"`{task.name}`", len(rows), *np.mean(list(map(figures, true.T, task.options(rows).T)), axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=["nli:small"], metavar="MODEL")
    parser.add_argument("--suite", type=Path)
    parser.add_argument("--rows", type=int, help="a seeded sample of each task")
    parser.add_argument("--split", choices=["train", "test"], default="test")
    args, asker = parser.parse_args(), Asker()
    with asker.engine:
        for model in args.models:
            print_table([f"On `{model}`", "Rows", "Balanced accuracy", "AUC"], measured(asker, model, args))


if __name__ == "__main__":
    main()
