"""How far the integer precisions move BART's answers from fp32's, on real rows."""

import csv
import json

import numpy as np

from bench.harness import PRECISIONS, serving, table

SETS = ("banking8", "flags", "reviews")


def probabilities(client, model, states, questions):
    for result in client.decide_batch(model, states, questions):
        for answer in result["answers"].values():
            yield [1 - answer["noul"], answer["noul"]] if "noul" in answer else list(answer["probabilities"].values())


def rows(client, args):
    for name in SETS:
        with (args.data / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            states = [row["text"] for row in csv.DictReader(file)]
        questions = json.loads((args.data / f"{name}.questions.json").read_bytes())
        found = {p: np.array(list(probabilities(client, f"bart:{p}", states, questions))) for p in PRECISIONS}
        wanted = found.pop("fp32")
        for precision, p in found.items():
            same, change = (p.argmax(1) == wanted.argmax(1)).mean(), abs(p - wanted).max(1)
            yield name, f"{len(p):,}", precision, f"{same:.2%}", f"{change.mean():.4f}", f"{change.max():.4f}"


def report(args):
    if args.data is None:
        print("\nNot measured: it needs --data.")
        return
    with serving(args.threads) as (_, client):
        table(["Data", "Answers", "Precision", "fp32's choice", "Mean change in p", "Largest"], rows(client, args))
