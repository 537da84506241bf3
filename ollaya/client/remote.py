"""The jobs' `EngineClient` over HTTP: it turns responses back into typed decisions."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ollaya.client.plans import WHOLE, Call
from ollaya.jobs.protocol import ModelInfo, OnProgress, RawQuestions, Result, Snapshot
from ollaya.schema.errors import OllayaError
from ollaya.schema.questions import Content, Question
from ollaya.schema.results import Answer, Decision, DecisionWarning, Features, Routing
from ollaya.schema.settings import Settings
from ollaya.schema.validation import parse_questions
from ollaya.schema.windows import Window

if TYPE_CHECKING:
    from ollaya.client import Client


class RemoteEngine:
    def __init__(self, client: Client) -> None:
        self._client = client

    def decide(self, model: str, states: Sequence[Content], questions: RawQuestions, **options: Any) -> list[Result]:
        parsed = parse_questions(questions)
        bodies = self._decide(model, states, ["logits", "unrounded"], questions=questions, **options)
        return [_result(body, parsed) for body in bodies]

    def features(self, base: str, states: Sequence[Content], *, overflow: str | None = None) -> list[Result]:
        return [_result(body, ()) for body in self._decide(base, states, ["features"], overflow=overflow)]

    @contextmanager
    def snapshot(self, model: str) -> Iterator[Snapshot]:
        taken = self._client._perform(Call("POST", "/api/snapshot", {"model": model}, WHOLE))
        try:
            yield Snapshot(taken["snapshot"], taken["digests"])
        finally:
            with suppress(OllayaError):  # the server also releases one that is idle
                self._client._perform(Call("DELETE", "/api/snapshot", {"model": model, "snapshot": taken["snapshot"]}))

    def show(self, model: str) -> ModelInfo:
        return ModelInfo.of(self._client.show(model))

    def pull(self, model: str, progress: OnProgress) -> None:
        self._client.pull(model, progress=progress)

    def preset(self, name: str) -> RawQuestions:
        return self._client.show_preset(name)["questions"]

    def settings(self) -> Settings:
        return Settings.from_env()

    def check_may_create(self) -> None:
        try:
            self._client.create("", "")  # the server checks the key before it refuses the empty names
        except OllayaError as error:
            if error.code != "INVALID_REQUEST":
                raise

    def create(self, model: str, base: str, **layers: Any) -> None:
        self._client.create(model, base, **layers)

    def delete(self, model: str) -> None:
        self._client.delete(model)

    def _decide(self, model: str, states: Sequence[Content], extras: list[str], **fields: Any) -> Any:
        body = {"model": model, "states": states, "extras": [*extras, "digest", "compute"], "drift": False} | fields
        return self._client._perform(Call("POST", "/api/decide/batch", body, "results"))


def _result(body: Mapping[str, Any], questions: Sequence[Question]) -> Result:
    if "error" in body:
        return OllayaError(body["code"], body["error"], body.get("detail", ()))
    return Decision(
        body["model"],
        body["digest"],
        {question.id: _answer(question, body["answers"][question.id]) for question in questions},
        input_tokens=body["usage"]["input_tokens"],
        state_truncated=body["state_truncated"],
        routing=body["routing"] and Routing(**body["routing"]),
        warnings=[DecisionWarning(**each) for each in body.get("warnings", ())],
        total_duration=body["total_duration"],
        load_duration=body["load_duration"],
        eval_duration=body["eval_duration"],
        device=body["compute"]["device"],
        precision=body["compute"]["precision"],
        features=_features(body["features"]) if "features" in body else None,
    )


def _features(body: Mapping[str, Any]) -> Features:
    return Features(np.frombuffer(b64decode(body["vector"]), "<f4"), body["weights"], "pooled" in body)


def _answer(question: Question, body: Mapping[str, Any]) -> Answer:
    return Answer(
        question,
        body["unrounded"],
        logits=body["logits"],
        accepted=body.get("accepted"),
        reason=body.get("reason"),
        window=Window(**body["window"]) if "window" in body else None,
        answered_by=body.get("answered_by"),
        digest=body.get("digest"),
    )
