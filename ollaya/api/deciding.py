"""The routes that run a model."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from falcon.asgi import Request, Response

from ollaya.api.connection import CallerLeft
from ollaya.api.wire import read_body, while_connected
from ollaya.decisions import jsontext
from ollaya.decisions.errors import OllayaError
from ollaya.service.batch import decide_batch
from ollaya.service.decide import Decider
from ollaya.service.requests import Body, Decision, Parser


class Deciding:
    def __init__(self, decider: Decider) -> None:
        self._decider = decider
        self._fleet = decider.fleet

    async def on_post_decide(self, req: Request, resp: Response) -> None:
        resp.data = jsontext.dumps(await self._answer(req, Parser.decide, self._decider.decide))

    async def on_post_batch(self, req: Request, resp: Response) -> None:
        resp.data = jsontext.dumps(await self._answer(req, Parser.batch, partial(decide_batch, self._decider)))

    async def on_post_typesafe(self, req: Request, resp: Response) -> None:
        body = await self._answer(req, Parser.typesafe, self._decider.decide)
        for answer in body["answers"].values():
            answer.pop("accepted", None)  # these shapes are TypeSafe's, and never grow
        resp.data = jsontext.dumps({key: body[key] for key in ("model", "answers", "usage")})

    async def _answer(
        self, req: Request, parse: Callable[[Parser], Decision], decide: Callable[[Decision], Awaitable[Body]]
    ) -> dict[str, Any]:
        request = None
        try:
            request = parse(await read_body(req, self._fleet.settings.registry))
            request.arrived = req.context.arrived
            with while_connected(req):
                return await decide(request)
        except CallerLeft:
            raise
        except Exception as error:
            code = error.code if isinstance(error, OllayaError) else "INTERNAL"
            self._fleet.metrics.of[request.label if request else ""].outcomes[code] += 1
            raise
