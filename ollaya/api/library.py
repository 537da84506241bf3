"""The routes that list and change models and presets."""

from __future__ import annotations

from falcon.asgi import Request, Response

from ollaya.api.bodies import read_body
from ollaya.api.wire import send_progress
from ollaya.base.jsontext import dumps
from ollaya.service.catalog import catalog_listing
from ollaya.service.drift import drift_report
from ollaya.service.fleet import Fleet
from ollaya.service.requests import Parser
from ollaya.store.threads import off_loop


async def tags(fleet: Fleet, req: Request, resp: Response) -> None:
    resp.data = dumps(await fleet.models.tags())


async def typesafe_models(fleet: Fleet, req: Request, resp: Response) -> None:
    resp.data = dumps(await fleet.models.v1_models())


async def ps(fleet: Fleet, req: Request, resp: Response) -> None:
    resp.data = dumps(await fleet.ps())


async def catalog(fleet: Fleet, req: Request, resp: Response) -> None:
    resp.data = dumps(await off_loop(catalog_listing))


async def show(fleet: Fleet, req: Request, resp: Response) -> None:
    [model] = (await _parser(fleet, req)).names("model")
    resp.data = dumps(await fleet.models.show(model))


async def drift(fleet: Fleet, req: Request, resp: Response) -> None:
    [model] = (await _parser(fleet, req)).names("model")
    resp.data = dumps(await drift_report(fleet, model))


async def pull(fleet: Fleet, req: Request, resp: Response) -> None:
    model, stream = (await _parser(fleet, req)).pull()
    await send_progress(req, resp, fleet.models.pull(model), stream)


async def create(fleet: Fleet, req: Request, resp: Response) -> None:
    model, base, changes, stream = (await read_body(req, fleet.settings.registry, takes_attachment=True)).create()
    await send_progress(req, resp, fleet.models.create(model, base, changes), stream)


async def copy(fleet: Fleet, req: Request, resp: Response) -> None:
    source, destination = (await _parser(fleet, req)).names("source", "destination")
    await fleet.models.copy(source, destination)


async def delete(fleet: Fleet, req: Request, resp: Response) -> None:
    [model] = (await _parser(fleet, req)).names("model")
    await fleet.models.delete(model)


async def presets(fleet: Fleet, req: Request, resp: Response) -> None:
    resp.data = dumps(await fleet.presets.entries())


async def show_preset(fleet: Fleet, req: Request, resp: Response) -> None:
    resp.data = dumps(await fleet.presets.show((await _parser(fleet, req)).preset_name()))


async def create_preset(fleet: Fleet, req: Request, resp: Response) -> None:
    await fleet.presets.create(*(await _parser(fleet, req)).new_preset())


async def delete_preset(fleet: Fleet, req: Request, resp: Response) -> None:
    await fleet.presets.delete((await _parser(fleet, req)).preset_name())


async def _parser(fleet: Fleet, req: Request) -> Parser:
    return await read_body(req, fleet.settings.registry)
