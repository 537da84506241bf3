"""What a model has learned rides on its family's plan: the features of the state's one row serve all of its heads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from ollaya.families.protocol import Ask, Network, Output, Plan, Rows, Scores, Steps

Work = TypeVar("Work", bound=Rows | Steps)


def plan(network: Network[Work], ask: Ask) -> Plan[Work]:
    """The family is asked only the questions that have no head. If it gives features, its first row is the state's."""
    if not (ask.scorer or ask.features):
        return network.plan(ask)
    known = ask.scorer.heads.questions if ask.scorer else {}
    learned = [question for question in ask.questions if question.id in known]
    rest = network.plan(replace(ask, questions=[question for question in ask.questions if question.id not in known]))
    work = rest.work
    assert isinstance(work, Rows)

    def read(outputs: Sequence[Output]) -> Scores:
        features = outputs[0].features
        assert features is not None
        theirs = iter(work.read(outputs).logits)
        ours = iter(ask.scorer.logits(features, learned) if ask.scorer and learned else ())
        logits = [next(ours if question.id in known else theirs) for question in ask.questions]
        return Scores(logits, features=features if ask.features else None)

    return replace(rest, work=work._replace(read=read))
