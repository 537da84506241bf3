"""Each question's two ridge regressions, on features and on n-grams, and the head that joins them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from ollaya.learning import link, logistic, tfidf
from ollaya.learning.dataset import Dataset, Examples
from ollaya.learning.groups import RECURRING_ROWS
from ollaya.learning.landmarks import Landmarks
from ollaya.learning.prior import Prior, solve_from
from ollaya.learning.ridge import BLOCK, Problem, Solution, solve_primal
from ollaya.learning.selection import SAMPLE, choose_lexical_share, choose_ridge
from ollaya.schema.arrays import Ints, Singles
from ollaya.schema.heads import Head

LINEAR = np.float32(0.6)  # the features' own weight beside their kernel
RECURRING_WEIGHT = 5000.0  # so that a state with many copies gets the very scores that it is taught
NAME_WEIGHT = 8.0  # of the name of a label that has no row


@dataclass(frozen=True, slots=True)
class Fitted:
    """One question's."""

    head: Head
    dense: Singles  # [landmarks + width + 1, options]
    lexical: Singles  # [vocabulary + 1, options]
    held_out: Singles  # [its rows, options], like the next
    lexical_held_out: Singles


class Regression:
    def __init__(
        self,
        dataset: Dataset,
        landmarks: Landmarks,
        vocabulary: tfidf.Vocabulary,
        poll: Callable[[], object],
    ) -> None:
        self._directions, self._landmarks, self._poll = dataset.features, landmarks, poll
        self._vectors = vocabulary.transform(dataset.texts)
        groups, names = dataset.groups, np.arange(len(dataset.groups.of_state), len(dataset.texts))
        self._groups = np.concatenate([groups.of_state, names])
        self._copies = np.ones(len(dataset.texts), np.float32)
        self._copies[np.flatnonzero(groups.recurring & (groups.copies >= RECURRING_ROWS))] = RECURRING_WEIGHT
        for each in dataset.examples:
            self._copies[each.names_alone] = NAME_WEIGHT
        # A name counts as a group, or the rows' near copies would outweigh it.
        self._copies[names] *= np.median(np.bincount(groups.of_state))

    def fit(self, examples: Sequence[Examples]) -> dict[str, Fitted]:
        """Of questions that are labelled on the same states."""
        states, shares, problem = self._problem(examples)
        ends, (targets, _, copies, _) = np.cumsum([0, *(each.shape[1] for each in shares)]), problem
        columns = [slice(start, end) for start, end in pairwise(ends)]
        on_features, on_ngrams = self._priors([each.teacher for each in examples if each.teacher], states)
        solve_dense = partial(solve_from, on_features, self._dense_solver(states), questions=columns)
        dense = solve_dense(problem)
        lexical = solve_from(on_ngrams, partial(tfidf.solve, self._vectors[states]), problem, columns)

        heads, blend, taught = [], np.zeros(ends[-1], np.float32), targets.copy()
        for each, own, part in zip(examples, shares, columns, strict=True):
            first, second = dense.held_out[:, part], lexical.held_out[:, part]
            rows = np.searchsorted(states, each.states)
            judged = np.unique(rows) if each.superset else slice(None)
            blend[part] = share = choose_lexical_share(first[judged], second[judged], targets[judged, part])
            scores, new = ((1 - share) * first + share * second)[rows], copies[rows] == 1
            fitted = link.fit_link(each.question, scores[new], each.labels[new])
            heads.append(Head(each.question.type, each.question.labels, fitted, share))
            # A head sharpens its scores, so a recurring state is taught those that come out as its labels' shares.
            for i in np.flatnonzero((copies > 1) & (own.max(axis=1) < 1)):
                taught[i, part] = (link.scores_for(each.question, fitted, own[i]) - share * second[i]) / (1 - share)
        if (taught != targets).any():
            dense = solve_dense(problem._replace(targets=taught))
        held_out = (1 - blend) * dense.held_out + blend * lexical.held_out
        return {
            each.question.id: Fitted(
                head,
                ((1 - blend) * dense.weights)[:, part],
                lexical.weights[:, part],
                *(scores[np.searchsorted(states, each.states), part] for scores in (held_out, lexical.held_out)),
            )
            for each, head, part in zip(examples, heads, columns, strict=True)
        }

    def fit_logistic(self, examples: Examples) -> Solution:
        """On the n-grams alone. Its held-out logits are those of the question's rows."""
        self._poll()
        states, shares = examples.to_learn()
        weights, held_out = logistic.solve(self._vectors[states], shares, self._groups[states], self._copies[states])
        return Solution(weights, held_out[np.searchsorted(states, examples.states)])

    def _problem(self, examples: Sequence[Examples]) -> tuple[Ints, list[Singles], Problem]:
        """Their states, each one's shares of its options there, and the regression for them all."""
        states, shares = examples[0].to_learn()[0], [each.to_learn()[1] for each in examples]
        targets = np.hstack([each - 1 / each.shape[1] for each in shares])  # above chance
        groups, copies = self._groups[states], self._copies[states]
        sample, ends = (
            Problem(targets[:SAMPLE], groups[:SAMPLE], copies[:SAMPLE], 0),
            np.cumsum([each.shape[1] for each in shares]),
        )
        ridge = choose_ridge(self._features(states[:SAMPLE]), sample, ends[:-1])
        return states, shares, Problem(targets, groups, copies, ridge)

    def _priors(self, teachers: Sequence[Examples], states: Ints) -> tuple[Prior | None, Prior | None]:
        """The two models of a teacher's answers, and their scores for `states`."""
        if not teachers:
            return None, None
        own, _, problem = self._problem(teachers)
        dense, lexical = self._dense_solver(own)(problem).weights, tfidf.solve(self._vectors[own], problem).weights
        scores = np.vstack([self._features(part) @ dense for part in np.array_split(states, -(-len(states) // BLOCK))])
        return Prior(dense, scores), Prior(lexical, self._vectors[states] @ lexical)

    def _dense_solver(self, states: Ints) -> Callable[[Problem], Solution]:
        return partial(solve_primal, lambda rows: self._features(states[rows]))

    def _features(self, states: Ints) -> Singles:
        self._poll()
        directions, constant = self._directions[states], np.ones((len(states), 1), np.float32)
        return np.hstack([self._landmarks.transform(directions), LINEAR * directions, constant])
