"""The Falcon app, made from the table of routes."""

from __future__ import annotations

import re

import falcon
from falcon.asgi import App, Request, Response

from ollaya.api.guards import Guards
from ollaya.api.keys import Keys
from ollaya.api.request_log import RequestLog
from ollaya.api.routes import ROUTES
from ollaya.api.wire import render_error
from ollaya.base.errors import OllayaError
from ollaya.service.fleet import Fleet

OLLAMA_ROUTES = re.compile(r"/api/(generate|chat|embed|embeddings)\Z")


def create_app(fleet: Fleet, keys: Keys, loopback: bool) -> App[Request, Response]:
    app: App[Request, Response] = App(middleware=Guards(fleet, keys, loopback, ROUTES))
    if fleet.settings.request_log:
        app.add_middleware(RequestLog(fleet.settings.request_log))
    for path in dict.fromkeys(route.path for route in ROUTES):
        app.add_route(path, _Resource(fleet, path))
    app.add_sink(_point_to_decide, OLLAMA_ROUTES)
    app.add_error_handler(Exception, render_error)
    app.add_error_handler(falcon.HTTPError, render_error)
    return app


class _Resource:
    def __init__(self, fleet: Fleet, path: str) -> None:
        self._fleet = fleet
        self.routes = {route.method: route for route in ROUTES if route.path == path}
        for method in self.routes:
            setattr(self, f"on_{method.lower()}", self._respond)

    async def _respond(self, req: Request, resp: Response, **fields: str) -> None:
        req.context.fields = fields  # of the path
        await self.routes[req.method].handler(self._fleet, req, resp)


async def _point_to_decide(req: Request, resp: Response | None, **_: object) -> None:
    raise OllayaError("NOT_FOUND", "Ollaya runs decision models, which neither generate nor embed; use /api/decide")
