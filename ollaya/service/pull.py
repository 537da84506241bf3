"""One pull of one name, and the callers who follow it."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any

from ollaya.decisions.errors import OllayaError
from ollaya.store import offer, upkeep
from ollaya.store.blobs import short
from ollaya.store.download import Download
from ollaya.store.files import storage_errors
from ollaya.store.local import Store
from ollaya.store.manifest import Layer
from ollaya.store.model import Description
from ollaya.store.names import Name
from ollaya.store.partial import Partial
from ollaya.store.remote import Remote, RemoteError
from ollaya.store.rules import Rules
from ollaya.store.threads import off_loop

log = logging.getLogger(__name__)

Line = dict[str, Any]
FIRST: Line = {"status": "pulling manifest"}
# Seconds that the first line waits for the model's documents, so that "cannot run here" can be an HTTP status.
_HOLD_BACK = 3.0


@dataclass(frozen=True, slots=True)
class Context:
    store: Store
    rules: Rules
    join: Callable[[Name], Awaitable[Pull]]  # the running pull of a name, or a new one
    change: Callable[[Name, Callable[[], None]], Awaitable[None]]  # runs a write to a name


class Pull:
    def __init__(self, name: Name, context: Context) -> None:
        self.is_router = False  # known before the line of its first blob
        self.abandoned = False
        self._name, self._context, self._store = name, context, context.store
        self._opened = False
        self._followers: set[asyncio.Queue[Line | OllayaError | None]] = set()
        self.task = asyncio.create_task(self._run())
        self.task.add_done_callback(self._finish)

    async def follow(self) -> AsyncGenerator[Line, None]:
        """The lines from now on, until the model is written. The pull stops when its last follower leaves."""
        queue: asyncio.Queue[Line | OllayaError | None] = asyncio.Queue()
        self._followers.add(queue)
        try:
            if self._opened:
                yield FIRST
            while (line := await queue.get()) is not None:
                if isinstance(line, OllayaError):
                    raise OllayaError(line.code, line.message)
                yield line
        finally:
            self._followers.discard(queue)
            if not self._followers:
                self.stop()

    def stop(self) -> None:
        if not self.abandoned:  # a second cancellation would cut the saving of progress short
            self.abandoned = True
            self.task.cancel()

    async def _run(self) -> None:
        rules = self._context.rules
        remote = await off_loop(Remote, rules, allow_http=self._name.scheme == "http")
        async with aclosing(remote):
            found = await offer.find(self._name, self._store, remote)
            router = (await self._read(found, remote)).router
            self.is_router = router is not None
            try:
                await self._fetch_blobs(found, remote)
                self._send({"status": "verifying sha256 digest"})
                for target in router.targets if router else ():
                    await self._pull_target(target)
                self._send({"status": "writing manifest"})
                publish = partial(self._store.publish, self._name, found.manifest, found.contents)
                await self._context.change(self._name, publish)
            finally:
                await off_loop(upkeep.settle_pull, self._store, self._name, found.manifest, rules.small)
        log.info("pulled %s", self._name)

    async def _read(self, found: offer.Offer, remote: Remote) -> Description:
        timer = asyncio.get_running_loop().call_later(_HOLD_BACK, self._open)
        try:
            description = await found.read(self._store, remote)
        except OllayaError as error:
            if error.code != "UNSUPPORTED_MODEL":
                self._open()
            raise
        finally:
            timer.cancel()
        self._open()
        return description

    async def _fetch_blobs(self, found: offer.Offer, remote: Remote) -> None:
        missing = await off_loop(self._reserve, found)
        for layer in found.manifest.needed:
            report = partial(self._report, layer)
            if layer in missing:
                await Download(self._store, remote, layer, found.url(layer), report).run()
            else:
                report(layer.size)

    def _reserve(self, found: offer.Offer) -> list[Layer]:
        """Keep the model's blobs from being freed, and return those to download."""
        store, blobs = self._store, self._store.blobs
        with storage_errors(f'pull model "{self._name}"'):
            store.hold(found.manifest, store.pull_hold_path(self._name))
            large = (layer for layer in found.manifest.needed if layer.digest not in found.contents)
            missing = [layer for layer in large if not blobs.has(layer.digest, layer.size)]
            store.check_room(sum(layer.size - Partial(blobs, layer).saved() for layer in missing))
        return missing

    async def _pull_target(self, target: Name) -> None:
        pull = await self._context.join(target)
        async with aclosing(pull.follow()) as lines:
            async for line in lines:
                if pull.is_router:
                    raise RemoteError(f'the router "{self._name}" points to "{target}", which is a router')
                self._send(line)

    def _open(self) -> None:
        if not self._opened:
            self._opened = True
            self._send(FIRST)

    def _report(self, layer: Layer, completed: int) -> None:
        status = f"pulling {short(layer.digest)}"
        self._send({"status": status, "digest": layer.digest, "total": layer.size, "completed": completed})

    def _send(self, line: Line | OllayaError | None) -> None:
        for queue in self._followers:
            queue.put_nowait(line)

    def _finish(self, task: asyncio.Task[None]) -> None:
        if task.cancelled():
            self._send(OllayaError("INTERNAL", "the server is stopping; pull again to resume"))
        elif (error := task.exception()) is None:
            self._send(None)
        elif isinstance(error, OllayaError):
            log.warning("could not pull %s: %s", self._name, error)
            self._send(error)
        else:
            log.error("the pull of %s failed", self._name, exc_info=error)
            self._send(OllayaError("INTERNAL", "the pull failed unexpectedly; the server's log has the details"))
