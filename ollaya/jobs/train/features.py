"""Run a base over prepared states."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from ollaya.jobs.asking import ROW_FAILURES, patiently
from ollaya.jobs.protocol import EngineClient, Result
from ollaya.learning.dataset import Fields
from ollaya.schema.arrays import Flags, Singles
from ollaya.schema.errors import OllayaError
from ollaya.schema.results import Decision, Features
from ollaya.schema.scorer import last_parts
from ollaya.tables.cells import unusable

CHUNK_TEXTS, CHUNK_CHARACTERS = 128, 1 << 15  # a chunk is what a stopped job waits for
TIMED = 15
_Chunk = list[tuple[int, str]]  # texts, each with its state's position


@dataclass(frozen=True, slots=True)
class Encoded:
    features: Singles  # [states, width]: the mean over each one's fields
    cut: Flags
    failures: dict[int, str] = field(default_factory=dict)  # by state; its features mean nothing


class Base:
    """An encoder, through the engine."""

    def __init__(self, engine: EngineClient, name: str, overflow: str | None, tuned_from: str | None = None) -> None:
        self._engine, self.overflow, self.name, self.tuned_from = engine, overflow, name, tuned_from
        self.title = f"{tuned_from}, fine-tuned" if tuned_from else name
        probe = _checked(self._ask(["."])[0])
        self.weights, self.precision, self.device = _features(probe).weights, probe.precision, probe.device
        self._width = len(last_parts(_features(probe).vector))
        self._remembered: dict[Fields, tuple[Singles, bool]] = {}

    def encode(self, states: Sequence[Fields], advance: Callable[[int], object], remember: bool = False) -> Encoded:
        """With `remember`, a later call need not read these states again."""
        encoded = Encoded(np.zeros((len(states), self._width), np.float32), np.zeros(len(states), bool))
        new = []
        for i, fields in enumerate(states):
            if known := self._remembered.get(fields):
                encoded.features[i], encoded.cut[i] = known
            else:
                new.append(i)
        advance(len(states) - len(new))
        done = 0
        for chunk, results in self._in_order(_chunks((i, text) for i in new for text in states[i])):
            for (i, _), result in zip(chunk, results, strict=True):
                if isinstance(result, OllayaError) and result.code in ROW_FAILURES:
                    encoded.failures[i] = result.message
                elif (features := _features(decision := _checked(result))).weights == self.weights:
                    encoded.features[i] += last_parts(features.vector) / len(states[i])
                    encoded.cut[i] |= decision.state_truncated
                else:
                    raise unusable(f"{self.title} was replaced while it was being read. Train again")
            advance(-done + (done := int(np.searchsorted(new, chunk[-1][0])) + 1))
        for i in set(new) - encoded.failures.keys() if remember else ():
            self._remembered[states[i]] = encoded.features[i].copy(), encoded.cut[i]
        return encoded

    def latencies(self, states: Sequence[Fields]) -> list[float]:
        """Milliseconds for each of a few states alone."""

        def latency(fields: Fields) -> float:
            start = time.perf_counter()
            self._ask(fields)
            return (time.perf_counter() - start) * 1000

        return list(map(latency, states[:TIMED]))

    def _ask(self, texts: Sequence[str]) -> list[Result]:
        return patiently(lambda: self._engine.features(self.name, texts, overflow=self.overflow))

    def _in_order(self, chunks: Iterable[_Chunk]) -> Iterator[tuple[_Chunk, list[Result]]]:
        """The next request is already waiting when the network finishes one."""
        with ThreadPoolExecutor(2) as pool:
            waiting: deque[tuple[_Chunk, Future[list[Result]]]] = deque()
            for chunk in chunks:
                waiting.append((chunk, pool.submit(self._ask, [text for _, text in chunk])))
                if len(waiting) > 2:
                    yield (first := waiting.popleft())[0], first[1].result()
            yield from ((chunk, future.result()) for chunk, future in waiting)


def _checked(result: Result) -> Decision:
    if isinstance(result, OllayaError):
        raise result
    return result


def _features(decision: Decision) -> Features:
    assert decision.features
    if not np.isfinite(decision.features.vector).all():
        raise unusable(f"{decision.model} gave features that are not finite; check its weights, or try precision fp32")
    return decision.features


def _chunks(texts: Iterable[tuple[int, str]]) -> Iterator[_Chunk]:
    chunk, size = [], 0
    for i, text in texts:
        chunk.append((i, text))
        size += len(text)
        if len(chunk) == CHUNK_TEXTS or size >= CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
