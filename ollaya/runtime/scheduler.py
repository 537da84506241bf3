"""Which models are loaded, and for how long. The event loop owns all of this state, so nothing here is locked."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from ollaya.decisions.errors import OllayaError
from ollaya.decisions.settings import Settings
from ollaya.decisions.times import FOREVER
from ollaya.families.protocol import Model
from ollaya.runtime.lease import Lease, Slot
from ollaya.runtime.memory import room_for_models
from ollaya.runtime.runner import Runner
from ollaya.store.model import StoredModel

log = logging.getLogger(__name__)

# Seconds that a load waits for a busy model to fall idle by itself. After that, the model's new requests line up
# behind the load: overlapping requests could otherwise keep it waiting for ever.
PATIENCE = 2.0


class Loaded(NamedTuple):
    model: StoredModel
    runner: Runner
    expires_at: float  # Unix time, or FOREVER


class Scheduler:
    def __init__(
        self,
        settings: Settings,
        load: Callable[[StoredModel], Model],
        on_load: Callable[[str, float], None] = lambda name, seconds: None,
        room: Callable[[int], int] = room_for_models,
    ) -> None:
        self.kept: set[str] = set()  # names that no timer unloads, and that are evicted last
        self._settings, self._load_model, self._on_load, self._room = settings, load, on_load, room
        self._slots: set[Slot] = set()  # all that have not ended
        self._open: dict[str, Slot] = {}  # by digest: those that new requests join
        self._resident: dict[Slot, Runner] = {}  # those loaded, whether open or only finishing their requests
        self._closing: set[Slot] = set()
        self._abandoned: Runner | None = None  # the last one whose load timed out
        self._one_load = asyncio.Lock()
        self._released = asyncio.Event()

    def lease(self, model: StoredModel, keep_alive: float) -> Lease:
        return Lease(self._join(model, keep_alive), self._release)

    async def unload(self, model: StoredModel) -> None:
        """Unload now and wait for the memory, or, if the model is busy, when its requests end."""
        if slot := self._open.get(model.digest):
            self.kept -= {str(model.name), str(slot.model.name)}
            slot.keep_alive = 0
            if not slot.users:
                self._close(slot)
                await slot.ended.wait()

    async def retire(self, digest: str) -> None:
        """Unload after the requests that are running or waiting now, and wait for that."""
        if slot := self._open.get(digest):
            self._retire(slot)
        await _ended(slot for slot in self._slots if slot.model.digest == digest)

    def serving(self, digest: str) -> StoredModel | None:
        """The model, under the name last used for it, if it is loaded or about to be."""
        return slot.model if (slot := self._open.get(digest)) else None

    def loaded(self) -> list[Loaded]:
        self._retire_dead()
        entries = (Loaded(slot.model, runner, self._expiry(slot)) for slot, runner in self._resident.items())
        return sorted({entry.model.digest: entry for entry in entries}.values(), key=lambda e: str(e.model.name))

    async def close(self) -> None:
        loads = [slot.loading for slot in self._slots if slot.loading]
        for load in loads:
            load.cancel()
        await asyncio.gather(*loads, return_exceptions=True)
        for slot in list(self._resident):
            self._close(slot)
        await _ended(self._closing)

    def _join(self, model: StoredModel, keep_alive: float) -> Slot:
        slot = self._open.get(model.digest)
        if slot and slot.runner and not slot.runner.alive():
            self._retire(slot)
            slot = None
        if slot is None:
            slot = self._open[model.digest] = Slot(model, users=1)
            slot.loading = asyncio.create_task(self._load(slot))
            self._slots.add(slot)
        if slot.timer:
            slot.timer.cancel()
        if not self._is_kept(slot):
            slot.model = model
        slot.keep_alive = FOREVER if self._is_kept(slot) else keep_alive
        slot.users += 1
        return slot

    def _release(self, slot: Slot) -> None:
        slot.users -= 1
        if slot.users or slot not in self._resident:
            return
        slot.idle_since = time.time()
        if slot.keep_alive == 0 or not self._is_open(slot):
            self._close(slot)
        elif slot.keep_alive != FOREVER:
            slot.timer = asyncio.get_running_loop().call_later(slot.keep_alive, self._close, slot)
        self._released.set()

    def _expiry(self, slot: Slot) -> float:
        if slot.users and slot.keep_alive != FOREVER:
            return time.time()
        return slot.idle_since + slot.keep_alive

    def _is_kept(self, slot: Slot) -> bool:
        return bool(self.kept) and str(slot.model.name) in self.kept

    def _is_open(self, slot: Slot) -> bool:
        return self._open.get(slot.model.digest) is slot

    def _retire(self, slot: Slot) -> None:
        """Take no more requests, and unload after the present ones."""
        if self._is_open(slot):
            del self._open[slot.model.digest]
        if not slot.users:
            self._close(slot)

    def _retire_dead(self) -> None:
        for slot in [slot for slot, runner in self._resident.items() if not runner.alive()]:
            self._retire(slot)

    def _close(self, slot: Slot) -> None:
        if self._is_open(slot):
            del self._open[slot.model.digest]
        if slot.timer:
            slot.timer.cancel()
        runner = self._resident.pop(slot)
        runner.close()
        self._closing.add(slot)
        runner.closed.add_done_callback(lambda _: self._end(slot))
        self._released.set()
        log.info("unloading %s", slot.model.name)

    def _end(self, slot: Slot) -> None:
        self._slots.discard(slot)
        self._closing.discard(slot)
        slot.ended.set()

    async def _load(self, slot: Slot) -> Runner | OllayaError:
        """The error is returned and not raised, since every waiter may have left."""
        try:
            async with self._one_load:
                await self._wait_for_abandoned(slot.model)
                await self._make_room(slot.model.size)
                slot.runner = self._resident[slot] = await self._start(slot.model)
                return slot.runner
        except OllayaError as error:
            return error
        finally:
            if slot.runner is None:
                self._retire(slot)
                self._end(slot)
            self._release(slot)

    async def _wait_for_abandoned(self, model: StoredModel) -> None:
        """A load that timed out goes on taking memory and cores, so no other may start beside it."""
        if self._abandoned:
            ended, _ = await asyncio.wait([self._abandoned.closed], timeout=self._settings.load_timeout)
            if not ended:
                raise OllayaError(
                    "MODEL_LOAD_FAILED",
                    f"{model.name} cannot load while an earlier load that timed out is still running; "
                    "try again later, or restart the server",
                )
            self._abandoned = None

    async def _start(self, model: StoredModel) -> Runner:
        name, started, limit = str(model.name), time.perf_counter(), self._settings.load_timeout
        runner = Runner(name, lambda: self._load_model(model))
        try:
            async with asyncio.timeout(limit):
                await runner.loaded
        except TimeoutError:
            runner.close()  # native code cannot be interrupted: the thread frees the model when the load ends
            self._abandoned = runner
            message = f"{name} did not load within {limit:g} s; try again, or raise OLLAYA_LOAD_TIMEOUT"
            log.error("%s", message)
            raise OllayaError("MODEL_LOAD_FAILED", message) from None
        except asyncio.CancelledError:
            runner.close()
            raise
        seconds, placement = time.perf_counter() - started, runner.placement
        log.info("loaded %s on %s as %s in %.2f s", name, placement.device, placement.quantization, seconds)
        self._on_load(name, seconds)
        return runner

    async def _make_room(self, size: int) -> None:
        patience_ends = time.monotonic() + PATIENCE
        while True:
            self._retire_dead()
            if self._closing:
                await _ended(self._closing)
            elif self._has_room(size):
                return
            elif not (victim := self._victim()).users:
                self._close(victim)
            else:
                patience = patience_ends - time.monotonic()
                if patience <= 0:
                    self._retire(victim)
                self._released.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._released.wait(), patience if patience > 0 else None)

    def _has_room(self, size: int) -> bool:
        """The size is an estimate, so a model that would be alone is always tried."""
        if not self._resident:
            return True
        held = sum(runner.placement.size - runner.placement.size_vram for runner in self._resident.values())
        return len(self._resident) < self._settings.max_loaded_models and size <= self._room(held)

    def _victim(self) -> Slot:
        """The least recently used, but an idle one before a busy one, and a kept one last."""
        return min(self._resident, key=lambda slot: (self._is_kept(slot), slot.users > 0, slot.idle_since))


async def _ended(slots: Iterable[Slot]) -> None:
    for slot in list(slots):
        await slot.ended.wait()
