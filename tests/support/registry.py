"""A real HTTP registry on loopback that can misbehave on demand, and manifests written by hand for it."""

import hashlib
import json
import math
import random
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

CONFIG = {"model_format": "onnx", "family": "nli", "parameter_size": "1M"}
RECIPE = {"recipe": 1, "family": "nli"}
CHUNK = 16 << 10


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


@dataclass
class Fault:
    """What to do with the next `times` requests for a path."""

    times: float = math.inf
    status: int | None = None
    headers: dict = field(default_factory=dict)
    redirect: str | None = None
    cut_after: int | None = None  # bytes of each response
    stall_after: int | None = None  # bytes of each response; the rest follow once `resume` is set
    no_length: bool = False
    resume: threading.Event = field(default_factory=threading.Event)


@dataclass
class Seen:
    path: str
    headers: dict
    sent: int = 0


class Registry:
    """Serves `files`, a map from a URL's path to bytes or a Path."""

    def __init__(self):
        self.files, self.requests, self._faults = {}, [], {}
        self.honours_ranges, self.pause = True, 0.0  # seconds between chunks
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.host}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.heal()
        self._server.shutdown()
        self._server.server_close()

    def layer(self, kind, content, **more):
        """Serve bytes or a JSON value as a blob, and return its descriptor."""
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.files[self.path_of(data)] = data
        head = {"mediaType": f"application/vnd.ollaya.{kind}", "digest": digest(data), "size": len(data)}
        return head | {"urls": [self.url + self.path_of(data)]} | more

    def add_manifest(self, name, config, layers):
        """`name` is [namespace/]model:tag. Returns the manifest's bytes."""
        manifest = {"schemaVersion": 2, "config": self.layer("config.v1+json", config), "layers": layers}
        self.files[self.manifest_path(name)] = data = json.dumps(manifest, indent=1).encode()
        return data

    def add_model(self, name, weights=b"weights", config=CONFIG, decision=RECIPE, more=()):
        """A model that pulls but holds no real network."""
        parts = {"weights": weights, "tokenizer": b"tokenizer", "decision": decision}
        return self.add_manifest(name, config, [*(self.layer(*part) for part in parts.items()), *more])

    def add_router(self, name, **routes):
        router = {"strategy": "script", "default": next(iter(routes)), "routes": routes}
        return self.add_manifest(name, {"model_format": "router", "family": "laya"}, [self.layer("router", router)])

    def add_tree(self, folder):
        self.files |= {f"/{path.relative_to(folder).as_posix()}": path for path in folder.rglob("*") if path.is_file()}

    def fail(self, path, **how):
        self._faults[path] = fault = Fault(**how)
        return fault

    def heal(self):
        while self._faults:
            self._faults.popitem()[1].resume.set()

    def seen(self, path):
        return [request for request in self.requests if request.path == path]

    def sent(self, path):
        return sum(request.sent for request in self.seen(path))

    @staticmethod
    def path_of(data):
        return f"/blobs/{digest(data).replace(':', '-')}"

    @staticmethod
    def manifest_path(name):
        repository, tag = name.split(":")
        return f"/v2/{'' if '/' in repository else 'library/'}{repository}/manifests/{tag}"

    def answer(self, request):
        return self.take_fault(request.path), self.files.get(request.path)

    def take_fault(self, path):
        with self._lock:
            fault = self._faults.get(path)
            if fault is None or fault.times <= 0:
                return Fault()
            fault.times -= 1
            return fault


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        registry = self.server.registry
        registry.requests.append(seen := Seen(self.path, dict(self.headers)))
        fault, content = registry.answer(seen)
        if fault.redirect:
            return self._head(302, {"Location": fault.redirect, "Content-Length": 0})
        if fault.status or content is None:
            return self._head(fault.status or 404, fault.headers | {"Content-Length": 0})
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        start, stop, status, headers = 0, size, 200, fault.headers
        if registry.honours_ranges and (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            start, stop = int(asked[1]), min(size, int(asked[2]) + 1)
            status, headers = 206, {"Content-Range": f"bytes {start}-{stop - 1}/{size}"}
        self._head(status, headers | ({"Connection": "close"} if fault.no_length else {"Content-Length": stop - start}))
        if fault.cut_after is not None:
            stop, self.close_connection = min(stop, start + fault.cut_after), True
        if fault.stall_after is not None and start + fault.stall_after < stop:
            self._body(content, start, start := start + fault.stall_after, seen)
            fault.resume.wait()
        return self._body(content, start, stop, seen)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _body(self, content, start, stop, seen):
        for offset in range(start, stop, CHUNK):
            chunk = _slice(content, offset, min(CHUNK, stop - offset))
            seen.sent += len(chunk)
            self.wfile.write(chunk)
            if self.server.registry.pause:
                time.sleep(self.server.registry.pause)


def _slice(content, offset, count):
    if isinstance(content, bytes):
        return content[offset : offset + count]
    with content.open("rb") as file:
        file.seek(offset)
        return file.read(count)


@pytest.fixture
def registry(monkeypatch):
    """A proxy variable of the machine must not take loopback traffic elsewhere."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Registry() as running:
        yield running
