"""The jobs' `EngineClient` on a core in this process: a server's, or that of an `ollaya.Engine`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from ollaya.engine.blocking import BlockingCore
from ollaya.jobs.protocol import ModelInfo, OnProgress, RawQuestions, Result, Snapshot
from ollaya.schema.questions import Content
from ollaya.schema.settings import Settings
from ollaya.server import api
from ollaya.server.parser import MAX_STATES, Body, DecideBody, Parser
from ollaya.store import derive


class LocalEngine:
    """Its calls take the parser's way, so they meet the checks that they would meet over HTTP."""

    def __init__(self, blocking: BlockingCore) -> None:
        self._blocking, self._core = blocking, blocking.core

    def decide(self, model: str, states: Sequence[Content], questions: RawQuestions, **options: Any) -> list[Result]:
        return self._decide(model, states, questions=questions, extras=["logits"], **options)

    def features(self, base: str, states: Sequence[Content], *, overflow: str | None = None) -> list[Result]:
        return self._decide(base, states, extras=["features"], overflow=overflow)

    @contextmanager
    def snapshot(self, model: str) -> Iterator[Snapshot]:
        taken = self._ask(api.take_snapshot, model=model)
        try:
            yield Snapshot(taken["snapshot"], taken["digests"])
        finally:
            self._ask(api.release_snapshot, model=model, snapshot=taken["snapshot"])

    def show(self, model: str) -> ModelInfo:
        return ModelInfo.of(self._ask(api.show, model=model))

    def pull(self, model: str, progress: OnProgress) -> None:
        self._follow(api.pull(self._core, self._parser(model=model))[0], progress)

    def preset(self, name: str) -> RawQuestions:
        questions: RawQuestions = self._ask(api.show_preset, name=name)["questions"]
        return questions

    def settings(self) -> Settings:
        return self._core.settings

    def check_may_create(self) -> None:
        """Whoever holds the core may."""

    def create(self, model: str, base: str, **layers: Any) -> None:
        self._follow(api.create(self._core, self._creation(model, base, layers))[0], lambda _: None)

    def delete(self, model: str) -> None:
        self._ask(api.delete, model=model)

    def decide_unsaved(self, model: str, base: str, layers: Body, states: Sequence[Content]) -> Iterator[Result]:
        """The answers of the model that `create` would make of these layers, with nothing written to the store."""
        name, base_name, changes, _ = self._creation(model, base, layers).create()
        store = self._core.models.store
        unsaved, _ = derive.unsaved(store, name, store.resolve(base_name), changes)
        for start in range(0, len(states), MAX_STATES):
            parsed = self._parser(model=model, states=list(states[start : start + MAX_STATES]), drift=False).batch()
            parsed.request.context.models[name] = unsaved
            yield from self._run(parsed)

    def _creation(self, model: str, base: str, layers: Body) -> Parser:
        heads, arrays = layers.get("heads") or (None, b"")
        body = json.loads(json.dumps({"model": model, "from": base} | layers | {"heads": heads}))  # tuples become lists
        return self._parser(arrays, **body)

    def _decide(self, model: str, states: Sequence[Content], drift: bool = False, **body: Any) -> list[Result]:
        return self._run(self._parser(model=model, states=list(states), drift=drift, **body).batch())

    def _run(self, parsed: DecideBody) -> list[Result]:
        return self._blocking.run(self._core.decide_batch(parsed.request, parsed.states, lambda result: result))

    def _ask(self, operation: api.Operation, **body: Any) -> Any:
        return self._blocking.run(operation(self._core, self._parser(**body)))

    def _follow(self, lines: api.Lines, progress: OnProgress) -> None:
        with closing(self._blocking.iterate(lines)) as followed:
            for line in followed:
                progress(line)

    def _parser(self, attachment: bytes = b"", /, **body: Any) -> Parser:
        return Parser(body, self._core.settings.registry, attachment=attachment)
