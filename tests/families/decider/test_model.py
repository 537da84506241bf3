"""decider in process, against what its authors' code gave on the same seeded checkpoints."""

import functools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from ollaya import families
from ollaya.decisions.calibration import Calibration
from ollaya.decisions.compute import Compute
from ollaya.decisions.errors import OllayaError
from ollaya.decisions.validation import parse_questions
from ollaya.engines import graph
from ollaya.engines.prepare import prepare
from ollaya.engines.session import Session
from ollaya.families import importer
from ollaya.families.decider import model as decider
from ollaya.families.decider import slices
from ollaya.families.protocol import Ask
from ollaya.networks import qwen35, qwen35_config
from tests.support import png
from tests.support.decider import write_decider
from tests.support.decider_cases import CHECKPOINTS, MIXED, ONE, cases, words


def open_on_cpu(describe, checkpoint, compute, name="model"):
    """Without a GPU, `open_session` would run fp16 as fp32."""
    return Session(prepare(describe, checkpoint, compute.precision, name), compute.precision, 1, None)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    @functools.cache
    def source(name):
        return importer.inspect(write_decider(tmp_path_factory.mktemp(name), **CHECKPOINTS[name]))

    @functools.cache
    def model(name, precision="fp32"):
        checkpoint = replace(source(name).checkpoint, cache=tmp_path_factory.mktemp("cache"))
        with pytest.MonkeyPatch.context() as patch:
            if precision == "fp16":
                patch.setattr(decider, "open_session", open_on_cpu)
            return families.load(checkpoint, Compute("cpu", precision)), Calibration(source(name).calibration)

    return model


def plan(model, state, questions, images=()):
    return model.plan(Ask("seeded", state, parse_questions(questions), images))


def finish(model, job):
    while job.logits is None:
        model.advance([job])
    return job


def answer(loaded, state, questions, images=()):
    model, calibration = loaded
    job = finish(model, plan(model, state, questions, images))
    pairs = zip(parse_questions(questions), job.logits, strict=True)
    weights = [np.exp(calibration.apply(question, logits.tolist(), job.state_tokens)) for question, logits in pairs]
    return job, np.concatenate([w / w.sum() for w in weights])


def assert_like_the_authors(loaded, checkpoint, bound, only=None):
    for name, state, questions, images, golden in cases(checkpoint):
        if only is None or name in only:
            job, found = answer(loaded, state, questions, images)
            assert job.input_tokens == golden["input_tokens"], name
            np.testing.assert_allclose(found, np.concatenate(golden["probabilities"]), 0, bound, err_msg=name)


@pytest.mark.parametrize(("precision", "bound"), [("fp32", 0.0005), ("int16", 0.02)])
@pytest.mark.parametrize("checkpoint", CHECKPOINTS)
def test_answers_are_the_authors(load, checkpoint, precision, bound):
    assert_like_the_authors(load(checkpoint, precision), checkpoint, bound)


@pytest.mark.parametrize("checkpoint", ["plain", "vision"])
@pytest.mark.parametrize(("precision", "label", "bound"), [("fp16", "F16", 0.01), ("int8", "I8", 0.1)])
def test_narrow_precisions_stay_near_fp32(load, checkpoint, precision, label, bound):
    narrow = load(checkpoint, precision)
    assert narrow[0].placement.quantization == label
    request = words(600), MIXED, [png.seeded(100, 150)] * (checkpoint == "vision")
    np.testing.assert_allclose(answer(narrow, *request)[1], answer(load(checkpoint), *request)[1], 0, bound)


@pytest.mark.parametrize("tokens", [1, 2, 7, 50])
@pytest.mark.parametrize(("checkpoint", "case"), [("like-4b", "mixed"), ("vision", "tiny deep grey picture")])
def test_the_size_of_a_slice_changes_nothing(load, monkeypatch, checkpoint, case, tokens):
    monkeypatch.setattr(slices, "MAX_TOKENS", tokens)
    assert_like_the_authors(load(checkpoint), checkpoint, 0.0005, only=[case])


def test_what_the_rows_share_is_evaluated_once(load):
    model, _ = load("plain")
    for name, state, questions, _, golden in cases("plain"):
        assert plan(model, state, questions).evaluated_tokens == golden["distinct_tokens"], name


@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-5), ("int16", 0.001)])
def test_a_question_does_not_see_the_others(load, precision, bound):
    others = {"long": {"type": "noul", "instructions": words(700)}, **MIXED}
    alone, among = (answer(load("plain", precision), "my order", asked)[1][:2] for asked in (ONE, ONE | others))
    np.testing.assert_allclose(among, alone, 0, bound)


def test_jobs_that_take_turns_or_are_dropped_leave_no_trace(load):
    model, _ = load("vision", "int16")
    expected = finish(model, plan(model, words(600), MIXED)).logits
    job, dropped = plan(model, words(600), MIXED), plan(model, words(900), ONE, [png.seeded(40, 40)])
    for turn in (job, dropped, dropped):
        model.advance([turn])
    np.testing.assert_array_equal(np.concatenate(finish(model, job).logits), np.concatenate(expected))


@pytest.mark.parametrize(("checkpoint", "count", "reason"), [("plain", 1, "cannot read"), ("vision", 2, "at most one")])
def test_too_many_pictures_are_refused(load, checkpoint, count, reason):
    with pytest.raises(OllayaError, match=reason):
        plan(load(checkpoint)[0], "", ONE, [png.seeded(8, 8)] * count)


@pytest.mark.parametrize("precision", ["int16", "fp32"])
def test_preparing_streams_the_weights_and_never_widens_the_embeddings(tmp_path, monkeypatch, precision):
    monkeypatch.setattr(graph, "CHUNK", 1 << 16)
    folder = write_decider(tmp_path, dtype="BF16", vocab_size=32_000, num_hidden_layers=8)
    checkpoint = replace(importer.inspect(folder).checkpoint, cache=tmp_path / "cache")
    describe = functools.partial(qwen35.text_model, c=qwen35_config.text(checkpoint.recipe["config"]))
    tracemalloc.start()
    prepared = prepare(describe, checkpoint, precision, "model")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = checkpoint.weights[0].stat().st_size
    assert peak < size / 4
    assert (prepared / graph.DATA_FILE).stat().st_size < 1.75 * size
