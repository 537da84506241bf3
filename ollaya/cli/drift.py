"""`drift`: whether a model's traffic still resembles the rows that it was fitted on."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from ollaya.cli.terminal import print_json, safe
from ollaya.client import Client

if TYPE_CHECKING:
    from ollaya.cli import Subparsers
    from ollaya.client.types import QuestionDrift, Shift

DESCRIPTION = """Compare the running server's last 1,000 answers to each of MODEL's fitted questions with its answers on
the labelled rows. It needs no labels. The exit code is 1 if the traffic has shifted."""
ADVICE = "The promised error rate may no longer hold. Label some recent states, and check it with `ollaya eval`."


def register(subparsers: Subparsers) -> None:
    command = subparsers.add_parser("drift", help="check a model's traffic for a shift", description=DESCRIPTION)
    command.add_argument("model", metavar="MODEL", help="a model that train or calibrate made")
    command.add_argument("--format", choices=("text", "json"), default="text", help="json has all the counts")
    command.set_defaults(run=run)


def run(args: Namespace) -> int:
    report = Client().drift(args.model)  # a server that is started for this would have nothing to say
    if args.format == "json":
        print_json(report)
    else:
        for key, question in report["questions"].items():
            print(f"{safe(key)}: {_verdict(question)}")
            for shift in question["shifts"]:
                print(f"  {safe(_what(shift))}: {shift['recent']:.0%} now, {shift['seen']:.0%} on the labelled rows")
        if report["shifted"]:
            print(ADVICE)
    return int(report["shifted"])


def _verdict(question: QuestionDrift) -> str:
    rows = question["recent"]["rows"]
    answers = f"{rows:,} answers"
    return {
        "shifted": f"the last {answers} differ from those on the labelled rows",
        "steady": f"the last {answers} look like those on the labelled rows",
        "too_few": f"too few answers to tell ({rows} since this model was made or the server started)",
        "no_baseline": "the model holds no record of its labelled rows; run `train` or `calibrate` again",
    }[question["status"]]


def _what(shift: Shift) -> str:
    return {
        "accepted": "accepted",
        "confidence": f"less than {shift.get('below', 0):.0%} sure",
        "label": f'answered "{shift.get("label")}"',
        "mix": "the labels that have grown, together",
    }[shift["kind"]]
