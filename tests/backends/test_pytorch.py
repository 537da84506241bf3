"""The torch lowering against `fp32`, before and after its weights are changed."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from ollaya.backends.onnx.rows import pack
from ollaya.backends.onnx.session import open_session
from ollaya.backends.onnx.weights import Weights
from ollaya.backends.pytorch import TorchGraph, training_on
from ollaya.models.architectures import encoders
from ollaya.schema.compute import Compute
from ollaya.store.checkpoint import Checkpoint
from tests.support import berts, checkpoints
from tests.support.text_cases import real

WRITERS = {kind: partial(berts.write_bert, kind=kind) for kind in ("distilbert", "roberta", "xlm-roberta", "mpnet")} | {
    "bert": partial(berts.write_bert, old_names=True, dtype="F16"),
    "modernbert": partial(checkpoints.write_modernbert, dtype="BF16", shards=2, local_attention=32),
    "deberta-v2": partial(checkpoints.write_deberta, position_buckets=32, max_position_embeddings=256),
}
ROWS = [np.random.default_rng(size).integers(5, 100, size) for size in (1, 17, 150, 2, 40)]


def opened(folder):
    config = json.loads((folder / "config.json").read_bytes())
    encoders.features(graph := TorchGraph(Weights(sorted(folder.glob("*.safetensors")))), config)
    graph.bfloat16 = False
    return graph, Checkpoint({"config": config}, tuple(graph.weights.files))


def in_fp32(checkpoint, cache):
    describe = partial(encoders.features, config=checkpoint.recipe["config"])
    session = open_session(describe, replace(checkpoint, cache=cache), Compute("cpu", "fp32"), encoder=True)
    return session.run(pack(ROWS, [(0,)] * len(ROWS)), 1)["features"]


def in_torch(graph):
    return graph.run(ROWS)["features"].detach().numpy()


def test_every_encoder_that_it_takes_is_tested():
    assert sorted(WRITERS) == sorted(encoders.TRAINABLE)


@pytest.mark.parametrize("kind", WRITERS)
def test_it_agrees_with_fp32_before_and_after_a_step(kind, tmp_path):
    graph, checkpoint = opened(WRITERS[kind](tmp_path / "checkpoint"))
    assert_allclose(before := in_torch(graph), in_fp32(checkpoint, tmp_path / "old"), atol=2e-4)

    graph.run(ROWS)["features"].sin().sum().backward()
    for tensor, values in graph.trainable.items():
        stepped = (values - 0.01 * values.grad.sign()).detach().numpy()
        values.data = torch.tensor(stepped.astype(tensor.dtype).astype(np.float32))
    assert abs(in_torch(graph) - before).max() > 0.1
    assert_allclose(
        in_torch(graph), in_fp32(replace(checkpoint, weights=graph.save(tmp_path)), tmp_path / "new"), atol=2e-4
    )


@pytest.mark.weights
def test_real_weights_agree_and_their_embedding_tables_are_not_trained(tmp_path):
    graph, checkpoint = opened(real("sentence-transformers/all-MiniLM-L6-v2"))
    assert_allclose(in_torch(graph), wanted := in_fp32(checkpoint, tmp_path), atol=2e-5)
    assert sum(each.numel() for each in graph.trainable.values()) == 6 * 1_774_464 + 2 * 384  # the layers, and a norm
    graph.bfloat16 = True
    assert_allclose(in_torch(graph), wanted, atol=0.05)


def test_training_is_seeded_and_leaves_the_callers_torch_alone():
    def drawn():
        with torch.no_grad(), training_on("cpu", 1):
            assert torch.is_grad_enabled()
            return torch.rand(3).tolist()

    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first = drawn()
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    assert (drawn(), torch.get_num_threads()) == (first, threads)
