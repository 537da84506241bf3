"""How good a question's probabilities are. Definitions follow scikit-learn's, and the tests hold them to it."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ollaya.schema.arrays import Flags, Floats, Ints

BINS = 10
Z_95 = 1.959963984540054  # the normal quantile of a 95% interval


@dataclass(frozen=True, slots=True)
class Predictions:
    probabilities: Floats  # [rows, options]
    labels: Ints  # [rows], the right option

    @property
    def chosen(self) -> Ints:
        return np.asarray(self.probabilities.argmax(axis=1))

    @property
    def top(self) -> Floats:
        return np.asarray(self.probabilities.max(axis=1))

    @property
    def wrong(self) -> Flags:
        return np.asarray(self.chosen != self.labels)

    @property
    def of_label(self) -> Floats:
        return self.probabilities[np.arange(len(self.labels)), self.labels]

    @property
    def losses(self) -> Floats:
        """Each row's negative log-likelihood, kept finite."""
        return np.asarray(-np.log(np.maximum(self.of_label, np.finfo(np.float64).eps)))

    @property
    def squared_errors(self) -> Floats:
        """Each row's, summed over the options."""
        return np.asarray(np.einsum("ij,ij->i", self.probabilities, self.probabilities) - 2 * self.of_label + 1)


def measure(
    predictions: Predictions, ordinal: bool = False, accepted: Flags | None = None, names: Sequence[str] = ()
) -> dict[str, Any]:
    """The figures of one question, under the keys of `ollaya eval --format json`. `names` adds each label's."""
    labels, wrong, counts = predictions.labels, predictions.wrong, confusion(predictions)
    rows, right = len(labels), int((~wrong).sum())
    figures = {
        "n": rows,
        "accuracy": right / rows,
        "accuracy_interval": wilson_interval(right, rows),
        "majority": int(np.bincount(labels).max()) / rows,
        "balanced_accuracy": balanced_accuracy(counts),
        "chance": 1 / len(np.unique(labels)),  # the balanced accuracy of always giving one of the rows' labels
        "macro_f1": macro_f1(counts),
        "ece": sum(count * abs(stated - actual) for count, stated, actual in reliability(predictions)) / rows,
        "brier": brier(predictions),
        "nll": float(predictions.losses.mean()),
    }
    if ordinal:
        figures["mae"] = float(np.abs(predictions.chosen - labels).mean())
    if accepted is not None:
        figures["coverage"] = float(accepted.mean())
        figures["accepted_error"] = float(wrong[accepted].mean()) if accepted.any() else None
    if names:
        figures["labels"] = dict(zip(names, by_label(predictions, accepted), strict=True))
    return figures


def by_label(predictions: Predictions, accepted: Flags | None = None) -> list[dict[str, Any]]:
    """Each option's rows, precision and recall, and the share of its rows that is accepted under another label.

    A share of no rows is None.
    """
    counts = confusion(predictions)
    rows, answers, right = counts.sum(axis=1), counts.sum(axis=0), counts.diagonal()
    shares = {"precision": (right, answers), "recall": (right, rows)}
    if accepted is not None:
        missed = np.bincount(predictions.labels[accepted & predictions.wrong], minlength=len(rows))
        shares["accepted_wrongly"] = missed, rows
    return [
        {"n": int(n)} | {key: float(part[i] / whole[i]) if whole[i] else None for key, (part, whole) in shares.items()}
        for i, n in enumerate(rows)
    ]


def balanced_accuracy(counts: Ints) -> float:
    """The mean recall of the options that occur as a label."""
    rows = counts.sum(axis=1)
    return float((counts.diagonal()[rows > 0] / rows[rows > 0]).mean())


def by_level(predictions: Predictions, names: Sequence[str]) -> list[dict[str, Any]]:
    """For labels that are paths, such as "Billing > Refund": the figures of the answers cut to each depth."""
    paths = [tuple(re.split(r"\s*>\s*", name)) for name in names]
    if not all(map(all, paths)) or len({path[0] for path in paths}) == len(paths):
        return []
    levels = []
    for depth in range(1, max(map(len, paths)) + 1):
        numbers: dict[tuple[str, ...], int] = {}
        parents = np.array([numbers.setdefault(path[:depth], len(numbers)) for path in paths])
        counts = _count_pairs(parents[predictions.labels], parents[predictions.chosen], len(numbers))
        rows = int(counts.sum())
        figures = {"accuracy": int(counts.trace()) / rows, "balanced_accuracy": balanced_accuracy(counts)}
        levels.append({"level": depth, "n": rows} | figures | {"macro_f1": macro_f1(counts)})
    return levels


def mcnemar(only_first_right: int, only_second_right: int) -> float:
    """The two-sided p-value of McNemar's exact test: that two models are equally accurate on the same rows."""
    from scipy.special import bdtr

    discordant = only_first_right + only_second_right
    return min(2 * float(bdtr(min(only_first_right, only_second_right), discordant, 0.5)), 1.0)


def wilson_interval(count: int, rows: int) -> list[float]:
    """Spelled out, since importing scipy.stats takes longer than training on a thousand rows."""
    middle, spread = count + Z_95**2 / 2, Z_95 * math.sqrt(count * (rows - count) / rows + Z_95**2 / 4)
    low, high = ((middle + side * spread) / (rows + Z_95**2) for side in (-1, 1))
    return [low if count else 0.0, high if count < rows else 1.0]


def confusion(predictions: Predictions) -> Ints:
    """Counts by [label, chosen option]."""
    return _count_pairs(predictions.labels, predictions.chosen, predictions.probabilities.shape[1])


def _count_pairs(labels: Ints, chosen: Ints, options: int) -> Ints:
    return np.bincount(labels * options + chosen, minlength=options**2).reshape(options, options)


def macro_f1(counts: Ints) -> float:
    """The mean F1 of the options that occur as a label or as an answer."""
    totals = counts.sum(axis=0) + counts.sum(axis=1)
    return float((2 * counts.diagonal()[totals > 0] / totals[totals > 0]).mean())


def brier(predictions: Predictions) -> float:
    """Squared error summed over the options; with two options, that of one alone."""
    total = float(predictions.squared_errors.mean())
    return total / 2 if predictions.probabilities.shape[1] == 2 else total


def reliability(predictions: Predictions) -> list[tuple[int, float, float]]:
    """Rows, mean top probability and accuracy of each bin that holds any. A bin includes its upper edge."""
    top, wrong = predictions.top, predictions.wrong
    bins = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], top)
    members = (bins == number for number in np.unique(bins))
    return [(int(rows.sum()), float(top[rows].mean()), float(1 - wrong[rows].mean())) for rows in members]


def at_thresholds(predictions: Predictions, thresholds: Floats) -> tuple[Ints, Ints]:
    """For each threshold: how many answers reach it, and how many of those are wrong."""
    top = predictions.top

    def reaching(values: Floats) -> Ints:
        return len(values) - np.searchsorted(np.sort(values), thresholds)

    return reaching(top), reaching(top[predictions.wrong])


def error_by_coverage(predictions: Predictions, points: int = 100) -> list[tuple[float, float]]:
    """The share answered and the error within it, from the surest answers to all of them."""
    rows = len(predictions.labels)
    thresholds = np.unique(np.sort(predictions.top)[np.arange(points) * rows // points])[::-1]
    accepted, errors = at_thresholds(predictions, thresholds)
    return list(zip((accepted / rows).tolist(), (errors / accepted).tolist(), strict=True))
