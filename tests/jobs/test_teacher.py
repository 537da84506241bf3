"""`train --unlabelled`, with the real all-MiniLM-L6-v2 as the teacher, by similarity, and as the student's base."""

import json
import sqlite3

import numpy as np
import pytest

from bench.accuracy.tasks import lines_of
from ollaya import OllayaError
from ollaya.jobs.train.teacher import FILE
from ollaya.server.jobs import LocalEngine
from tests.support.cli import execute
from tests.support.engines import example_rows
from tests.support.server import Server
from tests.support.tables import save
from tests.support.text_cases import real

pytestmark = pytest.mark.weights
TICKETS, NEW = example_rows(), example_rows("new.csv")
TEXTS = [{"text": row["text"]} for row in TICKETS]
LABELS = sorted({row["intent"] for row in TICKETS})
INTENT = {"intent": {"type": "choice", "instructions": "What is it about?", "criteria": LABELS}}
FIVE_EACH = [row for label in LABELS for row in [row for row in TICKETS if row["intent"] == label][:5]]


@pytest.fixture
def train(embed_engine):
    (embed_engine.folder / FILE).unlink(missing_ok=True)
    defaults = {"name": "student", "base": "embed", "teacher": "embed", "unlabelled": TEXTS, "questions": INTENT}
    return lambda data=None, **options: embed_engine.train(data, **defaults | options)


@pytest.fixture
def asked(monkeypatch):
    """The states that a teacher gets."""
    states, decide = [], LocalEngine.decide

    def recording(self, model, batch, *arguments, **options):
        states.extend(batch)
        return decide(self, model, batch, *arguments, **options)

    monkeypatch.setattr(LocalEngine, "decide", recording)
    return states


def answers(engine, model, questions=INTENT):
    return [each["answers"]["intent"] for each in engine.decide_batch(model, [row["text"] for row in NEW], questions)]


def right(found, rows=NEW):
    return np.mean([answer["choice"] == row["intent"] for answer, row in zip(found, rows, strict=True)])


def test_with_no_labels_it_reports_agreement_and_promises_nothing(embed_engine, train):
    report = train()
    student, teacher = (answers(embed_engine, model) for model in ("student", "embed"))
    agreement = np.mean([ours["choice"] == theirs["choice"] for ours, theirs in zip(student, teacher, strict=True)])
    assert report["questions"]["intent"]["agreement"] == pytest.approx(agreement, abs=0.08)
    assert right(student) >= right(teacher) - 0.01
    assert "accuracy" not in json.dumps(report["questions"])
    assert not any("accepted" in answer for answer in student)
    ours, theirs = (np.mean([max(each["probabilities"].values()) for each in found]) for found in (student, teacher))
    assert ours == pytest.approx(theirs, abs=0.05)


def test_an_answer_that_the_teacher_seldom_gives_is_warned_of(train):
    others = [{"text": row["text"]} for row in TICKETS if row["intent"] != "exchange rate"]
    (warning,) = train(unlabelled=others)["warnings"]
    assert 'embed gave "exchange rate" to under 10 rows' in warning


def test_a_few_labels_correct_a_teacher_and_alone_measure_the_model(embed_engine, train):
    swap = dict(zip(LABELS[:2], LABELS[1::-1], strict=True))  # the teacher is now wrong about two labels in eight
    few, new = ([row | {"intent": swap.get(row["intent"], row["intent"])} for row in rows] for rows in (FIVE_EACH, NEW))
    figures = train(few)["questions"]["intent"]
    assert right(answers(embed_engine, "embed"), new) < 0.76
    assert right(answers(embed_engine, "student"), new) > 0.85
    assert (figures["n"], figures["threshold"]) == (40, None)
    assert "a teacher's answers to 4" in figures["summary"]


def test_labels_that_are_noise_are_not_reported_as_learned(train):
    rng = np.random.default_rng(0)
    figures = train([row | {"intent": str(rng.choice(LABELS))} for row in TICKETS[::3]])["questions"]["intent"]
    assert figures["accuracy"] < 0.25
    assert figures["threshold"] is None


def test_enough_labels_bring_the_promise_and_the_teacher_fills_the_empty_cells(embed_engine, train, asked):
    rows = [row | {"intent": row["intent"] if i % 3 else ""} for i, row in enumerate(TICKETS)]
    assert train(rows, unlabelled=None)["questions"]["intent"]["n"] == 320
    assert asked == [row["text"] for row in TICKETS[::3]]
    assert np.mean([answer["accepted"] for answer in answers(embed_engine, "student")]) > 0.8


def test_the_promise_does_not_reach_states_that_only_the_teacher_has_seen(embed_engine, train):
    others = lines_of("harmless.txt")
    assert train(TICKETS, unlabelled=[{"text": text} for text in others])["questions"]["intent"]["threshold"]
    found = [each["answers"]["intent"] for each in embed_engine.decide_batch("student", others)]
    assert np.mean([answer.get("reason") == "unfamiliar" for answer in found]) > 0.9


