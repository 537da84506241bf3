"""A cross-encoder with one output: the state is the query, and each option a passage whose relevance is its logit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from ollaya.backends.onnx.rows import Feeds
from ollaya.backends.onnx.weights import broken
from ollaya.models.architectures import encoders
from ollaya.models.architectures.config import Config
from ollaya.models.protocol import ID_BYTES, Inputs, Output, Request, Row, Rows, Scores, compact
from ollaya.models.shared import pairs, purpose, sentence
from ollaya.models.shared.encoder import Encoder, checked, make_inputs, truncation
from ollaya.models.shared.folder import read_json, weight_files
from ollaya.models.shared.tokenizer import open_tokenizer
from ollaya.schema.compute import Compute
from ollaya.schema.errors import check_request_tokens
from ollaya.schema.questions import Question, as_text
from ollaya.store.checkpoint import RECIPE_VERSION, Checkpoint, Source

_LEAST_LENGTH = 6  # the frame, and a token of each text


class Reranker(Encoder):
    def __init__(self, checkpoint: Checkpoint, compute: Compute) -> None:
        recipe = checkpoint.recipe
        super().__init__(pairs.network(recipe), checkpoint, compute)
        self._prompt: str = recipe["prompt"]
        self._separators, self._reads_last = pairs.separators(recipe), encoders.reads_last(recipe["config"])
        self._room = self.context_length - 2 - self._separators
        self._cls, self._sep = (compact([recipe["special_tokens"][role]]) for role in ("cls", "sep"))

    def preprocess(self, request: Request) -> Inputs[Rows]:
        state = compact(self._tokenizer.encode_state(self._prompt + as_text(request.state)))
        rows: dict[Row, Row] = {}  # an option that several questions have is evaluated once
        asked, collapsed, needed = [], [], 0
        for question in request.questions:
            request.context.check_cancelled()
            passages = request.once(self, question, partial(self._passages, question))
            own = [self._row(state, passage) for passage in passages]
            needed += sum(row.tokens for row in set(own) if row not in rows)
            check_request_tokens(needed, request.max_tokens)
            asked.append([rows.setdefault(row, row) for row in own])
            if len(set(own)) < len(set(_texts(question))):
                collapsed.append(question.id)

        def postprocess(outputs: Sequence[Output]) -> Scores:
            found = (output.logits[0] for output in outputs)
            logits = [list(islice(found, len(own))) for own in asked]
            # Against a zero, a lone passage's softmax is the sigmoid that the model was trained with.
            return Scores([np.array([0, *each] if len(each) == 1 else each, np.float32) for each in logits])

        return make_inputs(state, [row for own in asked for row in own], postprocess, collapsed)

    def _passages(self, question: Question) -> list[bytes]:
        return [compact(self._tokenizer.encode(text, self.context_length)) for text in _texts(question)]

    def _row(self, state: bytes, passage: bytes) -> Row:
        """The longer text is cut first, as the tokenizers library does."""
        first, second = len(state) // ID_BYTES, len(passage) // ID_BYTES
        kept = min(first, max(self._room - second, (self._room + (first > second)) // 2))
        start, stop = self._kept(second, self._room - kept)
        after = self._sep * self._separators + passage[start * ID_BYTES : stop * ID_BYTES] + self._sep
        reads = (kept + len(after) // ID_BYTES if self._reads_last else 0,)
        return Row(self._cls, state, *self._kept(first, kept), after, reads)

    def _outputs(self, rows: Sequence[Row], results: Feeds) -> list[Output]:
        return [Output(logits) for logits in results["logits"]]


def _texts(question: Question) -> list[str]:
    texts = list(map(as_text, question.descriptions))
    if question.type == "choice":
        return [f"{label}: {text}" if text else label for label, text in zip(question.labels, texts, strict=True)]
    return [as_text(question.instructions)] if question.type == "noul" and not all(texts) else texts


def load(checkpoint: Checkpoint, compute: Compute) -> Reranker:
    return Reranker(checkpoint, compute)


def claims(folder: Path, config: Config) -> bool:
    return purpose.purpose(folder, config) == purpose.RERANKER


def inspect(folder: Path) -> Source:
    config = read_json(folder, "config.json")
    if len(labels := purpose.labels(config)) != 1:
        raise broken(f"a reranker has one output, and this checkpoint has {len(labels)}; remove FAMILY")
    weights, tokenizer = weight_files(folder), open_tokenizer(folder, config)
    recipe = {
        "recipe": RECIPE_VERSION,
        "family": "reranker",
        "config": config,
        **pairs.layout(config, tokenizer),
        **truncation(folder, tokenizer, encoders.longest(config), _LEAST_LENGTH),
        "labels": labels,
        "prompt": sentence.prompt(folder),
    }
    return checked(pairs.network(recipe), Checkpoint(recipe, weights, tokenizer.file), tokenizer, {})
