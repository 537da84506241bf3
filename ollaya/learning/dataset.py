"""What `train` learns from: distinct states, and for each question the rows that label them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ollaya.learning.groups import Groups
from ollaya.schema.arrays import Flags, Ints, Singles
from ollaya.schema.questions import Question, as_text

NAMED_BELOW = 20  # states of a label, above which its name adds nothing
NAME_CHARACTERS = 2000

Fields = Sequence[str]  # one state's prepared texts


@dataclass(frozen=True, slots=True)
class Examples:
    """One question's labelled rows, copies included."""

    question: Question
    rows: Ints  # positions in the table
    states: Ints  # [rows]
    labels: Ints  # [rows]
    names: Ints  # [options]: the state that is each one's name; empty for a noul
    shares: Singles | None = None  # [rows, options]: a teacher's probabilities, if the labels are only its top answers
    superset: Examples | None = None  # the rows to learn from, where only these ones may judge the result
    teacher: Examples | None = None  # what a teacher said of other states, which these labels correct

    @classmethod
    def of(
        cls, question: Question, state_of_row: Ints, label_of_row: Ints, names: Ints, shares: Singles | None = None
    ) -> Examples:
        """A negative state or label leaves its row out. Their order owes nothing to the table's."""
        (rows,) = np.nonzero((state_of_row >= 0) & (label_of_row >= 0))
        rows = rows[np.lexsort((label_of_row[rows], state_of_row[rows]))]
        return cls(
            question, rows, state_of_row[rows], label_of_row[rows], names, None if shares is None else shares[rows]
        )

    @property
    def has_true_labels(self) -> bool:
        return self.shares is None

    def take(self, rows: Flags) -> Examples:
        """It learns from the same rows, and is judged by these."""
        shares = None if self.shares is None else self.shares[rows]
        return replace(
            self,
            rows=self.rows[rows],
            states=self.states[rows],
            labels=self.labels[rows],
            shares=shares,
            superset=self.learned,
        )

    @property
    def learned(self) -> Examples:
        return self.superset or self

    @property
    def counts(self) -> Ints:
        """Of each option, the distinct states that teach it."""
        return np.bincount(self.learned.labels[self.learned._distinct], minlength=len(self.question.labels))

    @property
    def names_alone(self) -> Ints:
        """The names of the labels that have no row."""
        return self.names[np.flatnonzero(self.counts[: len(self.names)] == 0)]

    def conflicts(self) -> list[Ints]:
        """For each state with several labels, a row for each of them."""
        first = self._distinct
        _, starts, sizes = np.unique(self.states[first], return_index=True, return_counts=True)
        found = [np.sort(self.rows[first[i : i + n]]) for i, n in zip(starts[sizes > 1], sizes[sizes > 1], strict=True)]
        return sorted(found, key=lambda rows: rows[0])

    def to_learn(self) -> tuple[Ints, Singles]:
        """Rising states, and [states, options] their labels' shares. The names of labels with few rows are last."""
        (named,) = np.nonzero(self.counts[: len(self.names)] < NAMED_BELOW)
        own = self.learned
        states, places = np.unique(np.concatenate([own.states, self.names[named]]), return_inverse=True)
        votes, of_rows = np.zeros((len(states), len(self.question.labels)), np.float32), places[: len(own.rows)]
        if own.shares is None:
            np.add.at(votes, (of_rows, own.labels), 1)
        else:
            np.add.at(votes, of_rows, own.shares)
        votes[places[len(of_rows) :], named] += 1
        return states, votes / votes.sum(axis=1, keepdims=True)

    @property
    def batch_key(self) -> tuple[bytes, ...]:
        """Equal for questions that learn from the same states, which can share the work."""
        return tuple(each.to_learn()[0].tobytes() for each in (self, self.teacher) if each)

    def shares_of(self, count: int) -> Singles:
        """[states and names, options]: `to_learn` for all `count` of them, with zeros for those that teach nothing."""
        found = np.zeros((count, len(self.question.labels)), np.float32)
        for states, shares in (each.to_learn() for each in (self.teacher, self) if each):
            found[states] = shares
        return found

    @property
    def _distinct(self) -> Ints:
        return np.flatnonzero(np.diff(self.states * len(self.question.labels) + self.labels, prepend=-1))


@dataclass(frozen=True, slots=True)
class Dataset:
    """The rows' states come first, in an order that owes nothing to their labels, and then the labels' names."""

    texts: Sequence[Fields]
    features: Singles  # [states and names, width]
    cut: Flags  # [states]: whether the base read only a part
    groups: Groups  # of the states
    examples: Sequence[Examples]
    tuned: Flags | None = None  # [states]: whether the base was fine-tuned on it, so that it looks too familiar

    @property
    def promised(self) -> Flags:
        """[states]: those that a promise is about. A teacher's answers show nothing, so they count only alone."""
        labelled = [each.learned.states for each in self.examples if each.has_true_labels]
        states = np.arange(len(self.groups.of_state))
        return np.isin(states, np.concatenate(labelled) if labelled else states)


def names_of(question: Question) -> list[str]:
    """A text for each option that can stand in for a row. "true" and "false" cannot."""
    if question.type == "noul":
        return []
    descriptions = [as_text(description) for description in question.descriptions]
    if question.type == "choice":
        pairs = zip(question.labels, descriptions, strict=True)
        descriptions = [": ".join(filter(None, (label.replace("_", " "), text))) for label, text in pairs]
    return [text[:NAME_CHARACTERS] for text in descriptions]