def test_a_question_with_no_labels_is_learned_beside_one_that_has_them(train):
    card = {"type": "choice", "criteria": ["a card", "an account"]}
    found = train(FIVE_EACH, questions=INTENT | {"about": card}, unlabelled=TEXTS[::2])["questions"]
    assert ("accuracy" in found["intent"], "accuracy" in found["about"], "agreement" in found["about"]) == (
        True,
        False,
        True,
    )


def test_a_stopped_run_leaves_the_name_and_resumes(embed_engine, train, asked):
    def stop(line):
        if line["status"] == "embed" and line["completed_rows"] >= 100:
            raise KeyboardInterrupt

    train(unlabelled=TEXTS[:50] * 2)
    before = embed_engine.show("student")
    assert len(asked) == 50
    with pytest.raises(KeyboardInterrupt):
        train(progress=stop)
    assert 100 <= len(asked) < 200
    assert embed_engine.show("student") == before
    train(unlabelled=TEXTS[::-1])
    assert sorted(asked) == sorted(row["text"] for row in TEXTS)
    assert b"card" not in (embed_engine.folder / FILE).read_bytes()


def test_a_row_that_the_teacher_fails_once_is_asked_again(train, asked, monkeypatch):
    decide, failure = LocalEngine.decide, OllayaError("INFERENCE_FAILED", "the engine stopped")

    def failing(self, model, batch, *arguments, **options):
        first, *rest = decide(self, model, batch, *arguments, **options)
        return [failure if rest else first, *rest]

    monkeypatch.setattr(LocalEngine, "decide", failing)
    assert not any("left out" in warning for warning in train(unlabelled=TEXTS[::8])["warnings"])
    assert len(asked) > len(set(asked)) == 60


def test_another_wording_or_teacher_is_asked_anew(embed_engine, train, asked):
    embed_engine.create("cooler", "embed", calibration={"temperature": [2, 2, 2]})
    for options in (
        {},
        {"teacher": "cooler"},
        {"questions": {"intent": INTENT["intent"] | {"criteria": LABELS[::-1]}}},
    ):
        train(unlabelled=TEXTS[::8], **options)
    assert len(asked) == 3 * 60


def test_a_trained_teacher_brings_its_questions(embed_engine, train):
    embed_engine.train(TICKETS[::2], name="larger", base="embed")
    assert train(teacher="larger", questions=None, unlabelled=TEXTS[1::2])["questions"]["intent"]["agreement"] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unlabelled": None}, "give labelled rows with --data, or"),
        ({"questions": None}, "embed has no questions built in"),
        ({"max_error": 0.1}, "--max-error needs labelled rows"),
        ({"min_accuracy": 0.9}, "--min-accuracy needs labelled rows"),
        ({"name": "embed"}, "would replace its own teacher"),
        ({"questions": {"spam": {"type": "noul"}}}, "Give it a statement"),
        ({"questions": {"spam": {"type": "noul", "instructions": "It is spam."}}}, "needs criteria"),
        ({"unlabelled": [{"text": "My card was stolen"}, {"text": "They stole my card"}]}, "gives every row the label"),
    ],
)
def test_what_cannot_work_is_refused(train, options, message):
    with pytest.raises(OllayaError, match=message):
        train(**options)


@pytest.mark.parametrize("data", [None, FIVE_EACH], ids=["alone", "with labels"])
@pytest.mark.parametrize("rows", [[], [[1, ""], [2, "  "]]], ids=["header only", "empty column"])
def test_a_file_with_no_state_is_refused(train, tmp_path, data, rows):
    with pytest.raises(OllayaError, match=r'inbox\.csv has a state in "text"'):
        train(data, unlabelled=save(tmp_path / "inbox.csv", [["id", "text"], *rows]))


def test_a_damaged_file_of_answers_and_a_full_disk_are_explained(embed_engine, train, monkeypatch):
    (embed_engine.folder / FILE).write_bytes(b"not a database" * 100)
    with pytest.raises(OllayaError, match=f"delete {FILE}"):
        train()
    (embed_engine.folder / FILE).unlink()

    def small(*arguments, connect=sqlite3.connect, **options):
        (database := connect(*arguments, **options)).execute("PRAGMA max_page_count = 3")
        return database

    monkeypatch.setattr(sqlite3, "connect", small)
    with pytest.raises(OllayaError, match="full; free some space"):
        train()


def test_the_command_and_the_route(tmp_path):
    texts = save(tmp_path / "new.csv", [["id", "text"], *([i, row["text"]] for i, row in enumerate(TEXTS[::4]))])
    (questions := tmp_path / "q.json").write_text(json.dumps(INTENT))
    with Server(tmp_path / "home") as server:
        server.add("embed", real("sentence-transformers/all-MiniLM-L6-v2"))
        options = "--teacher", "embed", "--questions", questions, "--name", "fast"
        ran = execute(server.env, "train", "embed", "--unlabelled", texts, *options)
        body = {"name": "fast", "base": "embed", "teacher": "embed", "rows": FIVE_EACH + TEXTS[1::4], "stream": False}
        report = server.post("/api/train", body).ok()["report"]
    assert ran.code == 0, ran.err
    assert "and agrees with" in ran.out
    assert "accuracy" not in ran.out.lower()
    assert "120/120 rows" in ran.err
    assert report["questions"]["intent"]["n"] == 40
