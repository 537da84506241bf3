"""ONNX Runtime runs the same graphs, and so gives the right bits."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ollaya.backends.onnx import session
from ollaya.backends.onnx.executor import open_executor
from ollaya.backends.onnx.prepare import prepare
from ollaya.backends.onnx.rows import pack
from ollaya.backends.onnx.session import Session
from ollaya.backends.onnx.weights import computed
from ollaya.models.architectures import encoders
from ollaya.store.checkpoint import Checkpoint
from tests.support.berts import write_bert
from tests.support.graphs import run_graph


def prepared(tmp_path, precision="int8", dtype="F32"):
    write_bert(folder := tmp_path / "model", labels=("no", "yes"), dtype=dtype)
    config = json.loads((folder / "config.json").read_text())
    checkpoint = Checkpoint({}, (folder / "model.safetensors",), cache=tmp_path / "cache")
    return prepare(lambda g: encoders.classifier_with_features(g, config, 2), checkpoint, precision, "model")


def feeds(*lengths):
    random = np.random.default_rng(lengths)
    return pack([random.integers(0, 30, length) for length in lengths], [(0,)] * len(lengths))


def assert_same(found, expected):
    assert found.keys() == expected.keys() == {"logits", "features"}
    for name, array in expected.items():
        assert_array_equal(found[name], array, strict=True)


@pytest.mark.parametrize("precision", ["int8", "int16"])
@pytest.mark.parametrize("dtype", ["F32", "F16", "BF16"])
def test_it_gives_the_bits_of_onnx_runtime_whatever_ran_before(tmp_path, monkeypatch, precision, dtype):
    executor = open_executor(folder := prepared(tmp_path, precision, dtype))
    monkeypatch.setattr(session, "open_executor", lambda folder: None)
    runtime = Session(folder, precision, 2, None)
    for threads, lengths in enumerate([(5,), (30, 1, 17) * 9, (1,), (12, 13)], 1):
        assert_same(executor.run(feeds(*lengths), threads), runtime.run(feeds(*lengths)))


def test_every_float16_is_read_as_numpy_reads_it():
    table = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(256, 256)

    def describe(g):
        return g.embed(g.external(table.shape, table.dtype, [table]), g.input("ids"))

    assert_array_equal(run_graph(describe, "int8", {"ids": np.arange(256)}), table.astype(np.float32), strict=True)


def test_a_graph_with_another_operator_is_left_to_onnx_runtime():
    x, weight = np.arange(8, dtype=np.float32).reshape(2, 4), computed(lambda: np.eye(4, dtype=np.float32), 4, 4)
    assert_array_equal(run_graph(lambda g, x: g.op("Neg", g.linear(x, weight, exact=True)), "int8", x=x), -x)


@pytest.mark.parametrize("token", [-1, 1 << 40])
def test_a_token_outside_the_table_is_an_error_and_the_next_run_is_right(tmp_path, token):
    executor = open_executor(prepared(tmp_path))
    expected = executor.run(feeds(3), 2)
    with pytest.raises(ValueError, match="outside its table"):
        executor.run(feeds(3) | {"ids": np.array([0, token, 0])}, 2)
    with pytest.raises(ValueError, match="of another type"):
        executor.run(feeds(3) | {"ids": np.zeros(3, np.float32)}, 2)
    assert_same(executor.run(feeds(3), 2), expected)


def test_callers_at_once_get_their_own_results(tmp_path):
    executor, batches = open_executor(prepared(tmp_path)), [feeds(n, 31 - n) for n in range(1, 31)] * 4
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda batch: executor.run(batch, 3), batches))
    for results, batch in zip(found, batches, strict=True):
        assert_same(results, executor.run(batch, 1))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_has_threads_of_its_own(tmp_path):
    executor = open_executor(prepared(tmp_path))
    expected = executor.run(feeds(30, 30), 3)["features"]
    if not (child := os.fork()):
        os._exit(not np.array_equal(executor.run(feeds(30, 30), 3)["features"], expected))
    assert os.waitpid(child, 0)[1] == 0
