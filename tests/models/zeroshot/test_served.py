"""zeroshot on seeded parts, through a server that may load one model."""

from statistics import median

import pytest

from ollaya import Client, Engine, OllayaError
from ollaya.store import catalog
from ollaya.store.sources.tree import export_models
from tests.support.cli import execute
from tests.support.encoder_cases import THREE_TYPES, choice, noul, prose
from tests.support.server import Server
from tests.support.zeroshot import add_zeroshot

STATE, GERMAN = "I was charged twice for the invoice.", "Mein Paket ist nie angekommen."


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("home"), OLLAYA_MAX_LOADED_MODELS=1)
    add_zeroshot(server.store, server.home / "english", keep_parts=True)
    with server:
        yield server
    assert "unexpected error" not in server.log


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


def test_it_is_one_loaded_model_on_every_route(client):
    first = client.decide("zeroshot", STATE, THREE_TYPES)
    again = client.decide("zeroshot", STATE, THREE_TYPES, extras=["explain"])
    assert again["load_duration"] == 0 and all(each.pop("explanation") for each in again["answers"].values())
    assert first["answers"] == again["answers"] == client.systemone("zeroshot", STATE, THREE_TYPES)["answers"]
    assert [model["name"] for model in client.loaded()] == ["zeroshot:latest"]


def test_a_state_gets_the_same_bits_in_a_batch(client):
    states, options = [STATE, "", prose(900), {"body": "the parcel"}], {"extras": ["logits"]}
    alone = [client.decide("zeroshot", state, THREE_TYPES, **options)["answers"] for state in states]
    assert [each["answers"] for each in client.decide_batch("zeroshot", states, THREE_TYPES, **options)] == alone


def test_the_judges_work_grows_with_neither_options_nor_length(client):
    def tokens(model, words, options):
        decision = client.decide(model, prose(words), {"q": choice([f"team {i}" for i in range(options)])})
        assert model != "zeroshot" or not decision["state_truncated"]
        return decision["usage"]["input_tokens"]

    assert tokens("zeroshot", 200, 77) - tokens("part:encoder", 200, 77) < tokens("part:judge", 200, 8)
    assert tokens("zeroshot", 5000, 6) < 2 * 5000


def test_limits_are_those_of_any_model(client):
    with pytest.raises(OllayaError, match="the limit is 65536"):
        client.decide("zeroshot", prose(70_000), THREE_TYPES)
    with pytest.raises(OllayaError, match=r"questions\.wordy: the question leaves no room"):
        client.decide("zeroshot", STATE, {"wordy": noul(" it" * 2000)})


def test_its_parts_share_their_prepared_weights_and_keep_them(server, client):
    for model in ("part:encoder", "part:judge"):
        client.decide(model, STATE, {"q": choice(["a", "b"])})
    prepared = {path: path.stat().st_ino for path in server.store.cache.rglob("weights.bin")}
    assert len(prepared) == 2
    for model in ("part:encoder", "part:judge"):
        client.delete(model)
    client.decide("zeroshot", STATE, THREE_TYPES)
    assert {path: path.stat().st_ino for path in server.store.cache.rglob("weights.bin")} == prepared


@pytest.mark.parametrize("name", ["zeroshot:latest", "zeroshot:multilingual"])
def test_the_catalogs_parts_are_its_ordinary_models(name):
    entry = catalog.entries()[name]
    keys = [part.manifest()[0].cache_key for part in entry.parts]
    assert [part.cache_key for part in entry.manifest()[0].parts] == keys
    assert name != "zeroshot:latest" or sum(file.size for file in entry.files) < 10**9


def test_it_survives_export_and_import(server, client, tmp_path):
    export_models(server.store, ["zeroshot"], tmp_path / "tree")
    assert execute(server.env | {"OLLAYA_MODELS": str(tmp_path / "models")}, "import", tmp_path / "tree").code == 0
    with Engine(tmp_path / "models", threads=1) as engine:
        answers = engine.decide("zeroshot", STATE, THREE_TYPES)["answers"]
    assert answers == client.decide("zeroshot", STATE, THREE_TYPES)["answers"]


def test_it_is_calibrated_measured_and_escalated_to(client):
    rows = [{"text": prose(3 + i), "refund": ("yes", "no")[i % 2]} for i in range(40)]
    asked = {"refund": noul()}
    assert client.calibrate("zeroshot", rows, questions=asked, name="fitted")["base"] == "zeroshot:latest"
    assert client.evaluate("fitted", rows)["models"][0]["questions"]["refund"]["n"] == 40
    fit = {"id": "refund", "question": noul(), "temperature": 1, "threshold": None}
    client.create("unsure", "fitted", fits=[fit], escalate="zeroshot")
    answer = client.decide("unsure", STATE)["answers"]["refund"]
    assert answer["answered_by"] == "zeroshot:latest"
    assert answer["noul"] == client.decide("zeroshot", STATE, asked)["answers"]["refund"]["noul"]


def test_another_language_needs_the_multilingual_model_and_keeps_no_promise(server, client):
    refused, answered = client.decide_batch("zeroshot", [GERMAN, STATE], THREE_TYPES)
    assert refused["error"].endswith("run: ollaya pull zeroshot:multilingual") and "Paket" not in refused["error"]
    assert answered["routing"] is None

    add_zeroshot(server.store, server.home / "multilingual", "zeroshot:multilingual", seed=1)
    decision = client.decide("zeroshot", GERMAN, THREE_TYPES)
    assert (decision["routing"]["model"], decision["routing"]["route"]) == ("zeroshot:multilingual", "multilingual")
    assert decision["answers"] == client.decide("zeroshot:multilingual", GERMAN, THREE_TYPES)["answers"]

    fit = {"id": "refund", "question": noul(), "temperature": 1, "threshold": 0.01}
    client.create("sure", "zeroshot", questions={"refund": noul()}, fits=[fit])
    reasons = [client.decide("sure", state)["answers"]["refund"].get("reason") for state in (STATE, GERMAN)]
    assert reasons == [None, "unfamiliar"]


def test_calibrate_counts_no_row_in_another_language_as_accepted(server, client):
    add_zeroshot(server.store, server.home / "same", "zeroshot:multilingual")
    asked = {"refund": noul()}
    texts = [prose(3 + i) for i in range(60)] + [f"{GERMAN} Es war die Nummer {i}." for i in range(20)]
    answers = [each["answers"]["refund"]["noul"] for each in client.decide_batch("zeroshot", texts, asked)]
    rows = [{"text": text, "refund": p > median(answers)} for text, p in zip(texts, answers, strict=True)]
    report = client.calibrate("zeroshot", rows, questions=asked, name="mixed", max_error=0.4)
    accepted = [each["answers"]["refund"]["accepted"] for each in client.decide_batch("mixed", texts)]
    assert any(accepted) and not any(accepted[60:])
    assert report["questions"]["refund"]["coverage"] <= 60 / 80
    assert any("never accepted: 20" in note for note in report["notes"])


@pytest.mark.parametrize("states", [[STATE, GERMAN], [GERMAN, STATE]])
def test_a_batch_in_two_languages_equals_each_state_alone(server, client, states, tmp_path):
    add_zeroshot(server.store, tmp_path, "zeroshot:multilingual", other_tokenizers=True)
    alone = [client.decide("zeroshot", state, THREE_TYPES)["answers"] for state in states]
    assert [each["answers"] for each in client.decide_batch("zeroshot", states, THREE_TYPES)] == alone
