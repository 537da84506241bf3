"""What the GGUF families share: an answer is the next-token logits of one-token labels after a prompt.

A prompt is a prefix that depends on the state alone and a suffix that depends on one question alone. llama.cpp's
logits depend on how tokens are grouped into batches, and here nothing else shapes the groups. So a question gives
the same bits alone, among others and after any other request.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ollaya.backends.llama.session import GgufSession, open_session
from ollaya.backends.llama.values import BATCH, Pixels, Tokens
from ollaya.models.protocol import Inputs, Logits, Request, Scores, StepNetwork, Steps
from ollaya.models.shared import long_text, pictures
from ollaya.models.shared.folder import count_text
from ollaya.models.shared.letters import LETTERS
from ollaya.schema.compute import Compute
from ollaya.schema.errors import (
    CHARACTERS_PER_TOKEN,
    check_request_tokens,
    check_state_tokens,
    too_long,
    too_many_options,
)
from ollaya.schema.questions import Question
from ollaya.store.checkpoint import RECIPE_VERSION, Checkpoint, Source

STATE_TOKENS = 6_144
MAX_PADDING = 32_768  # characters that make next to no tokens. llama.cpp is slowest on those

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class State:
    text: str  # after the cut
    tokens: int  # before it
    truncated: bool


@dataclass(frozen=True, slots=True)
class Picture:
    png: bytes  # decoded only when its turn comes, since pixels can take a thousand times the room
    positions: int


@dataclass(frozen=True, slots=True)
class Suffix:
    tokens: Tokens
    labels: Tokens  # in the order of the question's options


Prefix = tuple[Tokens | Picture, ...]


@dataclass(eq=False, slots=True)
class Prompts:
    """One state's work: the prefix, then each suffix."""

    network: NextTokenNetwork
    prefix: Prefix
    suffixes: list[Suffix]
    answers: list[Logits] = field(default_factory=list)

    def advance(self) -> Scores | None:
        self.network.advance(self)
        return Scores(self.answers) if len(self.answers) == len(self.suffixes) else None


class NextTokenNetwork(StepNetwork):
    """A network but for `preprocess`, which each family writes with the helpers here."""

    def __init__(self, session: GgufSession, recipe: dict[str, Any]) -> None:
        self.session = session
        self.placement = session.placement
        self.context_length = recipe["max_len"]
        self._max_state_tokens: int = recipe["max_state_tokens"]
        self._held: Prefix | None = None  # what the engine's memory holds, when that is a whole prefix
        self._running: tuple[Prompts, Iterator[None]] | None = None
        self._pausable = False

    def advance(self, work: Prompts) -> None:
        if self._running is None or self._running[0] is not work:
            self._running = work, self._slices(work)
        next(self._running[1])
        if len(work.answers) == len(work.suffixes):
            self._running = None

    def can_pause(self) -> bool:
        """The state is decoded again after a pause, so its questions must first have had as many batches as that."""
        return self._pausable

    def alive(self) -> bool:
        return self.session.alive()

    def close(self) -> None:
        self.session.close()

    def cut_state(self, request: Request, text: str) -> State:
        for count in self._counts(request, text, "state"):
            long_text.check_state_so_far(count)
        tokens = self.session.plain(text)
        check_state_tokens(len(tokens))
        if len(tokens) <= self._max_state_tokens:
            return State(text, len(tokens), truncated=False)
        return State(self.session.text(tokens[: self._max_state_tokens]), len(tokens), truncated=True)

    def fit_question(
        self, request: Request, question: Question, prefix: Prefix, text: str, tokenize: Callable[[str], Tokens]
    ) -> Tokens:
        """The tokens of a suffix. A question is never cut: one that does not fit after the prefix is refused."""
        room = self.context_length - 1 - positions(prefix)

        def tokens_unless_hopeless() -> Tokens | None:
            counts = self._counts(request, text, "questions", question.id)
            return None if any(count > self.context_length for count in counts) else tokenize(text)

        tokens = request.once(self, question, tokens_unless_hopeless)
        if tokens is not None and len(tokens) <= room:
            return tokens
        msg = (
            f"this question does not fit in the {room} tokens that the context of {request.model} has left "
            "after the state; shorten the question or the state"
        )
        raise too_long(msg, "questions", question.id, max_tokens=room)

    def make_inputs(
        self, request: Request, state: State, prefix: Prefix, suffix: Callable[[Request, Question, Prefix], Suffix]
    ) -> Inputs[Steps]:
        shared, own, suffixes = positions(prefix), 0, []
        for question in request.questions:
            suffixes.append(suffix(request, question, prefix))
            own += len(suffixes[-1].tokens)
            check_request_tokens(shared + own, request.max_tokens)
        return Inputs(
            input_tokens=shared * len(suffixes) + own,
            evaluated_tokens=shared + own,
            state_tokens=state.tokens,
            state_truncated=state.truncated,
            work=Prompts(self, prefix, suffixes),
        )

    def _counts(self, request: Request, text: str, *path: str) -> Iterator[int]:
        """Rising lower bounds on the tokens of a long text, which lies at `path` in the request."""
        for characters, tokens in long_text.counts(text, self.session.plain):
            request.context.check_cancelled()
            if characters > CHARACTERS_PER_TOKEN * tokens + MAX_PADDING:
                msg = f"over {MAX_PADDING} characters of this text are white space or other padding; remove them"
                raise too_long(msg, *path, max_padding=MAX_PADDING)
            yield tokens

    def _slices(self, work: Prompts) -> Iterator[None]:
        """Yields after each batch or picture. Work that other work interrupted starts again, with its answers."""
        self._pausable, owed = False, 0
        if self._held != work.prefix:
            self._held = None
            self.session.clear()
            for part in work.prefix:
                for step in [_pixels(part)] if isinstance(part, Picture) else _batches(part):
                    self.session.extend_state(step)
                    owed += 1
                    yield
            self._held = work.prefix
        for suffix in work.suffixes[len(work.answers) :]:
            batches = _batches(suffix.tokens)
            for index, batch in enumerate(batches):
                labels = suffix.labels if index == len(batches) - 1 else ()
                if logits := self.session.extend_question(batch, first=index == 0, labels=labels):
                    work.answers.append(np.array(logits, np.float32))
                owed -= 1
                self._pausable = bool(logits) and owed <= 0
                yield


