"""The routes that run a model."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial

from falcon.asgi import Request, Response

from ollaya.api.bodies import read_body
from ollaya.api.guards import needs_full_key
from ollaya.api.wire import while_connected
from ollaya.base import jsontext
from ollaya.base.errors import OllayaError
from ollaya.service.batch import decide_batch
from ollaya.service.decide import Decided, decide
from ollaya.service.fleet import Fleet
from ollaya.service.requests import Body, Decision, Parser

_OURS = ("accepted", "answered_by", "window")
_MARKS = {True: "1", False: "0", None: "-"}


async def one(fleet: Fleet, req: Request, resp: Response) -> None:
    resp.data = jsontext.dumps(await _answer(fleet, req, resp, Parser.decide, decide))


async def batch(fleet: Fleet, req: Request, resp: Response) -> None:
    serve = partial(decide_batch, pack=jsontext.packed)
    resp.data = jsontext.dumps(await _answer(fleet, req, resp, Parser.batch, serve))


async def typesafe(fleet: Fleet, req: Request, resp: Response) -> None:
    """These bodies are TypeSafe's and never grow, so what we add goes into headers."""
    body = await _answer(fleet, req, resp, Parser.typesafe, decide)
    answers = body["answers"].values()
    if req.context.models[0].layers.fits.have_thresholds:
        resp.set_header("Ollaya-Accepted", ",".join(_MARKS[answer.get("accepted")] for answer in answers))
    for answer in answers:
        for key in _OURS:
            answer.pop(key, None)
    resp.data = jsontext.dumps({key: body[key] for key in ("model", "answers", "usage")})


async def _answer(
    fleet: Fleet,
    req: Request,
    resp: Response,
    parse: Callable[[Parser], Decision],
    serve: Callable[[Fleet, Decision], Awaitable[Decided]],
) -> Body:
    try:
        request = parse(await read_body(req, fleet.settings.registry))
    except OllayaError as error:
        fleet.metrics.of[""].outcomes[error.code] += 1
        raise
    if not req.context.key.may_change:
        request = _never_unloading(request, fleet.settings.keep_alive)
    try:
        with while_connected(req):
            body, models = await serve(fleet, request)
    except OllayaError:
        req.context.model = fleet.label(request.model)
        raise
    req.context.decided, req.context.models = body, models
    resp.set_header("Ollaya-Model-Digest", ",".join(dict.fromkeys(model.digest for model in models)))
    return body


def _never_unloading(request: Decision, default: float) -> Decision:
    """A short keep_alive is an unload by another name."""
    if request.keep_alive == 0 or (request.keep_alive is None and default == 0 and not request.states):
        raise needs_full_key("unloading a model")
    if request.keep_alive is None:
        return request
    return request._replace(keep_alive=max(request.keep_alive, default))
