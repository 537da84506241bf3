"""What long jobs share when they ask a model about row after row."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

from ollaya.jobs.protocol import Result
from ollaya.schema import jsontext
from ollaya.schema.errors import MAX_BODY_BYTES, MAX_BODY_VALUES, OllayaError
from ollaya.schema.parameters import OVERFLOW_ADVICE
from ollaya.schema.questions import Content
from ollaya.tables.cells import quoted, unusable

T = TypeVar("T")

MAX_STATE_BYTES = MAX_BODY_BYTES // 2  # half a request, and far more than the tokens that any model takes
MAX_STATE_VALUES = MAX_BODY_VALUES // 4  # likewise, since each is at least a token
PATIENCE = 300  # seconds
TRANSIENT_FAILURES = ("INFERENCE_FAILED", "INTERNAL")  # the state is sent once more before its row fails
# Failures that may be one state's alone. Any other would strike every row, so it stops the job.
ROW_FAILURES = ("INPUT_TOO_LONG", *TRANSIENT_FAILURES)

_WARNINGS = {
    "OPTIONS_COLLAPSED": "some options of {} became identical when they were cut to fit. "
    "Shorten them, or start each with what sets it apart",
    "FIT_NOT_APPLIED": "{} differs from the question that the model was calibrated on, so its answers are not "
    "calibrated. Ask the built-in one, or calibrate again",
    "ESCALATION_FAILED": "the second model did not answer {}, so the first one's unsure answer stands. "
    "Check that it is in the store and that it loads",
}


def sendable(state: Content | None) -> Content:
    """`state`, unless it would make the server refuse a whole request."""
    if state is None:
        raise unusable("the state is empty")
    data = json.dumps([[state]], ensure_ascii=False).encode(errors="backslashreplace")  # as deep as in a request
    if len(data) > MAX_STATE_BYTES:
        raise OllayaError("INPUT_TOO_LONG", f"the state is over {MAX_STATE_BYTES >> 20} MiB")
    if jsontext.measure(data, "the state").values > MAX_STATE_VALUES:
        raise OllayaError("INPUT_TOO_LONG", f"the state has over {MAX_STATE_VALUES} JSON values and keys")
    jsontext.loads(data, "the state")
    return state


def warnings_of(response: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each one's code and question."""
    return [(each["code"], each["question"]) for each in response.get("warnings", ())]


def explained(warnings: Iterable[tuple[str, str]]) -> list[str]:
    """A sentence for each code, however many rows had it."""
    texts = []
    for code, group in groupby(sorted(set(warnings)), itemgetter(0)):
        questions = quoted(question for _, question in group)
        texts.append(f"{_WARNINGS.get(code, 'a warning about {}').format(questions)} ({code})")
    return texts


def patiently(request: Callable[[], T], poll: Callable[[], object] = lambda: None) -> T:
    """Wait for room in a busy server's queue, rather than give up hours of work. `poll` may raise to end the wait."""
    for _ in range(PATIENCE):
        try:
            return request()
        except OllayaError as error:
            if error.code != "QUEUE_FULL":
                raise
        poll()
        time.sleep(1)
    return request()


def with_retries(decide: Callable[[list[Content]], Sequence[Result]], states: list[Content]) -> list[Result]:
    """A state that fails for a passing cause is sent again alone, in case the fault was a neighbour's."""
    return [
        decide([state])[0] if isinstance(result, OllayaError) and result.code in TRANSIENT_FAILURES else result
        for state, result in zip(states, decide(states) if states else (), strict=True)
    ]


def replaced(model: str) -> OllayaError:
    return unusable(f"{model} was replaced during the run. Run the command again")


def cut_warning(count: int) -> str:
    states = "1 state was" if count == 1 else f"{count:,} states were"
    return f"{states} cut to fit the model's context. {OVERFLOW_ADVICE}"
