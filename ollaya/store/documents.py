"""The JSON documents of a store or a registry, and the shapes that they must have. Unknown keys are kept."""

from __future__ import annotations

import json
from functools import cache
from typing import Any

from ollaya.decisions import jsontext
from ollaya.decisions.compute import PRECISIONS
from ollaya.decisions.errors import OllayaError
from ollaya.decisions.fits import check_fits
from ollaya.decisions.issues import Issues
from ollaya.decisions.validation import check_questions
from ollaya.store.checkpoint import RECIPE_VERSION

MAX_DOCUMENT = 4 << 20  # bytes
MAX_LAYERS = 1024


class InvalidDocumentError(ValueError):
    """Says where a document is wrong. It never quotes a value, which might be somebody's question."""


def _object(*required: str, **properties: Any) -> dict[str, Any]:
    return {"type": "object", "required": list(required), "properties": properties}


def _optional(kind: str, **rules: Any) -> dict[str, Any]:
    return {"type": [kind, "null"], **rules}


_TEXT = {"type": "string"}
_FLAG = {"type": "boolean"}
_COUNT = {"type": "integer", "minimum": 0, "maximum": 2**53}
_DESCRIPTOR = _object(
    *("mediaType", "digest", "size"),
    mediaType=_TEXT,
    digest={"type": "string", "pattern": "^sha256:[0-9a-f]{64}$", "maxLength": 71},  # $ alone admits a newline
    size=_COUNT,
    urls=_optional("array", items=_TEXT),
    annotations=_optional("object", additionalProperties=_TEXT),
)
_CONFIG_TEXTS = ("parameter_size", "description", "source", "release_date", "engine", "layout", "parent_model")
_LIMIT = _COUNT | {"minimum": 1}
# What listings and requests read of a recipe. A fault in any other key fails the load.
_RECIPE = _object(
    **dict.fromkeys(("max_options", "max_len", "max_state_tokens"), _LIMIT),
    **dict.fromkeys(("max_images", "head_max_len"), _COUNT),
    **dict.fromkeys(("isolated_levels", "neutralize_none"), _FLAG),
    special_tokens=_object(**dict.fromkeys(("cls", "sep", "pad", "mask"), _COUNT), mask_text=_TEXT),
    config=_object(),
)
SCHEMAS: dict[str, dict[str, Any]] = {
    "manifest": _object(
        *("schemaVersion", "config", "layers"),
        schemaVersion={"const": 2},
        config=_DESCRIPTOR,
        layers={"type": "array", "maxItems": MAX_LAYERS, "items": _DESCRIPTOR},
    ),
    "config": _object(
        *("model_format", "family"),
        model_format=_TEXT,
        family=_TEXT,
        context_length=_optional("integer"),
        languages=_optional("array", items=_TEXT),
        **dict.fromkeys(_CONFIG_TEXTS, _optional("string")),
    ),
    "decision": _object(recipe={"type": "integer"}, family=_TEXT, outputs=_optional("array"))
    | {"if": _object("recipe", recipe={"const": RECIPE_VERSION}), "then": _RECIPE},
    "calibration": _object(),
    "questions": _object(),
    "fits": {"type": "array"},
    "params": _object(precision={"enum": [*PRECISIONS, None]}),
    "router": _object(
        *("strategy", "default", "routes"),
        strategy=_TEXT,
        default=_TEXT,
        routes={"type": "object", "minProperties": 1, "maxProperties": 64, "additionalProperties": _TEXT},
    ),
    "preset": _object("questions", questions=_object(), description=_optional("string")),
    "progress": {
        "type": "array",
        "items": _object("offset", "size", "completed", offset=_COUNT, size=_COUNT, completed=_COUNT),
    },
    "checkpoint config": _object(),
}


def encode(value: Any) -> bytes:
    """The same value always gives the same bytes, and so the same digest. Key order is part of the value."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode()


def decode(kind: str, data: bytes) -> Any:
    try:
        value = jsontext.loads(data, f"the {kind}")
    except OllayaError as error:
        raise InvalidDocumentError(error.message) from None
    if problem := next(_validator(kind).iter_errors(value), None):
        where = ".".join(map(str, problem.absolute_path))[:200] or "the top level"
        raise InvalidDocumentError(f'the {kind} breaks the rule "{problem.validator}" at {where}')
    issues = Issues()
    if kind == "fits":
        check_fits(issues, value)
    elif kind in ("questions", "preset"):
        check_questions(issues, value["questions"] if kind == "preset" else value)
    try:
        issues.raise_any()
    except OllayaError as error:
        raise InvalidDocumentError(error.message) from None
    return value


@cache
def _validator(kind: str) -> Any:
    from jsonschema import Draft4Validator, Draft202012Validator, validators

    # Draft 4's types, in which 1.0 is no integer.
    return validators.extend(Draft202012Validator, type_checker=Draft4Validator.TYPE_CHECKER)(SCHEMAS[kind])
