"""Every route, and those that only speak of the server itself."""

from __future__ import annotations

import re
from collections.abc import Mapping

import falcon
from falcon.asgi import App, Request, Response

from ollaya import __version__
from ollaya.api import openapi
from ollaya.api.deciding import Deciding
from ollaya.api.guards import Guards
from ollaya.api.library import Library
from ollaya.api.wire import render_error
from ollaya.decisions.errors import OllayaError
from ollaya.decisions.jsontext import dumps
from ollaya.runtime import metrics
from ollaya.service.decide import Decider
from ollaya.service.fleet import Fleet

OLLAMA_ROUTES = re.compile(r"/api/(generate|chat|embed|embeddings)\Z")


def create_app(fleet: Fleet, loopback: bool) -> App[Request, Response]:
    decider = Decider(fleet)
    about, deciding, library = About(fleet), Deciding(decider), Library(decider)
    routes = {
        "/": (about, "root"),
        "/api/version": (about, "version"),
        "/metrics": (about, "metrics"),
        "/openapi.json": (about, "openapi"),
        "/api/push": (about, "push"),
        "/api/blobs/{digest}": (about, "blob"),
        "/api/decide": (deciding, "decide"),
        "/api/decide/batch": (deciding, "batch"),
        "/v1/systemone": (deciding, "typesafe"),
        "/v1/decisions": (deciding, "typesafe"),
        "/v1/models": (library, "typesafe"),
        "/api/tags": (library, "tags"),
        "/api/ps": (library, "ps"),
        "/api/show": (library, "show"),
        "/api/pull": (library, "pull"),
        "/api/create": (library, "create"),
        "/api/copy": (library, "copy"),
        "/api/delete": (library, "model"),
        "/api/presets": (library, "presets"),
        "/api/presets/show": (library, "show_preset"),
        "/api/presets/create": (library, "create_preset"),
        "/api/presets/delete": (library, "preset"),
    }
    app: App[Request, Response] = App(middleware=Guards(fleet.settings, loopback))
    app.add_middleware(_OnlyOwnMethods(routes))
    for path, (resource, suffix) in routes.items():
        app.add_route(path, resource, suffix=suffix)
    app.add_sink(_point_to_decide, OLLAMA_ROUTES)
    app.add_error_handler(Exception, render_error)
    app.add_error_handler(falcon.HTTPError, render_error)
    return app


class About:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    async def on_get_root(self, req: Request, resp: Response) -> None:
        resp.content_type, resp.data = falcon.MEDIA_TEXT, b"Ollaya is running"

    async def on_get_version(self, req: Request, resp: Response) -> None:
        resp.data = dumps({"version": __version__})

    async def on_get_metrics(self, req: Request, resp: Response) -> None:
        await self._fleet.drop_stale_metrics()
        resp.content_type, resp.data = metrics.CONTENT_TYPE, self._fleet.metrics.render()

    async def on_get_openapi(self, req: Request, resp: Response) -> None:
        resp.data = dumps(openapi.document())

    async def on_post_push(self, req: Request, resp: Response, **_: str) -> None:
        raise OllayaError("NOT_IMPLEMENTED", "uploads are not implemented; publish a model with `ollaya export`")

    on_head_root = on_get_root
    on_head_blob = on_post_blob = on_post_push


class _OnlyOwnMethods:
    """Falcon would answer OPTIONS by itself and list it in Allow. Here only a preflight takes it."""

    def __init__(self, routes: Mapping[str, tuple[object, str]]) -> None:
        self._allowed = {
            path: [method for method in falcon.HTTP_METHODS if hasattr(resource, f"on_{method.lower()}_{suffix}")]
            for path, (resource, suffix) in routes.items()
        }

    async def process_resource(self, req: Request, resp: Response, resource: object, params: object) -> None:
        allowed = self._allowed[req.uri_template or ""]
        if req.method not in allowed:
            raise falcon.HTTPMethodNotAllowed(allowed)


async def _point_to_decide(req: Request, resp: Response | None, **_: object) -> None:
    raise OllayaError("NOT_FOUND", "Ollaya runs decision models, which neither generate nor embed; use /api/decide")