def positions(prefix: Prefix) -> int:
    return sum(part.positions if isinstance(part, Picture) else len(part) for part in prefix)


def letter_labels(session: GgufSession, most: int) -> dict[str, int]:
    """The first `most` of A to Z and AA to ZZ that are one token each, with their tokens."""
    usable = ((label, token) for label in LETTERS if (token := session.single(label)) is not None)
    return dict(itertools.islice(usable, most))


def check_options(request: Request, most: int) -> None:
    """`most` is the number of labels that the vocabulary really has, which a recipe may overstate."""
    for question in request.questions:
        if len(question.labels) > most:
            raise too_many_options(question.id, question.type, len(question.labels), request.model)


def open_model(checkpoint: Checkpoint, compute: Compute, family: Callable[[GgufSession, dict[str, Any]], T]) -> T:
    session = open_session(checkpoint.weights[0], checkpoint.projector, checkpoint.recipe["max_len"], compute)
    try:
        return family(session, checkpoint.recipe)
    except BaseException:
        session.close()
        raise


def inspect_file(
    file: Path, projector: Path | None, max_len: int, describe: Callable[[GgufSession], dict[str, Any]]
) -> Source:
    """Load the file in a child and run a batch. `describe` checks it for a family and gives that part of the recipe."""
    session = open_session(file, projector, BATCH, Compute("cpu"))
    try:
        own = describe(session)
    finally:
        session.close()
    found = session.metadata
    max_len = min(max_len, found.trained_length or max_len)
    limits = {"max_len": max_len, "max_state_tokens": min(STATE_TOKENS, max_len * 3 // 4)}
    config = {
        "model_format": "gguf",
        "family": own["family"],
        "engine": "llama",
        "parameter_size": count_text(found.parameters),
        "context_length": max_len,
    }
    checkpoint = Checkpoint({"recipe": RECIPE_VERSION} | own | limits, (file,), projector=projector)
    return Source(checkpoint, config, quantization=found.quantization)


def _batches(tokens: Tokens) -> list[Tokens]:
    return [tokens[start : start + BATCH] for start in range(0, len(tokens), BATCH)]


def _pixels(picture: Picture) -> Pixels:
    rgb = pictures.decode(picture.png)
    return Pixels(rgb.shape[0], rgb.shape[1], rgb.tobytes())
