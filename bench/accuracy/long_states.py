"""Is a deciding sentence found in a long text about something else, and how does time grow with length and options?

python -m bench long_states SUITE [MODEL…] [--words N] [--cases N] [--split train]

The sentences are rows of the tasks banking, flags and reviews. The rest, neutral.txt, is model-written.
A row that lacks a full stop gets one, but for the column in which it runs on into the next sentence.
"""

import argparse
from pathlib import Path
from random import Random
from statistics import fmean

import numpy as np

from bench.accuracy.asking import Asker
from bench.accuracy.tasks import lines_of, print_table, read_suite
from bench.sets import can_answer, sample

PLACES = {"start": 0.0, "middle": 0.5, "end": 1.0}
OPTIONS = 6


def hidden(sentence, words, place):
    """The sentence, at that share of a neutral text of about so many words.

    No two of its sentences are equal, since equal rows are evaluated once.
    """
    lines, generator, chosen = lines_of("neutral.txt"), Random(sentence), []
    while sum(len(line.split()) for line in chosen) < words:
        chosen.append(f"{generator.choice(lines)[:-1]}, as of {generator.randrange(1000, 2000)}.")
    chosen.insert(round(place * len(chosen)), sentence)
    return " ".join(chosen)


def ended(text):
    return text if text.rstrip().endswith((".", "!", "?")) else f"{text.rstrip()}."


def cases(tasks, split):
    """By question type: (sentence, questions, right option)."""
    flags, banking, reviews = (getattr(tasks[name], split) for name in ("flags", "banking", "reviews"))
    intent = tasks["banking"].questions["intent"]
    labels = sample(intent["criteria"], OPTIONS)
    few = {"intent": intent | {"criteria": labels}}
    nouls, levels = tasks["flags"].questions, tasks["reviews"].questions
    return {
        "noul": [(row["text"], {key: nouls[key]}, 1) for row in flags for key in nouls if row[key] == "true"],
        "choice": [(row["text"], few, labels.index(row["intent"])) for row in banking if row["intent"] in labels],
        "score": [(row["text"], levels, int(row["sentiment"])) for row in reviews if row["sentiment"] != "1"],
    }


def found(asker, model, by_type, args):
    def is_right(state, questions, option):
        return np.argmax(asker.ask(model, state, questions, overflow="windows")[0][0]) == option

    for kind, every in by_type.items():
        chosen = sample(every, args.cases)
        if can_answer(model, *chosen[0][1].values()):
            shares = [fmean(is_right(*case) for case in chosen)]
            for write, place in [*((ended, place) for place in PLACES.values()), (str, PLACES["middle"])]:
                shares.append(fmean(is_right(hidden(write(text), args.words, place), *rest) for text, *rest in chosen))
            absent = [is_right(hidden("", args.words, 0), *rest) for _, *rest in chosen] if kind == "noul" else []
            yield f"`{model}`", kind, *shares, fmean(absent) if absent else None


def ratios(asker, tasks, by_type):
    def seconds(asked):
        return fmean(asker.ask("zeroshot", state, questions)[1] for state, questions in asked)

    for kind in by_type:
        chosen = sample(by_type[kind], 3)
        short, long = (seconds((hidden(text, words, 0.5), q) for text, q, _ in chosen) for words in (300, 5000))
        yield f"5,000 words against 300, a {kind}", f"{long / short:.2f}x"
    chosen, every = sample(by_type["choice"], 30), tasks["banking"].questions
    few, many = (seconds((text, questions or few) for text, few, _ in chosen) for questions in (None, every))
    yield f"{len(every['intent']['criteria'])} options against {OPTIONS}", f"{many / few:.2f}x"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("models", nargs="*", default=["zeroshot"], metavar="MODEL")
    parser.add_argument("--words", type=int, default=5000)
    parser.add_argument("--cases", type=int, default=12, help="of each type of question")
    parser.add_argument("--split", choices=["train", "test"], default="test")
    args = parser.parse_args()
    asker, tasks = Asker(), read_suite(args.suite, ("flags", "banking", "reviews"))
    by_type = cases(tasks, args.split)
    with asker.engine:
        rows = (row for model in args.models for row in found(asker, model, by_type, args))
        places = [f"At the {place}" for place in PLACES]
        print_table(["Model", "Question", "Alone", *places, "With no full stop added", "Yes without it"], rows)
        if "zeroshot" in args.models:
            print_table(["`zeroshot`", "CPU time"], ratios(asker, tasks, by_type))


if __name__ == "__main__":
    main()
