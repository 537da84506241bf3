"""Record what a release stores and offers, for tests/test_promises.py. A record is made once, and never again.

In a built checkout of that release: PYTHONPATH=. python PATH/TO/release.py PATH/TO/tests/goldens/releases/COMMIT
"""

import argparse
import csv
import inspect
import json
import shutil
import sys
import tempfile
from pathlib import Path

import ollaya
from ollaya.cli import parser

STATES = ["I was charged twice for the invoice.", "Где мой заказ?", {"subject": "refund", "items": [1, 2]}]


def commands(root, prefix=""):
    """Each command's arguments, by flag or by place."""
    found = {prefix: {}}
    for action in root._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                found |= commands(command, f"{prefix} {name}".strip())
        else:
            facts = {"nargs": action.nargs, "required": action.required, "choices": list(action.choices or ())}
            place = f"#{sum(key.startswith('#') for key in found[prefix])}"
            found[prefix] |= dict.fromkeys(action.option_strings or [place], facts)
    return found


def signatures(client):
    methods = {name: getattr(client, name) for name in dir(client) if not name.startswith("_") or name == "__init__"}
    return {
        name: [[p.name, p.kind.name, repr(p.default)] for p in inspect.signature(method).parameters.values()]
        for name, method in methods.items()
    }


def fill(server, work):
    """Through the release's own commands, but for the router, which only a registry can give."""
    from tests.support.checkpoints import write_bart, write_laya
    from tests.support.cli import QUESTIONS, execute
    from tests.support.stores import add_router

    def run(*argv):
        done = execute(server.env, *argv)
        assert done.code == 0, done.err

    def create(name, modelfile):
        (work / "Modelfile").write_text(modelfile)
        run("create", name, "-f", work / "Modelfile")

    (work / "questions.json").write_text(json.dumps(QUESTIONS))
    write_bart(work / "bart", dtype="BF16", d_model=32, encoder_ffn_dim=32, decoder_ffn_dim=32)
    write_laya(work / "laya", hidden_size=32, intermediate_size=32, num_attention_heads=2, agent={"head_layers": 1})
    create("imported", "FROM ./bart\nPARAMETER precision fp32")
    create("acme/laya:v1", 'FROM ./laya\nPARAMETER precision fp32\nCALIBRATION {"temperature": [2, 3, 4]}')
    with (work / "rows.csv").open("w") as file:
        rows = [[f"the order {i} is {'late ' * (i % 5)}", "technical" if i % 9 else "billing"] for i in range(200)]
        csv.writer(file).writerows([["text", "team"], *rows])
    data = "--data", work / "rows.csv", "--questions", work / "questions.json"
    run("calibrate", "imported", *data, "--name", "fitted", "--max-error", "0.3")
    run("preset", "create", "mine", "--questions", work / "questions.json")
    add_router(server.store, "routed", {"english": "fitted", "multilingual": "acme/laya:v1"}, "english")
    run("export", "routed", "imported", work / "kept/export")


def main(out):
    from tests.support.server import Server

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        with Server(work / "home", OLLAYA_MODELS=work / "kept/store") as server:
            fill(server, work)
            names = {entry["name"]: entry["digest"] for entry in server.get("/api/tags").ok()["models"]}
            asks = [{"model": name, "state": state, "preset": "mine"} for name in names for state in STATES]
            asks.append({"model": "fitted", "state": STATES[0], "extras": ["logits", "laya"]})
            record = {
                "digests": names,
                "decisions": [[ask, server.post("/api/decide", ask).ok()] for ask in asks],
                "openapi": server.get("/openapi.json").json,
                "commands": commands(parser()),
                "client": signatures(ollaya.Client),
            }
        for disposable in ("cache", "locks"):
            shutil.rmtree(work / "kept/store" / disposable)
        out.mkdir(parents=True)
        (out / "record.json").write_text(json.dumps(record, ensure_ascii=False, separators=(",", ":")))
        shutil.make_archive(out / "files", "xztar", work / "kept", owner="root", group="root")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
