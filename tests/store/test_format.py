"""Format 1 is a promise. The golden is a store as version 0.1.0 wrote it: never write it again, add another."""

import json

import pytest

from ollaya.store.local import Store
from ollaya.store.presets import PresetFiles
from tests.support.paths import ROOT
from tests.support.stores import QUESTIONS, Service, in_loop, names

FILES = json.loads((ROOT / "tests/goldens/store-format-1.json").read_bytes())
TUNED = "localhost:8080/acme/tuned:v1"


@pytest.fixture
def store(tmp_path):
    for path, text in FILES.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(text.encode())
    return Store(tmp_path)


def test_a_store_of_format_1_opens_and_keeps_all_its_files(store):
    store.collect()
    assert all((store.root / path).exists() for path in FILES)
    assert names(store) == ["acme/router:latest", "base:latest", TUNED]
    assert str(store.resolve("acme/router").router.routes["english"]) == "base:latest"
    assert PresetFiles(store.root).read("mine").questions == QUESTIONS
    tuned = store.resolve(TUNED)
    assert (tuned.questions, tuned.precision, tuned.license) == (QUESTIONS, "int8", "MIT")
    assert (tuned.calibration, tuned.fits[0]["threshold"]) == ({"temperature": [2, 2, 2]}, 0.91)
    assert tuned.checkpoint.recipe["config"]["model_type"] == "bart"
    assert tuned.checkpoint.weights[0].read_bytes() == b"weights"


@in_loop
async def test_the_same_create_still_gives_the_same_digest(store):
    tuned = store.resolve(TUNED)
    changes = {"questions": QUESTIONS, "fits": tuned.fits, "parameters": {"precision": "int8"}}
    await Service(store.root).create("again", "base", **changes, license="MIT", description="Tuned")
    assert store.resolve("again").digest == tuned.digest


def test_a_store_without_a_format_file_is_format_1(store):
    (store.root / "format").unlink()
    store.copy(store.name("base"), store.name("copy"))
    assert (store.root / "format").read_text() == FILES["format"] == "1\n"
