"""Chromium from PATH, driven by Playwright, and a reverse proxy to put in front of a server."""

import http.client
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from tests.support.server import TIMEOUT

# These two names lead to this machine, and no other is looked up.
PRIVATE_NAME, PUBLIC_NAME = "gpu-box.lan", "decide.example.com"
RULES = f"MAP {PRIVATE_NAME} 127.0.0.1, MAP {PUBLIC_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextmanager
def launched():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=TIMEOUT * 1000)
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need Chromium on PATH (on Debian: apt-get install chromium)"
    with sync_playwright() as playwright:
        flags = [f"--host-resolver-rules={RULES}", "--no-proxy-server", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture(scope="module")  # Playwright holds the thread's event loop, which other modules' tests need
def chromium():
    with launched() as browser:
        yield browser


@pytest.fixture
def visit(chromium):
    """Opens an address in a new profile. The test fails on a script's error, or a request to anywhere else."""
    faults, profiles = [], []

    def open_page(url, **options):
        profiles.append(chromium.new_context(**options))
        page, inside = profiles[-1].new_page(), url[: url.rindex("/ui") + 1]
        page.set_default_timeout(TIMEOUT * 1000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith((inside, "blob:", "data:")) or faults.append(sent.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)
        return page

    yield open_page
    for profile in profiles:
        profile.close()
    assert faults == []


@contextmanager
def proxy(server, prefix):
    """Yields the port of a proxy that serves `server` below `prefix`. Like a plain nginx, it rewrites Host."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            if not urlsplit(self.path).path.startswith(f"{prefix}/"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
            upstream = http.client.HTTPConnection("127.0.0.1", server.port, timeout=TIMEOUT)
            upstream.request(self.command, self.path.removeprefix(prefix), body, headers)
            response = upstream.getresponse()
            self.send_response(response.status)
            for name, value in response.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.read())
            return upstream.close()

        do_GET = do_HEAD = do_POST = do_DELETE = do_OPTIONS = relay

        def log_message(self, *_):
            pass

    class Proxy(ThreadingHTTPServer):
        request_queue_size = 64

    with Proxy(("127.0.0.1", 0), Handler) as front:
        threading.Thread(target=front.serve_forever, args=(0.01,), daemon=True).start()
        yield front.server_port
        front.shutdown()
