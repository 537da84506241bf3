"""Zero-shot decisions by entailment: the state is a premise, and each option a hypothesis in a row of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ollaya.decisions.compute import Compute
from ollaya.decisions.errors import check_request_tokens, refused
from ollaya.decisions.questions import Question, as_text
from ollaya.engines.graph import Graph
from ollaya.engines.prepare import Describe
from ollaya.engines.rows import Feeds
from ollaya.engines.weights import broken
from ollaya.families.encoder import Encoder, checked, make_job
from ollaya.families.folder import read_json, weight_files
from ollaya.families.passes import Row, compact
from ollaya.families.protocol import Ask, Job
from ollaya.families.tokenizer import Tokenizer
from ollaya.networks import bart, deberta, modernbert
from ollaya.networks.config import Config, one_of, size
from ollaya.store.checkpoint import RECIPE_VERSION, Checkpoint, Source

ENTAILMENT = "entailment"


@dataclass(frozen=True, slots=True)
class _Style:
    """How one kind of network wants its rows. The templates are for an option with and without a description."""

    classifier: Callable[[Graph, Config, int], None]
    bare: str
    described: str = "{description}"
    level: str = "{description}"
    separators: int = 1  # between premise and hypothesis
    reads_last: bool = False
    max_len: int = 512  # unless the checkpoint's files say otherwise


_ANSWER = 'The answer to "{instructions}" is: '
_STYLES = {
    "bart": _Style(bart.classifier, "This example is {label}.", separators=2, reads_last=True, max_len=1024),
    "modernbert": _Style(modernbert.classifier, "This text is about {label}."),
    "deberta-v2": _Style(
        deberta.classifier, _ANSWER + "{label}", _ANSWER + "{label}: {description}", _ANSWER + "{description}"
    ),
}


class Nli(Encoder):
    def __init__(self, checkpoint: Checkpoint, compute: Compute) -> None:
        recipe = checkpoint.recipe
        super().__init__(_network(recipe), checkpoint, compute)
        self._style = _style(recipe["config"])
        self._entailment: int = recipe["labels"].index(ENTAILMENT)
        self._cls, self._sep = (compact([recipe["special_tokens"][role]]) for role in ("cls", "sep"))

    def plan(self, ask: Ask) -> Job:
        state = self._tokenizer.encode_state(as_text(ask.state))
        rows, needed = [], 0
        known: dict[str, Row] = {}
        for question in ask.questions:
            # A template may repeat long instructions for every option, so a small request can be huge to tokenise.
            check_request_tokens(needed, ask.max_tokens)
            for hypothesis in _hypotheses(self._style, question):
                if hypothesis not in known:
                    known[hypothesis] = self._row(hypothesis, len(state), question, ask.model)
                    needed += known[hypothesis].tokens
                rows.append(known[hypothesis])
        return make_job(ask, state, rows)

    def _row(self, hypothesis: str, state_tokens: int, question: Question, model: str) -> Row:
        ids = self._tokenizer.encode(hypothesis, self.context_length)
        fixed = len(ids) + self._style.separators + 2
        kept = min(state_tokens, self.context_length - fixed)
        if kept < min(state_tokens, 1):
            message = f"the question leaves no room for the state in the {self.context_length} tokens of {model}"
            raise refused(f"{message}; shorten its instructions or descriptions", "questions", question.id)
        after = self._sep * self._style.separators + compact(ids) + self._sep
        return Row(self._cls, 0, kept, after, (fixed + kept - 1 if self._style.reads_last else 0,))

    def _evaluate(self, rows: Sequence[Row], feeds: Feeds) -> list[list[float]]:
        logits: list[list[float]] = self._session.run(feeds)["logits"].tolist()
        return logits

    def _finish(self, job: Job, ask: Ask, outputs: list[list[float]]) -> None:
        rows = iter(outputs)
        job.logits = [np.array(self._option_logits(question, rows), np.float32) for question in ask.questions]

    def _option_logits(self, question: Question, rows: Iterator[list[float]]) -> list[float]:
        column = self._entailment
        if not _is_statement(question):
            return [next(rows)[column] for _ in question.labels]
        # Neutral counts as false. Were it dropped, a statement that has nothing to do with the state would be true.
        row = next(rows)
        return [np.logaddexp.reduce(row[:column] + row[column + 1 :]), row[column]]


def _is_statement(question: Question) -> bool:
    """Whether it is a noul that is judged by its instructions alone."""
    return question.type == "noul" and any(side in (None, "") for side in question.descriptions)


def _hypotheses(style: _Style, question: Question) -> Iterator[str]:
    instructions = as_text(question.instructions)
    if _is_statement(question):
        yield instructions
        return
    described = {"choice": style.described, "score": style.level, "noul": "{description}"}[question.type]
    for label, description in zip(question.labels, map(as_text, question.descriptions), strict=True):
        template = style.bare if question.type == "choice" and not description else described
        yield template.format(instructions=instructions, label=label, description=description)


def _style(config: Config) -> _Style:
    return _STYLES[one_of(config, "model_type", *_STYLES)]


def _network(recipe: dict[str, Any]) -> Describe:
    config, labels = recipe["config"], len(recipe["labels"])
    return lambda graph: _style(config).classifier(graph, config, labels)


def load(checkpoint: Checkpoint, compute: Compute) -> Nli:
    return Nli(checkpoint, compute)


def inspect(folder: Path) -> Source:
    config = read_json(folder, "config.json")
    labels, weights = _labels(config), weight_files(folder)
    tokenizer = Tokenizer(folder / "tokenizer.json")
    recipe = {
        "recipe": RECIPE_VERSION,
        "family": "nli",
        "config": config,
        "special_tokens": _special_tokens(config, tokenizer),
        "labels": labels,
        "max_len": _max_len(config, read_json(folder, "tokenizer_config.json", optional=True)),
    }
    return checked(_network(recipe), Checkpoint(recipe, weights, folder / "tokenizer.json"), tokenizer, {})


def _labels(config: Config) -> list[str]:
    names = config.get("id2label")
    if not isinstance(names, dict) or set(names) != set(map(str, range(len(names)))):
        raise broken("config.json has no id2label that numbers a classifier's labels from 0; import an NLI fine-tune")
    labels = [str(names[str(i)]).lower() for i in range(len(names))]
    if len(labels) < 2 or labels.count(ENTAILMENT) != 1:
        raise broken(f"config.json: id2label must name one label {ENTAILMENT!r}, among two or more; it has {labels}")
    return labels


def _special_tokens(config: Config, tokenizer: Tokenizer) -> dict[str, int]:
    frame, separators = tokenizer.frame(), _style(config).separators
    if not frame or frame[1:] != [frame[-1]] * (separators + 1):
        layout = f"CLS premise {'SEP ' * separators}hypothesis SEP"
        raise broken(f"tokenizer.json: the post_processor must join two texts as {layout}; use the model's own")
    return {"cls": frame[0], "sep": frame[-1], "pad": config.get("pad_token_id") or 0}


def _max_len(config: Config, tokenizer_config: Config) -> int:
    """ModernBERT has 8,192 positions, but its classifiers learn on 512 unless their tokenizer states a length."""
    style = _style(config)
    positions = size(config, "max_position_embeddings", style.max_len)
    stated = tokenizer_config.get("model_max_length")
    if type(stated) is int and 0 < stated < positions:
        return stated
    return min(positions, style.max_len) if config["model_type"] == "modernbert" else positions
