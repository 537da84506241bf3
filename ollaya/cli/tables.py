"""What the commands that read a table share: their options, their extra and their engine."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from ollaya.cli import files, questions
from ollaya.cli.connection import connect
from ollaya.schema import extras

if TYPE_CHECKING:
    from ollaya.jobs.protocol import EngineClient


def add_options(parser: ArgumentParser, flag: str, required: bool = True) -> None:
    """`flag` names the table. That of `--data` holds labels."""
    several = flag == "--data"
    parser.add_argument(
        flag,
        metavar="FILE",
        type=files.resolve,
        action="append" if several else "store",
        required=required,
        help="a CSV, TSV, JSON, Parquet or xlsx table, or e-mail" + "; repeat it to read several" * several,
    )
    parser.add_argument(
        "--state-column",
        metavar="NAME",
        action="append",
        help="the column that the model reads (default: state, text or the only one); repeat it to send several",
    )
    parser.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook to read")
    files.add_encoding_option(parser, "the table")
    questions.add_options(parser)
    questions.add_overflow_option(parser)
    if several:
        parser.add_argument(
            "--label-column",
            metavar="NAME",
            action="append",
            help="the column with the right answers to the one question; with no questions, it makes one (repeatable)",
        )
        parser.add_argument(
            "--label-separator",
            metavar="TEXT",
            help="what stands between several labels in a cell, or none (default: told from the cells)",
        )


def require(extra: str, feature: str, *libraries: str) -> None:
    extras.require(extra, feature, *extras.TABLE_LIBRARIES, *libraries)


def keywords(args: Namespace, options: type) -> dict[str, Any]:
    """The flags that were given, of those that the dataclass `options` names. They are checked here."""
    from dataclasses import fields

    given = {each.name: value for each in fields(options) if (value := getattr(args, each.name)) is not None}
    if "questions" in given:
        given["questions"] = questions.read(given["questions"])
    if "min_recall" in given:
        given["min_recall"] = dict(given["min_recall"])
    options(**given)  # a slip should not start a server
    return given


def engine() -> EngineClient:
    from ollaya.client.remote import RemoteEngine

    return RemoteEngine(connect())
