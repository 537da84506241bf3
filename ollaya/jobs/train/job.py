"""`train`, from a table to a stored model."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from ollaya.jobs import inputs
from ollaya.jobs.advice import Advice
from ollaya.jobs.asking import cut_warning
from ollaya.jobs.names import canonical
from ollaya.jobs.options import listed
from ollaya.jobs.outcomes import Outcome, check_escalation, recalls_of
from ollaya.jobs.progress import Reporter
from ollaya.jobs.protocol import EngineClient, ModelInfo, OnProgress
from ollaya.jobs.states import States
from ollaya.jobs.storing import check_before_storing, fits_of, store_model
from ollaya.jobs.train.choosing import DEFAULT_BASE, INT8, MULTILINGUAL, BaseChooser, choose_text, foreign_share
from ollaya.jobs.train.features import Base
from ollaya.jobs.train.options import TrainOptions
from ollaya.jobs.train.report import Report, agreement_of, outcome_of, summarise
from ollaya.jobs.train.rows import Rows, add_unlabelled, check_has_rows, read_labelled, with_answers
from ollaya.jobs.train.runs import TrainingRun, run_training
from ollaya.schema.errors import refused
from ollaya.tables.cells import quoted
from ollaya.tables.labels import Labels
from ollaya.tables.reader import Table
from ollaya.tables.review import Doubt, write_review

FOREIGN = 0.2  # the share of states in another language that is worth a warning


def train(
    engine: EngineClient, data: inputs.Data = None, *, progress: OnProgress | None = None, **keywords: Any
) -> Report:
    """`keywords` are the fields of `TrainOptions`."""
    check_has_rows(data, keywords)
    with ExitStack() as exits:
        return _train(engine, data, TrainOptions(**keywords), Reporter(progress), exits)


def _train(
    engine: EngineClient, data: inputs.Data, options: TrainOptions, reporter: Reporter, exits: ExitStack
) -> Report:
    names = list(dict.fromkeys(listed(options.base or DEFAULT_BASE)))
    labelled = None if data is None else read_labelled(engine, data, names[0], options, reporter)
    rows = add_unlabelled(engine, labelled, options.teacher, options, reporter) if options.teacher else labelled
    assert rows
    table, questions, labels = rows.table, rows.questions, rows.labels
    recalls = recalls_of(options, labels.questions)
    check_escalation(options, labels.questions)
    described = {name: inputs.ensure_model(engine, name, reporter) for name in names}
    for name, info in described.items():
        _check_nothing_is_forgotten(name, info, labels, options, reporter)
    if options.escalate:
        inputs.ensure_models(engine, options.escalate, reporter)

    if options.finetune:
        from ollaya.jobs.train.finetune import Finetuner

        finetuner = Finetuner(engine, reporter, exits, names)
    if options.teacher:
        rows = with_answers(engine, rows, options.teacher, reporter)

    runs, frozen, compared = _run(engine, described, rows, options, reporter)
    kept = frozen
    if options.finetune:
        kept, attempts = finetuner.improve(frozen, options.confidence)
        runs, compared = runs + [kept] * (kept is not frozen), compared * attempts
    outcomes = _outcomes(kept.on_sample(rows.sampled), compared, recalls, options, reporter)
    advice = [Advice.of(examples, evidence.predictions) for examples, evidence in frozen.labelled]
    summaries = [summarise(run.on_sample(rows.sampled), outcomes if run is kept else {}) for run in runs]
    name = canonical(options.name)
    report = Report.of(name, kept, table, options.target, outcomes, summaries, advice, reporter)
    if labelled:
        _write_files(report, labelled.table, labelled.labels, options, reporter)
    check_before_storing(options, outcomes, report)
    store_model(
        engine,
        kept.base.name,
        table,
        options,
        reporter,
        questions={key: questions[key] for key in outcomes},
        fits=fits_of(outcomes, questions, options, kept.base.precision),
        heads=(kept.scorer.heads.as_json(), kept.scorer.encode()),
    )
    return report


def _run(
    engine: EngineClient,
    described: dict[str, ModelInfo],
    rows: Rows,
    options: TrainOptions,
    reporter: Reporter,
) -> tuple[list[TrainingRun], TrainingRun, float]:
    """Every run, the one that is kept, and among how many bases luck may have picked it."""

    def open_base(name: str) -> Base:
        quiet = Reporter(lambda _: reporter.poll())  # the weights of an int8 name are there already
        described[name] = inputs.ensure_model(engine, name, quiet if name in INT8.values() else reporter)
        return Base(engine, name, options.overflow)

    bases, table, labels = list(map(open_base, list(described))), rows.table, rows.labels
    states = choose_text(bases[0], table, labels, options.keep_text, reporter)
    reporter.warn(*states.warnings)
    unread = partial(_unread_share, states, described)

    def run(base: Base) -> TrainingRun:
        return run_training(base, rows, states, reporter, translated=FOREIGN <= unread(base) < 0.97)

    compared: float
    if options.base:
        runs = list(map(run, bases))
        kept, compared = max(runs, key=lambda each: each.accuracy), len(runs)
    else:
        chooser = BaseChooser(open_base, labels, states, options.confidence, reporter)
        runs = [run(chooser.quickest_precision(bases[0]))]
        chosen, compared = chooser.best(bases[0], runs[0], only_small=options.finetune or bool(options.teacher))
        runs += [run(chooser.quickest_precision(chosen))] if chosen is not bases[0] else []
        kept = runs[-1]
    if options.base and (foreign := unread(kept.base)) >= FOREIGN:
        reporter.warn(
            f"{foreign:.0%} of the states are not in English, the only language of {kept.base.name}. "
            f"Name no base, or {MULTILINGUAL}"
        )
    reporter.warn(*kept.warnings, *[cut_warning(kept.cut)] * (kept.cut > 0))
    return runs, kept, compared


def _outcomes(
    run: TrainingRun, compared: float, recalls: dict[str, dict[int, float]], options: TrainOptions, reporter: Reporter
) -> dict[str, Outcome]:
    outcomes, tested = {}, options.target and options.target.among(compared)
    for examples, evidence in zip(run.examples, run.evidence, strict=True):
        key = examples.question.id
        if examples.has_true_labels:
            outcomes[key] = outcome_of(run, examples.learned, evidence, options.target, tested, recalls[key])
        else:
            outcomes[key] = agreement_of(examples, evidence, options.teacher or "")
        reporter.warn(*(f"{key}: {text}" for text in outcomes[key].warnings))
    return outcomes


def _unread_share(states: States, described: dict[str, ModelInfo], base: Base) -> float:
    return foreign_share(states) if list(described[base.name].languages) == ["en"] else 0


def _check_nothing_is_forgotten(
    base: str, info: ModelInfo, labels: Labels, options: TrainOptions, reporter: Reporter
) -> None:
    """A model keeps no rows, so new heads replace those of its base."""
    again = [question.id for question in labels.questions if question.id in info.learned]
    if again or (info.learned and canonical(base) == canonical(options.name)):
        raise refused(
            f"{base} has learned {quoted(again or info.learned)} from rows that it does not keep, and would forget "
            f"them. Train on both files: ollaya train --data OLD.csv --data NEW.csv --name {options.name}"
        )
    if info.learned:
        reporter.warn(f"{canonical(options.name)} will not answer {quoted(info.learned)} as {base} learned to")


def _write_files(report: Report, table: Table, labels: Labels, options: TrainOptions, reporter: Reporter) -> None:
    if options.report:
        from ollaya.jobs.report import write_report

        remarks = [f"{key}: {each.summary}" for key, each in report.outcomes.items()]
        notes = [*report.notes, *remarks, *report.warnings]
        write_report(Path(options.report), table, report.summaries, notes, report.advice)
        reporter.note(f"wrote {options.report}")
    if options.review:
        doubts = (
            Doubt(row.row, each.question.id, row.chosen, row.probability)
            for each in report.advice
            for row in each.doubtful
        )
        count = write_review(Path(options.review), table, labels, doubts)
        reporter.note(f"wrote {count:,} rows to {options.review}. Correct their labels, and add it as another --data")
