"""A network's threads: they load it, step its scheduler, and close it."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVarTuple

from ollaya.engine.inline import InlinePolicy, is_short
from ollaya.engine.memory import return_free_memory
from ollaya.engine.queue import Scored, WorkItem
from ollaya.engine.scheduler import Cores, DecoderScheduler, EncoderScheduler, Scheduler
from ollaya.models import trained
from ollaya.models.protocol import Request, RowNetwork, StepNetwork
from ollaya.schema.compute import Placement
from ollaya.schema.errors import OllayaError

log = logging.getLogger(__name__)
Arguments = TypeVarTuple("Arguments")
THREAD_NAME = "ollaya-network"


class NotStarted(OllayaError):
    """The network went away before this state was begun, so a new load may take it."""


class Runner:
    """The public members are for the event loop."""

    placement: Placement  # these two are set once `loaded` succeeds
    context_length: int

    def __init__(self, name: str, load: Callable[[], RowNetwork | StepNetwork], cores: Cores) -> None:
        self._name, self._cores = name, cores
        self._loop = asyncio.get_running_loop()
        self.loaded: asyncio.Future[None] = self._loop.create_future()
        self.closed: asyncio.Future[None] = self._loop.create_future()  # once the memory is back
        self._unanswered: set[WorkItem] = set()  # the loop's
        self._inline: InlinePolicy | None = None  # likewise
        self._on_loop = threading.Lock()  # held while the loop runs the network
        self._network: RowNetwork | StepNetwork | None = None
        self._scheduler: Scheduler[Any] | None = None
        self._closing = False
        self._others: list[threading.Thread] = []  # beside the one that loads; started when they are first needed
        threading.Thread(target=self._main, args=(load,), name=THREAD_NAME, daemon=True).start()

    def alive(self) -> bool:
        network = self._network
        return network is not None and network.alive()

    def running_for(self) -> list[str]:
        """The model's name for each state that has begun."""
        scheduler = self._scheduler
        return [item.request.model for item in scheduler.running()] if scheduler else []

    async def run(self, request: Request) -> Scored:
        """Cancelling drops the state before the next batch or slice."""
        started = time.perf_counter_ns()
        ngrams = trained.first_stage(request) if request.scorer and is_short(request) else None
        if ngrams and ngrams.exits:
            scored = Scored(ngrams.scores, ngrams.words, False, (), time.perf_counter_ns() - started, self.placement)
            if not request.context.brief:  # a batch of such states would otherwise hold the loop to its end
                await asyncio.sleep(0)
            return scored
        first = await self._run(WorkItem(request, self._loop.create_future(), first_stage=ngrams))
        if not first.scores.next_stage:
            return first
        second = await self._run(WorkItem(request, self._loop.create_future(), first.scores.next_stage))
        return second._replace(
            input_tokens=first.input_tokens + second.input_tokens, duration=first.duration + second.duration
        )

    async def _run(self, item: WorkItem) -> Scored:
        if self.closed.done():
            raise self._not_started()
        request = item.request
        self._unanswered.add(item)
        self._cores.busy.add(self)
        try:
            policy = None if request.context.heavy else self._inline
            if inline := bool(policy and len(self._unanswered) == 1 and policy.allows(request)):
                await asyncio.sleep(0)  # requests that arrived with it show themselves, and then they share a batch
            self._submit(item, inline and len(self._unanswered) == 1)
            scored = await item.future
            if policy and not scored.scores.next_stage:
                policy.observe(request, scored.duration)
            return scored
        finally:
            self._unanswered.discard(item)
            if not self._unanswered:
                self._cores.busy.discard(self)

    def close(self) -> None:
        """Stop after the load, or the batches, in progress."""
        self._closing = True
        if scheduler := self._scheduler:
            scheduler.stop()

    def _submit(self, item: WorkItem, inline: bool) -> None:
        """PERF: stepping on the loop saves two wake-ups, a third of what the server adds to a small network."""
        scheduler = self._scheduler
        if scheduler and scheduler.add(item, inline):
            with self._on_loop:  # so the network's thread cannot report its end before a failure is reported
                try:
                    while (ended := scheduler.step(wait=False)) is not None:
                        _settle(ended)
                except Exception as error:
                    self._fail(scheduler, error)
            if not self.alive():
                self.close()

    def _not_started(self) -> NotStarted:
        return NotStarted("INFERENCE_FAILED", f"the engine of {self._name} stopped; send the request again")

    def _on_loaded(self, failure: OllayaError | None) -> None:
        if self.loaded.done():  # nobody waits any more
            return
        if failure:
            self.loaded.set_exception(failure)
        else:
            self.loaded.set_result(None)

    def _on_closed(self) -> None:
        _settle(self._unanswered, self._not_started())
        self.closed.set_result(None)

    def _main(self, load: Callable[[], RowNetwork | StepNetwork]) -> None:
        try:
            self._load_and_serve(load)
        except BaseException:
            log.exception("%s did not close cleanly", self._name)
        return_free_memory()
        self._to_loop(self._on_closed)

    def _load_and_serve(self, load: Callable[[], RowNetwork | StepNetwork]) -> None:
        try:
            network = load()
        except BaseException as error:
            self._to_loop(self._on_loaded, self._failure("MODEL_LOAD_FAILED", "could not be loaded", error))
            return
        try:
            self._network, self.placement, self.context_length = network, network.placement, network.context_length
            if self.placement.device != "cpu":
                self._cores = Cores(1)  # a GPU takes one batch at a time, and leaves the cores to others
            if isinstance(network, RowNetwork):
                self._scheduler = EncoderScheduler(network, self._add_thread, self._cores)
                self._inline = InlinePolicy() if self.placement.device == "cpu" else None
            else:
                self._scheduler = DecoderScheduler(network, self._add_thread)
            self._to_loop(self._on_loaded, None)
            if not self._closing:  # a later `close` finds the scheduler
                self._serve(self._scheduler)
            for thread in self._others:
                thread.join()
        finally:
            self.close()
            with self._on_loop:
                self._network = self._scheduler = None
            network.close()

    def _add_thread(self) -> None:
        self._others.append(
            threading.Thread(target=self._serve, args=(self._scheduler,), name=THREAD_NAME, daemon=True)
        )
        self._others[-1].start()

    def _serve(self, scheduler: Scheduler[Any]) -> None:
        try:
            while (ended := scheduler.step()) is not None:
                if ended:
                    self._to_loop(_settle, ended)
                del ended  # an idle thread must not keep a request's memory
        except BaseException as error:
            self._fail(scheduler, error)
        self.close()

    def _fail(self, scheduler: Scheduler[Any], error: BaseException) -> None:
        self._network = None  # before anyone hears of the failure, so that a retry loads it again
        scheduler.stop()
        self._to_loop(_settle, scheduler.running(), self._failure("INFERENCE_FAILED", "failed while running", error))

    def _failure(self, code: str, what: str, error: BaseException) -> OllayaError:
        """A new error with no traceback, whose frames would keep the network's memory."""
        if isinstance(error, OllayaError):
            log.error("%s %s: %s", self._name, what, error)
            return OllayaError(error.code, error.message, error.detail)
        cause = f": {error!r}" if code == "MODEL_LOAD_FAILED" else ""  # a load has seen no request's text
        log.error("%s %s%s", self._name, what, cause, exc_info=error)
        why = "there is not enough memory" if isinstance(error, MemoryError) else "the server's log has the cause"
        return OllayaError(code, f"{self._name} {what}; {why}")

    def _to_loop(self, callback: Callable[[*Arguments], None], *args: *Arguments) -> None:
        with suppress(RuntimeError):  # the loop ended while a load was still going
            self._loop.call_soon_threadsafe(callback, *args)


def _settle(items: Iterable[WorkItem], failure: OllayaError | None = None) -> None:
    for item in items:
        outcome, item.outcome = failure or item.outcome, None  # an error's traceback holds the item
        if item.future.done():
            continue
        if isinstance(outcome, Exception):
            item.future.set_exception(outcome)
        elif outcome:
            item.future.set_result(outcome)
