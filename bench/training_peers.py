"""What people use in place of `ollaya train`, in the peers' environment. It prints its results as JSON.

.venv-peers/bin/python -m bench.training_peers FOLDER TRAIN.csv TEST.csv STEPS THREADS

With 0 steps it is logistic regression on the frozen sentence vector, with C by cross-validation. With more it is
SetFit, whose defaults would take every pair of rows: 36,000 steps for ten rows of each of 77 labels.
"""

import csv
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch
from datasets import Dataset
from sentence_transformers import SentenceTransformer
from setfit import SetFitModel, Trainer, TrainingArguments
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV


def read(path):
    with Path(path).open(newline="") as file:
        _, *rows = csv.reader(file)
    return [list(column) for column in zip(*rows, strict=True)]


def logistic(body, texts, labels):
    search = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [10, 100, 1000]}, scoring="neg_log_loss", cv=3)
    head = search.fit(body.encode(texts), labels).best_estimator_
    return lambda states: head.predict_proba(body.encode(states))


def setfit(body, texts, labels, steps):
    model = SetFitModel(model_body=body, model_head=LogisticRegression())
    with tempfile.TemporaryDirectory() as folder:
        options = TrainingArguments(output_dir=folder, max_steps=steps, save_strategy="no", report_to="none")
        Trainer(model, options, Dataset.from_dict({"text": texts, "label": labels})).train()
    return lambda states: model.predict_proba(states, as_numpy=True)


def timed(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


if __name__ == "__main__":
    folder, train, test, steps, threads = sys.argv[1:]
    replies, sys.stdout = sys.stdout, sys.stderr
    torch.set_num_threads(int(threads))
    (texts, names), (states, truth) = read(train), read(test)
    number = {name: i for i, name in enumerate(sorted(set(names)))}
    data = SentenceTransformer(folder, device="cpu"), texts, [number[name] for name in names]
    predict, seconds = timed(setfit, *data, int(steps)) if int(steps) else timed(logistic, *data)
    latency = statistics.median(timed(predict, [state])[1] for state in states[:: max(len(states) // 200, 1)])
    results = {"probabilities": predict(states).tolist(), "labels": [number[name] for name in truth]}
    json.dump(results | {"seconds": seconds, "latency_ms": latency * 1000}, replies)
