"""The table of layer kinds. A kind that is not here is carried along unread."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args

from ollaya._native.heads import WIDEST
from ollaya.schema import heads
from ollaya.schema.fits import check_fits
from ollaya.schema.issues import Issues
from ollaya.schema.parameters import PARAMETERS
from ollaya.schema.questions import TYPES
from ollaya.schema.temperatures import LIMIT
from ollaya.schema.validation import MAX_LABELS, MAX_QUESTIONS, check_questions
from ollaya.store.checkpoint import RECIPE_VERSION

Schema = dict[str, Any]


class Kind(NamedTuple):
    # `json` and `text` are read whole into memory, a `file` is opened by its path, and `unused` is never fetched.
    form: Literal["json", "text", "file", "unused"]
    schema: Schema | None = None
    check: Callable[[Issues, Any], object] | None = None  # for what a schema cannot say
    network: bool = False  # models that agree in all such layers share one network


def record(*required: str, **properties: Any) -> Schema:
    return {"type": "object", "required": list(required), "properties": properties}


def optional(kind: str, **rules: Any) -> Schema:
    return {"type": [kind, "null"], **rules}


TEXT = {"type": "string"}
COUNT = {"type": "integer", "minimum": 0, "maximum": 2**53}
# What listings and requests read of a recipe. A fault in any other key fails the load.
_RECIPE = record(
    **dict.fromkeys(("max_options", "max_len", "max_state_tokens"), COUNT | {"minimum": 1}),
    **dict.fromkeys(("max_images", "head_max_len"), COUNT),
    **{key: {"type": "boolean"} for key in ("isolated_levels", "neutralize_none")},
    special_tokens=record(**dict.fromkeys(("cls", "sep", "pad", "mask"), COUNT), mask_text=TEXT),
    config=record(),
    other_languages={"type": "string", "pattern": r"^[a-z0-9]+:[a-z0-9]+\Z"},
)
_DECISION = record(recipe={"type": "integer"}, family=TEXT, outputs=optional("array")) | {
    "if": record("recipe", recipe={"const": RECIPE_VERSION}),
    "then": _RECIPE,
}
_ROUTES = {"type": "object", "minProperties": 1, "maxProperties": 64, "additionalProperties": TEXT}
_POSITIVE = {"type": "number", "minimum": 1 / LIMIT, "maximum": LIMIT}
_NUMBER = {"type": "number", "minimum": -LIMIT, "maximum": LIMIT}
_LINK = {"temperature": _POSITIVE, "bias": {"type": "array", "items": _NUMBER}, "slope": _NUMBER}
_HEAD = record(
    *("type", "labels", "temperature"),
    type={"enum": list(TYPES)},
    labels={"type": "array", "items": TEXT, "minItems": 2, "maxItems": MAX_LABELS, "uniqueItems": True},
    **_LINK,
    **dict.fromkeys(("blend", "exit"), _NUMBER),
    early=record("temperature", **_LINK) | optional("object"),
    outlier={"type": "array", "items": _NUMBER, "maxItems": 2},
)
HEADS = record(
    *("format", "weights", "width", "landmarks", "shares", "questions"),
    format={"enum": list(heads.FORMATS)},
    weights=TEXT,
    width=COUNT | {"minimum": 1, "maximum": WIDEST},
    shares={"type": "array", "items": _POSITIVE, "minItems": 2, "maxItems": heads.PARTS},
    questions={"type": "object", "minProperties": 1, "maxProperties": MAX_QUESTIONS, "additionalProperties": _HEAD},
    **dict.fromkeys(("landmarks", "vocabulary"), COUNT),
    **{key: {"type": "boolean"} for key in ("pooled", "lexical", "logistic")},
    components=COUNT | {"maximum": WIDEST},
    typical=record(*heads.Typical._fields, **dict.fromkeys(heads.Typical._fields, _NUMBER)) | optional("object"),
    keep={"enum": [*get_args(heads.Keep), None]},
    novelty=record(
        *heads.Novelty._fields, components=COUNT, max_distance=_NUMBER, min_known=_NUMBER, letters={"type": "boolean"}
    )
    | optional("object"),
)

KINDS = {
    "weights": Kind("file", network=True),
    "weights.gguf": Kind("file", network=True),
    "projector.gguf": Kind("file", network=True),
    "tokenizer": Kind("file", network=True),
    "decision": Kind("json", _DECISION, network=True),
    "part": Kind("json", _DECISION, network=True),  # the recipe for the weights and the tokenizer of its position
    "calibration": Kind("json", record()),
    "questions": Kind("json", record(), check_questions),
    "fits": Kind("json", {"type": "array"}, check_fits),
    "columns": Kind("json", {"type": "array", "items": TEXT, "uniqueItems": True}),
    "heads": Kind("json", HEADS),
    "heads.arrays": Kind("file"),
    "params": Kind("json", record(**{key: {"enum": [*values, None]} for key, values in PARAMETERS.items()})),
    "router": Kind("json", record("strategy", "default", "routes", strategy=TEXT, default=TEXT, routes=_ROUTES)),
    "escalation": Kind("json", record("model", model=TEXT)),
    "license": Kind("text"),
    "arch": Kind("unused"),  # these two are for other runtimes: we build our own graphs from the weights
    "graph.onnx": Kind("unused"),
}


def kinds_of(*forms: str) -> list[str]:
    return [name for name, kind in KINDS.items() if kind.form in forms]
