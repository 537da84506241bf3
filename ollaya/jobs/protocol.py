"""What a job needs of an engine. It is all that a job knows, so the same job runs on either side of HTTP."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from ollaya.schema.errors import OllayaError
from ollaya.schema.questions import Content
from ollaya.schema.results import Decision
from ollaya.schema.settings import Settings

RawQuestions = dict[str, Any]  # by id, as a request holds them
Result = Decision | OllayaError  # of one state
OnProgress = Callable[[Any], object]  # takes one line of progress, a JSON object with a "status"


class ModelInfo(NamedTuple):
    questions: RawQuestions | None  # those built in
    fits: Sequence[dict[str, Any]]  # as `create` takes them
    columns: Sequence[str]  # the state columns that it learned from
    routes: Mapping[str, str]  # a router's targets, by route
    escalate: str | None
    learned: Sequence[str]  # the ids of the questions that it has heads for
    family: str
    languages: Sequence[str]

    @classmethod
    def of(cls, shown: Mapping[str, Any]) -> ModelInfo:
        """From the body of /api/show."""
        return cls(
            shown["questions"],
            shown.get("fits") or (),
            shown.get("columns") or (),
            shown["router"]["routes"] if shown["router"] else {},
            shown.get("escalate"),
            shown["model_info"].get("general.learned") or (),
            shown["details"]["family"],
            shown["model_info"].get("general.languages") or (),
        )


class Snapshot(NamedTuple):
    id: str
    digests: dict[str, str]  # by name: of the model, and of those that it may hand a state to


class EngineClient(Protocol):
    """Calls block, and threads may share one. Every failure is an `OllayaError`."""

    def decide(
        self,
        model: str,
        states: Sequence[Content],
        questions: RawQuestions,
        *,
        overflow: str | None = None,
        escalate: bool = True,
        snapshot: str | None = None,
        drift: bool = False,
    ) -> list[Result]:
        """One request's worth of states, with logits. A state that fails alone gets its error in its place.

        Only with `drift` do they count as traffic.
        """

    def features(self, base: str, states: Sequence[Content], *, overflow: str | None = None) -> list[Result]:
        """As `decide`, but each decision has `features` and no answer."""

    def snapshot(self, model: str) -> AbstractContextManager[Snapshot]:
        """Within the block, a `decide` with the snapshot's id is answered by the model as it is now."""

    def show(self, model: str) -> ModelInfo: ...

    def pull(self, model: str, progress: OnProgress) -> None: ...

    def preset(self, name: str) -> RawQuestions: ...

    def settings(self) -> Settings:
        """Those that hold in the caller's process. A server may have others, and another store."""

    def check_may_create(self) -> None:
        """Raise what `create` would raise for lack of the right to."""

    def create(self, model: str, base: str, **layers: Any) -> None:
        """`layers` are the keyword arguments of `Client.create`."""

    def delete(self, model: str) -> None: ...
