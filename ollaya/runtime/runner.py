"""A loaded model's thread. It alone touches the model: it loads it, plans and runs its jobs, and closes it."""

from __future__ import annotations

import asyncio
import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from ollaya.decisions.compute import Placement
from ollaya.decisions.errors import OllayaError
from ollaya.families.protocol import Ask, Job, Model
from ollaya.runtime.memory import return_free_memory

log = logging.getLogger(__name__)
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
THREAD_NAME = "ollaya-model"


class Reader(Protocol[T_co]):
    """What a request makes of its jobs. Both calls happen on the model's thread."""

    def admit(self, job: Job) -> None:
        """Raise to refuse a planned job before any of it is evaluated."""

    def read(self, job: Job) -> T_co:
        """The result of a finished job."""


class NotStarted(OllayaError):
    """The engine went away before this job was begun, so a new load may take it."""


@dataclass(eq=False, slots=True)
class _Work:
    ask: Ask
    reader: Reader[Any]
    request: Hashable
    future: asyncio.Future[Any]
    started: int = 0  # ns


class _Line:
    """Work not yet planned. Requests take turns, so that a batch's many states do not hold up a single one."""

    def __init__(self) -> None:
        self._by_request: dict[Hashable, deque[_Work]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_request)

    def push(self, work: _Work) -> None:
        self._by_request.setdefault(work.request, deque()).append(work)

    def pop(self) -> _Work:
        request = next(iter(self._by_request))
        works = self._by_request.pop(request)
        if len(works) > 1:
            self._by_request[request] = works
        return works.popleft()


class Runner:
    """The public members are for the event loop."""

    placement: Placement  # these two are set once `loaded` succeeds
    context_length: int

    def __init__(self, name: str, load: Callable[[], Model]) -> None:
        self._name = name
        self._loop = asyncio.get_running_loop()
        self.loaded: asyncio.Future[None] = self._loop.create_future()
        self.closed: asyncio.Future[None] = self._loop.create_future()  # once the memory is back
        self._model: Model | None = None
        self._inbox: queue.SimpleQueue[_Work | None] = queue.SimpleQueue()
        self._unanswered: set[asyncio.Future[Any]] = set()  # the loop's
        self._line = _Line()  # the thread's, as are the next two
        self._running: dict[Job, _Work] = {}
        self._outcomes: list[tuple[asyncio.Future[Any], Any]] = []
        threading.Thread(target=self._main, args=(load,), name=THREAD_NAME, daemon=True).start()

    def alive(self) -> bool:
        model = self._model
        return model is not None and model.alive()

    def running_for(self) -> list[str]:
        """The model name in each job that has begun."""
        return [work.ask.model for work in list(self._running.values())]

    async def run(self, ask: Ask, reader: Reader[T], request: Hashable = None) -> tuple[T, int]:
        """The reader's result and the nanoseconds it took. Cancelling drops the job before the next slice."""
        if self.closed.done():
            raise self._not_started()
        future: asyncio.Future[tuple[T, int]] = self._loop.create_future()
        self._unanswered.add(future)
        self._inbox.put(_Work(ask, reader, request, future))
        try:
            return await future
        finally:
            self._unanswered.discard(future)

    def close(self) -> None:
        """Stop after the load or the slice in progress."""
        self._inbox.put(None)

    def _not_started(self) -> NotStarted:
        return NotStarted("INFERENCE_FAILED", f"the engine of {self._name} stopped; send the request again")

    def _on_closed(self) -> None:
        _settle([(future, self._not_started()) for future in self._unanswered] + [(self.closed, None)])

    def _main(self, load: Callable[[], Model]) -> None:
        try:
            self._load_and_serve(load)
        except BaseException:
            log.exception("%s did not close cleanly", self._name)
        self._line, self._running = _Line(), {}
        return_free_memory()
        self._to_loop(self._on_closed)

    def _load_and_serve(self, load: Callable[[], Model]) -> None:
        try:
            model = load()
        except BaseException as error:
            self._to_loop(_settle, [(self.loaded, self._failure("MODEL_LOAD_FAILED", "could not be loaded", error))])
            return
        self._model, self.placement, self.context_length = model, model.placement, model.context_length
        self._to_loop(_settle, [(self.loaded, None)])
        try:
            while self._receive() and model.alive():
                self._plan(model)
                self._advance(model)
        except BaseException as error:
            failure = self._failure("INFERENCE_FAILED", "failed while running", error)
            self._outcomes += [(work.future, failure) for work in self._running.values()]
        finally:
            self._model = None  # before anyone hears of the failure, so that a retry loads the model again
            self._deliver()
            model.close()

    def _receive(self) -> bool:
        """Take in what has arrived, and wait only when there is nothing else to do. False means close."""
        for _ in range(self._inbox.qsize() or (0 if self._running or self._line else 1)):
            work = self._inbox.get()
            if work is None:
                return False
            self._line.push(work)
        return True

    def _plan(self, model: Model) -> None:
        self._running = {job: work for job, work in self._running.items() if not work.future.cancelled()}
        while self._line and (model.shares_passes or not self._running):
            work = self._line.pop()
            if work.future.cancelled():
                continue
            work.started = time.perf_counter_ns()
            try:
                job = model.plan(work.ask)
                work.reader.admit(job)
            except Exception as error:
                self._outcomes.append((work.future, error))
            else:
                self._running[job] = work
        self._deliver()

    def _advance(self, model: Model) -> None:
        if unfinished := [job for job in self._running if job.logits is None]:
            model.advance(unfinished)
        for job in [job for job in self._running if job.logits is not None]:
            work = self._running.pop(job)
            try:
                self._outcomes.append((work.future, (work.reader.read(job), time.perf_counter_ns() - work.started)))
            except Exception as error:
                self._outcomes.append((work.future, error))
        self._deliver()

    def _deliver(self) -> None:
        if self._outcomes:
            self._to_loop(_settle, self._outcomes)
            self._outcomes = []

    def _failure(self, code: str, what: str, error: BaseException) -> OllayaError:
        """A new error with no traceback, whose frames would keep the model's memory."""
        if isinstance(error, OllayaError):
            log.error("%s %s: %s", self._name, what, error)
            return OllayaError(error.code, error.message, error.detail)
        cause = f": {error!r}" if code == "MODEL_LOAD_FAILED" else ""  # a load has seen no request's text
        log.error("%s %s%s", self._name, what, cause, exc_info=error)
        why = "there is not enough memory" if isinstance(error, MemoryError) else "the server's log has the cause"
        return OllayaError(code, f"{self._name} {what}; {why}")

    def _to_loop(self, callback: Callable[..., None], *args: Any) -> None:
        with suppress(RuntimeError):  # the loop ended while a load was still going
            self._loop.call_soon_threadsafe(callback, *args)


def _settle(outcomes: list[tuple[asyncio.Future[Any], Any]]) -> None:
    for future, outcome in outcomes:
        if future.done():
            continue
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
