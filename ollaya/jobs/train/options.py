"""The keyword options of `train`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ollaya.jobs.inputs import Data
from ollaya.jobs.options import CreateOptions
from ollaya.schema.extras import require

DEFAULT_TEACHER = "zeroshot"


@dataclass(frozen=True, kw_only=True)
class TrainOptions(CreateOptions):
    max_error: float | None = 0.05
    base: str | Sequence[str] | None = None  # none lets the rows choose; of several, the most accurate is kept
    keep_text: bool = False
    finetune: bool = False
    unlabelled: Data = None
    teacher: str | None = None  # it answers those rows, and any others that lack a label
    sampled_column: str | None = None  # its yeses alone are measured; all rows are learned from
    report: str | Path | None = None
    review: str | Path | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.finetune:
            require("finetune", "--finetune", "torch")
        if self.unlabelled is not None and not self.teacher:
            object.__setattr__(self, "teacher", DEFAULT_TEACHER)
