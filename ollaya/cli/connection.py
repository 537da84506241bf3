"""Getting a server that answers, and a model that it has."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ollaya.cli.progress import Statuses
from ollaya.client import Client
from ollaya.client.transport import server_address
from ollaya.decisions.errors import OllayaError

if TYPE_CHECKING:
    from ollaya.client.types import ModelInfo


def connect() -> Client:
    """A client of OLLAYA_HOST. If that is a silent address on this machine, a server is started there."""
    client = Client()
    try:
        client.ping()
    except OllayaError as error:
        address = server_address()
        if not (isinstance(error.__cause__, ConnectionRefusedError) and address.is_local and address.scheme == "http"):
            raise
        from ollaya.cli import daemon

        daemon.start(client)
    return client


def pull(client: Client, model: str) -> None:
    with Statuses() as statuses:
        client.pull(model, progress=statuses)


def ensure_model(client: Client, model: str) -> ModelInfo:
    """Describe `model`, pulling it first if it is missing."""
    try:
        return client.show(model)
    except OllayaError as error:
        if error.code != "MODEL_NOT_FOUND":
            raise
    pull(client, model)
    return client.show(model)
