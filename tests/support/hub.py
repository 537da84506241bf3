"""huggingface.co on loopback: the three routes that a pull uses, with the refusals of the real one."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from urllib.parse import quote

import pytest

from tests.support.registry import Fault, Registry

IN_LFS = (".safetensors", ".gguf", ".bin")
PAGE = 4  # files in each page of a list
TOKEN = "made-up"


@dataclass
class Repository:
    commits: dict = field(default_factory=dict)  # of files, by path
    branches: dict = field(default_factory=dict)
    access: str = "public"  # or "gated" or "private", where only TOKEN gets in


class Hub(Registry):
    """As strict as a mirror about letter case."""

    def __init__(self):
        super().__init__()
        self.repositories, self.in_lfs, self.after_request = {}, IN_LFS, lambda path: None

    def push(self, repository, files, branch="main", access="public"):
        """`files` is a folder, or bytes by path. Returns the commit."""
        if not isinstance(files, dict):
            files = {p.relative_to(files).as_posix(): p.read_bytes() for p in sorted(files.rglob("*")) if p.is_file()}
        own = self.repositories.setdefault(repository, Repository(access=access))
        own.branches[branch] = commit = hashlib.sha1(f"{repository} {len(own.commits)}".encode()).hexdigest()
        own.commits[commit] = files
        return commit

    def fetched(self):
        """The bytes sent of each file."""
        sent = {}
        for request in self.requests:
            if path := re.search(r"/resolve/[^/]+/(.*)", request.path):
                sent[path[1]] = sent.get(path[1], 0) + request.sent
        return sent

    def answer(self, request):
        fault = self.take_fault(request.path)
        if fault.status or fault.redirect:
            return fault, None
        refusal, content = self._route(request.path, request.headers.get("Authorization"))
        self.after_request(request.path)
        return refusal or fault, self.files.get(request.path, content)

    def _route(self, path, authorization):
        pattern = r"(?:/api/models)?/([^/]+/[^/]+)/(revision|tree|resolve)/([^/?]+)[/?]?(.*)"
        name, route, revision, rest = re.fullmatch(pattern, path).groups()
        if authorization not in (None, f"Bearer {TOKEN}"):
            return Fault(status=401, headers={"X-Error-Message": "Invalid credentials in Authorization header"}), None
        own = self.repositories.get(name)
        if not own or (own.access == "private" and not authorization):
            return _refusal(404, "RepoNotFound") if authorization else (Fault(status=401), None)
        if (files := own.commits.get(commit := own.branches.get(revision, revision))) is None:
            return _refusal(404, "RevisionNotFound")
        barred = own.access == "gated" and not authorization
        if route == "revision":
            card = {"license": "apache-2.0", "language": ["en", False]}  # YAML reads Norwegian's `no` as false
            return None, json.dumps({"id": name, "sha": commit, "cardData": card}).encode()
        if route == "tree":
            start = int(rest.partition("&cursor=")[2] or 0)
            entries = [{"type": "directory", "oid": "0" * 40, "size": 0, "path": "onnx"}]
            entries += [self._entry(*file, barred) for file in files.items()]
            link = {"Link": f'<{self.url}{path.partition("&")[0]}&cursor={start + PAGE}>; rel="next"'}
            more = Fault(headers=link) if entries[start + PAGE :] else None
            return more, json.dumps(entries[start : start + PAGE]).encode()
        return _refusal(401, "GatedRepo") if barred else (None, {quote(p): data for p, data in files.items()}.get(rest))

    def _entry(self, path, data, barred):
        entry = {"type": "file", "path": path, "size": len(data)}
        if not path.endswith(self.in_lfs):
            return entry | {"oid": hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()}
        lfs = {"oid": "*" * 64 if barred else hashlib.sha256(data).hexdigest(), "size": len(data)}
        return entry | {"oid": "1" * 40, "lfs": lfs}


def _refusal(status, code):
    return Fault(status=status, headers={"X-Error-Code": code}), None


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Hub() as running:
        for name, value in {"no_proxy": "127.0.0.1", "HF_ENDPOINT": running.url, "HF_HOME": tmp_path / "hf"}.items():
            monkeypatch.setenv(name, str(value))
        for name in ("HF_TOKEN", "HF_TOKEN_PATH"):
            monkeypatch.delenv(name, raising=False)
        yield running
