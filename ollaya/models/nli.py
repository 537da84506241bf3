"""Zero-shot decisions by entailment: the state is a premise, and each option a hypothesis in a row of its own."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ollaya.backends.onnx.rows import Feeds
from ollaya.backends.onnx.weights import broken
from ollaya.models.architectures import encoders
from ollaya.models.architectures.config import Config
from ollaya.models.hypotheses import SENTENCES, WORDINGS, is_statement
from ollaya.models.protocol import ID_BYTES, Inputs, Output, Request, Row, Rows, Scores, compact
from ollaya.models.shared import pairs, purpose
from ollaya.models.shared.encoder import Encoder, checked, make_inputs, truncation
from ollaya.models.shared.folder import read_json, weight_files
from ollaya.models.shared.purpose import ENTAILMENT
from ollaya.models.shared.tokenizer import open_tokenizer
from ollaya.schema.compute import Compute
from ollaya.schema.errors import check_request_tokens, refused
from ollaya.schema.questions import Question, as_text
from ollaya.store.checkpoint import RECIPE_VERSION, Checkpoint, Source

# The log-odds below which a noul's true side does not hold, however little its false side does. Without it, a text
# that has to do with neither side is true half of the time.
_LEAST_TRUE = -3.0


class _Template(NamedTuple):
    """A recipe's `statements`: how a lone statement is put to the network.

    A plain NLI model has learned what follows from a text, and not what is true of it, unless the premise quotes it.
    """

    before_state: str = ""
    after_state: str = ""
    before_hypothesis: str = ""
    bias: float = 0.0  # added to the log-odds


class Nli(Encoder):
    def __init__(self, checkpoint: Checkpoint, compute: Compute) -> None:
        recipe = checkpoint.recipe
        super().__init__(pairs.network(recipe), checkpoint, compute)
        self._separators = pairs.separators(recipe)
        self._reads_last = encoders.reads_last(recipe["config"])
        self._entailment: int = recipe["labels"].index(ENTAILMENT)
        self._cls, self._sep = (compact([recipe["special_tokens"][role]]) for role in ("cls", "sep"))
        self.hypotheses = WORDINGS[recipe["hypotheses"]]
        self._sentences = recipe["hypotheses"] in SENTENCES
        self._statements = _Template(**recipe.get("statements", {}))

    def preprocess(self, request: Request) -> Inputs[Rows]:
        state = compact(self._tokenizer.encode_state(self._spelled(as_text(request.state))))
        rows, needed = [], 0
        known: dict[tuple[_Template, bytes], Row] = {}
        for question in request.questions:
            # A template may repeat long instructions for every option, so a small request can be huge to tokenise,
            # and the texts too large to keep.
            check_request_tokens(needed, request.max_tokens)
            request.context.check_cancelled()
            template = self._statements if is_statement(question) else _Template()
            for hypothesis in self.hypotheses(question):
                if (key := (template, hashlib.blake2b(hypothesis.encode(), digest_size=16).digest())) not in known:
                    before, after = request.context.once((self, key), partial(self._around, template, hypothesis))
                    known[key] = self._row(before, state, after, question, request.model)
                    needed += known[key].tokens
                rows.append(known[key])
        return make_inputs(state, rows, partial(self._read, request.questions))

    def _around(self, template: _Template, hypothesis: str) -> tuple[bytes, bytes]:
        """The tokens before the state, and those after it."""
        before, after, judged = (
            compact(self._tokenizer.encode(text, self.context_length)) if text else b""
            for text in (template.before_state, template.after_state, template.before_hypothesis + hypothesis)
        )
        return self._cls + before, after + self._sep * self._separators + judged + self._sep

    def _row(self, before: bytes, state: bytes, after: bytes, question: Question, model: str) -> Row:
        state_tokens = len(state) // ID_BYTES
        fixed = (len(before) + len(after)) // ID_BYTES
        kept = min(state_tokens, self.context_length - fixed)
        if kept < min(state_tokens, 1):
            message = f"the question leaves no room for the state in the {self.context_length} tokens of {model}"
            raise refused(f"{message}; shorten its instructions or descriptions", "questions", question.id)
        reads = (fixed + kept - 1 if self._reads_last else 0,)
        return Row(before, state, *self._kept(state_tokens, kept), after, reads)

    def _outputs(self, rows: Sequence[Row], results: Feeds) -> list[Output]:
        return [Output(logits) for logits in results["logits"]]

    def _read(self, questions: Sequence[Question], outputs: Sequence[Output]) -> Scores:
        rows = (output.logits.tolist() for output in outputs)
        return Scores([np.array(self._option_logits(question, rows), np.float32) for question in questions])

    def _option_logits(self, question: Question, rows: Iterator[list[float]]) -> list[float]:
        column = self._entailment
        own = [next(rows) for _ in range(1 if is_statement(question) else len(question.labels))]
        logits = [row[column] for row in own]
        others = own[-1][:column] + own[-1][column + 1 :]
        if question.type != "noul":
            return logits
        if not self._sentences:
            return [np.logaddexp.reduce(others), *logits] if is_statement(question) else logits
        # Plain NLI models call most true statements neutral, and seldom contradict an unrelated one. So a statement
        # is held against the mean of those two logits.
        false = fmean(others)
        if is_statement(question):
            return [false, logits[0] + self._statements.bias]
        return [np.logaddexp(logits[0], false + _LEAST_TRUE), logits[1]]


def load(checkpoint: Checkpoint, compute: Compute) -> Nli:
    return Nli(checkpoint, compute)


def claims(folder: Path, config: Config) -> bool:
    return purpose.purpose(folder, config) == purpose.NLI


def inspect(folder: Path) -> Source:
    config = read_json(folder, "config.json")
    labels, weights = _labels(config), weight_files(folder)
    tokenizer = open_tokenizer(folder, config)
    recipe = {
        "recipe": RECIPE_VERSION,
        "family": "nli",
        "config": config,
        **pairs.layout(config, tokenizer),
        "labels": labels,
        "hypotheses": "bart" if config["model_type"] == "bart" else "modernbert",  # their authors' own templates
        "windows": "logit",
        **truncation(folder, tokenizer, encoders.longest(config), 1, _usual_length(config)),
    }
    return checked(pairs.network(recipe), Checkpoint(recipe, weights, tokenizer.file), tokenizer, {})


def _labels(config: Config) -> list[str]:
    labels = purpose.nli_labels(config)
    if labels.count(ENTAILMENT) != 1:
        raise broken(f"config.json: id2label must name one label {ENTAILMENT!r}; it has {labels}")
    return labels


def _usual_length(config: Config) -> int | None:
    """ModernBERT has 8,192 positions, but its classifiers learn on 512 unless their tokenizer states a length."""
    return min(encoders.longest(config), 512) if config["model_type"] == "modernbert" else None
