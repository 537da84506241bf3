"""One method of `python -m bench peers`, in the peers' environment. It reads a task as JSON, and prints its answers.

`labels` and the answers are [rows, questions], as indices of options. Every setting is chosen on training rows.
"""

import json
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_union

FOLDS = KFold(3, shuffle=True, random_state=0)


def searched(estimator, grid, known, labels, asked, scoring):
    """A model for each question, with the settings that cross-validation finds best."""
    search = GridSearchCV(estimator, grid, scoring=scoring, cv=FOLDS, error_score="raise")
    return np.column_stack([search.fit(known, column).predict(asked) for column in labels.T])


def tfidf(texts, labels, states, scoring, **_):
    vectorizer = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, dtype=np.float32),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True, dtype=np.float32),
    )
    grid = {"estimator__C": [0.1, 1, 10, 100], "estimator__class_weight": [None, "balanced"]}
    model = OneVsRestClassifier(LogisticRegression(solver="liblinear", dual=True, max_iter=1000, random_state=0))
    known = vectorizer.fit_transform(texts)
    return searched(model, grid, known, labels, vectorizer.transform(states), scoring)


class FastText(ClassifierMixin, BaseEstimator):
    """The settings that fastText's tutorial arrives at, with or without character n-grams."""

    def __init__(self, epoch=25, maxn=0):
        self.epoch, self.maxn = epoch, maxn

    def fit(self, texts, labels):
        from fasttext import train_supervised

        self.classes_, order = np.unique(labels), np.random.default_rng(0).permutation(len(texts))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.txt")
            path.write_text("".join(f"__label__{labels[i]} {texts[i]}\n" for i in order), encoding="utf-8")
            settings = {"lr": 0.5, "wordNgrams": 2, "bucket": 200_000, "dim": 50, "minn": min(self.maxn, 3)}
            # With fewer than ten threads, fastText initialises only a tenth of its matrix for each.
            self.model_ = train_supervised(str(path), thread=10, verbose=0, **settings, **self.get_params())
        return self

    def predict(self, texts):
        return np.array([int(top.removeprefix("__label__")) for (top,) in self.model_.predict(list(texts))[0]])


def fasttext(texts, labels, states, scoring, **_):
    known, asked = ([" ".join(re.findall(r"\w+|\S", text.lower())) for text in each] for each in (texts, states))
    return searched(FastText(), {"epoch": [25, 100], "maxn": [0, 5]}, known, labels, asked, scoring)


def setfit(texts, labels, states, body, bfloat16, **_):
    """As its authors ran it: 20 pairs of each kind for a row, one epoch, batches of 16, 256 tokens.

    For a larger table they advise `max_steps`. It is 2,000 here, or 4 million tokens, which only whole e-mails reach.
    See https://github.com/huggingface/setfit/tree/main/scripts/setfit, and issues 86 and 472 there.
    """
    import torch
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    from bench.accuracy.unpadded import speed_up

    torch.set_flush_denormal(True)  # Adam's moments decay into them, and they are slow on a CPU
    several = labels.shape[1] > 1
    model = SetFitModel.from_pretrained(body, multi_target_strategy="one-vs-rest" if several else None)
    if not torch.cuda.is_available():
        speed_up(model.model_body, bfloat16)
    tokens = np.mean([len(ids) for ids in model.model_body.tokenizer(texts, truncation=True, max_length=256).input_ids])
    steps = int(min(2.5 * len(texts), 2000, 4e6 / (32 * tokens)))
    rows = Dataset.from_dict({"text": texts, "label": (labels if several else labels[:, 0]).tolist()})
    with tempfile.TemporaryDirectory() as folder:
        settings = {"num_iterations": 20, "max_steps": steps, "batch_size": 16, "max_length": 256}
        Trainer(model, TrainingArguments(folder, save_strategy="no", report_to="none", **settings), rows).train()
    return model.predict(states, as_numpy=True).reshape(len(states), -1)


def trainer(texts, labels, states, body, bfloat16, **_):
    """transformers' Trainer: three epochs, a peak rate of 1e-4, batches of 32 padded as they come, 256 tokens."""
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, set_seed

    set_seed(0)
    torch.set_flush_denormal(True)
    several, tokenizer = labels.shape[1] > 1, AutoTokenizer.from_pretrained(body)
    targets = labels.astype(float).tolist() if several else labels[:, 0].tolist()
    model = AutoModelForSequenceClassification.from_pretrained(
        body, num_labels=labels.shape[1] if several else max(targets) + 1
    )
    known, asked = ([tokenizer(text, truncation=True, max_length=256) for text in each] for each in (texts, states))
    settings = {"num_train_epochs": 3, "learning_rate": 1e-4, "per_device_train_batch_size": 32, "warmup_steps": 0.1}
    settings |= {"bf16": bfloat16 or torch.cuda.is_available(), "use_cpu": not torch.cuda.is_available()}
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(folder, save_strategy="no", report_to="none", disable_tqdm=True, **settings)
        rows = [each | {"labels": target} for each, target in zip(known, targets, strict=True)]
        (run := Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer)).train()
        logits = run.predict(asked).predictions
    return (logits > 0).astype(int) if several else logits.argmax(axis=1, keepdims=True)


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr
    method = {"tfidf": tfidf, "fasttext": fasttext, "setfit": setfit, "trainer": trainer}[sys.argv[1]]
    request = json.load(sys.stdin)
    chosen = method(**request | {"labels": np.array(request["labels"])})
    json.dump({"chosen": chosen.tolist(), "cpu_seconds": time.process_time()}, replies)
