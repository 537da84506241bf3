"""A question's whole rule for accepting answers: its threshold, its rare labels, and states that were cut."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ollaya.learning.thresholds import (
    Evidence,
    RiskTarget,
    candidates_from_probabilities,
    candidates_from_rows,
    lowest_passing,
)
from ollaya.schema.arrays import Flags, Floats, Ints

RARE_SHARE, RARE_OF_EVEN = 0.1, 0.25
RARE_RECALL = 0.75  # the share of a rare label's states that is not accepted under another
# What a ceiling that cannot be certified turns away to be safe: a share of all rows, and so many for each of its label.
MOST_TURNED_AWAY, TURNED_AWAY_EACH = 0.1, 12
FEW_OPTIONS = 10  # among more, a rare label is one of a long tail, and not what the model is there to find
LEAST_GROUPS = 3


@dataclass(frozen=True, slots=True)
class Rule:
    threshold: float | None  # None accepts nothing
    cut: bool = False  # whether a state that was cut may be accepted
    # By option: the most that its probability may be for an answer that is another option to be accepted.
    ceilings: dict[int, float] = field(default_factory=dict)
    uncertified: list[int] = field(default_factory=list)  # the options with too few rows to certify their ceiling

    def accepts(self, evidence: Evidence) -> Flags:
        return self.eligible(evidence) & (evidence.predictions.top >= (self.threshold or np.inf))

    def eligible(self, evidence: Evidence) -> Flags:
        predictions, eligible = evidence.predictions, evidence.familiar & (self.cut | ~evidence.cut | evidence.early)
        for option, ceiling in self.ceilings.items():
            eligible &= (predictions.chosen == option) | (predictions.probabilities[:, option] <= ceiling)
        return eligible


def rare_labels(labels: Ints, options: int) -> Ints:
    shares = np.bincount(labels, minlength=options) / len(labels)
    return np.flatnonzero((shares > 0) & (shares < min(RARE_SHARE, RARE_OF_EVEN / options)))


def choose_rule(
    evidence: Evidence, target: RiskTarget, min_recall: Mapping[int, float] = {}, planning: Flags | None = None
) -> Rule:
    """The rule that accepts most. The `planning` rows order the thresholds, and do not test them."""
    predictions = evidence.predictions
    if planning is None:
        testing, candidates = evidence, candidates_from_probabilities(predictions, target)
    else:
        testing, candidates = (
            evidence.take(~planning),
            candidates_from_rows(evidence.take(planning).predictions, target),
        )

    def tested(rule: Rule) -> float | None:
        above = candidates[candidates >= (rule.threshold or 0)]
        return lowest_passing(testing, rule.eligible(testing), above, target)

    whole, cut = tested(Rule(None, cut=True)), testing.familiar & testing.cut
    with_cut = whole is not None and lowest_passing(testing, cut, np.array([whole]), target) is not None
    rule = Rule(whole if with_cut else tested(Rule(None)), with_cut)
    rare = rare_labels(predictions.labels, predictions.probabilities.shape[1]).tolist()
    recalls = dict.fromkeys(rare, RARE_RECALL) | dict(min_recall)
    if rule.threshold is None or not recalls:
        return rule
    rule = _with_ceilings(rule, evidence, recalls, target.confidence)
    return Rule(tested(rule), rule.cut, rule.ceilings, rule.uncertified)


def _with_ceilings(rule: Rule, evidence: Evidence, recalls: Mapping[int, float], confidence: float) -> Rule:
    predictions, accepted = evidence.predictions, rule.accepts(evidence)
    chosen, options, ceilings, uncertified = predictions.chosen, predictions.probabilities.shape[1], {}, []
    for option, recall in recalls.items():
        own, probabilities = predictions.labels == option, predictions.probabilities[:, option]
        at_risk = accepted & (chosen != option)
        _, groups = np.unique(evidence.groups[own], return_inverse=True)
        lowest = np.ones(groups.max(initial=-1) + 1)  # for each group; 1 if none of its rows can be missed
        np.minimum.at(lowest, groups, np.where(at_risk, probabilities, 1)[own])
        if (ceiling := _certified_ceiling(lowest, RiskTarget(1 - recall, confidence))) is None:
            uncertified.append(option)
            budget = min(MOST_TURNED_AWAY, TURNED_AWAY_EACH * own.mean()) / (options - 1)
            floor = np.quantile(np.where(at_risk, probabilities, 0), 1 - budget)
            ceiling = max(probabilities[own].min(initial=1) / 4, floor)
            sought = len(lowest) >= (1 if options == 2 else LEAST_GROUPS) and options <= FEW_OPTIONS
            if sought and (lowest <= ceiling).mean() > 1 - recall:
                # Its own rows show that the budget is not enough. So none applies, and the margin is for their luck.
                ceiling = np.quantile(lowest, 1 - recall, method="lower") / 2
        if ceiling < 0.5:
            ceilings[option] = float(ceiling)
    return Rule(rule.threshold, rule.cut, ceilings, uncertified)


def _certified_ceiling(lowest: Floats, misses: RiskTarget) -> float | None:
    """An order statistic of the label's own probabilities, as in Neyman-Pearson classification (Tong et al., 2018)."""
    allowed = sum(misses.p_value(count, len(lowest)) <= 1 - misses.confidence for count in range(len(lowest)))
    return 0.999 * float(np.sort(lowest)[allowed - 1]) if allowed else None
