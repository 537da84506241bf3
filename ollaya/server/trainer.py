"""The child process that runs one training. It loads no model: it asks the server, over the socket that it is given."""

from __future__ import annotations

import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, cast

from ollaya.jobs.protocol import EngineClient, OnProgress, Snapshot
from ollaya.jobs.train import train
from ollaya.schema.errors import OllayaError
from ollaya.server.logs import traceback_of


class _ServersEngine:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    def pull(self, model: str, progress: OnProgress) -> None:
        self._call("pull", model)  # the server reports its lines

    def snapshot(self, model: str) -> AbstractContextManager[Snapshot]:
        return nullcontext(self._call("snapshot", model))  # the server releases it when the training ends

    def _call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            self._connection.send((method, arguments, keywords))
            if isinstance(result := self._connection.recv(), OllayaError):
                raise result
            return result


def main() -> None:
    """Its last call is `finish`, `refuse` or `crash`. If the server is gone, the next call fails and ends it."""
    connection = Connection(int(sys.argv[1]))
    (data, options), server = connection.recv(), _ServersEngine(connection)
    try:
        server.finish(train(cast(EngineClient, server), data, progress=server.report, **options).as_json())
    except OllayaError as error:
        server.refuse(error.code, error.message, error.detail)
    except Exception as error:
        server.crash(traceback_of(error))


if __name__ == "__main__":
    main()
