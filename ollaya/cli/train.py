"""`train`: make a model that has learned its questions from labelled rows."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ollaya.cli import calibrate, figures, files, tables
from ollaya.cli.terminal import print_table, safe

if TYPE_CHECKING:
    from ollaya.cli import Subparsers
    from ollaya.jobs.advice import Advice
    from ollaya.jobs.train.report import Report

SHOWN = 8  # lines of each list; the report has more
STATE_CHARACTERS = 60


def register(subparsers: Subparsers) -> None:
    command = subparsers.add_parser(
        "train",
        help="make a model that has learned from your labelled rows",
        description="Create a model that has learned its questions from labelled rows, in seconds on a CPU. "
        "A table with a column of texts and a column of labels is enough. With no labels, a slow model can teach it.",
    )
    command.add_argument(
        "base",
        metavar="BASE",
        nargs="*",
        help="an embed or classifier model (default: the one that suits the rows); of several, the best is kept",
    )
    calibrate.add_options(command, "0.05", needs_data=False)
    command.add_argument(
        "--unlabelled",
        metavar="FILE",
        type=files.resolve,
        action="append",
        help="a table of states with no labels, for a teacher to answer; repeat it to read several",
    )
    command.add_argument(
        "--teacher", metavar="MODEL", help="the model that answers the rows with no label (default: zeroshot)"
    )
    command.add_argument(
        "--finetune",
        action="store_true",
        help="train the base's own weights too, in minutes (needs the finetune extra)",
    )
    command.add_argument("--keep-text", action="store_true", help="also read quotes, signatures and hidden HTML")
    command.add_argument(
        "--sampled-column", metavar="NAME", help="measure only the rows with a yes here, which were drawn at random"
    )
    command.add_argument("--report", metavar="FILE.html", type=files.resolve, help="also write a page with charts")
    command.add_argument(
        "--review", metavar="FILE", type=files.resolve, help="write the rows whose label looks wrong, to correct"
    )
    command.set_defaults(run=train)


def train(args: Namespace) -> None:
    tables.require("data", "ollaya train", "jinja2", "scipy")
    from ollaya.jobs.train import TrainOptions, train

    report = figures.run_job(args, train, TrainOptions, _print_report)
    if args.format == "text":
        print(f"created '{report.model}'")


def _print_report(report: Report) -> None:
    advice = {each.question.id: each for each in report.advice}
    for key, outcome in report.outcomes.items():
        print(f"{safe(key)}: {safe(outcome.summary)}")
        if key in advice:
            lines = {each.model: each.findings[key].figures for each in report.summaries if key in each.findings}
            figures.print_figures("CROSS-VALIDATED", lines)
        stages = ([each["stage"], f"{each['share']:.0%}", f"{each['ms']:,.2f} ms"] for each in report.stages[key])
        print_table(("ANSWERED BY", "SHARE", "TIME"), stages)
        print()
        if key in advice:
            figures.print_labels(outcome.figures)
            _print_advice(advice[key], report.states)
    if len(report.summaries) > 1 and advice:
        rows = (
            [
                each.model,
                f"{sum(one.figures['accuracy'] for one in each.findings.values()) / len(each.findings):.1%}",
                f"{each.latency_ms['p50']:,.1f} ms",
                "kept" * (each.model == report.kept),
            ]
            for each in report.summaries
        )
        print_table(("BASE", "ACCURACY", "LATENCY", ""), rows)
        print()
    calibrate.print_promise(report.outcomes, report.target)


def _print_advice(advice: Advice, states: dict[int, tuple[Any, str]]) -> None:
    from ollaya.jobs.summary import option_names
    from ollaya.tables.cells import shorten

    names = [shorten(name, 40) for name in option_names(advice.question)]

    def text(row: int) -> str:
        return shorten(" ".join(states[row][1].split()), STATE_CHARACTERS)

    _print_list(
        "Labels most often confused",
        ("LABEL", "ANSWER", "ROWS"),
        [(names[pair.label], names[pair.chosen], f"{pair.rows:,}") for pair in advice.confused],
    )
    _print_list(
        "Labels that need more rows",
        ("LABEL", "ROWS", "RIGHT"),
        [(names[each.label], f"{each.rows:,}", f"{each.right:,}") for each in advice.scarce],
    )
    _print_list(
        "Rows whose label looks wrong",
        ("ROW", "LABEL", "ANSWER", "P", "STATE"),
        [
            (str(states[m.row][0]), names[m.label], names[m.chosen], f"{m.probability:.2f}", text(m.row))
            for m in advice.doubtful
        ],
    )
    _print_list(
        "Copies with different labels",
        ("ROWS", "STATE"),
        [(", ".join(str(states[row][0]) for row in rows), text(rows[0])) for rows in advice.conflicts],
    )


def _print_list(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print(title + " (--report lists more)" * (len(rows) > SHOWN) + ":")
        print_table(header, rows[:SHOWN])
        print()
