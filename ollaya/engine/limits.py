"""What is refused without a load, and the priority and the memory that a request gets."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ollaya.models import windows
from ollaya.models.protocol import Request
from ollaya.schema import jsontext, occlusion
from ollaya.schema.errors import MAX_CHARACTERS, MAX_STATE_TOKENS, refused, too_long, too_many_options
from ollaya.schema.questions import Content, Question, content_of
from ollaya.store.families import gives_features
from ollaya.store.model import StoredModel

MAX_LIGHT_BYTES = 32 * 1024  # of a request that waits for no larger one
MAX_BRIEF_BYTES = 4096
OPTION_BYTES = 32  # of text, which take as long to preprocess as an option does
ROW_BYTES = 512  # an option's row, output and answer
LEAST_WINDOW_TOKENS = 16  # in a row, so that the limit on tokens also limits the rows
# Of a batch.
AT_ONCE = 64  # states in progress: enough to fill a forward pass, and a bound on memory
OPTIONS_AT_ONCE = 16_384  # in those states, which may all end together: writing their answers holds the loop
MAX_ECHO_BYTES = 64 * 1024 * 1024  # of ids, labels and levels, which every state's answers repeat
BYTES_PER_OPTION = 12  # its probability and punctuation
BYTES_PER_ANSWER = 128  # beside what it repeats
BYTES_PER_RESULT = 1024
FEATURES_BYTES = 16_384


def set_priority(request: Request, states: int) -> None:
    context = request.context
    size = context.size + OPTION_BYTES * _count_options(request.questions)
    context.heavy = size > MAX_LIGHT_BYTES
    context.brief = size <= MAX_BRIEF_BYTES and states == 1 and not request.explain


def check_limits(model: StoredModel, request: Request) -> None:
    """Also reserves the memory for the state's work."""
    if request.features and not gives_features(model.recipe["family"]):
        message = f"{request.model} gives no features to learn from; use an embed or classifier model, such as embed"
        raise refused(message)
    if request.images:
        _check_images(request, model.recipe["family"], model.recipe.get("max_images", 0))
    if most := model.recipe.get("max_options"):
        for question in request.questions:
            if len(question.labels) > most:
                raise too_many_options(question.id, question.type, len(question.labels), request.model)
    if request.context.size > MAX_CHARACTERS // 8:  # no text grows by more than that when it is parsed and printed
        _check_state_characters(request.state)
        request.context.once(request.model, partial(_check_question_characters, request.questions))
    if request.explain and (count := _characters(request.state)) > occlusion.MAX_CHARACTERS:
        most = occlusion.MAX_CHARACTERS
        msg = f"state is {count} characters long; an explanation takes at most {most}, so send the part that matters"
        raise too_long(msg, "state", max_characters=most, characters=count)
    request.context.memory.reserve_work(_work_bytes(model, request))


def check_batch(request: Request, states: int, asked: Sequence[Sequence[Question]]) -> int:
    """Reserves the memory for the answers, to any of `asked`. Returns how many states may be in progress at once."""
    request.context.memory.take(max((_answers_bytes(request, states, each) for each in asked), default=0))
    return min(AT_ONCE, 1 + OPTIONS_AT_ONCE // max([1, *map(_count_options, asked)]))


def _answers_bytes(request: Request, states: int, questions: Sequence[Question]) -> int:
    echoed = [(q.id, q.labels, q.descriptions if q.type == "score" else ()) for q in questions]
    size = len(jsontext.dumps(echoed)) + BYTES_PER_OPTION * _count_options(questions)
    if states * size > MAX_ECHO_BYTES:
        most = max(MAX_ECHO_BYTES // size, 1)
        raise refused(f"the answers would be too large; with these questions send at most {most} at a time", "states")
    size += BYTES_PER_ANSWER * len(questions) * (1 + occlusion.SHOWN * request.explain) + BYTES_PER_RESULT
    return states * (size * (1 + request.logits) + FEATURES_BYTES * request.features)


def _count_options(questions: Sequence[Question]) -> int:
    return sum([len(question.labels) for question in questions])


def _check_state_characters(state: Content) -> None:
    """Tokens are known only after tokenising, which takes seconds for a whole body."""
    if (count := _characters(state)) > MAX_CHARACTERS:
        msg = f"state is {count} characters long; the limit is {MAX_CHARACTERS}, and {MAX_STATE_TOKENS} tokens"
        raise too_long(msg, "state", max_tokens=MAX_STATE_TOKENS, max_characters=MAX_CHARACTERS, characters=count)


def _check_question_characters(questions: Sequence[Question]) -> None:
    for question in questions:
        if (count := len(content_of(question).decode())) > MAX_CHARACTERS:
            msg = f"the question is {count} characters long; the limit is {MAX_CHARACTERS}"
            raise too_long(msg, "questions", question.id, max_characters=MAX_CHARACTERS, characters=count)


def _work_bytes(model: StoredModel, request: Request) -> int:
    """About the most that one state's inputs and answers hold."""
    rows = options = _count_options(request.questions)
    if request.windows:
        count = 1 + _characters(request.state) // (windows.SIZE - windows.OVERLAP)
        rows = max(options, min(count * (options + 1), request.max_tokens // LEAST_WINDOW_TOKENS))
    vector_bytes: int = 4 * model.recipe.get("dimensions", 0)  # embed keeps each option's, and a matrix of them all
    return ROW_BYTES * rows + 2 * vector_bytes * options


def _characters(state: Content) -> int:
    return len(state if isinstance(state, str) else jsontext.dumps(state).decode())


def _check_images(request: Request, family: str, most: int) -> None:
    if not most:
        raise refused(f"{request.model} cannot read images; use a vision model")
    if len(request.images) > most:
        raise refused(f"too many images: {request.model} takes at most {most}, not {len(request.images)}")
    from ollaya.models.shared import pictures  # a server of text models never needs Pillow

    for image in request.images:
        pictures.check_size(image, family)
