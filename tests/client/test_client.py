"""The client against a real server. The CLI's tests cover the methods that its commands call."""

from concurrent.futures import ThreadPoolExecutor
from typing import get_args, get_type_hints

import pytest

from ollaya import Client, OllayaError
from ollaya.client import types
from tests.support.cli import QUESTIONS


@pytest.fixture
def client(stocked_server):
    with Client(stocked_server.url, api_key=stocked_server.env["OLLAYA_API_KEY"]) as client:
        yield client


def test_threads_share_a_client_and_each_gets_its_own_answers(client):
    states = [f"order {number} is late" for number in range(24)]
    with ThreadPoolExecutor(6) as pool:
        singles = list(pool.map(lambda state: client.decide("laya", state, QUESTIONS), states))
    batch = client.decide_batch("laya", states, QUESTIONS)
    assert [single["answers"] for single in singles] == [result["answers"] for result in batch]
    assert len({str(single["answers"]) for single in singles}) > 1


def test_the_types_name_the_keys_that_the_server_sends(client):
    decision = client.decide("laya", "hello", QUESTIONS, extras=["laya", "logits"])
    info = client.show("laya")
    pairs = [
        (types.Decision, decision),
        (types.Usage, decision["usage"]),
        (types.Routing, decision["routing"]),
        *zip(get_args(types.Answer), decision["answers"].values(), strict=True),
        (types.Answers, client.systemone("laya", "hello", QUESTIONS)),
        (types.LocalModel, client.models()[0]),
        (types.LoadedModel, client.loaded()[0]),
        (types.CatalogModel, client.catalog()[0]),
        (types.ModelInfo, info),
        (types.Details, info["details"]),
        (types.Router, info["router"]),
        (types.PresetSummary, client.presets()[0]),
        (types.Preset, client.show_preset("guard")),
    ]
    for kind, value in pairs:
        assert kind.__required_keys__ <= value.keys() <= get_type_hints(kind).keys(), kind


def test_an_error_carries_the_contracts_fields(client):
    with pytest.raises(OllayaError) as caught:
        client.decide("laya", "hello", QUESTIONS, preset="triage")
    assert (caught.value.code, caught.value.status) == ("INVALID_REQUEST", 422)
    assert caught.value.detail[0]["loc"] == ["body", "preset"]


def test_a_request_id_is_set_and_read(client):
    headers = {}
    client.decide("laya", "hello", QUESTIONS, request_id="ticket-7", on_headers=headers.update)
    digests = {model["name"]: model["digest"] for model in client.models()}
    assert (headers["x-request-id"], headers["ollaya-model-digest"]) == ("ticket-7", digests["laya:en"])
    with pytest.raises(OllayaError) as caught:
        client.show("absent")
    assert caught.value.request_id.startswith("req_")


def test_a_body_far_over_the_limit_gets_the_servers_error_and_the_client_goes_on(client):
    with pytest.raises(OllayaError) as caught:
        client.decide("laya", "x" * (40 << 20), QUESTIONS)
    assert (caught.value.code, caught.value.status) == ("REQUEST_TOO_LARGE", 413)
    assert client.decide("laya", "x", preset="triage")["done_reason"] == "decide"
