"""Training on one base: on all rows for a model, or on a sample to compare it with another."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import numpy as np

from ollaya.jobs.collecting import left_out
from ollaya.jobs.progress import Reporter
from ollaya.jobs.states import UNREAD, States
from ollaya.jobs.summary import option_names
from ollaya.jobs.train.features import Base
from ollaya.jobs.train.rows import Rows
from ollaya.jobs.train.sample import check_sampled
from ollaya.learning.dataset import Dataset, Examples, Fields, names_of
from ollaya.learning.groups import Groups, alike_in_meaning, alike_in_rare_ngrams
from ollaya.learning.selection import SHARES, Trial, directions_of, try_features
from ollaya.learning.thresholds import Evidence
from ollaya.learning.training import train
from ollaya.models.text.fields import prepare
from ollaya.schema.arrays import Flags, Ints, Singles
from ollaya.schema.heads import Keep
from ollaya.schema.scorer import Scorer
from ollaya.tables.cells import quoted, unusable
from ollaya.tables.labels import UNLABELLED, Labels


@dataclass(frozen=True, slots=True)
class TrainingRun:
    base: Base
    scorer: Scorer
    texts: Sequence[Fields]  # the states', and then the labels' names
    groups: Groups
    examples: list[Examples]  # of the questions that could be learned
    evidence: list[Evidence]  # for each of those
    exits: list[float]  # likewise: the share that exits early
    latencies: list[float]  # ms in the encoder
    early_ms: float
    cut: int  # states
    warnings: list[str]

    @property
    def errors(self) -> list[float]:
        return [float(each.predictions.wrong.mean()) for each in self.evidence]

    @property
    def accuracy(self) -> float:
        return 1 - fmean(self.errors)

    @property
    def labelled(self) -> list[tuple[Examples, Evidence]]:
        """Of the questions that have labels, and not only a teacher's answers."""
        return [each for each in zip(self.examples, self.evidence, strict=True) if each[0].has_true_labels]

    def on_sample(self, sampled: Flags | None) -> TrainingRun:
        """The same model, with only the table's sampled rows to judge it by."""
        if sampled is None:
            return self
        masks = [sampled[each.rows] for each in self.examples]
        for each, kept in zip(self.examples, masks, strict=True):
            check_sampled(each.question.id, kept)  # again, since a row may not have been read
        return self.take(masks)

    def take(self, rows: Sequence[Flags]) -> TrainingRun:
        """The same model, with only these rows of each question to judge it by."""
        examples = [each.take(kept) for each, kept in zip(self.examples, rows, strict=True)]
        evidence = [each.take(kept) for each, kept in zip(self.evidence, rows, strict=True)]
        return replace(self, examples=examples, evidence=evidence)


def run_training(base: Base, rows: Rows, states: States, reporter: Reporter, translated: bool = False) -> TrainingRun:
    """`translated` says that the rows may be translations of each other, in languages that the base does not know."""
    table, labels = rows.table, rows.labels
    count, names = len(states.texts), [names_of(question) for question in labels.questions]
    texts = [*states.texts, *(prepare(name, "all").fields for each in names for name in each)]
    encoded = base.encode(texts, reporter.rows(base.title, len(texts)))
    failed = np.isin(states.of_row, list(encoded.failures))
    failures = [
        f"{table.place(i)} is left out: {encoded.failures[states.of_row[i]]}" for i in np.flatnonzero(failed).tolist()
    ]
    of_row, starts = np.where(failed, UNREAD, states.of_row), np.cumsum([count, *map(len, names)])
    examples, refusals = [], []
    for question, column, start, end in zip(labels.questions, labels.options.T, starts, starts[1:], strict=False):
        own = partial(Examples.of, question, of_row, names=np.arange(start, end))
        if (shares := rows.taught.get(question.id)) is None:
            each = own(column)
        else:
            each = _with_teacher(own, column, shares, states.alike)
        if reason := _why_unteachable(each):
            refusals.append(f"{quoted([question.id])} cannot be learned: {reason}")
        else:
            examples.append(each)
    if not examples:
        raise unusable(". Note that ".join([refusals[0], *left_out(failures)]))

    reporter.step("grouping")
    most = max(np.count_nonzero(each.counts) for each in examples)
    alike = alike_in_rare_ngrams(states.alike, list(map("\n".join, states.texts))) if translated else states.alike
    alike = alike_in_meaning(alike, directions_of(encoded.features[:count].copy(), SHARES[0]), int(most), translated)
    groups = Groups.of(alike, of_row, table.groups())
    dataset = Dataset(texts, encoded.features, encoded.cut, groups, examples)
    return _fit(base, dataset, states.keep, left_out(failures) + refusals, reporter)


