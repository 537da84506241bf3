"""`calibrate`: make a model whose probabilities can be trusted."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from typing import TYPE_CHECKING

from ollaya.cli import figures, tables
from ollaya.cli.terminal import safe

if TYPE_CHECKING:
    from ollaya.cli import Subparsers
    from ollaya.jobs.calibrate import Report
    from ollaya.jobs.outcomes import Outcome
    from ollaya.learning.thresholds import RiskTarget


def register(subparsers: Subparsers) -> None:
    command = subparsers.add_parser(
        "calibrate",
        help="fit a model's probabilities to your labelled rows",
        description=f"Create a model from MODEL with the questions built in and a fit for each. {figures.LABELS}",
    )
    command.add_argument("model", metavar="MODEL", help="the model to start from; not a router")
    add_options(command, "none")
    command.set_defaults(run=calibrate)


def add_options(parser: ArgumentParser, max_error: str, needs_data: bool = True) -> None:
    inner_share = partial(figures.share, margin=1e-9)
    tables.add_options(parser, "--data", needs_data)
    parser.add_argument("--name", metavar="NEW", required=True, help="the name of the new model")
    parser.add_argument(
        "--max-error",
        metavar="E",
        type=lambda text: text if text == "none" else inner_share(text),
        help=f"accept only answers of which at most this share is wrong, or none (default: {max_error})",
    )
    parser.add_argument(
        "--confidence", metavar="C", type=inner_share, default=0.95, help="how sure that promise is (default: 0.95)"
    )
    parser.add_argument("--escalate", metavar="MODEL", help="ask this model about the answers that are not accepted")
    parser.add_argument(
        "--min-recall",
        metavar="LABEL=R",
        type=_recall,
        action="append",
        help="accept at most 1 - R of this label's states under another; for yes/no, name the question (repeatable)",
    )
    parser.add_argument("--group-column", metavar="NAME", help="rows with the same cell here are left out together")
    parser.add_argument(
        "--known-column",
        metavar="NAME",
        action="append",
        help="confirm that a state column which gives the label away is known at the time of asking (repeatable)",
    )
    figures.add_minimums(parser)
    figures.add_format(parser)


def _recall(text: str) -> tuple[str, float]:
    label, _, share = text.rpartition("=")
    if not label:
        raise ArgumentTypeError("give a label and a share, such as fraud=0.9")
    return label, figures.share(share, margin=1e-9)


def calibrate(args: Namespace) -> None:
    tables.require("data", "ollaya calibrate", "scipy")
    from ollaya.jobs.calibrate import calibrate
    from ollaya.jobs.options import CreateOptions

    report = figures.run_job(args, partial(calibrate, model=args.model), CreateOptions, _print_report)
    if args.format == "text":
        print(f"created '{report.model}'")


def _print_report(report: Report) -> None:
    for question_id, outcome in report.outcomes.items():
        print(f"{safe(question_id)}: {outcome.summary}")
        figures.print_figures("CROSS-VALIDATED", {"before": report.before[question_id], "after": outcome.figures})
        figures.print_labels(outcome.figures)
    print_promise(report.outcomes, report.target)


def print_promise(outcomes: dict[str, Outcome], target: RiskTarget | None) -> None:
    if target and any(outcome.stored.get("threshold") is not None for outcome in outcomes.values()):
        print(f"Among accepted answers, each threshold promises {target}, on states like these.")
