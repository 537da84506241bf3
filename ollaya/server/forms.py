"""A body that brings a table: JSON with `rows`, or a form with a `file`. Either has a job's options beside it."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

import falcon
from falcon.asgi import Request
from falcon.media.multipart import BodyPart, MultipartFormHandler

from ollaya.schema import jsontext
from ollaya.schema.errors import OllayaError, refused
from ollaya.schema.issues import Issues, first
from ollaya.server.bodies import read_bytes, read_json
from ollaya.server.parser import MAX_COLUMNS, Body
from ollaya.server.wire import while_connected
from ollaya.store.threads import off_loop
from ollaya.tables.formats.source import MAX_UPLOAD_ROWS
from ollaya.tables.formats.uploads import Upload

MAX_FORM_BYTES = 64 << 20
PATH_OPTIONS = ("data", "unlabelled", "report", "review")
_UNLABELLED = 'put those rows in the table with no label, and name a "teacher" such as "zeroshot"'

# Each option's JSON type. A list holds names, and one name may stand for it.
TABLE_OPTIONS: dict[str, type] = {
    "state_column": list,
    "label_column": list,
    "label_separator": str,
    "sheet": str,
    "encoding": str,
}
TRAIN_OPTIONS: dict[str, type] = TABLE_OPTIONS | {
    "name": str,
    "base": list,
    "questions": dict,
    "preset": str,
    "max_error": float,
    "confidence": float,
    "min_accuracy": float,
    "min_accepted": float,
    "min_recall": dict,
    "group_column": str,
    "sampled_column": str,
    "known_column": list,
    "escalate": str,
    "overflow": str,
    "keep_text": bool,
    "finetune": bool,
    "teacher": str,
    "stream": bool,
}


async def read_table_body(req: Request, kinds: Mapping[str, type]) -> tuple[Upload | list[Body], Body]:
    """The table, and those of the options that were given."""
    if (req.content_type or "").startswith("multipart/form-data"):
        with (caller := while_connected(req)):
            data = await read_bytes(req, caller, MAX_FORM_BYTES)
        body = await off_loop(_parse_form, data, req.content_type, kinds)
    else:
        body, _, _ = await read_json(req)
    issues = Issues()
    table, options = _table(issues, body), _options(issues, body, kinds)
    issues.raise_any()
    return table, options


def _parse_form(data: bytes, content_type: str | None, kinds: Mapping[str, type]) -> Body:
    body: Body = {}
    try:
        for part in MultipartFormHandler().deserialize(io.BytesIO(data), content_type, len(data)):
            name = part.name or ""
            if kinds.get(name) is list:
                body.setdefault(name, []).append(part.data.decode())
            elif name in body:
                raise refused("send this field once", name)
            elif name in (*kinds, *PATH_OPTIONS, "file"):
                body[name] = _value(part, kinds.get(name, str))
    except (falcon.HTTPError, UnicodeError) as error:
        cause = getattr(error, "description", "a field is not UTF-8")
        raise OllayaError("INVALID_JSON", f"the form cannot be read: {cause}") from None
    return body


def _value(part: BodyPart, kind: type) -> Any:
    if part.name == "file" and part.filename:
        return Upload(part.filename, part.stream.read())
    if part.name in PATH_OPTIONS:
        return True
    return part.data.decode() if kind is str or part.data == b"none" else jsontext.loads(part.data, f'"{part.name}"')


def _table(issues: Issues, body: Body) -> Any:
    """Never a string, which the reader would open as a path."""
    for field in PATH_OPTIONS:
        if body.get(field) is not None:
            msg = 'the server opens no path; send the table as "rows" or as a "file", and the report comes back'
            issues.add((field,), _UNLABELLED if field == "unlabelled" else msg, "value_error")
    if isinstance(file := body.get("file"), Upload):
        return file
    if file is not None:
        issues.add(("file",), "upload the file in a form, as in curl -F file=@tickets.csv", "value_error")
    elif (rows := body.get("rows")) is None:
        issues.add(("rows",), 'send "rows" in JSON, or a "file" in a form', "missing")
    elif issues.is_a(list, rows, ("rows",)) and issues.count(rows, 1, MAX_UPLOAD_ROWS, ("rows",)):
        all(issues.is_a(dict, row, ("rows", index)) for index, row in enumerate(rows))  # the first is enough
    return body.get("rows")


def _options(issues: Issues, body: Body, kinds: Mapping[str, type]) -> Body:
    options = {name: value for name in kinds if (value := body.get(name)) is not None}
    if "name" in kinds:
        issues.present(options.get("name"), ("name",))
    for name, value in options.items():
        kind = kinds[name]
        if kind is float:
            if (name, value) != ("max_error", "none"):
                issues.number(value, (name,))
        elif kind is not list:
            issues.is_a(kind, value, (name,))
        elif not isinstance(value, str) and issues.is_a(list, value, (name,)):
            issues.count(value, 0, MAX_COLUMNS, (name,))
            for index, each in enumerate(first(value)):
                issues.is_a(str, each, (name, index))
    if isinstance(recalls := options.get("min_recall"), dict):
        for label, recall in first(recalls.items()):
            issues.number(recall, ("min_recall", label))
    return options
