"""What `train` chooses unasked: whether to read quoted text, and which base to learn on."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from statistics import fmean

import numpy as np

from ollaya.jobs.progress import Reporter
from ollaya.jobs.states import UNREAD, States
from ollaya.jobs.train.features import Base
from ollaya.jobs.train.runs import TrainingRun, run_trial
from ollaya.learning.acceptance import rare_labels
from ollaya.learning.dataset import Fields
from ollaya.learning.groups import first_of_each
from ollaya.learning.metrics import Predictions
from ollaya.learning.selection import SAMPLE, SCARCE_ROWS, Trial, misranked
from ollaya.learning.thresholds import effective_attempts
from ollaya.schema.arrays import Ints
from ollaya.schema.errors import OllayaError
from ollaya.schema.precisions import PRECISIONS
from ollaya.schema.router import ENGLISH, route
from ollaya.tables.labels import Labels
from ollaya.tables.reader import Table

DEFAULT_BASE, MULTILINGUAL, LARGER, FOR_TONE = "embed", "embed:multilingual", "embed:base", "embed:nli"
INT8 = {DEFAULT_BASE: "embed:small-int8"} | {name: f"{name}-int8" for name in (MULTILINGUAL, LARGER, FOR_TONE)}
INT8_LOSS = 0.01  # the share by which it may raise the loss
FOREIGN = 0.1  # the share of states in other languages from which a multilingual base is tried
MOSTLY_FOREIGN = 0.5
MUCH_ERROR = 0.07
TONE_OPTIONS = 7  # a question with more is about topics, which a sentence encoder reads better
LEAST_STATES = 100  # fewer cannot tell two bases apart
SHORTENED, COMMONLY_SHORTENED = 0.05, 0.3  # shares of the rows
TEXT_SAMPLE = 300


def foreign_share(states: States) -> float:
    return fmean(route("\n".join(fields)[:2000])[0] != ENGLISH for fields in states.texts[:200])


def choose_text(base: Base, table: Table, labels: Labels, keep_text: bool, reporter: Reporter) -> States:
    """Quoted history and signatures are dropped, unless they help.

    A noul checks what was dropped, which takes time and turns answers away. So where most rows have such text, it is
    dropped for a noul only if that helps.
    """
    newest = States.of(table, labels, "all" if keep_text else "newest", reporter.poll)
    if newest.shortened < SHORTENED:
        return newest
    visible = States.of(table, labels, "visible", reporter.poll)
    texts, of_row = _sample(visible, _distinct(visible)[:TEXT_SAMPLE])
    if len(texts) < LEAST_STATES:
        return newest
    rows = np.unique(of_row, return_index=True)[1][-len(texts) :]
    shorter = [newest.texts[state] for state in newest.of_row[rows]]
    kept, dropped = (run_trial(base, labels, each, of_row, reporter) for each in (texts, shorter))
    guarded = newest.shortened >= COMMONLY_SHORTENED and any(each.type == "noul" for each in labels.questions)
    if _is_better(kept, dropped, 2) or (guarded and not _is_better(dropped, kept, 2)):
        reporter.note("the model reads quoted history and signatures too, since dropping them does not help these rows")
        return visible
    return newest


class BaseChooser:
    """Compares bases on one sample of the states."""

    def __init__(
        self, open_base: Callable[[str], Base], labels: Labels, states: States, confidence: float, reporter: Reporter
    ) -> None:
        self._open, self._reporter, self._foreign = open_base, reporter, foreign_share(states)
        drawn, rare = _distinct(states)[: min(max(len(states.texts) // 4, 400), SAMPLE)], _rare_states(states, labels)
        self._confidence, self._sampled = confidence, np.union1d(drawn, rare)
        self._drawn = len(self._sampled) == len(drawn)  # whether it has no more than its share of a rare label's rows
        texts, of_row = _sample(states, self._sampled)
        self._size, self._trial = len(texts), cache(lambda base: run_trial(base, labels, texts, of_row, reporter))

    def quickest_precision(self, base: Base) -> Base:
        """The same weights at int8, if they learn as well."""
        if self._size < LEAST_STATES or base.device != "cpu" or base.precision != PRECISIONS["int16"]:
            return base
        try:
            quick = self._open(INT8[base.name])
        except OllayaError:  # another registry may lack the name
            return base
        if quick.weights != base.weights:
            return base
        if self._trial(base).ranked:  # a few rows' ranks differ by far more than INT8_LOSS by chance
            return base if _is_better(self._trial(base), self._trial(quick), 2) else quick
        return quick if self._loss(quick) <= (1 + INT8_LOSS) * self._loss(base) else base

    def best(self, first: Base, run: TrainingRun, only_small: bool = False) -> tuple[Base, float]:
        """The quickest base that is as good as the best, and among how many luck may have picked it.

        `run` was on `first`, at any precision.
        """
        bases, few = [first], self._size < LEAST_STATES
        rivals = {} if few and self._foreign < MOSTLY_FOREIGN else _rivals(run, self._foreign, only_small)
        for name, reason in rivals.items():
            self._reporter.note(f"trying {name} on {self._size:,} states, since {reason}. It is downloaded if need be")
            try:
                bases.append(self._open(name))
            except OllayaError as error:
                self._reporter.warn(f"{name} was not tried: {error}")
        if len(bases) == 1 or few:  # then the language alone decides
            return bases[-1], 1
        trials, best = {base: self._trial(base) for base in bases}, min(bases, key=self._loss)
        small = (base for base in bases if base.name in (DEFAULT_BASE, MULTILINGUAL))
        chosen = next((base for base in small if not _is_better(trials[best], trials[base], 1)), best)
        figures = ", ".join(f"{base.name} {1 - trial.error:.1%}" for base, trial in trials.items())
        measure = "AUC" if trials[chosen].ranked else "Labels matched"
        self._reporter.note(
            f"keeping {chosen.name}, the quickest with as low a loss as any. {measure} on the sample: {figures}"
        )
        close = sum(not _is_better(trials[chosen], trial, 3) for trial in trials.values())
        share = run.groups.count(self._sampled) / run.groups.count() if self._drawn else 1
        return chosen, effective_attempts(close, share, self._confidence)

    def _loss(self, base: Base) -> float:
        return float(self._trial(base).losses.sum())


def _rivals(first: TrainingRun, foreign: float, only_small: bool) -> dict[str, str]:
    """Each with the reason to try it."""
    rivals = {MULTILINGUAL: f"{foreign:.0%} of the states are not in English"} if foreign >= FOREIGN else {}
    errors = [_error(each.predictions) for each in first.evidence]
    weak = [each.question for each, error in zip(first.examples, errors, strict=True) if error > MUCH_ERROR]
    if weak and foreign < MOSTLY_FOREIGN and not only_small:
        rivals[LARGER] = reason = f"{first.base.name} is wrong {max(errors):.0%} of the time"
        if any(len(question.labels) <= TONE_OPTIONS or question.type == "score" for question in weak):
            rivals[FOR_TONE] = reason
    return rivals


def _error(predictions: Predictions) -> float:
    """A model that never gives a rare label is seldom wrong, so how often a no outranks a yes (1 - AUC) counts too."""
    probabilities, labels, error = predictions.probabilities, predictions.labels, float(predictions.wrong.mean())
    if probabilities.shape[1] > 2 or not len(rare_labels(labels, 2)):
        return error
    return max(error, float(misranked(probabilities, labels).sum() / np.bincount(labels).min()))


def _distinct(states: States) -> Ints:
    """States of which none is a near copy of another, in an order that owes nothing to their labels."""
    return first_of_each(states.alike)


def _rare_states(states: States, labels: Labels) -> Ints:
    """If every question has two options of which one is rare, some states of each: a sample may have hardly any."""
    found, distinct = [], _distinct(states)
    for question, options in zip(labels.questions, labels.options.T, strict=True):
        labelled = (options >= 0) & (states.of_row >= 0)
        if len(question.labels) != 2 or not labelled.any() or not len(rare := rare_labels(options[labelled], 2)):
            return distinct[:0]
        found.append(np.intersect1d(distinct, states.of_row[options == rare[0]])[: SCARCE_ROWS - 1])
    return np.concatenate(found)


def _sample(states: States, chosen: Ints) -> tuple[list[Fields], Ints]:
    """The texts of the `chosen` states, and each row's place among them."""
    places = np.full(len(states.texts) + 1, UNREAD)  # the last is that of UNREAD itself
    places[chosen] = np.arange(len(chosen))
    return [states.texts[i] for i in chosen], places[states.of_row]


def _is_better(one: Trial, other: Trial, standard_errors: float) -> bool:
    gains = other.losses - one.losses
    return bool(gains.mean() > standard_errors * gains.std() / len(gains) ** 0.5)
