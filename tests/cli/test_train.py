"""`train` and the models that it makes, against a real server with the real all-MiniLM-L6-v2."""

import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
import typesafe_sdk
from scipy.special import softmax

from ollaya import Client, Engine, OllayaError
from ollaya.models.importer import inspect
from ollaya.store.sources.folder import add_model
from tests.cli.test_evaluate import HOSTILE, Page
from tests.support.berts import write_bert
from tests.support.cli import execute
from tests.support.engines import example_rows
from tests.support.tables import save
from tests.support.text_cases import real

TOPICS = {"billing": "duplicate charge", "delivery": "card delivery", "login": "forgotten password"}
ENDINGS = [("", "no"), (" This is urgent!", "yes"), (" Thanks.", "no"), (" Hurry, right now!", "yes")]
ROWS = [
    [row["text"] + ending, team, urgent]
    for team, intent in TOPICS.items()
    for row, (ending, urgent) in zip(
        (row for row in example_rows() if row["intent"] == intent), ENDINGS * 10, strict=False
    )
]
HEADER = ["text", "team", "urgent"]
BOTH = ("--label-column", "team", "--label-column", "urgent")
NEW = {
    "I was charged twice for one payment": "billing",
    "My new card has not arrived in the post": "delivery",
    "I forgot my password and need to reset it": "login",
}


@pytest.fixture(scope="module")
def client(stocked_server, tmp_path_factory):
    source = inspect(real("sentence-transformers/all-MiniLM-L6-v2"))
    add_model(stocked_server.store, "embed", replace(source, config=source.config | {"languages": ["en"]}))
    stocked_server.add("seeded", write_bert(tmp_path_factory.mktemp("bert"), labels=("bad", "good")))
    with Client(stocked_server.url, api_key="test-key") as client:
        yield client


@pytest.fixture(scope="module")
def tickets(client, stocked_server, tmp_path_factory):
    data = save(tmp_path_factory.mktemp("rows") / "t.csv", [HEADER, *ROWS])
    ran = execute(
        stocked_server.env, "train", "embed", "--data", data, *BOTH, "--name", "tickets", "--max-error", "0.1"
    )
    assert ran.code == 0, ran.err
    return ran


@pytest.fixture
def train(ollaya_cli, client):
    def run(rows, *options, header=HEADER[:2], name="new"):
        data = save(Path("t.csv"), [header, *(row[: len(header)] for row in rows)])
        return ollaya_cli("train", "--data", data, "--name", name, *options)

    return run


def logits(client, model, states=tuple(NEW), questions=None):
    results = client.decide_batch(model, states, questions, extras=["logits"])
    return [{key: answer["logits"] for key, answer in result["answers"].items()} for result in results]


def digest(client, name):
    return next(model["digest"] for model in client.models() if model["name"] == f"{name}:latest")


def test_a_trained_model_answers_new_states_and_is_unsure_of_strange_ones(client, tickets):
    assert re.match(
        r"team: learned from 120 rows in \d+ groups; threshold .*\nCROSS-VALIDATED .*\nembed +120 +(99|100)\.\d%",
        tickets.out,
    )
    for state, team in NEW.items():
        answers = client.decide("tickets", state + ". Hurry, it is urgent!")["answers"]
        assert (answers["team"]["choice"], answers["team"]["accepted"]) == (team, True)
        assert answers["urgent"]["noul"] > 0.5 > client.decide("tickets", state)["answers"]["urgent"]["noul"]
    assert client.decide("tickets", "Volcanoes erupt on Io")["answers"]["team"]["reason"] == "unfamiliar"
    assert client.show("tickets")["model_info"]["general.learned"] == ["team", "urgent"]


def test_a_head_applies_by_id_and_labels_and_other_ids_go_to_the_base(client, tickets):
    reordered = {"type": "choice", "instructions": "Reworded", "criteria": ["login", "billing", "delivery"]}
    asked = {"other": reordered, "team": reordered}
    trained, plain = (logits(client, model, questions=asked) for model in ("tickets", "embed"))
    for own, found, base in zip(logits(client, "tickets"), trained, plain, strict=True):
        assert found == {"other": base["other"], "team": [own["team"][i] for i in (2, 0, 1)]}
    answers = client.decide("tickets", "Where is my parcel?", asked)["answers"]
    assert ("accepted" in answers["team"], "accepted" in answers["other"]) == (True, False)
    with pytest.raises(OllayaError, match='with "delivery", which this lacks, and without "sales"') as raised:
        client.decide("tickets", "Hello", {"team": {"type": "choice", "criteria": ["login", "billing", "sales"]}})
    assert raised.value.status == 422


