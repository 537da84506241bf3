"""decider's prompt: a context, then one tail per row that lists lettered options and ends in `Answer: (`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from string import ascii_uppercase
from typing import Any

import numpy as np

from ollaya.backends.onnx.weights import broken
from ollaya.models.decider.text import Ids
from ollaya.models.protocol import Request
from ollaya.models.shared.letters import LETTERS
from ollaya.models.shared.tokenizer import Tokenizer
from ollaya.schema.errors import check_request_tokens, refused, too_long
from ollaya.schema.questions import Content, Question, as_text

PLAIN_OPTIONS = 10  # up to here the options are one text; more are pieced together around one-token labels
MAX_TAIL_TOKENS = 32_768  # keys and values of a whole row stay in memory
INDEXED_ITEMS = 8  # arrays this long or longer have their positions written out
LEVEL_NUMBER = re.compile(r"^\s*-?\d+\s*:\s*")
ANSWER = "\nAnswer: ("


@dataclass(frozen=True, slots=True)
class Tree:
    """Row i is `shared` followed by `tails[i]`, which is never empty."""

    shared: Ids
    tails: list[Ids]
    state_tokens: int
    state_truncated: bool


class Prompt:
    def __init__(self, tokenizer: Tokenizer, recipe: Mapping[str, Any]) -> None:
        self._tokenizer = tokenizer
        self._recipe = recipe
        self._isolated_levels: bool = recipe["isolated_levels"]
        self.labels = label_ids(tokenizer, recipe["max_options"])

    def isolates(self, question: Question) -> bool:
        """Whether each level is judged in a yes/no row of its own."""
        return question.type == "score" and self._isolated_levels

    def rows(self, request: Request) -> Tree:
        for question in request.questions:
            self._check(question, request.model)
        # Counted as sent, so that a huge array is refused before each of its items becomes an object.
        state_tokens = len(self._tokenizer.encode_state(as_text(request.state)))
        limit = self._recipe["max_state_tokens"]
        whole = self._tokenizer.encode("Context:\n" + as_text(with_indices(request.state)), limit + 1)
        context, lead = whole[:limit], ""
        if self._recipe["max_images"]:
            # The vision model was trained on rows tokenised as one text, so a token may span the end of the state.
            context, lead = [], self._tokenizer.decode(context)
        tails: list[Ids] = []
        common, own = MAX_TAIL_TOKENS, 0
        for question in request.questions:
            make = partial(self._tails, request, question, lead)
            new = make() if lead else request.once(self, question, make)
            tails += new
            common, own = min(common, _common_start([tails[0], *new])), own + sum(map(len, new))
            check_request_tokens(len(context) + own - common * (len(tails) - 1), request.max_tokens)
        shared = np.concatenate([np.array(context, np.int32), tails[0][:common]])
        return Tree(shared, [tail[common:] for tail in tails], state_tokens, len(whole) > limit)

    def _check(self, question: Question, model: str) -> None:
        if question.instructions == "":
            path = ("questions", question.id, question.type, "instructions")
            raise refused(f"{model} cannot read empty instructions; write the question, or leave them out", *path)

    def _tails(self, request: Request, question: Question, lead: str) -> list[Ids]:
        request.context.check_cancelled()
        return [self._tail(question.id, lead, text, options) for text, options in self._texts(question)]

    def _texts(self, question: Question) -> Iterator[tuple[str, Sequence[str]]]:
        """The question and the options of each row."""
        text = as_text(question.instructions)
        if self.isolates(question):
            for level in question.descriptions:
                proposal = LEVEL_NUMBER.sub("", as_text(level))
                yield f"{text}\nProposed answer: {proposal}\nDoes the proposed answer fit?", ("no", "yes")
        elif self._recipe.get("neutralize_none"):
            yield text, [_neutral(option) for option in _options(question)]
        else:
            yield text, _options(question)

    def _tail(self, question_id: str, lead: str, text: str, options: Sequence[str]) -> Ids:
        def encode(piece: str) -> list[int]:
            return self._tokenizer.encode(piece, MAX_TAIL_TOKENS + 1)

        head = f"{lead}\n\nQuestion: {text}\nOptions:"
        if len(options) <= PLAIN_OPTIONS:
            lines = (f"\n({letter}) {option}" for letter, option in zip(ascii_uppercase, options, strict=False))
            ids = encode(head + "".join(lines) + ANSWER)
        else:
            ids, opening = encode(head), encode("\n(")
            for label, option in zip(self.labels, options, strict=False):
                ids += [*opening, label, *encode(f") {option}")]
                _check_length(question_id, ids)
            ids += encode(ANSWER)
        _check_length(question_id, ids)
        return np.array(ids, np.int32)


def label_ids(tokenizer: Tokenizer, count: int) -> list[int]:
    """The first `count` of A…Z, AA…ZZ that are one token each."""
    labels = list(islice((ids[0] for ids in map(tokenizer.encode, LETTERS) if len(ids) == 1), count))
    if len(set(labels)) < count:
        raise broken(f"tokenizer.json needs {count} option labels (A to Z, AA to ZZ) that are one token each")
    return labels


def with_indices(value: Any) -> Any:
    """Write each item's position into long arrays, so that the model need not count."""
    if isinstance(value, dict):
        return {key: with_indices(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    items = [with_indices(item) for item in value]
    if len(items) < INDEXED_ITEMS:
        return items
    return [{"_index": i} | (item if isinstance(item, dict) else {"value": item}) for i, item in enumerate(items)]


def _options(question: Question) -> list[str]:
    def option(name: str, description: Content | None) -> str:
        is_bare = question.type != "score" and description in (None, "")
        return name if is_bare else f"{name}: {as_text(description)}"

    return list(map(option, ("no", "yes") if question.type == "noul" else question.labels, question.descriptions))


def _neutral(option: str) -> str:
    """Early fine-tunes learned these very words as a sign to abstain."""
    words = option.strip().lower()
    abstains = words.startswith("none of the above") or words in ("none", "n/a", "none of these")
    return "not listed here" if abstains else option


def _check_length(question_id: str, ids: Sequence[int]) -> None:
    if len(ids) > MAX_TAIL_TOKENS:
        msg = f"the question and its options are over {MAX_TAIL_TOKENS} tokens long; shorten them"
        raise too_long(msg, "questions", question_id, max_tokens=MAX_TAIL_TOKENS)


def _common_start(rows: Sequence[Ids]) -> int:
    """How many tokens all rows begin with, leaving each its last."""
    length = min(map(len, rows)) - 1
    for row in rows[1:]:
        if (differences := np.flatnonzero(row[:length] != rows[0][:length])).size:
            length = int(differences[0])
    return length
