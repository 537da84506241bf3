"""A loaded laya checkpoint."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from ollaya.decisions.compute import Compute
from ollaya.engines.rows import Feeds
from ollaya.engines.weights import Floats, Weights
from ollaya.families.encoder import Encoder
from ollaya.families.laya.act import ActHead
from ollaya.families.laya.rows import Planner
from ollaya.families.passes import Row
from ollaya.families.protocol import Ask, Job
from ollaya.networks.modernbert import decision_model
from ollaya.store.checkpoint import Checkpoint

_Output = tuple[Floats, Floats | None]  # the markers' logits, and the first token's state if it was read


class Laya(Encoder):
    def __init__(self, checkpoint: Checkpoint, compute: Compute) -> None:
        config = checkpoint.recipe["config"]
        super().__init__(partial(decision_model, config=config), checkpoint, compute)
        self._planner = Planner(checkpoint.recipe, self._tokenizer)
        self._act = ActHead(Weights(checkpoint.weights), config["hidden_size"])

    def plan(self, ask: Ask) -> Job:
        return self._planner.plan(ask)

    def _evaluate(self, rows: Sequence[Row], feeds: Feeds) -> list[_Output]:
        results = self._session.run(feeds | {"types": np.array([row.kind for row in rows], np.int64)})
        logits, states, bounds = results["logits"][:, 0], results["states"], feeds["read_offsets"].tolist()
        # A state is copied because a view of it would keep those of the whole pass.
        return [
            (logits[start + 1 : stop], states[start].copy()) if row.reads[0] == 0 else (logits[start:stop], None)
            for row, (start, stop) in zip(rows, pairwise(bounds), strict=True)
        ]

    def _finish(self, job: Job, ask: Ask, outputs: list[_Output]) -> None:
        job.act_probabilities = [self._act.probability(state, z) for z, state in outputs if state is not None]
        job.logits = [logits for logits, _ in outputs]


def load(checkpoint: Checkpoint, compute: Compute) -> Laya:
    return Laya(checkpoint, compute)
