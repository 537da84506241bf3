"""Every network on a real GPU, against the CPU."""

import io
import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from ollaya.backends.onnx import cuda
from ollaya.models import importer
from tests.backends.test_fp16 import QUESTIONS, WRITERS
from tests.support.encoder_cases import choice, prose
from tests.support.models import Loaded

if not cuda.has_driver():
    pytest.skip("this machine has no NVIDIA GPU", allow_module_level=True)

BOUNDS = {"fp32": 1e-4, "fp16": 0.01}
# Lengths for bins of several sizes, for a batch too large for any, and for attention's unaligned rows.
CASES = [(prose(words), QUESTIONS) for words in (1, 9, 40, 150, 400)] + [
    (prose(words), {"q": choice([f"{i}" for i in range(options)])}) for words, options in ((7, 16), (31, 32), (200, 32))
]


def answers(loaded, state, questions, **options):
    return np.concatenate(loaded.probabilities(loaded.run(state, questions, **options), questions))


def source_of(name, folder):
    return importer.inspect(WRITERS[name](folder / name))


@pytest.fixture(autouse=True)
def no_fallback(caplog):
    yield
    assert not [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("name", WRITERS)
def test_it_answers_as_the_cpu_does_and_the_same_again(tmp_path, name, precision):
    source = source_of(name, tmp_path)
    with Loaded(source, tmp_path, "fp32") as cpu, Loaded(source, tmp_path, precision, device="cuda") as gpu:
        assert gpu.network.placement.device == "cuda:0"
        wanted, first, again = (np.concatenate([answers(each, *case) for case in CASES]) for each in (cpu, gpu, gpu))
    print(f"{name} at {precision} moved by {abs(first - wanted).max():.6f}, and again by {abs(again - first).max()}")
    assert abs(first - wanted).max() < BOUNDS[precision]
    assert again.tolist() == first.tolist()


@pytest.mark.parametrize("precision", BOUNDS)
def test_it_reads_a_picture_as_the_cpu_does(tmp_path, precision):
    pixels = np.random.default_rng(0).integers(0, 256, (90, 130, 3), np.uint8)
    Image.fromarray(pixels).save(picture := io.BytesIO(), "PNG")
    source = source_of("decider", tmp_path)
    with Loaded(source, tmp_path, "fp32") as cpu, Loaded(source, tmp_path, precision, device="cuda") as gpu:
        wanted, found = (answers(each, *CASES[1], images=[picture.getvalue()]) for each in (cpu, gpu))
    assert abs(found - wanted).max() < BOUNDS[precision]


def test_networks_load_capture_and_close_side_by_side(tmp_path):
    def moved(name):
        source = source_of(name, tmp_path)
        with Loaded(source, tmp_path / name, "fp32") as cpu:
            wanted = np.concatenate([answers(cpu, *case) for case in CASES])
        for _ in range(3):
            with Loaded(source, tmp_path / name, "fp16", device="cuda") as gpu:
                yield abs(np.concatenate([answers(gpu, *case) for case in CASES * 2]) - np.tile(wanted, 2)).max()

    with ThreadPoolExecutor(len(WRITERS)) as threads:
        assert max(threads.map(lambda name: max(moved(name)), WRITERS)) < BOUNDS["fp16"]
