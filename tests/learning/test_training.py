import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score

from ollaya._native import ngrams
from ollaya.jobs.advice import Advice
from ollaya.learning import tfidf, training
from ollaya.learning.acceptance import choose_rule
from ollaya.learning.dataset import names_of
from ollaya.learning.metrics import Predictions, measure
from ollaya.learning.selection import misranked, try_features
from ollaya.learning.thresholds import RiskTarget
from ollaya.schema.validation import parse_questions
from tests.support.heads import choice, clusters, examples, fitted, served

TARGET = RiskTarget(0.1, 0.95)


def test_the_held_out_figures_foretell_those_of_new_rows():
    question, (features, labels) = choice(6), clusters(900, 6, noise=2.5)
    trained = fitted(features, examples(question, labels))
    fresh, truth = clusters(2000, 6, noise=2.5, seed=1)
    found = measure(Predictions(served(trained.scorer, question, fresh), truth))
    assert 0.7 < found["accuracy"] == approx(measure(trained.evidence[0].predictions)["accuracy"], abs=0.04)
    assert found["ece"] < 0.04
    assert (
        0.93
        < np.mean(
            [
                trained.scorer.is_familiar(trained.scorer.score(row, trained.scorer.read(["a"])), question)
                for row in fresh
            ]
        )
        < 0.995
    )
    assert not any(
        trained.scorer.is_familiar(trained.scorer.score(row, trained.scorer.read(["a"])), question)
        for row in clusters(50, 2)[0] - 4
    )


