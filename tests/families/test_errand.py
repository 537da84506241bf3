"""What the states of one request share, in each family that tokenises with a tokenizer.json."""

from unittest import mock

import pytest

from ollaya.families import importer
from ollaya.families.errand import Abandoned, Errand
from ollaya.families.shared.tokenizer import Tokenizer
from tests.support.checkpoints import write_bart, write_laya
from tests.support.models import Loaded, rows_of

QUESTIONS = {"team": {"type": "choice", "criteria": ["billing", "shipping"]}, "late": {"type": "noul"}}


@pytest.fixture(scope="module", params=[write_laya, write_bart])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("errand")
    with Loaded(importer.inspect(request.param(folder / "model")), folder / "cache") as model:
        yield model


def test_questions_are_tokenised_for_the_first_state_only(model):
    alone, errand = model.plan("the parcel", QUESTIONS), Errand()
    model.plan("the invoice " * 2000, QUESTIONS, errand=errand)
    with mock.patch.object(Tokenizer, "encode") as encode:
        assert rows_of(model.plan("the parcel", QUESTIONS, errand=errand)) == rows_of(alone)
    encode.assert_not_called()


def test_labels_in_another_order_are_another_question(model):
    reordered, errand = {"team": {"type": "choice", "criteria": ["shipping", "billing"]}}, Errand()
    model.plan("it", QUESTIONS, errand=errand)
    assert rows_of(model.plan("it", reordered, errand=errand)) == rows_of(model.plan("it", reordered))


def test_planning_stops_once_the_request_is_over(model):
    with Errand() as errand:
        model.plan("it", QUESTIONS, errand=errand)
    with pytest.raises(Abandoned):
        model.plan("it", QUESTIONS, errand=errand)
