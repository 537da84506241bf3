"""`train --finetune`. Frozen features hardly tell the order of two words, which the weights soon learn."""

import errno
import shutil
import subprocess
import sys
from random import Random

import numpy as np
import pytest

from ollaya import Client, Engine, OllayaError
from ollaya.jobs.train import finetune
from ollaya.models.importer import inspect
from ollaya.store.local import Store
from ollaya.store.sources.folder import add_model
from tests.support import berts, checkpoints
from tests.support.cli import execute
from tests.support.engines import example_rows
from tests.support.paths import ROOT
from tests.support.server import Server
from tests.support.tables import save

pytestmark = pytest.mark.weights
ANIMALS, COLOURS = ["cat", "dog", "horse", "bird", "fish", "lion"], ["red", "blue", "green", "yellow", "black", "white"]
OTHERS = ["house", "river", "table", "cloud", "music", "paper", "stone", "garden", "window", "road"]


def rows_of(count, seed):
    def row():
        animal, colour = rng.choice(ANIMALS), rng.choice(COLOURS)
        words = rng.sample([animal, colour, *rng.sample(OTHERS, 4)], 6)
        return {"text": " ".join(words), "first": "animal" if words.index(animal) < words.index(colour) else "colour"}

    rng = Random(seed)
    return [row() for _ in range(count)]


ROWS = rows_of(1100, 0)
NEW = [row for row in rows_of(200, 1) if row not in ROWS]


def answers(engine, model, rows=NEW):
    return [each["answers"]["first"] for each in engine.decide_batch(model, [row["text"] for row in rows])]


def right(found):
    return np.mean([answer["choice"] == row["first"] for answer, row in zip(found, NEW, strict=True)])


@pytest.fixture(scope="module")
def tuned(embed_engine):
    lines, tasks, original = [], [], finetune.finetune
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            finetune, "finetune", lambda graph, task, advance: tasks.append(task) or original(graph, task, advance)
        )
        report = embed_engine.train(ROWS, name="tuned", base="embed", finetune=True, progress=lines.append)
    return report, lines, tasks[0]


@pytest.fixture
def small(tmp_path):
    """An engine whose base is a small seeded one, with a model that a failed run must leave alone."""
    add_model(Store(tmp_path / "store"), "small", inspect(berts.write_bert(tmp_path / "bert", width=32)))
    with Engine(tmp_path / "store", threads=1, device="cpu") as engine:
        engine.train(ROWS[:100], name="kept", base="small")
        yield engine


def contents(folder):
    return {
        path: path.read_bytes()
        for part in ("blobs", "manifests")
        for path in (folder / part).rglob("*")
        if path.is_file()
    }


def test_it_learns_what_the_frozen_base_cannot(embed_engine, tuned):
    embed_engine.train(ROWS, name="frozen", base="embed")
    assert right(answers(embed_engine, "frozen")) < 0.96 < 0.98 < right(answers(embed_engine, "tuned"))
    assert (tuned[0]["base"], tuned[0]["finetuned"]) == ("embed", True)
    assert embed_engine.show("tuned")["details"]["parent_model"] == "embed:latest"


def test_its_promise_rests_on_rows_that_the_weights_never_saw(embed_engine, tuned):
    report, _, task = tuned
    figures, unseen = report["questions"]["first"], int(task.held_out.sum())
    assert not task.held_out[task.learned].any()
    assert 0.15 * len(ROWS) < unseen <= figures["n"] <= unseen + len(ROWS) - len({row["text"] for row in ROWS})
    assert np.mean([answer["accepted"] for answer in answers(embed_engine, "tuned")]) > 0.85
    others = answers(embed_engine, "tuned", [*example_rows()[::12], {"text": "asdkjh qwpoe zmxn"}])
    assert {answer["reason"] for answer in others} == {"unfamiliar"}


def test_easy_states_exit_early_and_fields_and_recurring_states_are_learned(embed_engine):
    """One question is answered by its words, and the other only by their order."""

    def state(row):
        return {"text": row["text"], "note": "urgent" if "house" in row["text"] else "later"}

    recurring = [{"text": "see above", "first": label} for label in ("animal", "colour") * 40]
    rows = [row | state(row) | {"urgent": "house" in row["text"]} for row in ROWS + recurring]
    columns = {"state_column": ["text", "note"], "known_column": "note", "label_column": ["first", "urgent"]}
    report = embed_engine.train(rows, name="both", base="embed", finetune=True, **columns)
    assert report["finetuned"]
    assert [each["stages"][0]["share"] > 0.5 for each in report["questions"].values()] == [False, True]
    *found, same = (each["answers"] for each in embed_engine.decide_batch("both", map(state, [*NEW, recurring[0]])))
    assert right([each["first"] for each in found]) > 0.95
    assert [each["urgent"]["noul"] > 0.5 for each in found] == ["house" in row["text"] for row in NEW]
    assert (same["first"]["probabilities"]["animal"], same["first"]["accepted"]) == (pytest.approx(0.5, abs=0.1), False)


def test_progress_counts_towards_a_total(tuned):
    done = [(line["completed_rows"], line["total_rows"]) for line in tuned[1] if line["status"] == "fine-tuning on cpu"]
    assert done == sorted(done)
    assert done[0][0] == 0 < done[-1][1] / 2 < done[-1][0] <= done[-1][1]


