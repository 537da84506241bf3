"""What a model and a request's questions come to whatever the state. It is worked out once, and kept."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

from ollaya.engine.presets import check_near_chance
from ollaya.engine.states import select_columns
from ollaya.models.protocol import Request
from ollaya.schema.errors import invalid, issue
from ollaya.schema.layers import Match
from ollaya.schema.questions import Question
from ollaya.store.model import StoredModel

KEPT = 64


class Resolved(NamedTuple):
    name: str  # of the answering model
    matches: Sequence[Match]
    questions: Sequence[Question]  # as the model reads them
    reworded: bool  # whether any of them differs from the one that was asked
    overflow: str | None
    columns: Sequence[str]
    sources: object  # kept, so that nothing else can take the identities in its key

    def for_model(self, request: Request, max_tokens: int) -> Request:
        """The request as the answering model reads it."""
        own = request.copy()
        own.model, own.questions, own.max_tokens = self.name, self.questions, max_tokens
        own.overflow = request.overflow or self.overflow
        own.windows = request.windows or own.overflow == "windows"
        if self.columns:
            own.state = select_columns(request.state, self.columns, self.name)
        return own


class Resolver:
    """It goes by identity. The store, the presets and the parser each give the same object until something changes."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, Resolved] = {}

    def resolve(self, request: Request, named: StoredModel, model: StoredModel) -> Resolved:
        key = id(named), id(model), id(request.questions), request.preset, request.features
        if found := self._kept.get(key):
            return found
        resolved = request.context.once(key, partial(_resolve, request, named, model))
        # Questions that may come again are a tuple. Those of a heavy request would hold memory that nobody counts.
        if isinstance(request.questions, tuple) and not (request.questions and request.context.heavy):
            if len(self._kept) >= KEPT:
                del self._kept[next(iter(self._kept))]
            self._kept[key] = resolved
        return resolved


def questions_of(request: Request, named: StoredModel, model: StoredModel) -> Sequence[Question]:
    model.check_supported()
    if request.features:  # a caller that learns from them wants no answer that it did not ask for
        return request.questions
    if questions := request.questions or named.layers.questions or model.layers.questions:
        return questions
    raise invalid([issue(["questions"], "Field required", "missing")])


def _resolve(request: Request, named: StoredModel, model: StoredModel) -> Resolved:
    matches = model.layers.match(questions_of(request, named, model), request.preset, model.name)
    check_near_chance(model, matches, "preset" if request.preset else "questions")
    return Resolved(
        str(model.name),
        matches,
        [match.question for match in matches],
        any(match.asked is not match.question for match in matches),
        named.parameters.get("overflow") or model.parameters.get("overflow"),
        model.columns if matches else (),  # features alone may be of any text
        (named, model, request.questions),
    )
