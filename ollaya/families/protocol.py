"""What every family offers to the runtime. One thread makes all the calls on a model."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ollaya.decisions.compute import Placement
from ollaya.decisions.questions import Content, Question

Logits = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Ask:
    model: str  # the answering model's name, for error messages
    state: Content
    questions: Sequence[Question]
    images: Sequence[bytes] = ()  # PNG files
    act: bool = False  # whether the caller reads `Job.act_probabilities`
    max_tokens: int = sys.maxsize  # a job that evaluates more will be refused, so planning may give up early


@dataclass(eq=False, slots=True)
class Job:
    """One state's work: `Model.plan` measures it, and `Model.advance` does it."""

    input_tokens: int  # as `usage` reports them
    evaluated_tokens: int  # what the network will really read; fewer where questions share the state
    state_tokens: int  # before any cut
    state_truncated: bool
    work: Any  # the family's own record of what is left
    collapsed: Sequence[str] = ()  # ids of the questions in which cutting made two options identical
    # None until the job is finished. Then, per question and before any temperature, [K] option logits (a noul's
    # are false, true), or [K, 2] no/yes logits where each level of a score was judged alone.
    logits: list[Logits] | None = None
    act_probabilities: list[float] = field(default_factory=list)  # per question; empty without an act head


class Model(Protocol):
    placement: Placement
    context_length: int
    shares_passes: bool  # True only where sharing a pass with other states cannot change a bit

    def plan(self, ask: Ask) -> Job:
        """Tokenise and check the model's limits, in memory that does not grow with rows x state length.

        The recipe's `max_options` and `max_images`, and the pictures' sizes, were checked before the load.
        """

    def advance(self, jobs: Sequence[Job]) -> None:
        """Run one slice of bounded time and memory, and set `logits` on the jobs that it finishes.

        `jobs` are unfinished and oldest first; there is just one unless `shares_passes`. A job may be dropped
        between slices. After an exception the runtime fails these jobs and closes the model.
        """

    def alive(self) -> bool:
        """False once the engine has died, so that the next request loads the model again. Any thread may ask."""

    def close(self) -> None:
        """Give the memory back."""