def test_it_survives_export_and_import_and_is_served_without_torch(embed_engine, tuned, tmp_path):
    without_torch = "import sys; sys.modules['torch'] = None"
    with Server(tmp_path, without_torch, OLLAYA_DEVICE="cpu") as server, Client(server.url) as client:
        exported = execute(
            server.env | {"OLLAYA_MODELS": str(embed_engine.folder)}, "export", "tuned", tmp_path / "out"
        )
        imported = execute(server.env, "import", tmp_path / "out")
        assert (exported.code, imported.code) == (0, 0), exported.err + imported.err
        assert answers(client, "tuned") == answers(embed_engine, "tuned")
    assert not [name for name in Store(embed_engine.folder).names() if "_staging" in name.full]
    assert not [each for each in embed_engine.loaded() if "_staging" in each["name"]]


def test_the_frozen_model_is_kept_where_there_is_nothing_to_gain(small, tmp_path):
    rng = Random(0)
    rows = [{"text": row["text"], "first": rng.choice("ab")} for row in ROWS[:400]]
    report = small.train(rows, name="new", base="small", finetune=True)
    assert (report["finetuned"], report["questions"]["first"]["n"]) == (False, 400)
    assert any("no clear gain" in note for note in report["notes"])
    assert len(list((tmp_path / "store/cache").iterdir())) == 1  # the other weights are gone


def test_a_teachers_answers_can_be_fine_tuned_on(small):
    texts = [{"text": row["text"]} for row in ROWS[:300]]
    report = small.train(name="new", base="small", unlabelled=texts, teacher="kept", finetune=True)
    assert any("fine-tuning took small from" in note for note in report["notes"])
    assert "accuracy" not in report["questions"]["first"]
    assert "accepted" not in answers(small, "new")[0]


@pytest.mark.parametrize(
    ("rows", "why"),
    [
        (ROWS[:120], "at least 200 different rows"),
        ([row | {"first": "rare" if i < 20 else "usual"} for i, row in enumerate(ROWS[:500])], 'rows of "rare" in'),
    ],
)
def test_too_few_rows_are_learned_frozen(small, rows, why):
    report = small.train(rows, name="new", base="small", finetune=True)
    assert not report["finetuned"]
    assert any(why in warning for warning in report["warnings"])


@pytest.mark.parametrize("step", ["fine-tuning on cpu", "small, fine-tuned", "a full disk"])
def test_a_run_that_stops_leaves_the_store_as_it_was(small, tmp_path, monkeypatch, step):
    def progress(line):
        if line["status"] == step and line["completed_rows"]:
            raise KeyboardInterrupt

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(tmp_path / "store")
    if step == "a full disk":
        monkeypatch.setattr(shutil, "copyfile", full)
    with (
        pytest.raises(OllayaError, match="free some space")
        if step == "a full disk"
        else pytest.raises(KeyboardInterrupt)
    ):
        small.train(ROWS[:300], name="kept", base="small", finetune=True, progress=progress)
    assert contents(tmp_path / "store") == before


def test_a_kill_while_the_new_weights_wait_leaves_the_name_and_lists_nothing(small, tmp_path):
    script = f"""
import os, ollaya, tests.jobs.test_finetune as this
kill = lambda line: line["status"] == "small, fine-tuned" and os.kill(os.getpid(), 9)
engine = ollaya.Engine({str(tmp_path / "store")!r}, threads=1)
engine.train(this.ROWS[:300], name="kept", base="small", finetune=True, progress=kill)
"""
    before = small.models()
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=False).returncode == -9
    assert small.models() == before


def test_other_bases_are_refused_by_name(small, tmp_path):
    store = Store(tmp_path / "store")
    add_model(store, "labels", inspect(berts.write_bert(tmp_path / "labels", labels=("a", "b"))))
    bart = berts.with_modules(checkpoints.write_bart(tmp_path / "bart"), {})
    add_model(
        store,
        "bart",
        inspect(berts.with_file(bart, "config.json", architectures=["BartModel"], hidden_size=checkpoints.WIDTH)),
    )
    for base, why in {"labels": "labels is of the family classifier", "bart": "bart, which is a bart model"}.items():
        with pytest.raises(OllayaError, match=why):
            small.train(ROWS, name="new", base=base, finetune=True)


def test_without_the_extra_the_message_has_the_command(small, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(OllayaError, match=r'pip install "\.\[finetune\]"'):
        small.train(ROWS, name="new", base="small", finetune=True)


def test_the_command_needs_the_servers_store(tmp_path):
    data = save(tmp_path / "t.csv", [["text", "first"], *(row.values() for row in ROWS[:300])])
    with Server(tmp_path / "home") as server:
        server.add("small", berts.write_bert(tmp_path / "bert", width=32))
        shutil.copytree(server.store.root, tmp_path / "copy")
        command = "train", "small", "--data", data, "--name", "new", "--finetune"
        elsewhere, here = (
            execute(server.env | {"OLLAYA_MODELS": str(tmp_path / "copy")}, *command),
            execute(server.env, *command),
        )
    assert (elsewhere.code, here.code) == (1, 0), here.err
    assert "the server uses another store" in elsewhere.err
    assert "fine-tuning on " in here.err
    assert " left" in here.err
