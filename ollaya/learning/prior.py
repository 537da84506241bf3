"""A ridge regression that is shrunk towards another model, and not towards zero: labelled rows correct a teacher.

Giving those rows more weight among the teacher's does far less, since the teacher's rows around them keep the model
where it was. The other model has seen no label, so the held-out scores stay held out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ollaya.learning.ridge import Problem, Solution
from ollaya.schema.arrays import Singles

SCALE, SCALE_SPREAD = 0.8, 0.2  # the other model's weight before any label is seen, and its standard deviation


class Prior(NamedTuple):
    weights: Singles  # [features, outputs]
    scores: Singles  # [the problem's rows, outputs]


def solve_from(
    prior: Prior | None, solve: Callable[[Problem], Solution], problem: Problem, questions: Sequence[slice]
) -> Solution:
    """`questions` are the columns of each, which has its own scale."""
    if prior is None:
        return solve(problem)
    both = solve(problem._replace(targets=np.hstack([problem.targets, prior.scores])))
    (weights, same_weights), (held_out, same_held_out) = (np.hsplit(each, 2) for each in both)
    errors, gains, scales = problem.targets - held_out, prior.scores - same_held_out, np.empty_like(weights[0])
    for own in questions:
        precision = np.square(errors[:, own]).mean() / SCALE_SPREAD**2 + 1e-9
        scales[own] = ((gains * errors)[:, own].sum() + precision * SCALE) / (
            np.square(gains[:, own]).sum() + precision
        )
    np.maximum(scales, 0, out=scales)
    return Solution(weights + scales * (prior.weights - same_weights), held_out + scales * gains)
