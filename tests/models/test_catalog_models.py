"""The catalog's models against published outputs of their real weights (tests/goldens/catalog.json)."""

import json
import os
import re
from dataclasses import replace

import pytest

from ollaya.models import importer
from ollaya.models.laya.rows import RowBuilder
from ollaya.models.protocol import Request
from ollaya.models.shared.tokenizer import Tokenizer
from ollaya.schema.validation import parse_questions
from ollaya.store.checkpoint import Source
from ollaya.store.migrations import upgrade_recipe
from tests.support import checkpoints, weights
from tests.support.encoder_cases import choice, noul, prose
from tests.support.models import Loaded
from tests.support.paths import CACHE, ROOT
from tests.support.server import Server

GOLDENS = json.loads((ROOT / "tests/goldens/catalog.json").read_bytes())
CATALOG = {
    name: entry
    for path in sorted(ROOT.glob("ollaya/store/catalog/*.json"))
    for name, entry in json.loads(path.read_bytes())["models"].items()
}
SIZE = re.compile(r"d_model|.*(hidden_size|intermediate_size|vocab_size|ffn_dim|heads|hidden_layers|coder_layers)")
ASKED = os.environ.get("OLLAYA_TEST_MODELS", "").split()


def questions_of(golden):
    return {f"q{i}": entry["question"] for i, entry in enumerate(golden["questions"])}


@pytest.mark.weights
@pytest.mark.parametrize("name", ["laya:en", "laya:typed-decisions"])
def test_layas_token_ids_are_those_of_real_runs(name):
    """These two have ModernBERT's vocabulary, so their own files are not needed."""
    golden = GOLDENS[name]
    builder = RowBuilder(
        CATALOG[name]["recipe"], Tokenizer(weights.real_modernbert(["tokenizer.json"]) / "tokenizer.json")
    )
    rows, _ = builder.rows(Request(name, golden["state"], parse_questions(questions_of(golden))))
    assert [row.ids.tolist() for row in rows] == [entry["input_ids"] for entry in golden["questions"]]
    assert [list(row.reads) for row in rows] == [entry["markers"] for entry in golden["questions"]]


@pytest.mark.parametrize(
    "name", [name for name, entry in CATALOG.items() if entry["config"]["family"] in ("laya", "nli")]
)
def test_an_encoders_recipe_runs_as_its_authors_config_does(name, tmp_path):
    """Most of these weights cannot be had in CI, so the recipe is shrunk onto a seeded checkpoint."""
    recipe = upgrade_recipe(CATALOG[name]["recipe"])
    kind = "laya" if recipe["family"] == "laya" else recipe["config"]["model_type"].removesuffix("-v2")
    thetas = {key: value for key, value in recipe["config"].items() if key.endswith("theta")}
    labels = {"id2label": dict(enumerate(recipe["labels"]))} if "labels" in recipe else {}
    source = importer.inspect(getattr(checkpoints, f"write_{kind}")(tmp_path, **thetas, **labels))
    seeded = source.checkpoint.recipe
    sizes = {key: value for key, value in seeded["config"].items() if SIZE.fullmatch(key)}
    assert recipe.keys() - {"normalise", "statements"} == seeded.keys()
    assert recipe["special_tokens"].keys() == seeded["special_tokens"].keys()
    shrunk = recipe | {"config": recipe["config"] | sizes, "special_tokens": seeded["special_tokens"]}
    shrunk |= {key: seeded.get(key) for key in ("hypotheses", "normalise") if key in recipe}
    shrunk.pop("statements", None)  # like the two above, it is the catalog's choice and no part of the author's config
    logits = []
    for i, checkpoint in enumerate([source.checkpoint, replace(source.checkpoint, recipe=shrunk)]):
        with Loaded(Source(checkpoint, {}), tmp_path / f"cache{i}", "int16") as loaded:
            logits.append(loaded.run(prose(150), {"q": noul()}).logits[0].tolist())
    assert logits[0] == logits[1]


@pytest.mark.skipif(not ASKED, reason='opt-in: pulls the models named in OLLAYA_TEST_MODELS, such as "laya:en"')
@pytest.mark.parametrize("name", ASKED or [None])
def test_a_pulled_model_gives_its_published_answers(name, tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.server.TIMEOUT", 3600)
    with Server(tmp_path, OLLAYA_MODELS=CACHE / "catalog", OLLAYA_THREADS=os.cpu_count()) as server:
        assert server.post("/api/pull", {"model": name}).ok() == {"status": "success"}

        def decide(state, questions):
            return server.post("/api/decide", {"model": name, "state": state, "questions": questions}).ok()

        # Most models have no published output. They must at least get a plain case right.
        plain = decide("I was charged twice for my invoice.", {"team": choice(["gardening", "billing", "music"])})
        assert plain["answers"]["team"]["choice"] == "billing"
        if golden := GOLDENS.get(name):
            reply = decide(golden["state"], questions_of(golden))
            assert reply["usage"]["input_tokens"] == sum(len(entry["input_ids"]) for entry in golden["questions"])
            for answer, entry in zip(reply["answers"].values(), golden["questions"], strict=True):
                ours = [1 - answer["noul"], answer["noul"]] if "noul" in answer else answer["probabilities"].values()
                assert list(ours) == pytest.approx(entry["probabilities"], abs=0.02)
