"""A decision, from a parsed request to the body of its response."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from ollaya.decisions import router
from ollaya.decisions.errors import OllayaError, invalid, issue
from ollaya.decisions.presets import BUILTIN
from ollaya.decisions.questions import Content, Question
from ollaya.decisions.times import instant
from ollaya.decisions.validation import parse_questions
from ollaya.families.protocol import Ask
from ollaya.runtime.runner import NotStarted
from ollaya.service.fleet import Fleet
from ollaya.service.presets import Presets
from ollaya.service.reading import Layers, Reading, Result, check_limits
from ollaya.service.requests import Decision
from ollaya.store.model import StoredModel

Response = dict[str, Any]

MAX_CACHED_LAYERS = 64
MAX_RELOADS = 2  # for a request that was only waiting when its engine died
_BUILT_IN = {name: parse_questions(preset["questions"]) for name, preset in BUILTIN.items()}


class Queue:
    """A request is inside it while it waits or runs."""

    def __init__(self, places: int) -> None:
        self._free = places

    def __enter__(self) -> None:
        if not self._free:
            raise OllayaError("QUEUE_FULL", "the server is busy; try again in a second, or raise OLLAYA_MAX_QUEUE")
        self._free -= 1

    def __exit__(self, *exception: object) -> None:
        self._free += 1


class Decider:
    """Lives on one event loop."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.presets = Presets(fleet.settings.models)
        self._layers: dict[str, Layers] = {}  # by digest
        self.queue = Queue(fleet.settings.max_queue)

    async def decide(self, request: Decision) -> Response:
        with self.queue:
            if not request.states:
                return await self._load_or_unload(request)
            await self.apply_preset(request)
            return await self.decide_state(request, request.states[0])

    async def apply_preset(self, request: Decision) -> None:
        if request.preset:
            built_in = _BUILT_IN.get(request.preset)
            request.questions = built_in or parse_questions(await self.presets.questions(request.preset))

    async def decide_state(self, request: Decision, state: Content) -> Response:
        model = named = await self.fleet.models.resolve(request.model)
        request.label, routing = str(named.name), None
        if named.router:
            model, routing = await self._route(named, state)
        name = request.label = str(model.name)
        model.check_supported()
        questions, limit = self.questions(request, named, model), self.fleet.settings.max_request_tokens
        ask = Ask(name, state, questions, request.images, "laya" in request.extras, limit)
        check_limits(model, ask)
        with self.fleet.metrics.of[name] as figures:
            result, load_duration, eval_duration = await self._run(request, model, ask)
        figures.outcomes["OK"] += 1
        figures.evals.observe(eval_duration / 1e9)
        return _response(request, name, "decide", result, routing, load_duration, eval_duration)

    def questions(self, request: Decision, named: StoredModel, model: StoredModel) -> Sequence[Question]:
        if questions := request.questions or self._layers_of(named).questions or self._layers_of(model).questions:
            return questions
        raise invalid([issue(["questions"], "Field required", "missing")])

    async def _route(self, named: StoredModel, state: Content) -> tuple[StoredModel, Response]:
        assert named.router
        named.check_supported()
        route, reason = router.route(state)
        if route not in named.router.routes:
            route, reason = named.router.default, f"{reason}; this router has no route {route}"
        model = await self.fleet.target(named, named.router.routes[route])
        return model, {"router": str(named.name), "model": str(model.name), "route": route, "reason": reason}

    async def _run(self, request: Decision, model: StoredModel, ask: Ask) -> tuple[Result, int, int]:
        reading = Reading(ask, self._layers_of(model), request.extras, request.whole_state)
        load_duration = reloads = 0
        while True:
            try:
                with self.fleet.scheduler.lease(model, self._keep_alive(request)) as lease:
                    runner = await lease.runner()
                    load_duration += lease.waited
                    result, eval_duration = await runner.run(ask, reading, request.batch or request)
                    return result, load_duration, eval_duration
            except NotStarted:
                reloads += 1
                if reloads > MAX_RELOADS:
                    raise

    async def _load_or_unload(self, request: Decision) -> Response:
        named = await self.fleet.models.resolve(request.model)
        request.label = str(named.name)
        if keep_alive := self._keep_alive(request):
            return _response(request, request.label, "load", Result({}), None, await self.fleet.load(named, keep_alive))
        await self.fleet.unload(named)
        return _response(request, request.label, "unload", Result({}))

    def _keep_alive(self, request: Decision) -> float:
        return self.fleet.settings.keep_alive if request.keep_alive is None else request.keep_alive

    def _layers_of(self, model: StoredModel) -> Layers:
        layers = self._layers.get(model.digest)
        if layers is None:
            if len(self._layers) >= MAX_CACHED_LAYERS:
                self._layers.clear()
            layers = self._layers[model.digest] = Layers.parse(model)
        return layers


def _response(
    request: Decision,
    model: str,
    done_reason: str,
    result: Result,
    routing: Response | None = None,
    load_duration: int = 0,
    eval_duration: int = 0,
) -> Response:
    response: Response = {
        "model": model,
        "answers": result.answers,
        "usage": {"input_tokens": result.input_tokens, "output_tokens": 0},
        "routing": routing,
        "state_truncated": result.state_truncated,
        "done_reason": done_reason,
        "created_at": instant(time.time()),
        "total_duration": time.perf_counter_ns() - request.arrived,
        "load_duration": load_duration,
        "eval_duration": eval_duration,
    }
    if result.collapsed:
        response["warnings"] = [{"code": "OPTIONS_COLLAPSED", "question": question} for question in result.collapsed]
    return response
