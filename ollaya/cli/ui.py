"""`ui`."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from ollaya.cli.connection import connect
from ollaya.cli.terminal import note
from ollaya.client.transport import dial, server_address

if TYPE_CHECKING:
    from ollaya.cli import Subparsers


def register(subparsers: Subparsers) -> None:
    command = subparsers.add_parser(
        "ui",
        help="open the playground in a browser",
        description="Start the server if it is not running, print the playground's address, and open it in a browser.",
    )
    command.set_defaults(run=run)


def run(args: Namespace) -> None:
    import webbrowser

    connect().close()
    address = server_address()
    url = f"{address._replace(host=dial(address)).url}/ui"
    print(url, flush=True)
    # Without a screen, `webbrowser` would take over the terminal with a text browser, which cannot run the page.
    has_screen = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if not (has_screen and webbrowser.open(url)):
        note("open this address in a browser")
