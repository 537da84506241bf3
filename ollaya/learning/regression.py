"""Each question's two ridge regressions, on features and on n-grams, and the head that joins them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ollaya.learning import link, tfidf
from ollaya.learning.dataset import Dataset, Examples
from ollaya.learning.groups import RECURRING_ROWS
from ollaya.learning.landmarks import Landmarks
from ollaya.learning.ridge import Problem, solve_primal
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
        states, shares = examples[0].to_learn()[0], [each.to_learn()[1] for each in examples]
        ends = np.cumsum([0, *(each.shape[1] for each in shares)])
        columns = [slice(start, end) for start, end in pairwise(ends)]
        targets = np.hstack([each - 1 / each.shape[1] for each in shares])  # above chance
        groups, copies = self._groups[states], self._copies[states]
        ridge = choose_ridge(
            self._features(states[:SAMPLE]), Problem(targets[:SAMPLE], groups[:SAMPLE], copies[:SAMPLE], 0), ends[1:-1]
        )
        problem = Problem(targets, groups, copies, ridge)
        dense = solve_primal(lambda rows: self._features(states[rows]), problem)
        lexical = tfidf.solve(self._vectors[states], problem)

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
            dense = solve_primal(lambda rows: self._features(states[rows]), problem._replace(targets=taught))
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

    def _features(self, states: Ints) -> Singles:
        self._poll()
        directions, constant = self._directions[states], np.ones((len(states), 1), np.float32)
        return np.hstack([self._landmarks.transform(directions), LINEAR * directions, constant])
