import sys
from urllib.request import ProxyHandler, build_opener

from tests.support.cli import execute
from tests.support.server import Server


def test_ui_starts_the_server_and_opens_the_page_or_gives_its_address(tmp_path):
    server = Server(tmp_path, OLLAYA_API_KEY="secret", DISPLAY="", WAYLAND_DISPLAY="", BROWSER="")
    url = f"{server.url}/ui"
    try:
        assert execute(server.env | {"BROWSER": "echo opened %s"}, "ui").out == f"{url}\nopened {url}\n"
        assert b"<title>Ollaya</title>" in build_opener(ProxyHandler({})).open(url).read()
        if sys.platform == "linux":  # elsewhere there is always a screen
            assert execute(server.env, "ui") == (0, f"{url}\n", "open this address in a browser\n")
    finally:
        execute(server.env, "stop")
