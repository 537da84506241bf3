import json

import numpy as np
import pytest

from ollaya.backends.onnx.weights import Weights
from ollaya.backends.pytorch import TorchGraph, training_on
from ollaya.learning import finetuning
from ollaya.models.architectures import encoders
from tests.support.berts import write_bert

RNG = np.random.default_rng(0)
STATES = [[RNG.integers(5, 100, RNG.integers(2, 30)) for _ in range(1 + i % 2)] for i in range(50)]
TASK = finetuning.Task(STATES, [np.eye(3, dtype=np.float32)[RNG.integers(3, size=50)]], np.arange(50) % 5 == 0)


@pytest.fixture
def tuned(tmp_path):
    """Whether it stopped early, the states that it got through, and all of the trained values."""
    folder = write_bert(tmp_path, width=32)

    def run():
        graph, done = TorchGraph(Weights([folder / "model.safetensors"])), []
        encoders.features(graph, json.loads((folder / "config.json").read_bytes()))
        graph.bfloat16, run.graph = False, graph
        with training_on("cpu", 1):
            stopped = finetuning.finetune(graph, TASK, done.append)
        return stopped, sum(done), values_of(graph)

    return run


def values_of(graph):
    return np.concatenate([each.detach().numpy().ravel() for each in graph.trainable.values()])


@pytest.mark.parametrize("second", [2.0, np.nan])
def test_it_stops_when_the_held_out_loss_rises_and_goes_back(tuned, monkeypatch, second):
    seen, losses = [], iter([1.0, second])
    monkeypatch.setattr(
        finetuning._Network, "held_out_loss", lambda *_: seen.append(values_of(tuned.graph)) or next(losses)
    )
    stopped, done, values = tuned()
    assert (stopped, done < TASK.work) == (True, True)
    assert (np.array_equal(values, seen[0]), np.array_equal(values, seen[1])) == (True, False)


def test_a_batch_in_parts_learns_the_same(tuned, monkeypatch):
    monkeypatch.setattr(finetuning, "DROPOUT", 0)
    monkeypatch.setattr(finetuning, "WORSE", 10)
    stopped, done, whole = tuned()
    assert (stopped, done) == (False, TASK.work)
    assert np.array_equal(tuned()[2], whole)
    monkeypatch.setattr(finetuning, "BATCH_TOKENS", 100)
    assert np.quantile(abs(tuned()[2] - whole), 0.99) < 1e-6
