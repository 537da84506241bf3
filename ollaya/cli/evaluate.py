"""`eval` and `calibrate`: measure models on labelled rows, and make one whose probabilities can be trusted."""

from __future__ import annotations

from argparse import ArgumentTypeError, Namespace
from typing import TYPE_CHECKING, Any

from ollaya.cli import files, questions, tables
from ollaya.cli.connection import connect, ensure_model, ensure_models
from ollaya.cli.names import canonical
from ollaya.cli.terminal import note, print_json, print_table, safe, waiting, warn
from ollaya.decisions.errors import refused

if TYPE_CHECKING:
    from ollaya.bulk.tables import Table
    from ollaya.cli import Subparsers
    from ollaya.client import Client
    from ollaya.evaluation.calibration import Outcome
    from ollaya.evaluation.collecting import Run
    from ollaya.evaluation.labels import Labels
    from ollaya.evaluation.summary import Summary
    from ollaya.evaluation.thresholds import Promise

LABELS = "The right answers are in a column named after each question; an empty cell is unlabelled."


def register(subparsers: Subparsers) -> None:
    command = subparsers.add_parser(
        "eval",
        help="compare models on your labelled rows",
        description=f"Measure how accurate each MODEL is, and how honest its probabilities are. {LABELS}",
    )
    command.add_argument("models", metavar="MODEL", nargs="+", help="one model, or several to compare")
    tables.add_options(command, "--data")
    command.add_argument("--format", choices=("text", "json"), default="text", help="how the figures are printed")
    command.add_argument("--report", metavar="FILE.html", type=files.resolve, help="also write a page with charts")
    command.set_defaults(run=evaluate)

    command = subparsers.add_parser(
        "calibrate",
        help="fit a model's probabilities to your labelled rows",
        description=f"Create a model from MODEL with the questions built in and a fit for each. {LABELS}",
    )
    command.add_argument("model", metavar="MODEL", help="the model to start from; not a router")
    tables.add_options(command, "--data")
    command.add_argument("--name", metavar="NEW", required=True, help="the name of the new model")
    command.add_argument(
        "--max-error", metavar="E", type=_share, help="accept only answers of which at most this share is wrong"
    )
    command.add_argument(
        "--confidence", metavar="C", type=_share, default=0.95, help="how sure that promise is (default: 0.95)"
    )
    command.set_defaults(run=calibrate)


def _share(text: str) -> float:
    try:
        if 1e-9 <= float(text) <= 1 - 1e-9:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError("give a number between 0 and 1, such as 0.05 for 5%")


def evaluate(args: Namespace) -> None:
    tables.require("data", "ollaya eval", "jinja2", "scipy")
    from ollaya.bulk.job import check_destination
    from ollaya.evaluation.summary import summarise

    if args.report:
        check_destination(args.report, args.data)
    table = tables.read(args.data, args)
    client = connect()
    asked = _questions_by_model(args, client)
    labels = {model: _read_labels(table, raw) for model, raw in asked.items()}
    notes = list(dict.fromkeys(text for found in labels.values() for text in found.notes))
    for text in notes:
        note(f"Note: {safe(text)}")
    summaries = []
    for model, raw in asked.items():
        run = _collect(client, model, table, labels[model], raw)
        notes += [f"{run.model}: {text}" for text in run.warnings]
        summaries.append(summarise(run))
        del run  # its arrays would otherwise last through the next model's run

    if args.format == "json":
        print_json({"rows": table.size, "models": [summary.as_json() for summary in summaries]})
    else:
        _print_summaries(summaries)
    if args.report:
        from ollaya.evaluation.report import write_report

        write_report(args.report, table, summaries, [*table.notes, *notes])
        note(f"Wrote {safe(str(args.report))}")


