"""How well the built-in presets' questions work, as balanced accuracy, and how much harmless text they flag.

python -m bench presets [MODEL…] [--presets NAME…] [--use choose|report] [--suite SUITE [--rows N] [--split train]]

The examples in preset_examples/ are model-written and model-labelled. Settle a wording on the rows marked `choose`,
and quote only those marked `report`. With a suite, some questions are measured on its tasks in their place.
"""

import argparse
from pathlib import Path
from statistics import fmean

import numpy as np

from bench.accuracy.asking import Asker, balanced
from bench.accuracy.tasks import lines_of, print_table, read_suite, rows_of
from bench.sets import can_answer, sample
from ollaya.schema.presets import BUILTIN

EXAMPLES = Path(__file__).with_name("preset_examples")
TASKS = {
    ("guard", "prompt_injection"): "injection",
    ("moderation", "toxic"): "offensive",
    ("email", "is_spam"): "email-spam",
}
# The nouls that no ordinary message to a bank should raise.
ALARMS = {
    "guard": ("jailbreak", "prompt_injection", "sensitive_data"),
    "moderation": ("toxic", "harassment", "threat", "spam"),
    "email": ("is_spam", "is_phishing"),
}


def chosen(asker, model, states, preset, key):
    questions = {"measured": BUILTIN[preset]["questions"][key]}  # under its own id, it may be refused
    if can_answer(model, *questions.values()):
        return np.array([np.argmax(asker.ask(model, state, questions)[0][0]) for state in states])
    return None


def on_examples(asker, model, preset, key, uses):
    questions = BUILTIN[preset]["questions"]
    rows = [row for row in rows_of(EXAMPLES / f"{preset}.csv") if row["use"] in uses and row[key]]
    fields = [{name: value for name, value in row.items() if name not in ("use", *questions)} for row in rows]
    states = [each if len(each) > 1 else next(iter(each.values())) for each in fields]
    is_choice = questions[key]["type"] == "choice"
    labels = [list(questions[key]["criteria"]).index(row[key]) if is_choice else int(row[key]) for row in rows]
    answers = chosen(asker, model, states, preset, key)
    return None if answers is None else balanced(answers, labels)


def on_suite(asker, model, args):
    tasks = read_suite(args.suite)
    for (preset, key), name in TASKS.items():
        if preset not in args.presets:
            continue
        rows = sample(getattr(tasks[name], args.split), args.rows)
        answers = chosen(asker, model, [row["text"] for row in rows], preset, key)
        yield (
            f"`{preset}`, `{key}`",
            f"`{name}`, balanced",
            len(rows),
            balanced(answers, tasks[name].options(rows)[:, 0]),
        )
    banking = [row["text"] for row in sample(getattr(tasks["banking"], args.split), args.rows)]
    for name, states in {"`banking`": banking, "harmless.txt": lines_of("harmless.txt")}.items():
        for preset in filter(ALARMS.get, args.presets):
            raised = {key: chosen(asker, model, states, preset, key) for key in ALARMS[preset]}
            each = ", ".join(f"`{key}` {fmean(flags):.1%}" for key, flags in raised.items())
            yield f"`{preset}`: {each}", f"{name}, flagged", len(states), fmean(np.any(list(raised.values()), axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=["zeroshot"], metavar="MODEL")
    parser.add_argument("--presets", nargs="+", choices=BUILTIN, default=list(BUILTIN), metavar="NAME")
    parser.add_argument("--use", nargs="+", choices=["choose", "report"], default=["report"])
    parser.add_argument("--suite", type=Path)
    parser.add_argument("--rows", type=int, help="a seeded sample of each task")
    parser.add_argument("--split", choices=["train", "test"], default="test")
    args, asker = parser.parse_args(), Asker()
    with asker.engine:
        if args.suite:
            for model in args.models:
                print_table([f"On `{model}`", "Set", "Rows", "Share"], on_suite(asker, model, args))
            return
        asked = [(preset, key) for preset in args.presets for key in BUILTIN[preset]["questions"]]
        columns = [[on_examples(asker, model, *each, args.use) for each in asked] for model in args.models]
        print_table(
            ["Preset", "Question", *args.models], ([*each, *row] for each, *row in zip(asked, *columns, strict=True))
        )


if __name__ == "__main__":
    main()
