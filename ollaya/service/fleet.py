"""The store, the scheduler and the metrics joined: loading, unloading and listing what is loaded."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

from ollaya import families
from ollaya.decisions.compute import Compute
from ollaya.decisions.errors import OllayaError
from ollaya.decisions.settings import Settings, bad_setting
from ollaya.decisions.times import FOREVER, instant
from ollaya.engines.devices import default_threads
from ollaya.families.protocol import Model
from ollaya.runtime.metrics import Metrics
from ollaya.runtime.scheduler import Scheduler
from ollaya.service.models import Models
from ollaya.store.local import Store
from ollaya.store.model import StoredModel
from ollaya.store.names import Name

log = logging.getLogger(__name__)


class Fleet:
    """Await nothing between resolving a model and leasing it: then a delete cannot take its files in between."""

    def __init__(self, settings: Settings, load: Callable[[StoredModel], Model] | None = None) -> None:
        self.settings = settings
        self.models = Models(Store(settings.models, settings.registry), self._retire)
        self.metrics: Metrics = Metrics(lambda: self.scheduler.loaded())
        self.scheduler = Scheduler(settings, load or self._load_files, self._count_load)
        try:
            self._preloads = [Name.parse(text, settings.registry) for text in settings.preload]
        except ValueError as error:
            raise bad_setting("OLLAYA_PRELOAD", error) from None

    async def local_targets(self, named: StoredModel) -> AsyncIterator[StoredModel]:
        """The model itself, or those of a router's targets that are in the store."""
        if not named.router:
            yield named
            return
        for name in named.router.targets:
            try:
                yield await self.target(named, name)
            except OllayaError as error:
                if error.code != "MODEL_NOT_FOUND":
                    raise

    async def target(self, router: StoredModel, name: Name) -> StoredModel:
        try:
            model = await self.models.resolve(name)
        except OllayaError as error:
            raise OllayaError(error.code, f'{error} (routed from "{router.name}")') from None
        if model.router:
            raise OllayaError("UNSUPPORTED_MODEL", f"{router.name} routes to {name}, which is a router too")
        return model

    async def load(self, named: StoredModel, keep_alive: float) -> int:
        """Returns the nanoseconds waited."""
        total = 0
        async for model in self.local_targets(named):
            model.check_supported()
            with self.metrics.of[str(model.name)], self.scheduler.lease(model, keep_alive) as lease:
                await lease.runner()
            total += lease.waited
        return total

    async def unload(self, named: StoredModel) -> None:
        async for model in self.local_targets(named):
            await self.scheduler.unload(model)

    async def preload(self) -> None:
        """A failure is logged and the server goes on, so that a missing model can be pulled."""
        for name in self._preloads:
            self.scheduler.kept.add(str(name))
            try:
                named = await self.models.resolve(name)
                self.scheduler.kept.update(map(str, named.router.targets if named.router else ()))
                await self.load(named, FOREVER)
            except OllayaError as error:
                log.error("OLLAYA_PRELOAD: %s", error)

    def ps(self) -> dict[str, Any]:
        entries = [
            {
                "name": str(model.name),
                "model": str(model.name),
                "size": runner.placement.size,
                "digest": model.digest,
                "details": model.details | {"quantization_level": runner.placement.quantization},
                "expires_at": None if expires_at == FOREVER else instant(expires_at),
                "size_vram": runner.placement.size_vram,
                "context_length": runner.context_length,
                "device": runner.placement.device,
            }
            for model, runner, expires_at in self.scheduler.loaded()
        ]
        return {"models": entries}

    async def drop_stale_metrics(self) -> None:
        with suppress(OllayaError):  # an unreadable store is no reason to fail a scrape or a delete
            self.metrics.keep_only({entry["name"] for entry in (await self.models.tags())["models"]})

    def _count_load(self, name: str, seconds: float) -> None:
        self.metrics.of[name].loads.observe(seconds)

    def _load_files(self, model: StoredModel) -> Model:
        settings = self.settings
        compute = Compute(settings.device, model.precision or settings.precision, settings.threads or default_threads())
        return families.load(model.checkpoint, compute)

    async def _retire(self, digest: str) -> None:
        """A name that had this digest has been deleted or overwritten."""
        if not await self._serves_another_name(digest):
            await self.scheduler.retire(digest)
        await self.drop_stale_metrics()

    async def _serves_another_name(self, digest: str) -> bool:
        if loaded := self.scheduler.serving(digest):
            with suppress(OllayaError):
                return (await self.models.resolve(loaded.name)).digest == digest
        return False
