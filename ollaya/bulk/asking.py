"""What long jobs share when they ask a model about row after row."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from ollaya.bulk.cells import quoted, unusable
from ollaya.decisions import jsontext
from ollaya.decisions.errors import MAX_BODY_BYTES, OllayaError
from ollaya.decisions.questions import Content

T = TypeVar("T")

MAX_STATE_BYTES = MAX_BODY_BYTES // 2  # half a request, and far more than the tokens that any model takes
PATIENCE = 300  # seconds
PASSING_FAILURES = ("INFERENCE_FAILED", "INTERNAL")  # the state is sent once more before its row fails
# Failures that may be one state's alone. Any other would strike every row, so it stops the job.
ROW_FAILURES = ("INPUT_TOO_LONG", *PASSING_FAILURES)


def sendable(state: Content | None) -> Content:
    """`state`, unless it would make the server refuse a whole request."""
    if state is None:
        raise unusable("the state is empty")
    data = json.dumps([[state]], ensure_ascii=False).encode(errors="backslashreplace")  # as deep as in a request
    if len(data) > MAX_STATE_BYTES:
        raise OllayaError("INPUT_TOO_LONG", f"the state is over {MAX_STATE_BYTES >> 20} MiB")
    jsontext.loads(data, "the state")
    return state


def collapsed_questions(response: Mapping[str, Any]) -> list[str]:
    return [each["question"] for each in response.get("warnings", ()) if each["code"] == "OPTIONS_COLLAPSED"]


def collapsed_warning(questions: Iterable[str]) -> str:
    return f"some options of {quoted(sorted(questions))} became identical when they were cut to fit. Shorten them"


def patiently(request: Callable[[], T]) -> T:
    """Wait for room in a busy server's queue, rather than give up hours of work."""
    for _ in range(PATIENCE):
        try:
            return request()
        except OllayaError as error:
            if error.code != "QUEUE_FULL":
                raise
        time.sleep(1)
    return request()
