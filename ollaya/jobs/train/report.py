"""What a training has to say: each question's figures and promise, and what the user could do about them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from ollaya.jobs import outcomes
from ollaya.jobs.advice import FEW_OF_A_LABEL, Advice
from ollaya.jobs.outcomes import FEW_ROWS, ModelReport, Outcome
from ollaya.jobs.progress import Reporter
from ollaya.jobs.summary import Summary, finding_of, option_names, percentiles, quote_rows
from ollaya.jobs.train.runs import TrainingRun
from ollaya.learning.acceptance import choose_rule
from ollaya.learning.dataset import Examples
from ollaya.learning.metrics import Predictions
from ollaya.learning.thresholds import Evidence, RiskTarget, rows_to_test
from ollaya.tables.cells import fold, quoted
from ollaya.tables.reader import Table

BETTER = "Add rows, or correct the doubtful ones, which --review writes to a table"
CATCH_ALL = {"none", "other", "others", "unknown", "none of these", "none of the above", "misc", "out of scope"}


@dataclass(frozen=True, slots=True)
class Report(ModelReport):
    summaries: list[Summary]  # one for each base that learned from all rows
    advice: list[Advice]
    stages: dict[str, list[dict[str, Any]]]  # by question: each stage's share of the rows, and its milliseconds
    states: dict[int, tuple[Any, str]]  # by position, for the rows that the advice names: where it is, and its start
    kept: str  # the summary's name for the model

    @classmethod
    def of(
        cls,
        model: str,
        run: TrainingRun,
        table: Table,
        target: RiskTarget | None,
        found: dict[str, Outcome],
        summaries: list[Summary],
        advice: list[Advice],
        reporter: Reporter,
    ) -> Report:
        choices = [each.question for each in run.examples if each.question.type == "choice"]
        if closed := [each.id for each in choices if CATCH_ALL.isdisjoint(map(fold, each.labels))]:
            reporter.note(
                f'{quoted(closed)} has no label "other". Such rows teach a model what fits none of its labels'
            )
        states = quote_rows(table, (row for each in advice for row in each.rows))
        return cls(
            model,
            run.base.tuned_from or run.base.name,
            table.size,
            run.groups.count(),
            target,
            found,
            reporter.notes,
            reporter.warnings,
            summaries,
            advice,
            _stages(run),
            states,
            run.base.title,
        )

    def as_json(self) -> dict[str, Any]:
        advice = {each.question.id: each.as_json(self.states) for each in self.advice}
        questions = {
            key: each.as_json() | advice.get(key, {}) | {"stages": self.stages[key]}
            for key, each in self.outcomes.items()
        }
        bases = [
            {
                "base": each.model,
                "latency_ms": each.latency_ms,
                "accuracy": {key: finding.figures["accuracy"] for key, finding in each.findings.items()},
            }
            for each in self.summaries
        ]
        return self._json_with(questions=questions, bases=bases, finetuned=self.kept != self.base)


def _stages(run: TrainingRun) -> dict[str, list[dict[str, Any]]]:
    return {
        each.question.id: [
            {"stage": "n-grams", "share": share, "ms": round(run.early_ms, 3)},
            {"stage": "encoder", "share": 1 - share, "ms": percentiles(run.latencies)["p50"]},
        ]
        for each, share in zip(run.examples, run.exits, strict=True)
    }


def summarise(run: TrainingRun, found: Mapping[str, Outcome]) -> Summary:
    findings = {}
    for examples, evidence in run.labelled:
        key = examples.question.id
        accepted = found[key].accepted if key in found else None
        findings[key] = finding_of(examples.question, examples.rows, evidence.predictions, accepted)
    return Summary(run.base.title, percentiles(run.latencies), run.cut, findings)


def outcome_of(
    run: TrainingRun,
    examples: Examples,
    evidence: Evidence,
    promised: RiskTarget | None,
    tested: RiskTarget | None,
    min_recall: Mapping[int, float],
) -> Outcome:
    """`tested` is stricter than `promised` where several bases were compared."""
    question, groups = examples.question, run.groups.count(examples.states)
    rule = choose_rule(evidence, tested, min_recall) if tested else None
    summary, warnings = f"learned from {len(examples.rows):,} rows in {groups:,} groups", _warnings(examples, groups)
    if examples.teacher:
        summary += f", and from a teacher's answers to {len(examples.teacher.rows):,} more"
    if promised and tested and rule and rule.threshold is None:
        why = _why_no_threshold(evidence, promised, tested)
        warnings.append(why + ". Only the sampled rows count" * (len(evidence.groups) < len(examples.rows)))
    elif weakness := outcomes.weakness_of(evidence.predictions):
        warnings.append(f"{weakness}. {BETTER}")
    # The head has the real temperature.
    return outcomes.outcome_of(question, {"temperature": 1}, summary, evidence, rule, min_recall, warnings)


def agreement_of(examples: Examples, evidence: Evidence, teacher: str) -> Outcome:
    """Of a question with no labels. Its temperature makes it as sure as the teacher is."""
    predictions, shares = evidence.predictions, examples.shares
    logits = np.log(np.maximum(predictions.probabilities, 1e-30))
    best = minimize_scalar(lambda x: -(shares * log_softmax(logits / np.exp(x), axis=1)).sum(), bounds=(-2, 3))
    temperature, agreement = round(float(np.exp(best.x)), 4), float(1 - predictions.wrong.mean())
    evidence = replace(evidence, predictions=Predictions(softmax(logits / temperature, axis=1), predictions.labels))
    summary = (
        f"learned from {teacher}'s answers to {len(examples.learned.rows):,} rows, and agrees with {agreement:.1%} of "
        "those that were held out. It takes labelled rows to tell how often it is right, and to promise anything"
    )
    question, warnings = examples.question, []
    if scarce := [name for name, n in zip(option_names(question), examples.counts, strict=True) if n < FEW_OF_A_LABEL]:
        warnings.append(
            f"{teacher} gave {quoted(scarce[:5])}{' and others' * (len(scarce) > 5)} to under {FEW_OF_A_LABEL} rows, "
            "so the model will miss many such states. Add more rows"
        )
    outcome = outcomes.outcome_of(question, {"temperature": temperature}, summary, evidence, None, {}, warnings)
    return replace(outcome, figures={"n": len(logits), "agreement": agreement})


def _warnings(examples: Examples, groups: int) -> list[str]:
    warnings, counts = [], examples.counts
    if groups < FEW_ROWS or counts.max() == 1:
        warnings.append(
            f"{groups} different rows are too few for a reliable model, or to measure one. "
            f"Label at least {FEW_OF_A_LABEL} of each label, and {FEW_ROWS} in all"
        )
    if unseen := [name for name, count in zip(option_names(examples.question), counts, strict=True) if not count]:
        warnings.append(f"no row has the label {quoted(unseen)}, so it is learned from its name. Add rows that do")
    if conflicts := examples.conflicts():
        warnings.append(
            f"{len(conflicts):,} of the states have copies with different labels. The model learns their shares"
        )
    return warnings


def _why_no_threshold(evidence: Evidence, promised: RiskTarget, tested: RiskTarget) -> str:
    rows, too_few = len(evidence.groups), outcomes.too_few_rows(evidence, promised)
    if (estimate := rows_to_test(evidence.predictions, tested)) is not None:
        needed = outcomes.rounded_up(estimate * rows / evidence.size, rows)
        return f"{too_few}. Label about {needed} rows in all, or raise --max-error"
    if evidence.size < tested.fewest_answers:
        return f"{too_few}. Even a model that never errs needs {tested.fewest_answers:,}"
    return f"cannot promise {promised}: too few answers are sure enough. {BETTER}"
