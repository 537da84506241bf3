"""`run`: ask a model about one state, or about each state typed at a prompt."""

from __future__ import annotations

import sys
from argparse import Namespace, RawDescriptionHelpFormatter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ollaya.cli import files, questions
from ollaya.cli.answers import print_answers, print_notes
from ollaya.cli.connection import connect, ensure_models
from ollaya.cli.terminal import note, print_json, waiting
from ollaya.decisions.errors import OllayaError, refused

if TYPE_CHECKING:
    from ollaya.cli import Subparsers
    from ollaya.client.types import Content

DEFAULT_PRESET = "triage"
DESCRIPTION = """\
Ask MODEL about a state, pulling the model first if it is missing. The state
is the remaining arguments, or else standard input; with neither, a prompt
opens. A JSON object or array is sent as one."""
EXAMPLES = """\
examples:
  ollaya run laya --preset triage "I was charged twice. Please refund me."
  ollaya run laya --questions '{"is_spam": {"type": "noul"}}' "You have won!"
  ollaya run laya --questions questions.json --format json < ticket.txt"""


def register(subparsers: Subparsers) -> None:
    command = subparsers.add_parser(
        "run",
        help="ask a model about a state",
        description=DESCRIPTION,
        epilog=EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    command.add_argument("model", metavar="MODEL", help="such as laya or nli:bart-large-mnli")
    command.add_argument("state", metavar="STATE", nargs="*", default=[], help="the text to decide on")
    questions.add_options(command)
    command.add_argument(
        "--image", metavar="FILE", type=Path, action="append", help="a PNG to send with every state; repeatable"
    )
    command.add_argument("--format", choices=("text", "json"), default="text", help="json prints the whole response")
    command.add_argument("--keepalive", metavar="D", help="how long the model stays loaded: 10m, 0, or -1 for ever")
    command.add_argument("--verbose", action="store_true", help="show every option's probability, and timings")
    command.add_argument("--state-json", action="store_true", help="refuse a state that is not JSON")
    command.set_defaults(run=run)


def run(args: Namespace) -> None:
    if args.questions == questions.STDIN and not args.state:
        raise refused("--questions @- takes standard input, so give the state as an argument")
    if not args.state and sys.stdin.isatty():
        from ollaya.cli.prompt import converse

        converse(Session(args))
    else:
        text = files.decode(files.encode(" ".join(args.state)), "the state") if args.state else _piped()
        state = parse_state(text, strict=args.state_json)
        Session(args).ask(state)


class Session:
    """A model that the server has, and what to ask it. Whatever can fail quickly is tried before a pull."""

    def __init__(self, args: Namespace) -> None:
        self.args = args
        if args.keepalive is not None:
            _check_keepalive(args.keepalive)
        self.images = [files.read_bytes(path) for path in args.image or ()]
        self.client = connect()
        self.questions: dict[str, Any] | None = questions.chosen(args, self.client)  # None: the model's own
        self.info, *targets = ensure_models(self.client, args.model).values()
        has_own = self.info["questions"] or (targets and all(target["questions"] for target in targets))
        if self.questions is None and not has_own:
            note(f"Asking the {DEFAULT_PRESET} preset. Choose other questions with --questions or --preset.")
            self.questions = self.client.show_preset(DEFAULT_PRESET)["questions"]

    def ask(self, state: Content) -> None:
        args = self.args
        with waiting(f"asking {args.model}"):
            decision = self.client.decide(
                args.model, state, self.questions, images=self.images, keep_alive=args.keepalive
            )
        if args.format == "json":
            print_json(decision)
        else:
            print_answers(decision, verbose=args.verbose)
        sys.stdout.flush()
        print_notes(decision, verbose=args.verbose)


def parse_state(text: str, *, strict: bool) -> Content:
    """A JSON object or array as such, and other text as it is. With `strict` it must be JSON, a string included."""
    if strict or text.lstrip().startswith(("{", "[")):
        from ollaya.decisions import jsontext

        try:
            state = jsontext.loads(files.encode(text), "the state")
        except OllayaError:
            if strict:
                raise
        else:
            if not isinstance(state, str | dict | list):
                raise refused("the state must be a JSON object, array or string")
            return state
    return text.rstrip("\r\n")


def _check_keepalive(text: str) -> None:
    from ollaya.decisions.times import parse_duration

    try:
        parse_duration(text)
    except ValueError as error:
        raise refused(f"--keepalive: {error}") from None


def _piped() -> str:
    text = files.read_stdin()
    if not text:
        raise refused("standard input is empty; give the state as an argument, or pipe it in")
    return text
