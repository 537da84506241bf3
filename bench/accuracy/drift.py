"""How often `drift` raises an alarm, for a model that is trained on 7,000 rows of BANKING77.

python -m bench drift --data FOLDER

Each state is answered once, and each draw of 1,000 answers then goes through the server's own tally and tests.
"""

import argparse
import csv
import random
from pathlib import Path

from bench.harness import table
from bench.sets import read_rows, sample
from ollaya import Client
from ollaya.backends.devices import default_threads
from ollaya.engine.drift import RECENT, AnswerCounts
from ollaya.schema.answers import distribution
from ollaya.schema.drift import shifts
from ollaya.schema.results import Answer
from tests.support.cli import execute
from tests.support.paths import CACHE
from tests.support.server import Server

TRAINED_ON, DRAWS = 7000, 100


def train(server, rows, questions):
    path = server.home / "drift.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    done = execute(server.env, "train", "embed", "--data", path, "--questions", questions, "--name", "watched")
    assert done.code == 0, done.err
    [fit] = server.store.resolve("watched").layers.fits
    return fit


def answers(client, rows):
    chunks = ([row["text"] for row in rows[start : start + 512]] for start in range(0, len(rows), 512))
    return [next(iter(each["answers"].values())) for chunk in chunks for each in client.decide_batch("watched", chunk)]


def alarms(fit, draw):
    def alarm(seed):
        counts = AnswerCounts(fit)
        for answer in draw(random.Random(seed)):
            counts.add(Answer(fit.question, distribution(answer), accepted=answer["accepted"]), escalates=False)
        return bool(shifts(fit.seen, counts.recent(), fit.question.labels))

    return f"{sum(map(alarm, range(DRAWS)))} of {DRAWS}"


def measures(server, client, data):
    rows = sample(read_rows(data / "banking77-train.csv"), None)
    fit, others = train(server, rows[:TRAINED_ON], data / "banking77.questions.json"), rows[TRAINED_ON:]
    usual, foreign = answers(client, others), answers(client, read_rows(data / "reviews-train.csv"))

    def flooded(rng):
        label = rng.choice(fit.question.labels)
        own, rest = (
            [a for a, row in zip(usual, others, strict=True) if (row[fit.question.id] == label) == same]
            for same in (True, False)
        )
        return rng.choices(own, k=RECENT // 10) + rng.sample(rest, RECENT - RECENT // 10)

    def mixed(rng):
        return rng.sample(foreign, RECENT // 5) + rng.sample(usual, RECENT - RECENT // 5)

    yield "The other rows", alarms(fit, lambda rng: rng.sample(usual, RECENT)), "at most 2"
    yield "A fifth are product reviews", alarms(fit, mixed), "at least 95"
    yield "One label makes up a tenth", alarms(fit, flooded), "at least 95"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with banking77-train and reviews-train")
    server = Server(CACHE / "bench", OLLAYA_THREADS=default_threads())
    with server, Client(server.url) as client:
        table(["Traffic", "Alarms", "Target"], measures(server, client, parser.parse_args().data))
