"""Which settings suit a base's features, and how good they are, from exact kernel ridge regression on a sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ollaya._native.heads import to_directions
from ollaya.learning import tfidf
from ollaya.learning.acceptance import RARE_SHARE
from ollaya.learning.dataset import Examples, Fields
from ollaya.learning.landmarks import rbf
from ollaya.learning.link import lexical_share
from ollaya.learning.ridge import Problem, solve_dual
from ollaya.schema.arrays import Floats, Ints, Singles
from ollaya.schema.scorer import lengths_of

SHARES = ((1, 5), (1, 1))  # topics show best in the last layer, and tone in the middle one
RIDGES = (0.05, 0.2, 0.7, 2.0)
TRIAL_RIDGE = 0.5  # of the n-grams, which is the same for every base
SAMPLE = 1000
MOST_PROBLEMS = 3
# Settings that are chosen on fewer rows of a rare label rank it no better than these, and flatter its held-out scores.
SCARCE_ROWS = 30
SCARCE_SHARES, SCARCE_RIDGE, SCARCE_LEXICAL = SHARES[1], 0.7, 0.2


@dataclass(frozen=True, slots=True)
class Trial:
    losses: Floats  # [sample]: each state's leave-one-out squared error
    error: float  # the mean over the questions of their share of wrong answers
    ranked: bool  # whether a label is scarce, so that those two are the `misranked` shares and 1 - AUC instead


def directions_of(features: Singles, shares: Sequence[float], centre: Singles | None = None) -> Singles:
    """In place."""
    to_directions(features, features.mean(axis=0) if centre is None else centre, lengths_of(shares))
    return features


def is_scarce(targets: Singles) -> bool:
    """Whether one of a question's two options is rare, and has too few rows to choose a setting by."""
    return targets.shape[1] == 2 and 0 < _rarer_rows(targets) < min(SCARCE_ROWS, RARE_SHARE * len(targets))


def misranked(scores: Floats, labels: Ints) -> Floats:
    """For each row of the rarer of two options, the share of the other rows that score as high, whose mean is 1 - AUC.

    It is 0 for those others.
    """
    option = np.bincount(labels).argmin()
    own, others = scores[:, option], np.sort(scores[labels != option, option])
    return np.where(labels == option, 1 - np.searchsorted(others, own) / len(others), 0)


def _rarer_rows(targets: Singles) -> int:
    return int(np.bincount(targets.argmax(axis=1), minlength=2).min())


def _all_scarce(parts: Sequence[tuple[Problem, Ints]]) -> bool:
    return bool(parts) and all(is_scarce(own) for problem, ends in parts for own in np.hsplit(problem.targets, ends))


def choose_shares(features: Singles, sample: Ints, examples: Sequence[Examples]) -> tuple[int, ...]:
    """`features` are those of the rising states `sample`, which are one of each group."""
    return _best_fit(features, _problems(sample, examples))[0]


def try_features(texts: Sequence[Fields], features: Singles, examples: Sequence[Examples]) -> Trial:
    """How well these states, of which none is a near copy of another, can be learned."""
    parts, vectors = _problems(np.arange(len(texts)), examples), tfidf.Vocabulary.fit(texts).transform(texts)
    losses, errors, scarce = np.zeros(len(texts)), [], _all_scarce(parts)
    for (problem, ends), dense in zip(parts, _best_fit(features, parts)[1], strict=True):
        lexical = tfidf.solve(vectors[problem.groups], problem._replace(ridge=TRIAL_RIDGE)).held_out
        for own, first, second in zip(*(np.hsplit(x, ends) for x in (problem.targets, dense, lexical)), strict=True):
            share = choose_lexical_share(first, second, own)
            scores = (1 - share) * first + share * second
            if scarce:
                losses[problem.groups] += (wrong := misranked(scores, own.argmax(axis=1)))
                errors.append(wrong.sum() / _rarer_rows(own))
            else:
                scores = _rescaled(scores, own)
                losses[problem.groups] += np.square(scores - own).sum(axis=1)
                errors.append((scores.argmax(axis=1) != own.argmax(axis=1)).mean())
    return Trial(losses, float(np.mean(errors or 1)), scarce)


def _problems(sample: Ints, examples: Sequence[Examples]) -> list[tuple[Problem, Ints]]:
    """For questions that are labelled on the same states: their problem, and the columns at which they part.

    Each state's group is its place in `sample`.
    """
    labelled: dict[bytes, tuple[Ints, list[Singles]]] = {}
    for each in examples:
        states, shares = each.to_learn()
        _, places, own = np.intersect1d(sample, states, return_indices=True)
        if len(places):
            labelled.setdefault(places.tobytes(), (places, []))[1].append(shares[own] - 1 / shares.shape[1])
    return [
        (
            Problem(np.hstack(targets), places, np.ones(len(places), np.float32), 0),
            np.cumsum([x.shape[1] for x in targets[:-1]], dtype=int),
        )
        for places, targets in list(labelled.values())[:MOST_PROBLEMS]
    ]


def _best_fit(features: Singles, parts: Sequence[tuple[Problem, Ints]]) -> tuple[tuple[int, ...], list[Singles]]:
    """The best shares, and each problem's held-out scores with them."""
    problems = [problem for problem, _ in parts]
    tried, ridges = ([SCARCE_SHARES], [SCARCE_RIDGE]) if _all_scarce(parts) else (SHARES, RIDGES[::2])
    kernels = {shares: rbf((x := directions_of(features.copy(), shares)) @ x.T) + 1 for shares in tried}
    held_out = {
        (shares, ridge): [
            solve_dual(kernels[shares][np.ix_(each.groups, each.groups)], each._replace(ridge=ridge)).held_out
            for each in problems
        ]
        for shares, ridge in product(tried, ridges)
    }
    best = min(held_out, key=lambda key: sum(map(_loss, held_out[key], problems)))
    return best[0], held_out[best]


def choose_lexical_share(dense: Singles, lexical: Singles, targets: Singles) -> float:
    return SCARCE_LEXICAL if is_scarce(targets) else lexical_share(dense, lexical, targets)


def choose_ridge(features: Singles, problem: Problem, ends: Ints) -> float:
    """From a sample's features, as the regression will have them. The questions' columns part at `ends`."""
    if _all_scarce([(problem, ends)]):
        return SCARCE_RIDGE
    kernel = features @ features.T
    return min(
        RIDGES, key=lambda ridge: _loss(solve_dual(kernel.copy(), problem._replace(ridge=ridge)).held_out, problem)
    )


def _loss(scores: Singles, problem: Problem) -> float:
    return float(np.square(_rescaled(scores, problem.targets) - problem.targets).sum())


def _rescaled(scores: Singles, targets: Singles) -> Singles:
    """A head's temperature undoes a ridge's shrinking, so that must not count against it."""
    level = targets.mean(axis=0)
    scale = ((scores - level) * (targets - level)).sum() / max(np.square(scores - level).sum(), 1e-9)
    return np.asarray(level + max(scale, 0) * (scores - level))
