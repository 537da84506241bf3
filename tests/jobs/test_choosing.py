"""The base that `train` chooses when none is named. The real all-MiniLM-L6-v2 and a seeded encoder take its names."""

import pytest

from ollaya import Engine
from ollaya.models.importer import inspect
from ollaya.store.local import Store
from ollaya.store.sources.folder import add_model
from tests.support.berts import write_bert
from tests.support.engines import example_rows
from tests.support.text_cases import real

TICKETS = example_rows()[:200]


@pytest.fixture
def engine_with(tmp_path, serve_folder, monkeypatch):
    """Its registry has nothing, so only the given names can be tried."""
    (tmp_path / "nothing").mkdir()
    monkeypatch.setenv("OLLAYA_REGISTRY", registry := serve_folder(tmp_path / "nothing"))
    monkeypatch.setenv("no_proxy", "*")
    sources = {"real": real("sentence-transformers/all-MiniLM-L6-v2"), "seeded": write_bert(tmp_path / "bert")}

    def make(names):
        for name, kind in names.items():
            add_model(Store(tmp_path / "models", registry), name, inspect(sources[kind]))
        return Engine(tmp_path / "models", threads=1, precision="int16", device="cpu")

    return make


def test_a_good_first_base_is_kept_at_int8_and_no_other_is_tried(engine_with):
    with engine_with({"embed": "real", "embed:base": "real"}) as engine:
        engine.create("embed:small-int8", "embed", parameters={"precision": "int8"})
        report = engine.train(TICKETS, name="new")
        assert [each["base"] for each in report["bases"]] == ["embed:small-int8"]
        result = engine.decide("new", "Someone stole my card on the train", extras=["compute"])
        assert (result["compute"]["precision"], result["answers"]["intent"]["accepted"]) == ("I8", True)


def test_where_much_error_is_left_a_better_base_is_found_and_one_that_is_missing_is_passed_over(engine_with):
    with engine_with({"embed": "seeded", "embed:base": "real"}) as engine:
        lines = []
        report = engine.train([row for row in TICKETS if row["intent"] < "u"], name="new", progress=lines.append)
    assert report["base"] == "embed:base"
    assert any(line["status"] == "trying embed:base" for line in lines)
    assert any("embed:nli was not tried" in warning for warning in report["warnings"])


def test_a_rare_label_that_the_first_base_cannot_rank_brings_a_better_one_although_it_is_seldom_wrong(engine_with):
    rows = example_rows()
    stolen = [row for row in rows if row["intent"] == "lost or stolen card"]
    few = [row for row in stolen if not {"stole", "stolen", "lost"} & set(row["text"].lower().split())][:10]
    table = [
        {"text": row["text"], "stolen": "yes" if row in few else "no"}
        for row in rows
        if row in few or row not in stolen
    ]
    with engine_with({"embed": "seeded", "embed:base": "real"}) as engine:
        report = engine.train(table, name="new")
    assert report["bases"][0]["accuracy"]["stolen"] > 0.95
    assert report["base"] == "embed:base"
    assert any("AUC on the sample" in note for note in report["notes"])


def test_a_larger_base_that_is_no_better_is_not_kept(engine_with):
    with engine_with({"embed": "seeded", "embed:base": "seeded"}) as engine:
        report = engine.train(TICKETS, name="new")
    assert report["base"] == "embed"
    assert any(note.startswith("keeping embed,") for note in report["notes"])


@pytest.mark.parametrize("count", [200, 20])
def test_other_languages_bring_a_multilingual_base(engine_with, count):
    rows = [
        row | {"text": f"Здравствуйте, помогите мне, пожалуйста, с моим вопросом: {row['text']}"} for row in TICKETS
    ]
    with engine_with({"embed": "seeded", "embed:multilingual": "real"}) as engine:
        assert engine.train(rows[:count], name="new")["base"] == "embed:multilingual"
