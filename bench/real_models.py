"""A server for the catalog's models whose real weights download everywhere."""

from contextlib import contextmanager

from ollaya import Client
from tests.support.paths import CACHE
from tests.support.server import Server

MODELS = ("embed", "embed:base", "embed:multilingual", "nli:small", "nli:multilingual", "nli", "nli:bart-large-mnli")


@contextmanager
def serving(models, threads):
    """A client of a server that has pulled `models`. Its store is kept between runs."""
    server = Server(CACHE / "bench-catalog", OLLAYA_THREADS=threads, OLLAYA_MAX_LOADED_MODELS=1)
    with server, Client(server.url) as client:
        have = {model["name"].removesuffix(":latest") for model in client.models()}
        for model in set(models) - have:
            client.pull(model)
        yield client
