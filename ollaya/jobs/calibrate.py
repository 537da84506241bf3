"""`calibrate`: make a model whose probabilities fit the user's labelled rows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ollaya.jobs import inputs
from ollaya.jobs.collecting import Collected, collect
from ollaya.jobs.names import canonical
from ollaya.jobs.options import CreateOptions, listed
from ollaya.jobs.outcomes import (
    FEW_ROWS,
    WEAK,
    ModelReport,
    Outcome,
    check_escalation,
    outcome_of,
    recalls_of,
    rounded_up,
    too_few_rows,
    weakness_of,
)
from ollaya.jobs.progress import Reporter
from ollaya.jobs.protocol import EngineClient, OnProgress
from ollaya.jobs.states import States, check_no_leak
from ollaya.jobs.storing import check_before_storing, fits_of, store_model
from ollaya.learning import calibration
from ollaya.learning.groups import Groups
from ollaya.learning.metrics import Predictions, measure, wilson_interval
from ollaya.learning.thresholds import Evidence, RiskTarget, rows_to_test
from ollaya.schema.arrays import Floats, Ints
from ollaya.schema.errors import refused
from ollaya.schema.questions import Question
from ollaya.tables.cells import quoted

TRAIN = "A fit only rescales its answers. Learn from the rows with `ollaya train`, or try another model or wording"
MULTILINGUAL = "To accept such rows, calibrate zeroshot:multilingual"


@dataclass(frozen=True, slots=True)
class Report(ModelReport):
    before: dict[str, dict[str, Any]]  # each question's figures without its fit

    def as_json(self) -> dict[str, Any]:
        questions = {key: each.as_json() | {"before": self.before[key]} for key, each in self.outcomes.items()}
        return self._json_with(questions=questions)


def calibrate(
    engine: EngineClient, model: str, data: inputs.Data, *, progress: OnProgress | None = None, **keywords: Any
) -> Report:
    """`keywords` are the fields of `CreateOptions`."""
    options, reporter = CreateOptions(**keywords), Reporter(progress)
    engine.check_may_create()
    given = inputs.given_questions(engine, options)
    info = inputs.ensure_model(engine, model, reporter)
    if info.routes:
        targets = " or ".join(dict.fromkeys(info.routes.values()))
        raise refused(f"{model} is a router, and a fit belongs to one model. Calibrate {targets}")
    if info.learned:
        reporter.note(f"{model} was trained. The figures hold only if it has not learned from these rows")
    table = inputs.open_data(data, options, reporter, info.columns, group_column=options.group_column)
    questions = given or info.questions or inputs.label_questions(table, model)
    labels = inputs.read_labels(table, questions, reporter)
    recalls = recalls_of(options, labels.questions)
    check_escalation(options, labels.questions)
    check_no_leak(table, labels, [*listed(options.known_column), *(set(info.columns) & set(table.state_columns))])
    if options.escalate:
        inputs.ensure_models(engine, options.escalate, reporter)
    run = collect(engine, model, table, labels, questions, reporter, options.overflow, escalate=False)
    if options.target and (routed := max(int(each.routed.sum()) for each in run.answers)):
        reporter.note(f"rows in other languages, which are never accepted: {routed:,}. {MULTILINGUAL}")

    states = States.of(table, labels, "visible", reporter.poll)
    groups = Groups.of(states.alike, states.of_row, table.groups())
    outcomes, before = {}, {}
    for each in run.answers:
        reporter.step("fitting")
        key, rows = each.question.id, _evidence(each, groups, states.of_row[each.rows])
        outcomes[key] = calibrate_question(each.question, each.logits, rows, options.target, recalls[key])
        before[key] = measure(rows.predictions, each.question.type == "score")
        reporter.warn(*(f"{key}: {text}" for text in outcomes[key].warnings))
    name, told = canonical(options.name), (reporter.notes, reporter.warnings)
    report = Report(name, run.model, table.size, groups.count(), options.target, outcomes, *told, before)
    check_before_storing(options, outcomes, report)
    kept = [fit for fit in info.fits if fit["id"] not in outcomes]  # with their thresholds, and so their questions
    fits = kept + fits_of(outcomes, questions, options, run.precision)
    own = info.questions or {}
    questions = questions | {
        fit["id"]: own.get(fit["id"], fit["question"]) for fit in kept if fit["id"] not in questions
    }
    store_model(engine, model, table, options, reporter, questions=questions, fits=fits)
    return report


def _evidence(answers: Collected, groups: Groups, states: Ints) -> Evidence:
    logits, labels = answers.logits, answers.predictions.labels
    # A state in another language is never accepted, and a model with no threshold yet gives no reason that says so.
    familiar = np.array([reason != "unfamiliar" for reason in answers.reasons]) & ~answers.routed
    unfitted = Predictions(calibration.no_fit(logits, labels).apply(logits), labels)
    return Evidence.of(unfitted, groups, states, answers.truncated, familiar)


def calibrate_question(
    question: Question, logits: Floats, rows: Evidence, target: RiskTarget | None, min_recall: Mapping[int, float] = {}
) -> Outcome:
    """`rows` has the answers without a fit."""
    result, labels = calibration.calibrate(logits, rows, target, min_recall), rows.predictions.labels
    fit, summary = result.fit, "probabilities unchanged, as no fit showed a gain"
    if not fit.changes_nothing:
        summary = f"temperature {fit.temperature:.2f}" + " with a bias per option" * bool(fit.bias.any())
        # The choice between fits is repeated in every fold, so that it cannot flatter the figures.
        rows = replace(
            rows, predictions=calibration.cross_validate(calibration.choose_fit, logits, labels, result.fit_rows)
        )
    warnings = _warnings(question, labels)
    if target and result.rule and result.rule.threshold is None:
        warnings.append(_why_no_threshold(rows, target))
    elif weakness := weakness_of(rows.predictions):
        warnings.append(f"the model is too weak for this question: {weakness}. {TRAIN}")
    stored = {"temperature": fit.temperature, "bias": fit.bias.tolist()}
    return outcome_of(question, stored, summary, rows, result.rule, min_recall, warnings)


def _warnings(question: Question, labels: Ints) -> list[str]:
    counts = np.bincount(labels, minlength=len(question.labels))
    unseen = [label for label, count in zip(question.labels, counts, strict=True) if not count]
    warnings = []
    if len(labels) < FEW_ROWS:
        warnings.append(f"too few labelled rows ({len(labels)}) for a reliable fit. Label at least {FEW_ROWS}")
    if np.count_nonzero(counts) == 1:
        only = quoted([question.labels[labels[0]]])
        warnings.append(f"every row has the label {only}, so nothing is fitted. Add rows with the other labels")
    elif unseen:
        warnings.append(f"no row has the label {quoted(unseen)}, so the fit is untested there. Add rows that do")
    return warnings


def _why_no_threshold(evidence: Evidence, target: RiskTarget) -> str:
    predictions, rows = evidence.predictions, len(evidence.groups)
    too_few, tested = too_few_rows(evidence, target), calibration.TEST_SHARE * evidence.size / rows
    fewest, estimate = math.ceil(target.fewest_answers / tested), rows_to_test(predictions, target)
    right = int((~predictions.wrong).sum())
    _, at_best = wilson_interval(right, rows)
    if estimate is not None and at_best >= WEAK:
        return f"{too_few}. Label about {rounded_up(estimate / tested, rows)} rows in all, or raise --max-error"
    if rows < fewest and at_best >= WEAK:
        return f"{too_few}. Even a model that never errs needs about {fewest:,} rows"
    return (
        f"cannot promise {target}: the model is too weak for that. It is right {right / rows:.0%} of the time, and "
        f"even the surest answers are wrong too often. {TRAIN}" + ", or raise --max-error" * (at_best >= WEAK)
    )
