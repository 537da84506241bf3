"""Both clients against servers that misbehave in ways that ours does not."""

import asyncio
import json
import pickle
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ollaya import AsyncClient, Client, OllayaError

VERSION = b'{"version": "9.9.9"}'


@contextmanager
def answering(body=VERSION, status=200, hang_up=False, tls=None):
    """Yields a server's address, and the list of the requests that it gets."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self):
            data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append({"path": self.path, "peer": self.client_address, "body": data, **self.headers})
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            self.close_connection = hang_up

        do_GET = do_POST = do_CONNECT = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    for name in ("OLLAYA_HOST", "OLLAYA_API_KEY", "http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


class Awaited:
    """An `AsyncClient` that is called like a `Client`."""

    def __init__(self, runner, client):
        self.runner, self.client = runner, client

    def __getattr__(self, name):
        return lambda *args, **kwargs: self.runner.run(getattr(self.client, name)(*args, **kwargs))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


@pytest.fixture(params=["Client", "AsyncClient"])
def connect(request):
    if request.param == "Client":
        yield Client
    else:
        with asyncio.Runner() as runner:
            yield lambda *args, **kwargs: Awaited(runner, AsyncClient(*args, **kwargs))


def failure(call, *args):
    with pytest.raises(OllayaError) as caught:
        call(*args)
    return caught.value


def test_calls_share_one_connection_and_follow_the_environment(connect, monkeypatch):
    with answering() as (host, seen):
        monkeypatch.setenv("OLLAYA_HOST", f" http://{host}/base/ ")
        monkeypatch.setenv("OLLAYA_API_KEY", "secret\n")
        monkeypatch.setenv("OLLAYA_THREADS", "only the server reads this")
        with connect() as client:
            assert [client.version() for _ in range(3)] == ["9.9.9"] * 3
    assert len({request["peer"] for request in seen}) == 1
    assert (seen[0]["path"], seen[0]["Authorization"]) == ("/base/api/version", "Bearer secret")


def test_a_forked_process_gets_a_connection_of_its_own():
    script = """
import os, sys, ollaya
client = ollaya.Client(sys.argv[1])
client.version()
if os.fork():
    os.wait()
