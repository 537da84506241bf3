"""Which answers are accepted, with a promise about their errors, by Learn then Test (Angelopoulos et al., 2021).

Each candidate threshold is a hypothesis, "more than `max_error` of the answers that reach it are wrong", which a
binomial test may reject. They are tested in an order that is fixed beforehand, and testing stops at the first one that
stands. So the chance of any false rejection is at most 1 - `confidence`, however many are tried.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainc, ndtr, ndtri

from ollaya.learning.groups import Groups
from ollaya.learning.metrics import Predictions, at_thresholds
from ollaya.schema.arrays import Flags, Floats, Ints

CANDIDATES = 50
# An exact test of few answers has less power than its normal approximation says. So testing starts a little lower,
# as if the model made this share of the errors that it expects.
EXPECTED_SHARE = 0.7
USEFUL = 0.15  # nobody should label more rows for a threshold that accepts less than this share
POWER = 0.8  # the chance of success that an estimate of the rows needed aims for
# A model that hardly errs would pass at 0, and then accept its guess about a state that fits no label. So the
# threshold is at least SURE, or lower only where that would turn away more than this share of the rows.
SURE, LEAST_SURE = 0.9, 0.01


@dataclass(frozen=True, slots=True)
class RiskTarget:
    max_error: float
    confidence: float

    def __str__(self) -> str:
        return f"at most {self.max_error * 100:g}% errors with {self.confidence * 100:g}% confidence"

    @property
    def fewest_answers(self) -> int:
        """This many accepted answers support the promise, if none of them is wrong."""
        return math.ceil(math.log1p(-self.confidence) / math.log1p(-self.max_error))

    def among(self, attempts: float) -> RiskTarget:
        """What each of several attempts must meet, if the best one is kept (Bonferroni)."""
        return RiskTarget(self.max_error, 1 - (1 - self.confidence) / attempts)

    def p_value(self, errors: float, answers: float) -> float:
        """The binomial tail, also between whole numbers."""
        return float(betainc(answers - errors, errors + 1, 1 - self.max_error)) if answers > errors else 1.0


def effective_attempts(attempts: int, share: float, confidence: float) -> float:
    """What to give `RiskTarget.among`, if the best attempt was picked on only this `share` of the rows that test it.

    The other rows owe nothing to that luck. So at worst the test's statistic is the largest of `attempts` normal ones
    with the correlation 1 - `share`, as in Dunnett's test of a trial that drops its losers (Stallard and Todd, 2003).
    """
    if attempts == 1 or share > 0.9:
        return attempts
    others = ndtri((np.arange(20_000) + 0.5) / 20_000) * math.sqrt(1 - share)
    critical = brentq(lambda z: np.mean(ndtr((z - others) / math.sqrt(share)) ** attempts) - confidence, -10, 10)
    return float(np.clip((1 - confidence) / ndtr(-critical), 1, attempts))


@dataclass(frozen=True, slots=True)
class Evidence:
    """Answers to labelled rows that the model has not learned from."""

    predictions: Predictions
    groups: Ints  # [rows]: each row of a recurring state has one of its own
    recurring: Flags
    cut: Flags  # whether the state is too long for the encoder
    familiar: Flags
    early: Flags  # whether it exits early, and so is read whole however long it is

    @classmethod
    def of(
        cls,
        predictions: Predictions,
        groups: Groups,
        states: Ints,
        cut: Flags,
        familiar: Flags,
        early: Flags | None = None,
    ) -> Evidence:
        recurring = groups.recurring[states]
        numbers = np.where(recurring, len(groups.of_state) + np.arange(len(states)), groups.of_state[states])
        return cls(predictions, numbers, recurring, cut, familiar, np.zeros_like(cut) if early is None else early)

    def take(self, rows: Flags) -> Evidence:
        predictions = Predictions(self.predictions.probabilities[rows], self.predictions.labels[rows])
        flags = (each[rows] for each in (self.recurring, self.cut, self.familiar, self.early))
        return Evidence(predictions, self.groups[rows], *flags)

    @property
    def size(self) -> int:
        """Of independent pieces."""
        return len(np.unique(self.groups))


def candidates_from_rows(planning: Predictions, target: RiskTarget) -> Floats:
    """The highest thresholds accept too few rows to pass, so these begin where `planning` gives the best evidence."""
    candidates = _candidates(planning.top)
    p_values = list(map(target.p_value, *at_thresholds(planning, candidates)[::-1]))
    return candidates[int(np.argmin(p_values)) :]


def candidates_from_probabilities(predictions: Predictions, target: RiskTarget) -> Floats:
    """The same where no rows are spare for planning, from the errors that the probabilities expect."""
    candidates = _candidates(predictions.top)
    accepted, _ = at_thresholds(predictions, candidates)
    expected = EXPECTED_SHARE * np.cumsum(np.sort(1 - predictions.top))[accepted - 1]
    return candidates[int(((target.max_error * accepted - expected) / np.sqrt(accepted)).argmax()) :]


def lowest_passing(evidence: Evidence, eligible: Flags, candidates: Floats, target: RiskTarget) -> float | None:
    """Recurring states count as often as they occur, but are no evidence about the others, which must pass alone."""
    top, wrong, chosen = evidence.predictions.top, evidence.predictions.wrong, None
    for threshold in candidates:
        accepted = eligible & (top >= threshold)
        if not all(
            _passes(evidence.groups[rows], wrong[rows], target) for rows in (accepted, accepted & ~evidence.recurring)
        ):
            break
        chosen = float(threshold)
    return chosen


def _passes(groups: Ints, wrong: Flags, target: RiskTarget) -> bool:
    """Each group is one trial. The error is that of the rows as they occur, or of the groups if that is higher."""
    sizes = np.bincount(groups)
    if not (count := int(np.count_nonzero(sizes))):
        return False
    errors = max(wrong.mean() * count, (wrong / sizes[groups]).sum())
    return target.p_value(errors, count) <= 1 - target.confidence


def _candidates(top: Floats) -> Floats:
    """Thresholds that accept more and more, in even steps."""
    lowest, quantiles = min(SURE, np.quantile(top, LEAST_SURE)), np.quantile(top, np.arange(CANDIDATES) / CANDIDATES)
    return np.unique(np.floor(np.append(quantiles[quantiles > lowest], lowest) * 1e8) / 1e8)[::-1]


def rows_to_test(predictions: Predictions, target: RiskTarget) -> int | None:
    """About how many independent rows like these would support the promise; None if no threshold looks good enough."""
    accepted, errors = at_thresholds(predictions, _candidates(predictions.top))
    limit = target.max_error
    hopeful = (errors + 0.5) / (accepted + 1) < limit  # half an error more, so that a few lucky rows do not count
    hopeful &= (errors < limit * accepted) & (accepted >= USEFUL * len(predictions.labels))
    hopeful[-1] |= errors[-1] == 0
    if not hopeful.any():
        return None
    rates, coverage = errors[hopeful] / accepted[hopeful], accepted[hopeful] / len(predictions.labels)
    spread = ndtri(target.confidence) * math.sqrt(limit * (1 - limit)) + ndtri(POWER) * np.sqrt(rates * (1 - rates))
    answers = np.maximum((spread / (limit - rates)) ** 2, target.fewest_answers)
    return math.ceil(float((answers / coverage).min()))
