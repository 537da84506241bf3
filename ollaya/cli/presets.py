"""`preset list`, `show`, `create` and `rm`."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from ollaya.cli import files, questions, units
from ollaya.cli.connection import connect
from ollaya.cli.terminal import note, print_json, print_table, safe

if TYPE_CHECKING:
    from ollaya.cli import Subparsers


def register(subparsers: Subparsers) -> None:
    group = subparsers.add_parser(
        "preset",
        help="manage saved sets of questions",
        description="A preset is a named set of questions that works with any model.",
    ).add_subparsers(title="commands", metavar="COMMAND")

    group.add_parser("list", aliases=["ls"], help="list the presets").set_defaults(run=list_presets)

    command = group.add_parser("show", help="print a preset's questions as JSON")
    command.add_argument("name", metavar="NAME", help="a built-in or custom preset")
    command.set_defaults(run=show)

    command = group.add_parser("create", help="save questions as a preset")
    command.add_argument("name", metavar="NAME", help="lower-case letters, digits, _ and -")
    command.add_argument("--questions", metavar="Q", required=True, help=questions.HELP)
    files.add_encoding_option(command, "the questions")
    command.add_argument("--description", metavar="TEXT", help="one line on what it is for")
    command.set_defaults(run=create)

    command = group.add_parser("rm", help="remove custom presets")
    command.add_argument("names", metavar="NAME", nargs="+", help="a custom preset")
    command.set_defaults(run=remove)


def list_presets(_: Namespace) -> None:
    rows = [
        (
            preset["name"],
            "built-in" if preset["builtin"] else "custom",
            ", ".join(preset["questions"]),
            units.ago(preset["modified_at"]) if "modified_at" in preset else "",
        )
        for preset in connect().presets()
    ]
    print_table(("NAME", "KIND", "QUESTIONS", "MODIFIED"), rows)


def show(args: Namespace) -> None:
    preset = connect().show_preset(args.name)
    if description := preset.get("description"):
        note(description)
    print_json(preset["questions"])


def create(args: Namespace) -> None:
    asked = questions.read(args.questions, args.encoding)
    connect().create_preset(args.name, asked, description=args.description)
    print(safe(f"created preset '{args.name}'"))


def remove(args: Namespace) -> None:
    client = connect()
    for name in args.names:
        client.delete_preset(name)
        print(safe(f"deleted preset '{name}'"), flush=True)
