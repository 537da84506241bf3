"""What laya and nli share: a job is a list of independent rows, which run in passes of bounded size."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ollaya.decisions.compute import Compute
from ollaya.engines.prepare import Describe
from ollaya.engines.rows import Feeds, pack
from ollaya.engines.session import check, open_session
from ollaya.engines.weights import Weights, broken
from ollaya.families.folder import count_text
from ollaya.families.passes import Backlog, Pass, Row, compact
from ollaya.families.protocol import Ask, Job
from ollaya.families.tokenizer import Tokenizer
from ollaya.store.checkpoint import Checkpoint, Source

# A pass needs some hundreds of tokens to repay reading the weights. Any more only delays the callers that come next.
_CPU_TOKENS = 512
_TOKENS_PER_THREAD = 64  # so that every thread of a large machine has rows to attend to
_GPU_TOKENS = 16_384


class Encoder(ABC):
    def __init__(self, describe: Describe, checkpoint: Checkpoint, compute: Compute) -> None:
        self._tokenizer = Tokenizer(checkpoint.tokenizer, compute.threads)
        self._session = open_session(describe, checkpoint, compute)
        self.placement = self._session.placement
        self.context_length: int = checkpoint.recipe["max_len"]
        self.shares_passes = self._session.integer
        on_cpu = max(_CPU_TOKENS, _TOKENS_PER_THREAD * compute.threads)
        self._budget = on_cpu if self.placement.device == "cpu" else _GPU_TOKENS
        # One token is enough to page the weights in, which the first caller would otherwise wait for.
        self._evaluate([Row(compact([0]), 0, 0, b"", (0,))], pack([[0]], [[0]]))

    @abstractmethod
    def _evaluate(self, rows: Sequence[Row], feeds: Feeds) -> list[Any]:
        """Run the network, and give what it says of each row."""

    @abstractmethod
    def _finish(self, job: Job, ask: Ask, outputs: list[Any]) -> None:
        """Set the job's results from the outputs of its rows."""

    def advance(self, jobs: Sequence[Job]) -> None:
        batch = Pass([job.work[1] for job in jobs], self._budget, padded=not self._session.integer)
        batch.deliver(self._evaluate(batch.rows, pack(batch.ids(), [row.reads for row in batch.rows])))
        for job in jobs:
            ask, backlog = job.work
            if not backlog.waiting:
                self._finish(job, ask, [backlog.outputs[row] for row in backlog.rows])

    def alive(self) -> bool:
        return True

    def close(self) -> None:
        self._session.close()
        del self._tokenizer


def make_job(ask: Ask, state: Sequence[int], rows: Sequence[Row], collapsed: Sequence[str] = ()) -> Job:
    backlog = Backlog(state, rows)
    return Job(
        input_tokens=sum(row.tokens for row in rows),
        evaluated_tokens=backlog.tokens_left,
        state_tokens=len(state),
        state_truncated=any(row.stop - row.start < len(state) for row in rows),
        work=(ask, backlog),
        collapsed=collapsed,
    )


def checked(describe: Describe, checkpoint: Checkpoint, tokenizer: Tokenizer, calibration: dict[str, Any]) -> Source:
    """The checkpoint as a source for the store, once its tensors and its tokenizer are known to fit its config."""
    recipe = checkpoint.recipe
    check(describe, checkpoint)
    if (largest := tokenizer.largest_id()) >= (vocabulary := recipe["config"]["vocab_size"]):
        raise broken(f"tokenizer.json has ids up to {largest}, but vocab_size is {vocabulary}; use the model's own")
    config = {
        "model_format": "onnx",
        "family": recipe["family"],
        "parameter_size": count_text(Weights(checkpoint.weights).parameters),
        "context_length": recipe["max_len"],
    }
    return Source(checkpoint, config, calibration)
