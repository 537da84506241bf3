"""The network at work: one row for the state, and rows for the options that it has not seen lately."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Generic, TypeVar, cast

import numpy as np
from cachetools import LRUCache
from cachetools.keys import hashkey

from ollaya.backends.onnx.rows import Feeds
from ollaya.backends.onnx.weights import Floats
from ollaya.models.embed.pooling import Pooling, dots, network
from ollaya.models.protocol import ID_BYTES, Inputs, Output, Request, Row, Rows, Scores, compact
from ollaya.models.shared.single import SingleText
from ollaya.schema.compute import Compute
from ollaya.schema.errors import check_request_tokens, refused
from ollaya.schema.questions import Question, as_text
from ollaya.store.checkpoint import Checkpoint

SCALE = np.float32(20)  # of a cosine, as in the loss that most of these models were trained with
CACHE_BYTES = 16 << 20  # for the options' vectors, and as much again for whole questions
_ROW_BYTES = 512  # Python's own, for an option in a cache
_OPTION = 1  # a row's kind
_NO_LOGITS = np.empty(0, np.float32)
T = TypeVar("T")


class _Recent(Generic[T]):
    """The values used last, up to CACHE_BYTES. Any thread may call."""

    def __init__(self) -> None:
        self._values: LRUCache[Hashable, tuple[T, int]] = LRUCache(CACHE_BYTES, lambda entry: entry[1])
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            entry = self._values.get(key)
        return entry[0] if entry else None

    def put(self, key: Hashable, value: T, size: int) -> None:
        if size <= self._values.maxsize:
            with self._lock:
                self._values[key] = value, size


@dataclass(slots=True)
class _Options:
    """A question's options, tokenised once."""

    rows: list[Row]
    tokens: int
    collapsed: bool
    matrix: Floats | None = None  # their vectors, once a request has had them all


class Embed(SingleText):
    def __init__(self, checkpoint: Checkpoint, compute: Compute) -> None:
        recipe = checkpoint.recipe
        self._pooling = Pooling(checkpoint)
        self._prompt: str = recipe["prompt"]
        self._lower_case: bool = recipe["lower_case"]
        self._option_bytes: int = _ROW_BYTES + 4 * recipe["dimensions"]
        self._vectors: _Recent[Output] = _Recent()
        self._questions: _Recent[_Options] = _Recent()
        super().__init__(network(recipe), checkpoint, compute)

    def preprocess(self, request: Request) -> Inputs[Rows]:
        asked, option_tokens = [], 0
        for question in request.questions:
            asked.append(request.once(self, question, partial(self._options, question, request.model)))
            check_request_tokens(option_tokens := option_tokens + asked[-1].tokens, request.max_tokens)
        new = [options for options in asked if options.matrix is None]
        state = compact(self._tokenizer.encode_state(self._prepared(as_text(request.state))))

        def postprocess(outputs: Sequence[Output]) -> Scores:
            vectors = map(attrgetter("vector"), outputs)
            vector = next(vectors)
            for options in new:
                options.matrix = np.stack(list(islice(vectors, len(options.rows))))
            return Scores([SCALE * dots(options.matrix, vector) for options in asked if options.matrix is not None])

        # The states of a batch share the options' work, and no figure or limit may tell what the cache holds.
        row, state_tokens = self._row(state), len(state) // ID_BYTES
        return Inputs(
            input_tokens=row.tokens + option_tokens,
            evaluated_tokens=row.tokens,
            state_tokens=state_tokens,
            state_truncated=row.stop - row.start < state_tokens,
            work=Rows([row, *(row for options in new for row in options.rows)], postprocess),
            collapsed=[
                question.id for question, options in zip(request.questions, asked, strict=True) if options.collapsed
            ],
        )

    def text_row(self, text: str) -> Row:
        return self._row(compact(self._tokenizer.encode_state(self._prepared(text))))

    def option_rows(self, request: Request, question: Question) -> Sequence[Row]:
        return request.once(self, question, partial(self._options, question, request.model)).rows

    def _options(self, question: Question, model: str) -> _Options:
        key = _key(question)
        if (options := self._questions.get(key)) is None:
            texts = _texts(question, model)
            limit = self.context_length - self._frame
            rows = [self._row(compact(self._tokenizer.encode(self._prepared(text), limit)), _OPTION) for text in texts]
            cut = {text: row for text, row in zip(texts, rows, strict=True) if row.stop == limit}
            options = _Options(rows, sum(row.tokens for row in rows), len(set(cut.values())) < len(cut))
            self._questions.put(key, options, sum(map(self._bytes, rows)) + 4 * sum(map(len, texts)))
        return options

    def _prepared(self, text: str) -> str:
        text = self._prompt + self._spelled(text)
        return text.lower() if self._lower_case else text

    def _reads(self, tokens: int) -> tuple[int, ...]:
        return self._pooling.reads(tokens)

    def _bytes(self, row: Row) -> int:
        return self._option_bytes + len(row.state) + 8 * len(row.reads)

    def forward(self, rows: Sequence[Row], threads: int) -> Sequence[Output]:
        """Options are looked up this late because states that were preprocessed meanwhile bring the same ones."""
        known = {row: output for row in rows if row.kind == _OPTION and (output := self._vectors.get(row))}
        new = [row for row in dict.fromkeys(rows) if row not in known]
        # Floating products round by the size of their batch, so what the cache holds would change the state's bits.
        for part in [new] if self.shares_batches and new else [[row] for row in new]:
            known.update(zip(part, super().forward(part, threads), strict=True))
        for row in new:
            if row.kind == _OPTION:
                self._vectors.put(row, known[row], self._bytes(row))
        return [known[row] for row in rows]

    def _outputs(self, rows: Sequence[Row], results: Feeds) -> list[Output]:
        outputs, start = [], 0
        for row, features in zip(rows, results["features"], strict=True):
            tokens = results["tokens"][start : (start := start + len(row.reads))] if "tokens" in results else None
            kept = None if row.kind == _OPTION else features  # a view would keep the whole batch's in the cache
            outputs.append(Output(_NO_LOGITS, self._pooling.vector(features, tokens), kept))
        return outputs


def _key(question: Question) -> Hashable:
    """Equal for questions whose options read the same. It takes no loop in Python unless a description is JSON."""
    key = hashkey(question.type, question.labels, cast(Hashable, question.descriptions))
    try:
        hash(key)  # which it remembers
    except TypeError:
        return hashkey(question.type, question.labels, tuple(map(as_text, question.descriptions)))
    return key


def _texts(question: Question, model: str) -> list[str]:
    texts = list(map(as_text, question.descriptions))
    if question.type == "choice":
        return [f"{label}: {text}" if text else label for label, text in zip(question.labels, texts, strict=True)]
    if question.type == "noul" and not all(texts):
        message = (
            f'{model} compares the state with a text for each answer, so a noul needs criteria for "true" and "false"; '
            "add them, teach it the question with `ollaya train`, or ask the model zeroshot"
        )
        raise refused(message, "questions", question.id)
    return texts


def load(checkpoint: Checkpoint, compute: Compute) -> Embed:
    return Embed(checkpoint, compute)
