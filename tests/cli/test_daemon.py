"""Starting the server on demand, and stopping it."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from ollaya import __version__
from tests.support.cli import execute
from tests.support.server import Server


@pytest.fixture
def absent(tmp_path):
    """The settings of a server that has not been started."""
    server = Server(tmp_path)
    yield server
    if list(tmp_path.glob(".ollaya/*.pid")):
        execute(server.env, "stop")


def test_commands_start_one_server_between_them_and_stop_ends_it(absent):
    with ThreadPoolExecutor() as pool:
        listed = list(pool.map(lambda _: execute(absent.env, "list"), range(3)))
    started = f"Started a server in the background at {absent.url}. `ollaya stop` ends it.\n"
    assert sorted(listed) == [(0, "NAME   ID   SIZE   MODIFIED\n", err) for err in ("", "", started)]
    [pid_file] = absent.home.glob(".ollaya/*.pid")
    process = psutil.Process(int(pid_file.read_text()))
    assert absent.port in [each.laddr.port for each in process.net_connections()]
    assert "Error" not in (absent.home / ".ollaya/logs/server.log").read_text()

    assert execute(absent.env, "stop") == (0, "", "stopped the server\n")
    assert not pid_file.exists()
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", absent.port)) != 0


def test_version_and_stop_start_nothing(absent):
    code, out, err = execute(absent.env, "-v")
    assert (code, out, err.splitlines()[-1]) == (0, "", f"Warning: client version is {__version__}")
    assert execute(absent.env, "stop") == (0, "", f"no server is running at {absent.url}\n")
    assert not (absent.home / ".ollaya/logs").exists()


def test_a_server_that_cannot_start_says_why(absent):
    ran = execute(absent.env | {"OLLAYA_THREADS": "many"}, "list")
    assert ran.code == 1
    assert ran.err.startswith("Error: the server could not start: invalid OLLAYA_THREADS")


@pytest.mark.parametrize("host", ["https://127.0.0.1:{}", "http://ollaya.invalid:{}", "http://localhost:{}/base"])
def test_an_address_that_we_could_not_serve_is_not_started(absent, host):
    # The proxy is a closed port on loopback: the remote address is silent, and nothing leaves this machine.
    host = host.format(absent.port)
    env = {"OLLAYA_HOST": host, "http_proxy": absent.url, "no_proxy": ""}
    ran = execute(absent.env | env, "list")
    assert (ran.code, ran.err.startswith(f"Error: no answer from {host}")) == (1, True)
    assert not (absent.home / ".ollaya/logs").exists()


def test_a_stale_pid_file_never_ends_another_process(absent):
    with subprocess.Popen([sys.executable, "-c", "input()", "serve"], stdin=subprocess.PIPE) as bystander:
        (absent.home / ".ollaya").mkdir()
        (absent.home / f".ollaya/server-127.0.0.1-{absent.port}.pid").write_text(str(bystander.pid))
        assert execute(absent.env, "stop").code == 0
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


def test_another_users_server_is_neither_stopped_nor_doubled(stocked_server, tmp_path):
    env = stocked_server.env | {"HOME": str(tmp_path)}
    stop, serve = execute(env, "stop"), execute(env, "serve")
    assert (stop.code, "not one that you started" in stop.err) == (1, True)
    assert (serve.code, "already running" in serve.err, "OLLAYA_HOST" in serve.err) == (1, True, True)
    assert stocked_server.get("/").status == 200
