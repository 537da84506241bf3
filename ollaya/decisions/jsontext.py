"""JSON as the API reads and writes it: bounded nesting, valid Unicode, and integers of any size kept exact."""

from __future__ import annotations

import codecs
import json
import sys
from typing import Any

import orjson

from ollaya._native import jsonscan
from ollaya.decisions.errors import OllayaError

MAX_DEPTH = 128
EXACT_DIGITS = 18  # orjson silently turns an integer past 64 bits into a float


def loads(data: bytes, what: str = "request body") -> Any:
    """Parse `data`, or raise an `INVALID_JSON` that names the cause and quotes nothing."""
    data = data.removeprefix(codecs.BOM_UTF8)
    depth, digits = jsonscan.measure(data)
    if depth > MAX_DEPTH:
        raise OllayaError("INVALID_JSON", f"{what} is nested more than {MAX_DEPTH} levels deep")
    try:
        return orjson.loads(data) if digits <= EXACT_DIGITS else _loads_exactly(data)
    except ValueError as error:
        raise OllayaError("INVALID_JSON", f"{what} {_cause(data, digits, error)}") from None


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # an integer past 64 bits
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _loads_exactly(data: bytes) -> Any:
    value = json.loads(data.decode())
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # refuses what orjson would have refused
    return value


def _cause(data: bytes, digits: int, error: ValueError) -> str:
    try:
        data.decode()
    except UnicodeDecodeError as undecodable:
        return f"is not UTF-8 at byte {undecodable.start}; encode it as UTF-8"
    if "surrogate" in str(error):
        return "holds a lone surrogate escape (\\ud800 to \\udfff); was a text cut in the middle of a character?"
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON: {error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    if 0 < sys.get_int_max_str_digits() < digits:
        return f"holds an integer of more than {sys.get_int_max_str_digits()} digits; send it as a string"
    return "holds a number that is not finite"
