import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from ollaya.models import importer
from ollaya.models.protocol import Output
from ollaya.schema.errors import OllayaError
from tests.support.checkpoints import write_bart, write_deberta
from tests.support.encoder_cases import TEAM, choice, noul, prose
from tests.support.models import Loaded, rows_of


@pytest.fixture(scope="module")
def bart(tmp_path_factory):
    folder = write_bart(tmp_path_factory.mktemp("bart"))
    with Loaded(importer.inspect(folder), folder / "cache", "int16") as loaded:
        yield loaded


@pytest.mark.parametrize(("state", "longest"), [("", 1020), (" the", 1019), (" the" * 9, 1019)])
def test_a_hypothesis_is_never_cut_and_must_leave_room_for_the_state(bart, state, longest):
    assert bart.run(state, {"wordy": noul(" it" * longest)}).input_tokens == 1024
    with pytest.raises(OllayaError, match=r"questions\.wordy: the question leaves no room") as caught:
        bart.preprocess(state, {"fine": noul(), "wordy": noul(" it" * (longest + 1))})
    assert caught.value.code == "INVALID_REQUEST"


def test_the_end_token_in_a_state_is_text(bart):
    (row,) = rows_of(bart.preprocess("a </s> b <s>", {"q": noul("c </s>")}))
    assert [token for token in row if token < 5] == [0, 2, 2, 2]


def test_repeated_rows_are_counted_but_evaluated_once(bart):
    job = bart.run("the invoice", {"a": TEAM, "b": TEAM})
    assert job.input_tokens == 2 * job.evaluated_tokens
    assert job.logits[0].tolist() == job.logits[1].tolist()


def test_preprocessing_does_not_copy_the_state_into_each_row(bart):
    questions = {f"q{n}": choice([f"{n} {i}" for i in range(255)]) for n in range(8)}
    tracemalloc.start()
    try:
        job = bart.preprocess(prose(2000), questions)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert job.evaluated_tokens == 8 * 255 * 1024
    assert peak < job.evaluated_tokens  # under a byte a token


def test_preprocessing_gives_up_once_the_request_is_over_its_limit(bart):
    questions = {f"q{n}": choice([f"{n} {i}" for i in range(10)]) for n in range(200)}
    with pytest.raises(OllayaError, match="needs at least 20480 tokens") as caught:
        bart.preprocess(prose(2000), questions, max_tokens=10_240)
    assert caught.value.code == "INPUT_TOO_LONG"


def with_recipe(folder, cache, **keys):
    source = importer.inspect(folder)
    checkpoint = replace(source.checkpoint, recipe=source.checkpoint.recipe | keys)
    return Loaded(replace(source, checkpoint=checkpoint), cache, "int16")


def test_a_deberta_that_is_imported_gets_its_authors_template(tmp_path):
    assert importer.inspect(write_deberta(tmp_path)).checkpoint.recipe["hypotheses"] == "modernbert"


def test_a_text_about_neither_side_of_a_noul_is_false(tmp_path):
    with with_recipe(write_bart(tmp_path), tmp_path / "cache", hypotheses="sentences") as loaded:
        work = loaded.preprocess("the invoice", {"q": noul(true="a refund", false="the parcel")}).work
    column = loaded.source.checkpoint.recipe["labels"].index("entailment")

    def is_true(*entailments):
        outputs = [Output(np.where(np.arange(3) == column, each, -each).astype(np.float32)) for each in entailments]
        return work.postprocess(outputs).logits[0].argmax() == 1

    assert [is_true(-5, -4), is_true(-5, 0), is_true(3, 1), is_true(1, 3)] == [False, True, False, True]


def test_a_recipes_template_is_for_lone_statements_and_is_never_cut(tmp_path):
    template = {"before_state": " it", "after_state": " the", "before_hypothesis": "So: ", "bias": 1.5}
    folder, both = write_bart(tmp_path), noul(true="a refund", false="the parcel")
    with with_recipe(folder, tmp_path / "cache", hypotheses="sentences") as plain:
        expected = plain.run(" it invoice the", {"q": noul("So: A refund.")})
        sides = rows_of(plain.preprocess(" invoice", {"q": both}))
    with with_recipe(folder, tmp_path / "cache", hypotheses="sentences", statements=template) as loaded:
        found = loaded.run(" invoice", {"q": noul("A refund.")})
        assert rows_of(loaded.preprocess(" invoice", {"q": both})) == sides
        short, long = (rows_of(loaded.preprocess(state, {"q": noul()}))[0] for state in ("", prose(2000)))
    assert (found.logits[0] - expected.logits[0]).tolist() == pytest.approx([0, 1.5], abs=1e-5)
    assert len(long) == 1024 and long[:2] + long[2 - len(short) :] == short