def test_every_way_to_a_trained_model_gives_the_same_bits(ollaya_cli, client, stocked_server, tickets, monkeypatch):
    expected = logits(client, "tickets")
    assert [logits(client, "tickets", [state])[0] for state in NEW] == expected
    client.copy("tickets", "copied")
    client.create("derived", "tickets", description="The same heads")
    assert logits(client, "copied") == logits(client, "derived") == expected

    assert ollaya_cli("export", "copied", "tree").code == 0
    monkeypatch.setenv("OLLAYA_MODELS", str(Path("elsewhere").resolve()))
    monkeypatch.setenv("OLLAYA_THREADS", "2")
    assert ollaya_cli("import", "tree").code == 0
    with Engine() as worker:  # as on Ray
        results = worker.decide_batch("copied", list(NEW), extras=["logits"])
    assert [{key: answer["logits"] for key, answer in each["answers"].items()} for each in results] == expected


def test_the_official_sdk_gets_a_trained_models_answers(client, stocked_server, tickets, monkeypatch):
    monkeypatch.setenv("TYPESAFE_BASE_URL", stocked_server.url)
    monkeypatch.setenv("no_proxy", "*")
    state, questions = "I cannot log in", client.show("tickets")["questions"]
    with typesafe_sdk.TypeSafeClient(api_key="test-key") as sdk:
        answers = sdk.system_one(state=state, questions=questions, model="tickets").answers
    expected = client.decide("tickets", state)["answers"]
    assert (answers["team"].probabilities, answers["urgent"].noul) == (
        expected["team"]["probabilities"],
        expected["urgent"]["noul"],
    )


def test_a_trained_chain_is_the_same_through_the_sdk_and_after_an_import(
    train, ollaya_cli, client, stocked_server, tickets, monkeypatch
):
    assert train(ROWS[::2], "--max-error", "0.2", "--escalate", "tickets", name="first").code == 0
    (fit,) = client.show("first")["fits"]
    client.create("linked", "first", fits=[fit | {"threshold": 0.9}])
    states, questions = [ROWS[41][0], "Volcanoes erupt on Io"], client.show("linked")["questions"]
    expected = [each["answers"] for each in client.decide_batch("linked", states, extras=["logits"])]
    assert [each["team"].get("answered_by") for each in expected] == [None, "tickets:latest"]

    monkeypatch.setenv("TYPESAFE_BASE_URL", stocked_server.url)
    monkeypatch.setenv("no_proxy", "*")
    with typesafe_sdk.TypeSafeClient(api_key="test-key") as sdk:
        found = [sdk.system_one(state=state, questions=questions, model="linked").answers for state in states]
    assert [each["team"].probabilities for each in found] == [each["team"]["probabilities"] for each in expected]

    assert ollaya_cli("export", "linked", "tree").code == 0
    monkeypatch.setenv("OLLAYA_MODELS", str(Path("elsewhere").resolve()))
    assert ollaya_cli("import", "tree").code == 0
    with Engine() as worker:
        results = worker.decide_batch("linked", states, extras=["logits"])
    assert [each["answers"] for each in results] == expected


def test_eval_shows_a_chains_stages_and_says_when_the_second_is_worse(train, ollaya_cli, client):
    swapped = dict(zip(TOPICS, ["delivery", "login", "billing"], strict=True))
    assert train([[text, swapped[team]] for text, team, _ in ROWS[::3]], name="wrong").code == 0
    assert train(ROWS, "--max-error", "0.1", "--escalate", "wrong", name="chain").code == 0
    assert client.show("chain")["escalate"] == "wrong:latest"
    (fit,) = client.show("chain")["fits"]
    first = [each["answers"]["team"] for each in client.decide_batch("chain", list(NEW), escalate=False)]
    assert all(answer["accepted"] for answer in first)
    tops = [softmax(each["team"]).max() for each in logits(client, "chain")]
    client.create("strict", "chain", fits=[fit | {"threshold": sum(sorted(tops)[:2]) / 2}])

    data = ("--data", save(Path("new.csv"), [HEADER[:2], *NEW.items()]))
    ran = ollaya_cli("eval", "strict", *data, "--report", "r.html")
    assert re.search(
        r"ANSWERED BY .*\nstrict:latest +2 +66.7% +100.0% +100.0%\nwrong:latest +1 +33.3% +0.0% +100.0%", ran.out
    )
    assert "wrong:latest does worse on the 1 rows escalated to it (0.0% right)" in ran.err
    assert {"Answered by", "33.3%"} <= set(Page(Path("r.html").read_text()).texts)
    (model,) = json.loads(ollaya_cli("eval", "strict", *data, "--format", "json").out)["models"]
    assert [stage["n"] for stage in model["questions"]["team"]["stages"]] == [2, 1]

    ran = ollaya_cli("calibrate", "strict", *data, "--name", "again", "--max-error", "0.5", "--escalate", "embed")
    assert re.search(r"^before +3 +100.0%", ran.out, re.M)  # the first model's own answers
    assert client.show("again")["escalate"] == "embed:latest"


