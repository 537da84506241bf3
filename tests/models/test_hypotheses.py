import pytest
from hypothesis import given
from hypothesis import strategies as st

from ollaya.models.hypotheses import WORDINGS, sentences
from ollaya.models.text import normalise
from ollaya.schema.validation import parse_questions

ASKED = "Is it late?"


def question(kind, criteria=None, instructions=ASKED):
    return parse_questions({"q": {"type": kind, "instructions": instructions, "criteria": criteria}})[0]


@pytest.mark.parametrize(
    ("kind", "criteria", "first"),
    [
        ("choice", ["lost_card", "other"], "This text is about lost card."),
        ("choice", ["LOST_CARD", "OTHER"], "This text is about Lost card."),
        ("choice", {"billing": "invoices, refunds", "other": None}, "This text is about billing: invoices, refunds."),
        ("choice", {"a": "invoices", "b": "parcels"}, "This text is about invoices."),
        ("choice", {"late": "A parcel is late.", "other": None}, "A parcel is late."),
        ("choice", {"late": "The parcel is late", "other": None}, "The parcel is late"),
        ("choice", ["yes", "no", "hard to say"], 'The answer to "Is it late?" is: yes'),
        ("choice", ["{yes}", "{no}"], "This text is about {yes}."),
        ("score", ["low", "very high"], 'The answer to "Is it late?" is: low'),
        ("score", ["calm", "angry"], "This text is about calm."),
        ("noul", {"true": "It is late.", "false": "It is on time."}, "It is on time."),
    ],
)
def test_an_option_becomes_a_sentence(kind, criteria, first):
    assert next(sentences(question(kind, criteria))) == first


@pytest.mark.parametrize(
    ("asked", "statement"),
    [
        ("Is the post offensive?", "The post is offensive."),
        ("Is this spam?", "This is spam."),
        ("Is this e-mail spam?", "This e-mail is spam."),
        ("does the customer want a refund?", "The customer does want a refund."),
        ("Has the customer's card expired?", "The customer's card has expired."),
        ("Is anyone hurt?", "Someone is hurt."),
        ("The parcel is late.", "The parcel is late."),
        ("Refund?", "Refund?"),
        ("Is it late? Is it lost?", "Is it late? Is it lost?"),
    ],
)
def test_a_yes_or_no_question_becomes_a_statement(asked, statement):
    assert list(sentences(question("noul", instructions=asked))) == [statement]


@pytest.mark.parametrize(
    ("wording", "expected"),
    [
        ("bart", ["This example is a_b.", "late"]),
        ("modernbert", ["This text is about a_b.", "late"]),
        ("deberta-v2", ['The answer to "Is it late?" is: a_b', 'The answer to "Is it late?" is: c: late']),
    ],
)
def test_the_wordings_of_stored_models_stay(wording, expected):
    assert list(WORDINGS[wording](question("choice", {"a_b": None, "c": "late"}))) == expected
    assert list(WORDINGS[wording](question("noul"))) == [ASKED]


@pytest.mark.parametrize(
    ("kind", "criteria", "stored"),
    [
        ("score", ["Very low", "Very high"], 'The answer to "IS IT LATE?" is: VERY LOW'),
        ("score", ["The parcel is late", "It is on time"], "This text is about The parcel is late."),
    ],
)
def test_capitals_give_the_ordinary_hypotheses_but_for_a_model_that_was_stored_before(kind, criteria, stored):
    shouted = question(kind, [each.upper() for each in criteria], ASKED.upper())
    assert list(sentences(shouted)) == list(sentences(question(kind, criteria)))
    assert next(WORDINGS["sentences"](shouted)) == stored


TEXTS = st.lists(
    st.sampled_from(["LOST", "CARDS", "PIN", "yes", "HIGH", "The", "I", "cafe\u0301", "late."]), min_size=1
)


@given(st.sampled_from(["choice", "score"]), st.lists(TEXTS.map(" ".join), min_size=3, max_size=3, unique=True))
def test_a_network_that_normalises_a_hypothesis_again_changes_nothing(kind, texts):
    hypotheses = [*sentences(question(kind, texts[1:], texts[0])), *sentences(question("noul", None, texts[0]))]
    assert list(map(normalise, hypotheses)) == hypotheses
