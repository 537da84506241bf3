"""A model that does what its recipe and its states tell it, for tests of timing and of faults.

Tests steer it through files in a folder, so it works in a server's process as it does in theirs. A recipe may say
`shares`, `size`, `gate` (the load waits for it) and `fault`. A state is an object that may say `id`, `gate` (the job
goes on, slice after slice, until it opens), `logits` and `fault`.
"""

import time
from pathlib import Path

import numpy as np

from ollaya.decisions.compute import Placement
from ollaya.decisions.errors import OllayaError, refused
from ollaya.families.protocol import Job
from ollaya.store.checkpoint import Checkpoint, Source

PRELUDE = "import ollaya.families, tests.support.scripted as s; ollaya.families.load = s.ScriptedModel"


class Stage:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)

    def add(self, store, name, **script):
        weights = self.folder / "weights"
        weights.write_text(name)
        recipe = {"recipe": 1, "family": "laya", "script": script | {"stage": str(self.folder), "name": name}}
        return store.add(
            name, Source(Checkpoint(recipe, (weights,), weights), {"model_format": "onnx", "family": "laya"})
        )

    def open(self, gate):
        (self.folder / f"{gate}.open").touch()

    def is_open(self, gate):
        return gate is None or (self.folder / f"{gate}.open").exists()

    def note(self, event):
        with (self.folder / "events").open("a") as events:
            events.write(f"{event}\n")

    def events(self, *kinds):
        path = self.folder / "events"
        return [line for line in (path.read_text().splitlines() if path.exists() else []) if line.startswith(kinds)]


class ScriptedModel:
    context_length = 512

    def __init__(self, checkpoint, compute=None):
        script = checkpoint.recipe["script"]
        self.name, self.stage, self.last_pass = script["name"], Stage(script["stage"]), None
        self.shares_passes = script.get("shares", False)
        self.placement = Placement("cpu", "I16", script.get("size", 1))
        self.stage.note(f"load {self.name}")
        while not self.stage.is_open(script.get("gate")):
            time.sleep(0.002)
        if script.get("fault") == "disk":
            raise OllayaError("STORAGE_ERROR", "no space left")
        if script.get("fault"):
            raise RuntimeError("/a/secret/path")

    def plan(self, ask):
        self.stage.note(f"plan {ask.state.get('id')}")
        if ask.state.get("fault") == "refuse":
            raise refused("not this one")
        if ask.state.get("fault") == "bug":
            raise KeyError(ask.state["id"])
        return Job(7, 7, 7, False, ask)

    def advance(self, jobs):
        this_pass = "pass " + " ".join(str(job.work.state.get("id")) for job in jobs)
        if this_pass != self.last_pass:
            self.stage.note(this_pass)
        self.last_pass = this_pass
        for job in jobs:
            state = job.work.state
            if not self.stage.is_open(state.get("gate")):
                time.sleep(0.002)
            elif state.get("fault") == "crash":
                raise RuntimeError("the engine broke")
            else:
                given = state.get("logits")
                job.logits = [np.array(given or range(len(q.labels)), np.float32) for q in job.work.questions]

    def alive(self):
        return not self.stage.is_open(f"death of {self.name}")

    def close(self):
        (self.stage.folder / f"death of {self.name}.open").unlink(missing_ok=True)
        self.stage.note(f"close {self.name}")
