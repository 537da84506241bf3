"""laya's row: CLS question SEP, then MASK and text for each option, SEP state SEP."""

from __future__ import annotations

from functools import partial
from itertools import accumulate, chain
from typing import Any

from ollaya.models.protocol import ID_BYTES, Request, Row, compact
from ollaya.models.shared.tokenizer import Tokenizer
from ollaya.schema.errors import too_many_options
from ollaya.schema.questions import TYPES, Question, as_text

_OPTION_TOKENS = 48
_LEAST_BLOCK = 4  # a marker and three tokens
_QUESTION_RESERVE = 16  # what options must leave of head_max_len, while they can still be cut
_LEAST_QUESTION = 8
_NOUL_SIDES = ("no, the statement does not hold", "yes, the statement holds")


class RowBuilder:
    def __init__(self, recipe: dict[str, Any], tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        # Picked out now, so that a missing one fails the load.
        self._special = {role: recipe["special_tokens"][role] for role in ("cls", "sep", "mask", "mask_text")}
        self._max_len: int = recipe["max_len"]
        self._head_max_len: int = recipe["head_max_len"]

    def rows(self, request: Request) -> tuple[list[Row], list[str]]:
        """A row for each question, and the ids of those in which cutting made two options identical."""
        state = compact(self._tokenizer.encode_state(self._unmasked(as_text(request.state))))
        rows, collapsed, state_tokens = [], [], len(state) // ID_BYTES
        for question in request.questions:
            bare, is_collapsed = request.once(self, question, partial(self._stateless, request, question))
            if is_collapsed:
                collapsed.append(question.id)
            kept = min(state_tokens, self._max_len - bare.tokens)
            start = state_tokens - kept if isinstance(request.state, list) else 0  # a conversation's last turns matter
            rows.append(Row(bare.before, state, start, start + kept, bare.after, bare.reads, bare.kind))
        return rows, collapsed

    def _stateless(self, request: Request, question: Question) -> tuple[Row, bool]:
        """The question's row without a state, and whether it has collapsed."""
        texts = _option_texts(question)
        blocks = self._blocks(texts)
        return self._row(request, question, blocks), len(set(blocks)) < len(set(texts))

    def _blocks(self, texts: list[str]) -> list[tuple[int, ...]]:
        blocks = [(self._special["mask"], *self._encode(f" {text}", _OPTION_TOKENS)) for text in texts]
        budget = self._head_max_len - _QUESTION_RESERVE
        if sum(map(len, blocks)) <= budget:
            return blocks
        each = max(_LEAST_BLOCK, budget // len(blocks))
        return [block[:each] for block in blocks]

    def _row(self, request: Request, question: Question, blocks: list[tuple[int, ...]]) -> Row:
        sep = self._special["sep"]
        limit = max(_LEAST_QUESTION, self._head_max_len - sum(map(len, blocks)))
        words = self._encode(f"{question.type} question: {as_text(question.instructions)}", limit)
        opening = [self._special["cls"], *words, sep]
        markers = tuple(accumulate(map(len, blocks[:-1]), initial=len(opening)))
        if markers[-1] >= self._max_len:
            raise too_many_options(question.id, question.type, len(blocks), request.model)
        before = [*opening, *chain.from_iterable(blocks), sep][: self._max_len]
        after = [sep][: self._max_len - len(before)]
        reads = (0, *markers) if request.act else markers
        return Row(compact(before), b"", 0, 0, compact(after), reads, TYPES.index(question.type))

    def _encode(self, text: str, limit: int) -> list[int]:
        return self._tokenizer.encode(self._unmasked(text), limit)

    def _unmasked(self, text: str) -> str:
        return text.replace(self._special["mask_text"], " ")


def _option_texts(question: Question) -> list[str]:
    options = zip(question.labels, map(as_text, question.descriptions), strict=True)
    if question.type == "choice":
        return [f"{label}: {text}" if text else label for label, text in options]
    if question.type == "score":
        return [f"level {label}: {text}" for label, text in options]
    return [f"{label}: {text or default}" for (label, text), default in zip(options, _NOUL_SIDES, strict=True)]
