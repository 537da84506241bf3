"""Kills a real server with SIGKILL at seeded points of a pull, a create, a copy or a delete, and checks the store.

A kill comes from inside, just before the n-th change that the server makes to the store's files, or from outside, once
a seeded share of a download has been reported. Servers are forked from one that has done its imports, which is most
of what a start costs.
"""

import http.client
import json
import multiprocessing
import os
import random
import signal
import sys
from contextlib import suppress

from ollaya.store.rules import Rules
from tests.support.registry import Registry
from tests.support.server import Server, receive
from tests.support.stores import QUESTIONS, assert_sound, blob_files

OPERATIONS = ("pull", "download", "create", "copy", "delete")
RULES = Rules(small=100_000, part=200_000, tick=0.02)  # so that a small model comes in resumable ranges
CHANGES = {"open", "os.rename", "os.remove", "os.rmdir", "os.truncate", "shutil.rmtree"}
REQUESTS = {
    "pull": ("POST", "/api/pull", {"model": "new"}),
    "create": ("POST", "/api/create", {"model": "old", "from": "earlier", "questions": QUESTIONS}),
    "copy": ("POST", "/api/copy", {"source": "earlier", "destination": "old"}),
    "delete": ("DELETE", "/api/delete", {"model": "old"}),
}


def serve(env, fuse):
    """Run a server that counts `fuse` down with each change to the store, and dies when it reaches zero."""
    import ollaya.cli
    from ollaya.service import models

    def count(event, arguments):
        if event not in CHANGES or not str(arguments[0]).startswith(env["OLLAYA_MODELS"]):
            return
        if (event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)) and "/locks/" not in str(arguments[0]):
            fuse.value -= 1
            if fuse.value == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    os.environ.clear()
    os.environ.update(env)
    os.dup2(os.open(f"{env['HOME']}/serve.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    models.Rules = lambda: RULES
    sys.addaudithook(count)
    sys.argv = ["ollaya", "serve"]
    ollaya.cli.main()


class MortalServer(Server):
    def spawn(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["ollaya.cli", "ollaya.api.app", "ollaya.families.nli", "jsonschema", __name__])
        self.fuse = context.RawValue("q", -1)
        self.process = process = context.Process(target=serve, args=(self.env, self.fuse))
        process.start()
        process.poll, process.wait = lambda: process.exitcode, process.join


class Crashes:
    """The store holds `earlier`, which nothing touches, and `old`, which is overwritten or deleted."""

    def __init__(self, folder, registry: Registry):
        from ollaya.families import importer
        from ollaya.store.local import Store
        from ollaya.store.trees import export_models
        from tests.support.checkpoints import write_bart

        self.registry, self.lost = registry, []  # per download, the bytes that had to be sent twice
        self.server = MortalServer(folder / "home", OLLAYA_REGISTRY=registry.url, no_proxy="127.0.0.1")
        earlier, self._old, new = (importer.inspect(write_bart(folder / str(n), seed=n)) for n in range(3))
        self.server.store.add("earlier", earlier)
        weights = (elsewhere := Store(folder / "elsewhere")).add("new", new).checkpoint.weights[0]
        self._weights, self.size = f"/blobs/{weights.name}", weights.stat().st_size
        export_models(elsewhere, ["new"], folder / "tree")
        registry.add_tree(folder / "tree")
        self._rehearsals = {}

    def __enter__(self):
        self.server.start()
        return self

    def __exit__(self, *exception):
        self.server.kill()

    def run(self, operation, seed):
        """One kill, and all that must hold after it."""
        rng, request = random.Random(seed), REQUESTS.get(operation, REQUESTS["pull"])
        changes, before, after = self._rehearse(request)
        reported = 0
        while self.server.process.is_alive():  # a pull's count of changes varies, so a late point may be missed
            self._reset()
            if operation == "download":
                reported = self._kill_in_download(request, rng.uniform(0.05, 0.8) * self.size)
            else:
                self._kill_before_change(request, rng.randint(1, changes))
        assert self.server.process.exitcode == -signal.SIGKILL, self.server.log
        self.server.start()
        assert self._observe() in (before, after)
        assert_sound(self.server.store)

        sent = self.registry.sent(self._weights)
        reply = self.server.request(*request)
        assert reply.ok() in (None, {"status": "success"}) if reply.status != 404 else operation == "delete"
        assert self._observe() == after
        assert self.registry.sent(self._weights) - sent <= self.size - reported
        if operation == "download":
            self.lost.append(self.registry.sent(self._weights) - self.size)

    def _rehearse(self, request):
        """Undisturbed: how many changes the request makes, and what callers see before and after it."""
        if request[1] not in self._rehearsals:
            self._reset()
            before, start = self._observe(), self.server.fuse.value
            self.server.request(*request).ok()
            self._rehearsals[request[1]] = start - self.server.fuse.value, before, self._observe()
        return self._rehearsals[request[1]]

    def _reset(self):
        store = self.server.store
        assert self.server.delete("/api/delete", {"model": "new"}).status in (200, 404)
        for hold in store.root.glob("holds/*"):  # as the sweep would, a day later
            hold.unlink()
        store.add("old", self._old)
        assert self._weights[7:] not in blob_files(store)
        self.registry.requests.clear()

    def _observe(self):
        """Each listed model's digest and answers."""
        ask = {"state": "I was charged twice", "questions": QUESTIONS}
        return {
            entry["name"]: (
                entry["digest"],
                self.server.post("/api/decide", ask | {"model": entry["name"]}).ok()["answers"],
            )
            for entry in self.server.get("/api/tags").ok()["models"]
        }

    def _kill_before_change(self, request, point):
        self.server.fuse.value = point
        with suppress(OSError, http.client.HTTPException):
            receive(self.server.send(*request))
            self.server.fuse.value = -1
            self.server.get("/")
            return
        self.server.process.join()

    def _kill_in_download(self, request, point):
        self.registry.pause = 0.03
        connection = self.server.send(*request)
        lines = map(json.loads, connection.getresponse())
        reported = next(n for line in lines if line.get("total") == self.size and (n := line["completed"]) >= point)
        self.server.kill()
        connection.close()
        self.registry.pause = 0
        return reported if reported < self.size else 0
