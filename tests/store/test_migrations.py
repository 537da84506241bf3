"""tests/test_promises.py runs the stores that releases really wrote."""

import pytest

from ollaya.store import catalog
from ollaya.store.local import Store
from ollaya.store.migrations import recipe_of_graphs, upgrade_recipe
from ollaya.store.sources.folder import add_model
from tests.support.registry import RECIPE
from tests.support.stores import names, stand_in

NAME = "hf.co/acme/tiny-nli:latest"


def test_a_name_that_was_stored_under_the_hubs_other_host_still_opens(tmp_path):
    store = Store(tmp_path / "models")
    add_model(store, NAME, stand_in(tmp_path, b"earlier"))
    (store.manifests / "hf.co").rename(store.manifests / "huggingface.co")
    store.collect()
    assert names(store) == [NAME]
    assert store.resolve("huggingface.co/acme/tiny-nli").checkpoint.weights[0].read_bytes() == b"earlier"
    store.remove(store.name(NAME))
    assert list(store.manifests.iterdir()) == []


@pytest.mark.parametrize(("stored", "read"), [({}, "deberta-v2"), ({"hypotheses": "modernbert"}, "modernbert")])
def test_an_nli_recipe_keeps_the_hypotheses_that_it_had(tmp_path, stored, read):
    recipe = RECIPE | {"family": "nli", "config": {"model_type": "deberta-v2"}, "labels": ["entailment", "neutral"]}
    model = add_model(Store(tmp_path / "models"), "old", stand_in(tmp_path, recipe=recipe | stored))
    assert model.checkpoint.recipe["hypotheses"] == read


@pytest.mark.parametrize(
    ("name", "hypotheses"), [("nli:latest", "deberta-v2"), ("nli:small", "modernbert"), ("nli:bart-large-mnli", "bart")]
)
def test_so_does_a_model_of_the_rust_ollaya(name, hypotheses):
    manifest, _ = catalog.entries()[name].manifest()
    recipe = upgrade_recipe(recipe_of_graphs(manifest))
    assert recipe["hypotheses"] == hypotheses and not recipe.keys() & {"normalise", "windows", "statements"}
