import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

from ollaya.learning.acceptance import choose_rule, rare_labels
from ollaya.learning.thresholds import RiskTarget, effective_attempts, lowest_passing, rows_to_test
from tests.support.heads import evidence

TARGET = RiskTarget(0.1, 0.95)


def answers(top, wrong, **flags):
    return evidence(np.column_stack([top, 1 - top]), np.asarray(wrong, int), **flags)


def passes(rows, target=TARGET):
    return lowest_passing(rows, rows.familiar, np.array([0.5]), target) is not None


def rare(rows, share, separation, seed):
    """Honest probabilities of a label that has this share of the rows."""
    generator = np.random.default_rng(seed)
    labels = 1 * (np.arange(rows) < share * rows)
    logits = separation * (generator.normal(separation * labels) - separation / 2) + special.logit(share)
    return evidence(special.expit(np.column_stack([-logits, logits])), labels)


@pytest.mark.parametrize("rows", [28, 29, 46, 100])
@pytest.mark.parametrize("errors", [0, 1, 4, 5])
def test_a_threshold_passes_exactly_when_the_binomial_test_does(rows, errors):
    expected = stats.binomtest(errors, rows, 0.1, alternative="less").pvalue <= 0.05
    assert passes(answers(np.full(rows, 0.9), np.arange(rows) < errors)) == expected


def test_testing_stops_at_the_first_threshold_that_fails():
    rows = answers(np.repeat([0.99, 0.7], [100, 2000]), np.arange(2100) < 20)
    assert passes(rows)
    assert lowest_passing(rows, rows.familiar, np.array([0.9, 0.5]), TARGET) is None


def test_groups_count_as_evidence_and_not_their_rows():
    top, right = np.full(112, 0.9), np.zeros(112, bool)
    assert passes(answers(top, right))
    assert not passes(answers(top, right, groups=np.arange(112) // 4))  # 28 are one too few


def test_a_recurring_state_counts_as_often_as_it_occurs_but_vouches_for_no_other():
    top, recurring = np.full(1000, 0.9), np.arange(1000) < 300
    assert not passes(answers(top, np.arange(1000) < 120, recurring=recurring))
    assert not passes(answers(top, np.arange(1000) >= 925, recurring=recurring))
    assert passes(answers(top, np.arange(1000) >= 925))


def test_the_best_of_several_attempts_needs_more_evidence():
    rows = answers(np.full(30, 0.9), np.zeros(30))
    assert (passes(rows), passes(rows, TARGET.among(3))) == (True, False)


@pytest.mark.parametrize(("attempts", "critical"), [(1, 1.645), (2, 1.916), (3, 2.062)])
def test_picking_the_best_on_half_of_the_rows_costs_what_dunnetts_table_says(attempts, critical):
    tested = TARGET.among(effective_attempts(attempts, 0.5, TARGET.confidence))
    assert stats.norm.ppf(tested.confidence) == approx(critical, abs=0.002)
    assert effective_attempts(attempts, 1, 0.95) == attempts


def test_a_threshold_is_rarely_given_to_a_model_that_is_just_too_often_wrong():
    generator = np.random.default_rng(0)
    draws = (answers(generator.uniform(0.85, 1, 500), generator.random(500) < 0.101) for _ in range(300))
    given = sum(choose_rule(rows, TARGET).threshold is not None for rows in draws)
    assert stats.binomtest(given, 300, 0.05, alternative="greater").pvalue > 0.05


def test_a_model_that_never_errs_still_accepts_no_mere_guess_even_with_two_options():
    def threshold(top):
        return choose_rule(answers(top, np.zeros(len(top))), TARGET).threshold

    assert threshold(np.linspace(0.95, 1, 501)) == 0.9
    assert threshold(np.linspace(0.5, 1, 501)) == approx(0.505)  # it gives up a hundredth of the rows at most


@pytest.mark.parametrize(("cut", "wrong", "certified"), [(200, 0, True), (200, 40, False), (10, 0, False)])
def test_cut_states_are_accepted_only_if_they_pass_by_themselves(cut, wrong, certified):
    rows = answers(np.full(1000, 0.95), np.arange(1000) < wrong, cut=np.arange(1000) < cut)
    rule = choose_rule(rows, TARGET)
    assert rule.accepts(rows).sum() == (1000 if certified else 1000 - cut)


def test_a_label_is_rare_under_a_tenth_of_the_rows_and_a_quarter_of_an_even_share():
    assert rare_labels(np.repeat([0, 1], [91, 9]), 2).tolist() == [1]
    assert rare_labels(np.repeat([0, 1], [89, 11]), 2).tolist() == []
    assert rare_labels(np.repeat(range(4), [60, 28, 7, 5]), 5).tolist() == []
    assert rare_labels(np.repeat(range(4), [60, 28, 8, 4]), 5).tolist() == [3]


@pytest.mark.parametrize("rows", [800, 5000])
def test_always_no_does_not_meet_the_promise_for_a_rare_label(rows):
    fresh, missed, kept = rare(100_000, 0.01, 2.7, 99), [], []
    yes = fresh.predictions.labels == 1
    assert (fresh.predictions.chosen[yes] == 0).mean() > 0.5
    for seed in range(40):
        rule = choose_rule(rare(rows, 0.01, 2.7, seed), RiskTarget(0.05, 0.95))
        assert rule.uncertified == ([1] if rows == 800 else [])
        missed.append((rule.accepts(fresh) & fresh.predictions.wrong)[yes].mean())
        kept.append(rule.accepts(fresh)[~yes].mean())
    assert stats.binomtest(int((np.array(missed) > 0.25).sum()), 40, 0.05, alternative="greater").pvalue > 0.05
    assert min(kept) > 0.8


@pytest.mark.parametrize("rows", [300, 700, 1500, 2000])
def test_a_rare_label_that_the_model_can_hardly_tell_is_not_missed_however_few_its_rows(rows):
    fresh = rare(20_000, 0.01, 0.8, 99)
    rules = [choose_rule(rare(rows, 0.01, 0.8, seed), RiskTarget(0.05, 0.95)) for seed in range(40)]
    missed = np.array([rule.accepts(fresh)[fresh.predictions.labels == 1].mean() for rule in rules])
    assert missed.mean() < 0.15
    assert stats.binomtest(int((missed > 0.25).sum()), 40, 0.1, alternative="greater").pvalue > 0.05


def test_one_confused_row_in_a_long_tail_of_labels_does_not_stop_the_others():
    labels = np.repeat(range(20), [3, *[50] * 19])
    probabilities = np.full((len(labels), 20), 0.001)
    probabilities[np.arange(len(labels)), np.maximum(labels, 1)] = 0.981
    rows = evidence(probabilities, labels)
    assert choose_rule(rows, TARGET).accepts(rows).mean() > 0.95


def test_a_minimum_recall_holds_on_new_rows_for_a_label_that_is_not_rare():
    fresh = rare(100_000, 0.2, 3, 99)
    yes = fresh.predictions.labels == 1
    plain, strict = (choose_rule(rare(2000, 0.2, 3, 0), TARGET, recall) for recall in ({}, {1: 0.95}))
    missed = [(rule.accepts(fresh) & fresh.predictions.wrong)[yes].mean() for rule in (plain, strict)]
    assert missed[0] > 0.1 > 0.05 > missed[1]


def test_an_error_rate_that_is_just_the_limit_gives_no_hope():
    assert rows_to_test(answers(np.full(10, 0.9), np.arange(10) >= 4).predictions, RiskTarget(0.6, 0.95)) is None
