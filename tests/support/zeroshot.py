"""zeroshot on seeded parts, and a server with the real one."""

import pytest

from ollaya.models.importer import inspect
from ollaya.store import catalog
from ollaya.store.manifest import Contents
from ollaya.store.sources.folder import add_model
from tests.support.berts import write_bert
from tests.support.checkpoints import write_bart, write_deberta
from tests.support.paths import CACHE
from tests.support.server import Server


def add_zeroshot(store, folder, name="zeroshot:latest", seed=0, keep_parts=False, other_tokenizers=False):
    """The catalog's entry of that name, with other weights. Its parts are `part:encoder` and `part:judge`."""
    kind, write_judge = ("xlm-roberta", write_deberta) if other_tokenizers else ("bert", write_bart)
    sources = {"encoder": write_bert(folder / "encoder", kind), "judge": write_judge(folder / "judge", seed=seed)}
    parts = [add_model(store, f"part:{role}", inspect(path)) for role, path in sources.items()]
    raw, contents = catalog.entries()[name].raw, Contents()
    files = [layer for part in parts for layer in part.manifest.all("weights", "tokenizer")]
    recipes = [contents.layer("part", part.documents["decision"]) for part in parts]
    manifest = contents.manifest(raw["config"], files + recipes, decision=raw["recipe"], calibration=raw["calibration"])
    store.publish(store.name(name), manifest, contents)
    for part in () if keep_parts else parts:
        store.remove(part.name)


@pytest.fixture(scope="module")
def real_zeroshot(tmp_path_factory):
    """A server that has pulled zeroshot, into a store that is kept between runs."""
    settings = {"OLLAYA_MODELS": CACHE / "zeroshot-english", "OLLAYA_MAX_LOADED_MODELS": 1}
    with pytest.MonkeyPatch.context() as patch, Server(tmp_path_factory.mktemp("home"), **settings) as server:
        patch.setattr("tests.support.server.TIMEOUT", 1800)
        assert server.post("/api/pull", {"model": "zeroshot", "stream": False}).ok() == {"status": "success"}
        yield server
