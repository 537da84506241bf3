import numpy as np
import pytest

from ollaya.models.zeroshot import scoring
from ollaya.schema.validation import parse_questions
from ollaya.store import catalog
from tests.support.encoder_cases import choice, noul, score

WEIGHTS = scoring.Weights(**catalog.entries()["zeroshot:latest"].raw["recipe"]["weights"])
CHOICE, SCORE, NOUL, SIDES = parse_questions(
    {"c": choice([*"abcdefghij"]), "s": score([*"abcdefghij"]), "n": noul(), "t": noul(true="late", false="on time")}
)


def verdict(odds, similarities, length=50):
    return scoring.Verdict(np.float32(odds), np.float32(similarities), length)


def is_true(question, *verdicts):
    return scoring.combine(question, [], verdicts, WEIGHTS).argmax() == 1


def test_options_outside_the_shortlist_keep_the_encoders_order_below_it():
    similarities = np.float32([3, 9, 1, 8, 7, 2, 6, 5, 4, 0])
    judged = scoring.shortlist(CHOICE, similarities)
    assert judged == [1, 3, 4, 6, 7, 8]
    logits = scoring.combine(CHOICE, judged, [verdict([-9, -9, -9, -9, -9, 5], similarities)], WEIGHTS)
    assert np.argsort(-logits).tolist() == [8, 1, 3, 4, 6, 7, 0, 5, 2, 9]
    assert scoring.shortlist(SCORE, similarities) == list(range(10))


def test_similarity_helps_a_noul_but_cannot_overrule_a_denial():
    assert [is_true(NOUL, verdict([odds], [near])) for near, odds in [(1, -3), (5, -3), (20, -5.5)]] == [0, 1, 0]
    assert [is_true(SIDES, verdict(odds, [0, 0])) for odds in ([-9, -5], [5, 2], [-5, 2])] == [False, False, True]


def test_similarity_helps_a_statement_less_in_a_long_text():
    assert [is_true(NOUL, verdict([-2], [5], length)) for length in (0, 250, 2000)] == [True, True, False]


def test_any_excerpt_makes_a_noul_true():
    assert is_true(NOUL, verdict([-9], [0]), verdict([3], [0]), verdict([-9], [0]))
    assert is_true(SIDES, verdict([9, 5], [0, 0]), verdict([-9, 2], [0, 0]))


def test_an_excerpt_with_the_level_of_an_empty_text_does_not_decide_a_score():
    empty, neutral, negative = (verdict(odds, [0, 0, 0]) for odds in ([-4, 5, -5], [-8, 7, -8], [3, -6, -9]))
    for verdicts in ([neutral, negative, empty], [negative, neutral, empty]):
        assert scoring.combine(SCORE, [0, 1, 2], verdicts, WEIGHTS).argmax() == 0


def test_about_their_mean_an_option_that_is_near_to_all_others_is_not_the_nearest():
    options = np.float32([*np.eye(10)[:9], np.ones(10) / 10**0.5])
    passage = np.float32([[0.8, *[0.2] * 9]])
    plain, centred = (scoring.similarities(CHOICE, passage, options, WEIGHTS._replace(centred=c)) for c in (0, 1))
    assert (plain.argmax(), centred.argmax()) == (9, 0)


def test_a_recipe_without_the_later_weights_answers_as_it_did():
    stored = scoring.Weights(choice=1, score=0.5, noul_cap=4, noul_bias=0)
    assert scoring.combine(NOUL, [0], [verdict([-7], [5], 2000)], stored).tolist() == pytest.approx([0, -3])
    assert stored.outlier == np.inf and not stored.centred
