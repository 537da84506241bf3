"""A model's place in the scheduler, and one request's hold on it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ollaya.decisions.errors import OllayaError
from ollaya.runtime.runner import Runner
from ollaya.store.model import StoredModel


@dataclass(eq=False)
class Slot:
    """A model from the first request for it until it is unloaded."""

    model: StoredModel  # under the name last used for it
    keep_alive: float = 0.0  # the newest request's
    users: int = 0  # its leases, and its load while that lasts
    idle_since: float = 0.0  # Unix time
    timer: asyncio.TimerHandle | None = None
    loading: asyncio.Task[Runner | OllayaError] | None = None
    runner: Runner | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)  # its memory is back, or it never loaded


@dataclass(slots=True)
class Lease:
    """The model is not unloaded until the `with` ends."""

    slot: Slot
    release: Callable[[Slot], None]
    waited: int = 0  # nanoseconds, for the load

    def __enter__(self) -> Lease:
        return self

    def __exit__(self, *exception: object) -> None:
        asyncio.get_running_loop().call_soon(self.release, self.slot)  # PERF: the response goes out first

    async def runner(self) -> Runner:
        if self.slot.runner:
            return self.slot.runner
        assert self.slot.loading
        started = time.perf_counter_ns()
        outcome = await asyncio.shield(self.slot.loading)  # a caller that leaves does not stop the load
        if isinstance(outcome, OllayaError):
            raise OllayaError(outcome.code, outcome.message, outcome.detail)
        self.waited = time.perf_counter_ns() - started
        return outcome