def test_fifty_trained_models_share_one_network(client, stocked_server, tickets):
    client.load("embed")
    loads = stocked_server.log.count("loaded ")
    for number in range(50):
        client.create(f"share:{number}", "tickets", description=str(number))
        assert client.decide(f"share:{number}", "Where is my parcel?")["load_duration"] == 0
    assert sum(model["name"].startswith("share:") for model in client.loaded()) == 50
    assert stocked_server.log.count("loaded ") == loads
    for number in range(50):
        client.delete(f"share:{number}")


def test_order_spacing_and_empty_rows_change_nothing_and_no_text_is_stored(train, client, stocked_server, tickets):
    untidy = [*([text.replace(" ", "  "), team, urgent] for text, team, urgent in ROWS), [" ", "login", "no"]]
    random.Random(0).shuffle(untidy)
    ran = train(untidy, *BOTH, "--max-error", "0.1", header=HEADER)
    assert "is left out: the state is empty" in ran.err
    assert digest(client, "new") == digest(client, "tickets")
    model = stocked_server.store.resolve("new")
    own = (layer for layer in model.manifest.blobs if layer.kind not in ("weights", "tokenizer"))
    assert not any(b"charged" in model.blobs.path(layer.digest).read_bytes() for layer in own)


def test_the_findings_are_printed_and_in_the_report_as_text(train):
    rows = [
        *ROWS,
        ["My password is forgotten", "billing"],
        [HOSTILE, "login"],
        [HOSTILE, "billing"],
        ["Hire me", "\x1b[2Jjobs"],
    ]
    ran = train(rows, "--report", "r.html")
    assert re.search(r"Rows whose label looks wrong:\nROW .*\n122 +billing +login +[\d.]+ +My password", ran.out)
    assert re.search(r"Copies with different labels:\nROWS .*\n123, 124 +<script>", ran.out)
    assert re.search(r"Labels that need more rows:\nLABEL .*\n\\x1b\[2Jjobs +1 ", ran.out)
    page = Page(Path("r.html").read_text())
    assert {"My password is forgotten", HOSTILE, "123, 124", "Labels that need more rows."} <= set(page.texts)
    assert "script" not in page.tags


def test_of_several_bases_the_most_accurate_is_kept_and_a_classifier_will_do(train, client):
    ran = train(ROWS[::5], "seeded", "embed")
    assert re.search(r"BASE +ACCURACY +LATENCY\nseeded +[\d.]+% +[\d.,]+ ms\nembed +[\d.]+% +[\d.,]+ ms +kept", ran.out)
    assert client.show("new")["details"]["parent_model"] == "embed:latest"
    assert train(ROWS, "seeded").code == 0
    asked = client.show("new")["questions"] | client.show("seeded")["questions"]
    assert logits(client, "new", questions=asked)[0]["label"] == logits(client, "seeded")[0]["label"]


def test_a_label_without_rows_is_learned_from_its_name(train, client):
    questions = {"team": {"type": "choice", "criteria": [*TOPICS, "job application"]}}
    assert 'no row has the label "job application"' in train(ROWS, "--questions", json.dumps(questions)).err
    assert client.decide("new", "I am applying for a job")["answers"]["team"]["choice"] == "job application"


def test_255_labels_with_one_row_each_give_a_model(train, client):
    ran = train([[f"about {number}", f"n{number}"] for number in range(255)], "--label-column", "team")
    assert "too few for a reliable model" in ran.err
    assert client.decide("new", "about 77")["answers"]["team"]["choice"] == "n77"


