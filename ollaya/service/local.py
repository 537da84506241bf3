"""Decisions in this process, with no server: for workers that each hold a model."""

from __future__ import annotations

import asyncio
import time
from typing import Self

from ollaya.decisions.settings import Settings
from ollaya.service.batch import decide_batch
from ollaya.service.decide import Decider, Response
from ollaya.service.fleet import Fleet
from ollaya.service.requests import Body, Parser


class Local:
    """Calls block, and come from one thread at a time. A model stays loaded until `close`."""

    def __init__(self, settings: Settings) -> None:
        self._registry = settings.registry
        self._loop = asyncio.Runner()
        self._decider = Decider(Fleet(settings))

    def decide_batch(self, body: Body) -> Response:
        """Takes and returns the bodies of `/api/decide/batch`."""
        request = Parser(body | {"keep_alive": -1}, self._registry).batch()
        request.arrived = time.perf_counter_ns()
        return self._loop.run(decide_batch(self._decider, request))

    def close(self) -> None:
        self._loop.run(self._decider.fleet.scheduler.close())
        self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
