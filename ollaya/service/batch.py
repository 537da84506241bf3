"""Many states in one request. Each takes the path of a single request, so it gets the same answers."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from ollaya.decisions import jsontext
from ollaya.decisions.errors import OllayaError, refused
from ollaya.decisions.questions import Question
from ollaya.service.decide import Decider, Response
from ollaya.service.requests import Decision

WINDOW = 64  # states in progress at once: enough to fill a pass, and a bound on memory
MAX_ECHO_BYTES = 64 * 1024 * 1024  # of ids, labels and levels, which every state's answers repeat
BYTES_PER_OPTION = 12  # its probability and punctuation
LOAD_FAILURES = ("MODEL_LOAD_FAILED", "UNSUPPORTED_MODEL", "STORAGE_ERROR")


async def decide_batch(decider: Decider, request: Decision) -> Response:
    """A state's own failure becomes its result. A model that is missing or will not load fails the request."""
    with decider.queue:
        await decider.apply_preset(request)
        named = await decider.fleet.models.resolve(request.model)
        request.label = str(named.name)
        async for target in decider.fleet.local_targets(named):
            _check_echo(len(request.states), decider.questions(request, named, target))
        results: list[Response] = [{}] * len(request.states)
        pending = enumerate(request.states)

        async def work() -> None:
            for index, state in pending:
                results[index] = await _result(decider, replace(request, states=(state,), batch=request))

        workers = [asyncio.create_task(work()) for _ in request.states[:WINDOW]]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
        return {"results": results}


async def _result(decider: Decider, single: Decision) -> Response:
    try:
        return await decider.decide_state(single, single.states[0])
    except OllayaError as error:
        if error.code in LOAD_FAILURES:  # trying again for each state could take a time-out each
            raise
        decider.fleet.metrics.of[single.label].outcomes[error.code] += 1
        await asyncio.sleep(0)  # it may have failed without giving the loop a turn
        return error.body()


def _check_echo(states: int, questions: Sequence[Question]) -> None:
    echoed = [(q.id, q.labels, q.descriptions if q.type == "score" else ()) for q in questions]
    size = len(jsontext.dumps(echoed)) + BYTES_PER_OPTION * sum(len(q.labels) for q in questions)
    if states * size > MAX_ECHO_BYTES:
        most = max(MAX_ECHO_BYTES // size, 1)
        raise refused(f"the answers would be too large; with these questions send at most {most} at a time", "states")
