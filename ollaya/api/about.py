"""The routes that speak only of the server itself."""

from __future__ import annotations

import falcon
from falcon.asgi import Request, Response

from ollaya import __version__
from ollaya.base.errors import OllayaError
from ollaya.base.jsontext import dumps
from ollaya.runtime.metrics import CONTENT_TYPE
from ollaya.service.fleet import Fleet


async def root(fleet: Fleet, req: Request, resp: Response) -> None:
    resp.content_type, resp.data = falcon.MEDIA_TEXT, b"Ollaya is running"


async def ready(fleet: Fleet, req: Request, resp: Response) -> None:
    """It takes no key, so it names no model."""
    if fleet.stopping:
        raise OllayaError("NOT_READY", "the server is stopping")
    if not await fleet.preloads.ready():
        raise OllayaError("NOT_READY", "a model of OLLAYA_PRELOAD is loading, missing or broken; see the server's log")
    resp.content_type, resp.data = falcon.MEDIA_TEXT, b"Ollaya is ready"


async def version(fleet: Fleet, req: Request, resp: Response) -> None:
    resp.data = dumps({"version": __version__})


async def metrics(fleet: Fleet, req: Request, resp: Response) -> None:
    await fleet.drop_stale_metrics()
    resp.content_type, resp.data = CONTENT_TYPE, fleet.metrics.render()


async def reserved(fleet: Fleet, req: Request, resp: Response) -> None:
    raise OllayaError("NOT_IMPLEMENTED", "uploads are not implemented; publish a model with `ollaya export`")