@pytest.mark.parametrize(
    ("extra", "warning"),
    [
        ([[f"Я не могу войти в свой аккаунт уже {n} дней", "login"] for n in range(12)], "embed:multilingual"),
        ([["parcel " * 300 + end, "delivery"] for end in "ab"], "2 states were cut to fit the model's context"),
        ([["x " * 70_000, "login"]], "row 26 is left out: state: state is"),
    ],
)
def test_states_that_the_base_cannot_read_are_named(train, extra, warning):
    ran = train(ROWS[::5] + extra, "embed")
    assert ran.code == 0
    assert warning in ran.err


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS[:9], (), 'holds only the label "billing"'),
        (
            ROWS[:9],
            ("--questions", '{"team": {"type": "choice", "criteria": ["billing", "x"]}}'),
            "nothing to tell apart",
        ),
        ([[str(n), f"n{n}"] for n in range(256)], ("--label-column", "team"), "at most 255"),
        ([["", "a"], [" ", "b"]], (), "has a state to learn from"),
        ([["same", "a"], ["Same", "b"]], (), "the same state with different labels"),
        (ROWS, ("laya:en",), "use an embed or classifier model"),
        (ROWS, ("--escalate", "embed", "--max-error", "none"), "--escalate needs --max-error"),
        (ROWS, ("--escalate", "Tickets", "--max-error", "0.1"), "cannot escalate to itself"),
        (ROWS, ("laya",), "use an embed or classifier model"),
        ([*ROWS, ["Reset my password", "billing"]], ("--min-accuracy", "1"), '"team" is right 9'),
        (ROWS[::9], ("--max-error", "0.01", "--min-accepted", "0.5"), '"team" accepts 0.00%'),
    ],
)
def test_a_failed_training_names_the_cause_and_leaves_the_name_as_it_was(
    train, client, tickets, rows, options, message
):
    before = digest(client, "tickets")
    ran = train(rows, *options, name="tickets")
    assert ran.code == 1
    assert message in ran.err
    assert digest(client, "tickets") == before


def test_calibrate_keeps_the_heads_and_replaces_the_threshold(ollaya_cli, client, tickets):
    data = save(Path("t.csv"), [HEADER, *([f"{state} {n}", team, ""] for state, team in NEW.items() for n in range(3))])
    ran = ollaya_cli("calibrate", "tickets", "--data", data, "--name", "checked", "--max-error", "0.01")
    assert "only if it has not learned from these rows" in ran.err
    assert logits(client, "checked") == logits(client, "tickets")
    assert client.decide("checked", ROWS[0][0])["answers"]["team"]["accepted"] is False


@pytest.mark.parametrize(
    ("base", "change", "spoil", "message"),
    [
        ("seeded", {}, bytes, "trained on other weights"),
        ("laya:en", {}, bytes, "cannot have heads"),
        ("embed", {}, lambda arrays: arrays[:-1], "wrong size"),
        ("embed", {}, lambda arrays: b"", "must come together"),
        ("embed", {}, lambda arrays: b"\xff" * len(arrays), "out of range"),
        ("embed", {"landmarks": 2**40}, bytes, "wrong size"),
        ("embed", {"shares": [0, 0]}, bytes, "at shares"),
        ("embed", {"questions": {"q": {"type": "noul", "labels": ["a", "a"], "temperature": 1}}}, bytes, "uniqueItems"),
        ("tickets", {}, bytes, 'send "fits" too'),
    ],
)
def test_heads_that_do_not_fit_their_base_are_refused(client, stocked_server, tickets, base, change, spoil, message):
    scorer = stocked_server.store.resolve("tickets").read_scorer()
    with pytest.raises(OllayaError, match=message) as raised:
        client.create("refused", base, heads=(scorer.heads.as_json() | change, spoil(scorer.encode())))
    assert raised.value.status == 422


def test_heads_may_be_larger_than_a_body_but_not_endless(client, stocked_server, tickets):
    heads = stocked_server.store.resolve("tickets").layers.heads._replace(landmarks=400_000)
    assert heads.array_bytes > 8 << 20
    client.create("large", "embed", heads=(heads.as_json(), bytes(heads.array_bytes)))
    assert 0 < client.decide("large", "Hello", {"urgent": {"type": "noul"}})["answers"]["urgent"]["noul"] < 1
    for length in (str(32 << 20), "-1", "x"):
        assert stocked_server.post("/api/create", {}, {"Ollaya-Attachment-Length": length}).status == 422


def test_damaged_arrays_are_an_error_until_they_are_trained_again(train, client, stocked_server):
    assert train(ROWS[::4], name="harmed").code == 0
    model = stocked_server.store.resolve("harmed")
    path = model.blobs.path(model.manifest.first("heads.arrays").digest)
    path.write_bytes(bytes(path.stat().st_size))
    with pytest.raises(OllayaError, match=r"harmed:latest. is damaged: .* train it again"):
        client.decide("harmed", "Hello")
    assert train(ROWS[::4], name="harmed").code == 0
    assert client.decide("harmed", "Reset my password")["answers"]["team"]["choice"] == "login"
