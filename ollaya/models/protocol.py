"""What passes between the engine and a family: a `Request` is preprocessed to `Inputs`, and ends as `Scores`."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ollaya.models.context import RequestContext
from ollaya.schema.compute import Placement
from ollaya.schema.questions import Content, Question
from ollaya.schema.results import Reason
from ollaya.schema.scorer import Scorer
from ollaya.schema.windows import Window

Logits = NDArray[np.float32]
ID_BYTES = 4
T = TypeVar("T")


@dataclass(slots=True)
class Request:
    """One state and its questions. The engine hands a family a copy, with the answering model's name and settings."""

    model: str
    state: Content
    questions: Sequence[Question] = ()  # none leaves it to the preset, and then to the model
    images: Sequence[bytes] = ()
    preset: str | None = None
    overflow: str | None = None  # none leaves it to the model
    keep_alive: float | None = None  # seconds; none leaves it to the settings
    escalate: bool = True
    drift: bool = True  # whether its answers count as traffic
    explain: bool = False
    logits: bool = False  # whether the caller keeps them
    act: bool = False  # whether the caller reads `Scores.act_probabilities`
    features: bool = False  # whether the caller reads `Scores.features`
    snapshot: str | None = None  # the id of the versions that are to answer
    whole_state: bool = False  # refuse a state that would be cut
    context: RequestContext = field(default_factory=RequestContext)
    # The engine sets the rest.
    max_tokens: int = sys.maxsize  # inputs that evaluate more are refused, so preprocessing may give up early
    windows: bool = False  # an encoder reads a state that does not fit in windows
    scorer: Scorer | None = None  # the model's heads

    def copy(self, **changes: Any) -> Request:
        """PERF: `dataclasses.replace` takes four times as long, and a decision makes several."""
        made = Request(*_FIELDS(self))
        for name, value in changes.items():
            setattr(made, name, value)
        return made

    def once(self, maker: Hashable, question: Question, make: Callable[[], T]) -> T:
        """What `maker` makes of a question whatever the state, from the first time that the request needed it.

        The model's name does not tell the maker: another network reads its states in other languages.
        """
        return self.context.once((maker, self.model, question.id, question.labels), make)


_FIELDS = attrgetter(*(each.name for each in fields(Request)))


class Scores(NamedTuple):
    # Per question and before any temperature, [K] option logits (a noul's are false, true), or [K, 2] no/yes logits
    # where each level of a score was judged alone.
    logits: Sequence[Logits]
    act_probabilities: Sequence[float] = ()  # per question; empty without an act head
    features: NDArray[np.float32] | None = None
    # Only if the state was read in windows: by question id, the one that answered. Heads may have pooled them instead.
    windows: Mapping[str, Window] | None = None
    # By question id, where a head's own checks keep its answer from being accepted: "unfamiliar" or "unsure".
    reasons: Mapping[str, Reason] = MappingProxyType({})
    # A family of two stages gives only this at first. It preprocesses the second, whose scores are the answer.
    next_stage: Callable[[], Inputs[Rows]] | None = None


def compact(ids: Iterable[int]) -> bytes:
    """Token ids as int32 bytes: small, hashable, and joined without a loop."""
    return array("i", ids).tobytes()


class Row(NamedTuple):
    """One input of an encoder, in three `compact` parts. One state's rows all point to one copy of its state."""

    before: bytes
    state: bytes
    start: int  # the state's tokens start..stop come between `before` and `after`
    stop: int
    after: bytes
    reads: tuple[int, ...]  # the positions whose results are wanted
    kind: int = 0  # the family's own mark, such as the question's type

    @property
    def tokens(self) -> int:
        return (len(self.before) + len(self.after)) // ID_BYTES + self.stop - self.start

    @property
    def ids(self) -> NDArray[np.int32]:
        kept = self.state[self.start * ID_BYTES : self.stop * ID_BYTES]
        return np.frombuffer(self.before + kept + self.after, np.int32)


class Output(NamedTuple):
    """What an encoder says of one row."""

    logits: Logits
    vector: NDArray[np.float32] | None = None  # a hidden state, where the family reads one
    features: NDArray[np.float32] | None = None  # [3 * width]: the means of the embedding, middle and last layers


class Rows(NamedTuple):
    """An encoder's work. The engine runs the rows in batches of its choosing, and `postprocess` gets their outputs."""

    rows: Sequence[Row]
    postprocess: Callable[[Sequence[Output]], Scores]


class Steps(Protocol):
    """A decoder's work, in which each slice goes on from the one before. It may be dropped between slices."""

    def advance(self) -> Scores | None:
        """Run one slice of bounded time and memory. The last gives the scores."""


Work_co = TypeVar("Work_co", bound=Rows | Steps, covariant=True)


@dataclass(frozen=True, slots=True)
class Inputs(Generic[Work_co]):
    """One state's work, measured but not yet done."""

    input_tokens: int  # as `usage` reports them
    evaluated_tokens: int  # what the network will really read; fewer where questions share the state
    state_tokens: int  # before any cut
    state_truncated: bool
    work: Work_co
    collapsed: Sequence[str] = ()  # ids of the questions in which cutting made two options identical


class Network(ABC, Generic[Work_co]):
    """Weights in memory, which any number of models share. After a failure in a batch or a slice it is closed."""

    placement: Placement
    context_length: int

    @abstractmethod
    def preprocess(self, request: Request) -> Inputs[Work_co]:
        """Tokenise and check the network's limits, in memory that does not grow with rows x state length.

        The recipe's `max_options` and `max_images`, and the pictures' sizes, were checked before the load.
        """

    def alive(self) -> bool:
        """False once the engine has died, so that the next request loads it again. Any thread may ask."""
        return True

    @abstractmethod
    def close(self) -> None:
        """Give the memory back."""


class StepNetwork(Network[Steps]):
    """It takes one state at a time, and one thread makes all the calls."""

    def can_pause(self) -> bool:
        """Whether another state may run before the next slice of the last one, which must still come to an end."""
        return True


class RowNetwork(Network[Rows]):
    """Several threads may preprocess, forward and postprocess at once."""

    shares_batches: bool  # whether rows of different states may go into one batch
    pads_rows: bool  # whether each row of a batch costs as much as the longest
    batch_tokens: int  # enough to repay reading the weights; any more only delays the callers that come next
    batch_threads: int  # batches run side by side while each can have this many
    windows_by_logit: bool = False  # whether an option's logit measures its evidence, and so compares across windows

    @abstractmethod
    def forward(self, rows: Sequence[Row], threads: int) -> Sequence[Output]:
        """One batch, on at most so many threads."""
