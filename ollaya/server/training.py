"""`POST /api/train`. The job runs in a child process, since SciPy's solvers hold the interpreter's lock for seconds."""

from __future__ import annotations

import asyncio
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection, Pipe
from typing import Any, ClassVar

from falcon.asgi import Request, Response

from ollaya.engine.blocking import BlockingCore
from ollaya.engine.core import EngineCore
from ollaya.schema.errors import OllayaError
from ollaya.schema.extras import TABLE_LIBRARIES, require
from ollaya.server.forms import TRAIN_OPTIONS, read_table_body
from ollaya.server.jobs import LocalEngine
from ollaya.server.parser import Body
from ollaya.server.wire import Lines, send_progress

log = logging.getLogger(__name__)

REPEAT_SECONDS = 0.2  # between the lines of one step, and between looks at whether to stop


async def train(core: EngineCore, req: Request, resp: Response) -> None:
    require("data", "Training on this server", *TABLE_LIBRARIES, "scipy")
    Training.check_free()  # before an upload that would be in vain
    data, options = await read_table_body(req, TRAIN_OPTIONS)
    stream = options.pop("stream", True)
    await send_progress(req, resp, _follow(core, data, options), stream)


async def _follow(core: EngineCore, data: object, options: Body) -> Lines:
    while ending := Training.check_free():
        await asyncio.wait([ending.task])
    training = Training.last = Training(core, data, options)
    try:
        while line := await training.lines.get():
            yield line
        yield {"status": "success", "report": training.task.result()}
    finally:
        training.stop()


class Training:
    """A thread carries out the child's calls on the engine, as any other caller's."""

    last: ClassVar[Training | None] = None  # a server runs one at a time, since each may take gigabytes

    def __init__(self, core: EngineCore, data: object, options: Body) -> None:
        self.lines: asyncio.Queue[Body | None] = asyncio.Queue()  # None ends them
        self._blocking = BlockingCore(core, asyncio.get_running_loop())
        self._snapshots = ExitStack()
        self._stopped, self._stored, self._step, self._sent = False, False, ("", ""), 0.0
        self.task = asyncio.create_task(asyncio.to_thread(self._run, data, options))
        self.task.add_done_callback(self._end)

    @classmethod
    def check_free(cls) -> Training | None:
        """Gives a training that was stopped and has yet to end."""
        if cls.last and not cls.last._stopped:
            raise OllayaError("OPERATION_IN_PROGRESS", "another model is being trained; try again when it has finished")
        return cls.last

    def stop(self) -> None:
        self._stopped = True
        self._blocking.cancel()

    def _run(self, data: object, options: Body) -> Body:
        with self._snapshots, _child() as child:
            child.send((data, options))
            while True:
                self._check_wanted()
                if not child.poll(REPEAT_SECONDS):
                    continue
                match child.recv():
                    case "finish", [dict(report)], _:
                        return report
                    case "refuse", error, _:
                        raise OllayaError(*error)
                    case "crash", [traceback], _:
                        log.error("unexpected error in a training\n%s", traceback)
                        raise OllayaError("INTERNAL", "internal error in the training; the server's log has it")
                    case method, arguments, keywords:
                        child.send(self._call(method, arguments, keywords))

    def _call(self, method: str, arguments: Any, keywords: Body) -> object:
        """An error is a result, since the job may get over it."""
        engine = LocalEngine(self._blocking)
        try:
            if method == "report":
                self._report(*arguments)
            elif method == "pull":
                engine.pull(arguments[0], lambda line: self._report({"status": "pulling", "pull": line}))
            elif method == "snapshot":  # `stop` ends the calls of `engine`, and must not end the release
                own = LocalEngine(BlockingCore(self._blocking.core, self._blocking.loop))
                return self._snapshots.enter_context(own.snapshot(*arguments))
            else:
                result = getattr(engine, method)(*arguments, **keywords)
                self._stored |= method == "create"
                return result
        except OllayaError as error:
            return error
        return None

    def _check_wanted(self) -> None:
        if self._stopped:
            raise CancelledError
        if self._blocking.core.stopping and not self._stored:
            raise OllayaError("NOT_READY", "the server is stopping, so the model was not stored; train again")

    def _report(self, line: Body) -> None:
        step, now = (line["status"], line.get("message") or line.get("pull", {}).get("status", "")), time.monotonic()
        is_last = line.get("completed_rows", 0) == line.get("total_rows")
        if step != self._step or is_last or now - self._sent >= REPEAT_SECONDS:
            self._step, self._sent = step, now
            self._blocking.loop.call_soon_threadsafe(self.lines.put_nowait, line)

    def _end(self, task: asyncio.Task[Body]) -> None:
        Training.last = None
        self.lines.put_nowait(None)
        if not task.cancelled():
            task.exception()  # or asyncio would log one that nobody waits for, and it may quote a label


@contextmanager
def _child() -> Iterator[Connection]:
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ollaya.server.trainer", str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,  # a library's warning may quote a cell
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the server
        )
    with ours, process:
        try:
            yield ours
        except (EOFError, ConnectionError):
            cause = f"the training's process ended with status {process.wait()}, perhaps for lack of memory"
            raise OllayaError("INTERNAL", f"{cause}; train again, with fewer rows if so") from None
        finally:
            process.kill()
