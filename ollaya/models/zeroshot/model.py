"""Two stages on two networks: the encoder compares the state with every option, and then the judge reads the best."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from ollaya.backends.onnx.weights import Floats, broken
from ollaya.models import load_network
from ollaya.models.embed.model import Embed
from ollaya.models.hypotheses import is_statement
from ollaya.models.nli import Nli
from ollaya.models.protocol import ID_BYTES, Inputs, Logits, Output, Request, Row, RowNetwork, Rows, Scores
from ollaya.models.zeroshot import passages, scoring
from ollaya.schema.compute import Compute
from ollaya.schema.errors import check_request_tokens, check_state_tokens
from ollaya.schema.questions import Question
from ollaya.store.checkpoint import Checkpoint

_JUDGED = -1  # a row's kind, which is none of the encoder's


class _Text(NamedTuple):
    passages: list[str]
    rows: list[Row]  # the encoder's, one a passage
    tokens: int


class _Compared(NamedTuple):
    """A question as the encoder reads it."""

    question: Question
    text: _Text
    options: Sequence[Row]


class _Excerpt(NamedTuple):
    inputs: Inputs[Rows]  # the judge's
    similarities: Logits
    length: int

    def verdict(self, outputs: Iterator[Output]) -> scoring.Verdict:
        """Takes its own from the front of `outputs`."""
        work = self.inputs.work
        logits = work.postprocess(list(islice(outputs, len(work.rows)))).logits
        odds = np.array([true - false for false, true in logits], np.float32)
        return scoring.Verdict(odds, self.similarities, self.length)


class ZeroShot(RowNetwork):
    def __init__(self, encoder: Embed, judge: Nli, weights: scoring.Weights) -> None:
        self._encoder, self._judge, self._weights = encoder, judge, weights
        self.placement = replace(
            judge.placement,
            size=encoder.placement.size + judge.placement.size,
            size_vram=encoder.placement.size_vram + judge.placement.size_vram,
        )
        self.context_length = judge.context_length
        self.shares_batches = encoder.shares_batches and judge.shares_batches
        self.pads_rows = encoder.pads_rows or judge.pads_rows
        self.batch_tokens, self.batch_threads = judge.batch_tokens, judge.batch_threads

    def preprocess(self, request: Request) -> Inputs[Rows]:
        by_scope = {
            everything: passages.readable(request.state, everything=everything)
            for everything in {question.type == "noul" for question in request.questions}
        }
        texts = {text: self._text(text, request) for text in dict.fromkeys(by_scope.values())}
        rows, compared = [row for text in texts.values() for row in text.rows], []
        tokens = sum(row.tokens for row in rows)
        for question in request.questions:
            options = self._encoder.option_rows(request, self._for_encoder(question))
            compared.append(_Compared(question, texts[by_scope[question.type == "noul"]], options))
            rows += options
            check_request_tokens(tokens := tokens + sum(row.tokens for row in options), request.max_tokens)

        def postprocess(outputs: Sequence[Output]) -> Scores:
            vectors = {row: output.vector for row, output in zip(rows, outputs, strict=True)}
            return Scores((), next_stage=partial(self._judging, request, compared, vectors, tokens))

        state_tokens = max((text.tokens for text in texts.values()), default=0)
        return Inputs(tokens, tokens, state_tokens, False, Rows(rows, postprocess))

    def _text(self, text: str, request: Request) -> _Text:
        pieces, rows, tokens = passages.split(text), [], 0
        for piece in pieces:
            request.context.check_cancelled()
            rows.append(self._encoder.text_row(piece))
            check_state_tokens(tokens := tokens + len(rows[-1].state) // ID_BYTES)
        return _Text(pieces, rows, tokens)

    def _judging(
        self, request: Request, compared: Sequence[_Compared], vectors: dict[Row, Logits | None], spent: int
    ) -> Inputs[Rows]:
        """The second stage. `spent` are the tokens of the first."""
        rows: list[Row] = []
        prepared, tokens = [], 0
        for question, text, options in compared:
            request.context.check_cancelled()
            of_text, of_options = (np.array([vectors[row] for row in each]) for each in (text.rows, options))
            by_passage = scoring.similarities(question, of_text, of_options, self._weights)
            judged = scoring.shortlist(question, by_passage.max(axis=0))
            statements = [
                _statement(question, h) for i, h in enumerate(self._judge.hypotheses(question)) if i in judged
            ]
            excerpts = list(self._excerpts(replace(request, questions=statements), question, text, of_text, by_passage))
            prepared.append((question, judged, excerpts))
            for excerpt in excerpts:
                rows += (row._replace(kind=_JUDGED) for row in excerpt.inputs.work.rows)
                check_request_tokens(spent + (tokens := tokens + excerpt.inputs.input_tokens), request.max_tokens)

        def postprocess(outputs: Sequence[Output]) -> Scores:
            remaining, logits = iter(outputs), []
            for question, judged, excerpts in prepared:
                verdicts = [excerpt.verdict(remaining) for excerpt in excerpts]
                logits.append(scoring.combine(question, judged, verdicts, self._weights))
            return Scores(logits)

        truncated = any(excerpt.inputs.state_truncated for *_, excerpts in prepared for excerpt in excerpts)
        state_tokens = max((each.text.tokens for each in compared), default=0)
        return Inputs(tokens, tokens, state_tokens, truncated, Rows(rows, postprocess))

    def _excerpts(
        self, request: Request, question: Question, text: _Text, vectors: Floats, by_passage: Floats
    ) -> Iterator[_Excerpt]:
        """What the judge reads for a question. `request` has its hypotheses, and `by_passage` its similarities."""

        def excerpt(selection: list[int], similarities: Logits) -> _Excerpt:
            state = "".join(text.passages[i] for i in selection)
            return _Excerpt(self._judge.preprocess(replace(request, state=state)), similarities, len(state))

        is_noul, highest = question.type == "noul", by_passage.max(axis=0)
        relevance = by_passage[:, -1] if is_noul else by_passage.max(axis=1)
        for selection in passages.selections(text.passages, relevance):
            # The highest of many would make any long text look true.
            main = excerpt(selection, by_passage[selection].mean(axis=0) if is_noul else highest)
            if not main.inputs.state_truncated:
                break
        yield main
        # In a choice, the highest similarities already carry a deciding sentence.
        if question.type != "choice" and (outliers := passages.outliers(vectors, relevance, self._weights.outlier)):
            yield from (excerpt([i], by_passage[i]) for i in outliers)
            if not is_noul:
                yield excerpt([], highest)

    def _for_encoder(self, question: Question) -> Question:
        """The encoder compares the state with a lone statement as it would with a level."""
        if not is_statement(question):
            return question
        return Question(question.id, "score", "", ("0",), tuple(self._judge.hypotheses(question)))

    def forward(self, rows: Sequence[Row], threads: int) -> Sequence[Output]:
        outputs: dict[Row, Output] = {}
        for network in (self._encoder, self._judge):
            if own := [row for row in rows if (row.kind == _JUDGED) == (network is self._judge)]:
                outputs.update(zip(own, network.forward(own, threads), strict=True))
        return [outputs[row] for row in rows]

    def alive(self) -> bool:
        return self._encoder.alive() and self._judge.alive()

    def close(self) -> None:
        self._encoder.close()
        self._judge.close()


def _statement(question: Question, hypothesis: str) -> Question:
    return Question(question.id, "noul", hypothesis, ("false", "true"), (None, None))


def load(checkpoint: Checkpoint, compute: Compute) -> ZeroShot:
    if [part.recipe.get("family") for part in checkpoint.parts] != ["embed", "nli"]:
        raise broken("a zeroshot model must have two parts, of the families embed and nli; pull it again")
    with ExitStack() as on_failure:
        networks = []
        for part in checkpoint.parts:
            networks.append(load_network(part, compute))
            on_failure.callback(networks[-1].close)
        encoder, judge = networks
        assert isinstance(encoder, Embed) and isinstance(judge, Nli)
        network = ZeroShot(encoder, judge, scoring.Weights(**checkpoint.recipe["weights"]))
        on_failure.pop_all()
    return network