@pytest.mark.parametrize("copies", [1, 4])
def test_random_labels_are_not_flattered_even_by_near_copies(copies):
    generator, alike = np.random.default_rng(5), np.repeat(np.arange(400 // copies), copies)
    features = clusters(400, 1, width=600)[0][alike] + generator.normal(0, 0.05, (400, 600)).astype(np.float32)
    taught = examples(choice(2), generator.integers(2, size=400)[alike])
    (held_out,) = fitted(features, taught, alike=alike).evidence
    assert held_out.predictions.wrong.mean() > 0.38
    assert held_out.predictions.top.mean() < 0.62
    assert choose_rule(held_out, TARGET).threshold is None


@pytest.mark.parametrize("dual_rows", [6000, 50])
def test_a_word_that_the_features_miss_is_learned_from_the_ngrams(dual_rows, monkeypatch):
    monkeypatch.setattr(tfidf, "DUAL_ROWS", dual_rows)
    (features, _), labels = clusters(240, 2), np.arange(240) % 3
    texts = [f"row {i % 7} is {['red', 'green', 'blue'][label]}" for i, label in enumerate(labels)]
    trained = fitted(features[:200], examples(choice(3), labels[:200]), texts=texts[:200])
    assert not trained.evidence[0].predictions.wrong.any()
    assert (served(trained.scorer, choice(3), features[200:], texts[200:]).argmax(axis=1) == labels[200:]).all()


def test_no_ngram_is_stored_that_fewer_than_three_groups_have():
    features, labels = clusters(60, 2)
    texts = ["qqq"] * 5 + ["www"] * 2 + ["zzz"] * 3 + ["a"] * 50
    alike = np.maximum(np.arange(60) - 4, 0)  # the first five are one group
    stored = fitted(features, examples(choice(2), labels), alike=alike, texts=texts).scorer.arrays["vocabulary"]
    assert set(stored) == {*ngrams.keys("zzz"), *ngrams.keys("a")}


def test_a_scores_head_uses_the_order_of_its_levels():
    generator = np.random.default_rng(0)
    features = generator.normal(3, 1, (2400, 48)).astype(np.float32)
    levels = np.clip(np.rint(2 + 0.4 * (features[:, -12:] - 3).sum(axis=1)), 0, 4).astype(int)
    (ordered,) = parse_questions({"q": {"type": "score", "criteria": list("abcde")}})
    right = [
        (served(fitted(features[:400], examples(q, levels[:400])).scorer, q, features[400:]).argmax(1) == levels[400:])
        for q in (ordered, choice(5))
    ]
    assert right[0].mean() > right[1].mean() + 0.05


def test_questions_with_different_rows_each_learn_from_their_own():
    features, labels = clusters(300, 4)
    halves = [np.where(np.arange(300) % 2 == i, (labels + i) % 4, -1) for i in (0, 1)]
    taught = [
        examples(choice(4, "a"), halves[0]),
        examples(choice(4, "b"), halves[1]),
        examples(choice(2, "c"), halves[0] // 2),
    ]
    scorer, (fresh, truth) = fitted(features, *taught).scorer, clusters(50, 4, seed=1)
    for each, expected in zip(taught, (truth, (truth + 1) % 4, truth // 2), strict=True):
        assert (served(scorer, each.question, fresh).argmax(axis=1) == expected).all()


def test_a_label_without_rows_is_learned_from_its_name():
    features, labels = clusters(200, 3, noise=0.5)
    names = [features[labels == i][0] for i in range(3)]
    taught = examples(choice(3), labels[labels < 2], np.arange(3) + (labels < 2).sum())
    fresh, truth = clusters(60, 3, noise=0.5, seed=1)
    scorer = fitted(np.concatenate([features[labels < 2], names]), taught).scorer
    assert (served(scorer, taught.question, fresh).argmax(axis=1) == truth).all()


def test_a_rare_label_is_found_at_99_to_1():
    features, labels = clusters(2000, 2, noise=0.7)
    rows = np.concatenate([np.flatnonzero(labels == 0)[:792], np.flatnonzero(labels == 1)[:8]])
    taught = examples(choice(2), labels[rows])
    trained, (fresh, truth) = fitted(features[rows], taught), clusters(100, 2, noise=0.7, seed=1)
    assert (served(trained.scorer, taught.question, fresh).argmax(axis=1) == truth).mean() > 0.95
    assert [each.label for each in Advice.of(taught, trained.evidence[0].predictions).scarce] == [1]


def test_a_few_rows_of_a_rare_label_choose_no_setting_that_would_flatter_them():
    def settings(seed):
        features, _ = clusters(200, 1, seed=seed)
        texts = [f"word{n}" for n in np.random.default_rng(seed).integers(30, size=200)]
        heads = fitted(features, examples(choice(2), 1 * (np.arange(200) < 6)), texts=texts).scorer.heads
        return tuple(heads.shares), heads.questions["q"].blend

    assert len(set(map(settings, range(4)))) == 1


@pytest.mark.parametrize("rare", [0, 1])
def test_bases_are_compared_on_a_scarce_label_by_how_they_rank_it(rare):
    features, labels = clusters(600, 2, noise=3)
    rows = np.concatenate([np.flatnonzero(labels != rare)[:250], np.flatnonzero(labels == rare)[:10]])
    good, blind = (
        try_features([("a",)] * 260, each, [examples(choice(2), labels[rows])])
        for each in (features[rows], clusters(260, 1, seed=3)[0])
    )
    assert good.error < 0.2 < 0.35 < blind.error
    scores = np.column_stack([-features[rows, 0], features[rows, 0]])
    assert misranked(scores, labels[rows]).sum() / 10 == approx(1 - roc_auc_score(labels[rows], scores[:, 1]))


def test_a_name_is_not_outweighed_by_near_copies():
    features, labels = clusters(60, 30, noise=1.5)
    names = 3 + np.random.default_rng(0).normal(size=(30, 48)).astype(np.float32)
    fresh, truth = clusters(500, 30, noise=1.5, seed=1)

    def accuracy(copies):
        taught = examples(choice(30), np.repeat(labels, copies), np.arange(30) + 60 * copies)
        every = np.concatenate([np.repeat(features, copies, axis=0), names])
        scorer = fitted(every, taught, alike=np.repeat(np.arange(60), copies)).scorer
        return (served(scorer, taught.question, fresh).argmax(axis=1) == truth).mean()

    assert accuracy(4) == approx(accuracy(1), abs=0.02)


@pytest.mark.parametrize("options", [2, 7, 255])
def test_one_row_a_label_gives_a_model_and_no_threshold(options):
    features, _ = clusters(options, options, width=600, noise=5)
    trained = fitted(features, examples(choice(options), np.arange(options)))
    assert (served(trained.scorer, choice(options), features).argmax(axis=1) == np.arange(options)).all()
    assert choose_rule(trained.evidence[0], TARGET).threshold is None


def test_the_heads_stay_under_their_size_however_many_options_they_have(monkeypatch):
    monkeypatch.setattr(training, "MAX_ARRAY_BYTES", 400_000)
    features, labels = clusters(300, 255)
    taught, texts = [examples(choice(255, key), labels) for key in "ab"], [f"label {n % 99}" for n in labels]
    assert 200_000 < len(fitted(features, *taught, texts=texts).scorer.encode()) <= 400_000


def test_wrong_labels_and_the_confusion_that_they_cause_are_found():
    features, labels = clusters(400, 4)
    spoiled = np.flatnonzero(labels == 0)[:6]
    labels[spoiled] = 3
    taught = examples(choice(4), labels)
    advice = Advice.of(taught, fitted(features, taught).evidence[0].predictions)
    assert sorted(mistake.row for mistake in advice.doubtful) == spoiled.tolist()
    assert (advice.confused, advice.scarce) == ([(3, 0, 6)], [])


def test_copies_are_one_state_with_their_labels_shares():
    states, labels = np.array([[5, 1], [5, 0], [5, 0], [2, 0], [2, 1], [7, 1], [7, 1], [-1, 0], [9, -1]]).T
    taught = examples(choice(2), labels, states=states)
    assert taught.to_learn()[0].tolist() == [2, 5, 7]
    assert taught.to_learn()[1][:, 0] == approx([1 / 2, 2 / 3, 0])
    assert [rows.tolist() for rows in taught.conflicts()] == [[0, 1], [3, 4]]


def test_a_recurring_state_gets_its_labels_shares_and_counts_as_often_as_it_occurs():
    features, labels = clusters(601, 3, width=300, noise=3)
    states, labels = [*range(600), *[600] * 160], [*labels[:600], *np.repeat(range(3), [70, 50, 40])]
    trained = fitted(features, examples(choice(3), labels, states=states), states=states)
    assert served(trained.scorer, choice(3), features[600:])[0] == approx([70 / 160, 50 / 160, 40 / 160], abs=0.03)
    assert trained.evidence[0].predictions.wrong[600:].sum() == 90
    assert not choose_rule(trained.evidence[0], TARGET).accepts(trained.evidence[0])[600:].any()


def test_an_options_name_is_its_label_and_description_or_its_level():
    raw = {
        "a": {"type": "choice", "criteria": {"lost_card": None, "fees": "About a charge"}},
        "b": {"type": "score", "criteria": ["calm", "angry"]},
        "c": {"type": "noul"},
    }
    assert list(map(names_of, parse_questions(raw))) == [["lost card", "fees: About a charge"], ["calm", "angry"], []]