def run_tuned(frozen: TrainingRun, base: Base, judged: list[Flags], tuned: Flags, reporter: Reporter) -> TrainingRun:
    """Train again on `base`, whose weights have learned from the `tuned` states, and judge it by the `judged` rows."""
    encoded = base.encode(frozen.texts, reporter.rows(base.title, len(frozen.texts)))
    dataset = Dataset(frozen.texts, encoded.features, encoded.cut, frozen.groups, frozen.take(judged).examples, tuned)
    assert frozen.scorer.heads.keep
    return _fit(base, dataset, frozen.scorer.heads.keep, frozen.warnings, reporter)


def _fit(base: Base, dataset: Dataset, keep: Keep, warnings: list[str], reporter: Reporter) -> TrainingRun:
    reporter.step("fitting")
    trained, texts = train(dataset, base.weights, keep, reporter.poll), dataset.texts
    return TrainingRun(
        base,
        trained.scorer,
        texts,
        dataset.groups,
        list(dataset.examples),
        trained.evidence,
        trained.exits,
        base.latencies(texts),
        _early_ms(trained.scorer, texts),
        int(dataset.cut[: len(dataset.groups.of_state)].sum()),
        warnings,
    )


def run_trial(base: Base, labels: Labels, texts: list[Fields], of_row: Ints, reporter: Reporter) -> Trial:
    """`of_row` is each row's place among `texts`, which are no near copies of each other, or UNREAD."""
    encoded = base.encode(texts, reporter.rows(f"trying {base.name}", len(texts)), remember=True)
    pairs = zip(labels.questions, labels.options.T, strict=True)
    examples = [Examples.of(question, of_row, column, np.arange(0)) for question, column in pairs]
    return try_features(texts, encoded.features, examples)


def _with_teacher(of: Callable[..., Examples], column: Ints, shares: Singles, alike: Ints) -> Examples:
    """Labels that cannot be learned alone, such as a few yeses, count as more of the teacher's answers."""
    taught = np.asarray(shares.any(axis=1))
    labelled = of(np.where(taught, UNLABELLED, column))
    if _why_unteachable(labelled):
        return of(column, shares=np.where(taught[:, None], shares, np.eye(shares.shape[1], dtype=np.float32)[column]))
    teacher = of(np.where(taught, column, UNLABELLED), shares=shares)
    # Its answer to a near copy of a labelled row would help that row more than it helps a new state.
    teacher = replace(teacher.take(~np.isin(alike[teacher.states], alike[labelled.states])), superset=None)
    return replace(labelled, teacher=teacher if len(teacher.rows) else None)


def _early_ms(scorer: Scorer, texts: Sequence[Fields]) -> float:
    start = time.perf_counter()
    count = len([scorer.read(fields) for fields in texts[:100]])
    return (time.perf_counter() - start) * 1000 / count


def _why_unteachable(examples: Examples) -> str | None:
    (found,) = np.nonzero(examples.counts)
    if not len(found):
        return "no row with a label for it could be read"
    if len(found) == 1:
        only = quoted([option_names(examples.question)[found[0]]])
        if examples.shares is not None:
            return f"the teacher gives every row the label {only}. Add other rows, reword it, or name another --teacher"
        return f"every row has the label {only}, so there is nothing to tell apart. Add rows with the other labels"
    if examples.states[0] == examples.states[-1]:
        return "its rows repeat the same state with different labels. Add rows with other states"
    return None