client.version()
"""
    with answering() as (host, seen):
        subprocess.run([sys.executable, "-c", script, host], check=True)
    parent, child, parent_again = (request["peer"] for request in seen)
    assert parent == parent_again != child


def test_a_connection_that_was_closed_while_idle_is_replaced(connect):
    with answering(hang_up=True) as (host, seen), connect(host) as client:
        assert [client.version() for _ in range(3)] == ["9.9.9"] * 3
    assert len(seen) == 3


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost", "0.0.0.0"])
def test_a_local_address_bypasses_the_proxy(connect, monkeypatch, name):
    with answering() as (proxy, proxied), answering() as (host, seen):
        monkeypatch.setenv("http_proxy", f"http://{proxy}")
        with connect(host.replace("127.0.0.1", name)) as client:
            client.version()
    assert (len(proxied), len(seen)) == (0, 1)


def test_another_address_goes_through_the_proxy(connect, monkeypatch):
    with answering() as (proxy, seen):
        monkeypatch.setenv("http_proxy", f"http://me:p%40ss@{proxy}")
        with connect("ollaya.invalid") as client:
            client.version()
    assert seen[0]["path"] == "http://ollaya.invalid:11435/api/version"
    assert (seen[0]["Host"], seen[0]["Proxy-Authorization"]) == ("ollaya.invalid:11435", "Basic bWU6cEBzcw==")


def test_https_is_tunnelled_so_the_proxy_never_sees_the_key(connect, monkeypatch):
    with answering(status=403) as (proxy, seen):
        monkeypatch.setenv("https_proxy", proxy)
        assert failure(connect("https://ollaya.invalid", api_key="secret").version).code == "CONNECTION_FAILED"
    assert seen[0]["path"] == "ollaya.invalid:443"
    assert "secret" not in str(seen)


def test_a_certificate_is_checked_against_the_name_that_was_given(connect, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with answering(tls=tls) as (host, _):
        named = f"https://{host.replace('127.0.0.1', 'localhost')}"
        assert "SSL_CERT_FILE" in failure(connect(named).version).message
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        with connect(named) as client:
            assert client.version() == "9.9.9"
        assert "mismatch" in failure(connect(f"https://{host}").version).message


def test_an_unknown_code_keeps_its_status_even_through_a_pickle(connect):
    with answering(b'{"error": "slow down", "code": "NEWER"}', 429) as (host, _), connect(host) as client:
        error = pickle.loads(pickle.dumps(failure(client.version)))
    assert (error.code, error.status, str(error)) == ("NEWER", 429, "slow down")


@pytest.mark.parametrize(
    ("body", "status"), [(b"<html>", 502), (b"<html>", 200), (b"[]", 200), (b"", 200), (b"{}", 200), (b"{}", 404)]
)
def test_something_that_is_not_ollaya_is_named_as_such(connect, body, status):
    with answering(body, status) as (host, _), connect(host) as client:
        error = failure(client.models)
    assert (error.code, error.status) == ("UNEXPECTED_RESPONSE", status)
    assert "OLLAYA_HOST" in error.message


@pytest.mark.parametrize(
    ("last", "code"), [("", "CONNECTION_FAILED"), ('{"error": "no", "code": "DIGEST_MISMATCH"}\n', "DIGEST_MISMATCH")]
)
def test_a_stream_fails_unless_it_ends_in_success(connect, last, code):
    lines = []
    with answering(f'{{"status": "pulling manifest"}}\n{last}'.encode()) as (host, _), connect(host) as client:
        assert failure(lambda: client.pull("m", progress=lines.append)).code == code
    assert lines == [{"status": "pulling manifest"}]


def test_an_error_in_the_callback_is_the_callers_own(connect):
    def progress(_):
        raise FileNotFoundError

    with answering(b'{"status": "success"}\n') as (host, _), connect(host) as client:
        with pytest.raises(FileNotFoundError):
            client.pull("m", progress=progress)
        client.pull("m")


def test_a_closed_port_and_a_silent_server_can_be_told_apart(connect):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        client = connect(f":{listener.getsockname()[1]}", timeout=0.05)
        outage = failure(client.ping)
        listener.listen()
        timeout = failure(lambda: client.decide("m", "x", request_id="job-7"))
    assert (outage.code, outage.timed_out, outage.request_id) == ("CONNECTION_FAILED", False, None)
    assert (timeout.code, timeout.timed_out, timeout.request_id) == ("CONNECTION_FAILED", True, "job-7")
    assert "ollaya serve" in outage.message
    assert "timed out" in timeout.message


@pytest.mark.parametrize("request_id", ["", "a b", "a\r\nb: c", "é", "x" * 129])
def test_a_request_id_that_the_server_would_replace_is_refused(connect, request_id):
    with answering() as (host, seen):
        assert "request_id" in failure(lambda: connect(host).decide("m", "x", request_id=request_id)).message
    assert not seen


def test_a_line_separator_inside_a_status_does_not_end_the_line(connect):
    lines = []
    with answering('{"status": "a\u2028b"}\n{"status": "success"}'.encode()) as (host, _), connect(host) as client:
        client.pull("m", progress=lines.append)
    assert [line["status"] for line in lines] == ["a\u2028b", "success"]


def test_text_and_big_numbers_travel_unchanged(connect):
    state = {"é請": 2**70, "half": "\ud83d"}
    with answering(b"{}") as (host, seen), connect(host) as client:
        client.decide("m", state)
    assert json.loads(seen[0]["body"]) == {"model": "m", "state": state}


@pytest.mark.parametrize("state", [[float("nan")], [object()]])
def test_what_json_cannot_hold_is_refused(connect, state):
    with answering() as (host, seen):
        assert failure(connect(host).decide, "m", state).code == "INVALID_JSON"
    assert not seen


def test_bad_settings_are_named(connect, monkeypatch):
    assert "OLLAYA_API_KEY" in failure(lambda: connect(api_key="a\r\nb: c")).message
    for proxy in ("socks5://127.0.0.1:1", "127.0.0.1:port"):
        monkeypatch.setenv("http_proxy", proxy)
        assert "HTTP_PROXY" in failure(connect, "ollaya.invalid").message
    monkeypatch.setenv("OLLAYA_HOST", "localhost:99999")
    assert "OLLAYA_HOST" in failure(connect).message