def _questions_by_model(args: Namespace, client: Client) -> dict[str, dict[str, Any]]:
    """A model with no questions borrows another's, so `eval BASE CALIBRATED` needs no option."""
    given = questions.chosen(args, client)
    own = {}
    for model in args.models:
        described = ensure_models(client, model)
        own[model] = given or tables.own_questions(info["questions"] for info in described.values())
    borrowed = next(filter(None, own.values()), None)
    if borrowed is None:
        raise tables.no_questions(args.models[0])
    return {model: raw or borrowed for model, raw in own.items()}


def _read_labels(table: Table, raw: dict[str, Any]) -> Labels:
    from ollaya.decisions.validation import parse_questions
    from ollaya.evaluation.labels import read_labels

    return read_labels(table, parse_questions(raw))


def _collect(client: Client, model: str, table: Table, labels: Labels, raw: dict[str, Any]) -> Run:
    from ollaya.evaluation.collecting import collect

    with tables.progress(model, int(labels.labelled.sum())) as bar:
        run = collect(client, model, table, labels, raw, bar.update)
    for text in run.warnings:
        warn(f"{run.model}: {text}")
    return run


def _print_summaries(summaries: list[Summary]) -> None:
    from ollaya.evaluation.summary import by_question

    for question_id, entries in by_question(summaries).items():
        print(f"{safe(question_id)} ({entries[0][1].question.type})")
        _print_figures("MODEL", {summary.model: finding.figures for summary, finding in entries})
    print_table(
        ("MODEL", "LATENCY P50", "LATENCY P95", "STATES CUT"),
        ([s.model, *(f"{ms:,.1f} ms" for ms in s.latency_ms.values()), str(s.truncated)] for s in summaries),
    )


def _print_figures(title: str, rows: dict[str, dict[str, Any]]) -> None:
    from ollaya.evaluation.summary import figure_table

    headings, *lines = figure_table(list(rows.values()))
    print_table([title, *map(str.upper, headings)], ([name, *line] for name, line in zip(rows, lines, strict=True)))
    print()


def calibrate(args: Namespace) -> None:
    tables.require("data", "ollaya calibrate", "scipy")
    from ollaya.evaluation.calibration import calibrate_question
    from ollaya.evaluation.thresholds import Promise

    name = canonical(args.name)  # a slip in it should not cost the run
    table = tables.read(args.data, args)
    client = connect()
    raw = _questions_to_fit(args, client)
    labels = _read_labels(table, raw)
    for text in labels.notes:
        note(f"Note: {safe(text)}")
    run = _collect(client, args.model, table, labels, raw)
    if run.truncated:
        warn(f"{run.truncated} states were cut to fit the context of {run.model}")

    promise = args.max_error and Promise(args.max_error, args.confidence)
    with waiting("fitting"):
        outcomes = {
            each.question.id: calibrate_question(each.question, each.logits, each.predictions.labels, promise)
            for each in run.answers
        }
    fits = [{"id": key, "question": raw[key]} | outcome.stored for key, outcome in outcomes.items()]
    client.create(args.name, args.model, questions=raw, fits=fits)
    _print_outcomes(outcomes, promise)
    print(f"created '{name}'")


def _questions_to_fit(args: Namespace, client: Client) -> dict[str, Any]:
    given = questions.chosen(args, client)
    info = ensure_model(client, args.model)
    if info["router"]:
        targets = " or ".join(dict.fromkeys(info["router"]["routes"].values()))
        raise refused(f"{args.model} is a router, and a fit belongs to one model. Calibrate {targets}")
    if not (raw := given or info["questions"]):
        raise tables.no_questions(args.model)
    return raw


def _print_outcomes(outcomes: dict[str, Outcome], promise: Promise | None) -> None:
    for question_id, outcome in outcomes.items():
        print(f"{safe(question_id)}: {outcome.summary}")
        _print_figures("CROSS-VALIDATED", {"before": outcome.before, "after": outcome.after})
    for question_id, outcome in outcomes.items():
        for text in outcome.warnings:
            warn(f"{question_id}: {text}")
    if promise and any(outcome.stored["threshold"] is not None for outcome in outcomes.values()):
        print(f"Among accepted answers, each threshold promises {promise}, on states like these.")
