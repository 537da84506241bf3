"""The routes that list and change models and presets."""

from __future__ import annotations

from falcon.asgi import Request, Response

from ollaya.api.wire import read_body, send_progress
from ollaya.decisions.jsontext import dumps
from ollaya.service.decide import Decider
from ollaya.service.requests import Parser


class Library:
    def __init__(self, decider: Decider) -> None:
        self._fleet, self._models, self._presets = decider.fleet, decider.fleet.models, decider.presets

    async def on_get_tags(self, req: Request, resp: Response) -> None:
        resp.data = dumps(await self._models.tags())

    async def on_get_typesafe(self, req: Request, resp: Response) -> None:
        resp.data = dumps(await self._models.v1_models())

    async def on_get_ps(self, req: Request, resp: Response) -> None:
        resp.data = dumps(self._fleet.ps())

    async def on_post_show(self, req: Request, resp: Response) -> None:
        [model] = (await self._parser(req)).names("model")
        resp.data = dumps(await self._models.show(model))

    async def on_post_pull(self, req: Request, resp: Response) -> None:
        model, stream = (await self._parser(req)).pull()
        await send_progress(req, resp, self._models.pull(model), stream)

    async def on_post_create(self, req: Request, resp: Response) -> None:
        model, base, changes, stream = (await self._parser(req)).create()
        await send_progress(req, resp, self._models.create(model, base, changes), stream)

    async def on_post_copy(self, req: Request, resp: Response) -> None:
        source, destination = (await self._parser(req)).names("source", "destination")
        await self._models.copy(source, destination)

    async def on_delete_model(self, req: Request, resp: Response) -> None:
        [model] = (await self._parser(req)).names("model")
        await self._models.delete(model)

    async def on_get_presets(self, req: Request, resp: Response) -> None:
        resp.data = dumps(await self._presets.entries())

    async def on_post_show_preset(self, req: Request, resp: Response) -> None:
        resp.data = dumps(await self._presets.show((await self._parser(req)).preset_name()))

    async def on_post_create_preset(self, req: Request, resp: Response) -> None:
        await self._presets.create(*(await self._parser(req)).new_preset())

    async def on_delete_preset(self, req: Request, resp: Response) -> None:
        await self._presets.delete((await self._parser(req)).preset_name())

    async def _parser(self, req: Request) -> Parser:
        return await read_body(req, self._fleet.settings.registry)
