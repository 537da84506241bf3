"""The graphs made for CUDA, as far as they can be checked with no GPU."""

from functools import partial

import onnxruntime
import pytest
from numpy.testing import assert_allclose

from ollaya.engines import session
from ollaya.families import importer
from tests.support import checkpoints, cuda_placement
from tests.support.decider import write_decider
from tests.support.models import Loaded
from tests.support.seeded import QUESTIONS, STATE

WRITERS = {
    "bart": checkpoints.write_bart,
    "deberta": checkpoints.write_deberta,
    "modernbert": checkpoints.write_modernbert,
    "laya": checkpoints.write_laya,
    "decider": partial(write_decider, vision=True),
}


@pytest.fixture(scope="module", params=WRITERS)
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    source = importer.inspect(WRITERS[request.param](folder / "checkpoint"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(session, "_cpu_precision", lambda asked: asked)
        with Loaded(source, folder, "fp16") as half, Loaded(source, folder, "fp32") as full:
            yield folder, half, full


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("this platform's ONNX Runtime has no CUDA provider to ask")
    folder = tmp_path_factory.mktemp("cuda")
    cuda_placement.write_stand_ins(folder)
    return folder


def test_on_the_cpu_it_agrees_with_fp32(model):
    _, half, full = model
    assert half.model.placement.quantization == "F16"
    found, wanted = (each.probabilities(each.run(STATE * 12, QUESTIONS), QUESTIONS) for each in (half, full))
    for ours, theirs in zip(found, wanted, strict=True):
        assert_allclose(ours, theirs, atol=0.01)


def test_the_cuda_provider_takes_every_node(model, stand_ins):
    graphs = list(model[0].glob("*/graph.onnx"))
    assert len(graphs) >= 2
    for graph in graphs:
        placed = cuda_placement.placement(stand_ins, graph)
        assert placed.pop("CUDAExecutionProvider")
        assert placed == {}
