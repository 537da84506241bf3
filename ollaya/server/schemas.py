"""The JSON Schemas of the OpenAPI document. They describe the API; requests are checked by hand-written code."""

from __future__ import annotations

from typing import Any

from ollaya.schema.errors import STATUS
from ollaya.schema.parameters import OVERFLOWS, PARAMETERS
from ollaya.schema.results import REASONS
from ollaya.schema.temperatures import BUCKET_KEYS, LIMIT
from ollaya.schema.validation import MAX_LABELS, MAX_LEVELS, MAX_QUESTIONS
from ollaya.server.openai import questions as openai
from ollaya.server.parser import EXTRAS, MAX_COLUMNS, MAX_STATES
from ollaya.tables.formats.source import MAX_UPLOAD_ROWS

Schema = dict[str, Any]


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _nullable(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


def _list(items: Schema, **more: Any) -> Schema:
    return {"type": "array", "items": items, **more}


def _map(values: Schema, **more: Any) -> Schema:
    return {"type": "object", "additionalProperties": values, **more}


def _sent(required: dict[str, Schema], **optional: Schema) -> Schema:
    """An object in a request: unknown fields are ignored, and null means absent."""
    properties = required | {name: _nullable(schema) for name, schema in optional.items()}
    return {"type": "object", "properties": properties, "required": list(required)}


def _returned(required: dict[str, Schema], **omitted: Schema) -> Schema:
    """An object in a response. It is left open because later releases may add fields."""
    return {"type": "object", "properties": required | omitted, "required": list(required)}


def _text(description: str, **more: Any) -> Schema:
    return {"type": "string", "description": description, **more}


TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
NUMBER: Schema = {"type": "number"}
COUNT: Schema = {"type": "integer", "minimum": 0}
SHARE: Schema = {"type": "number", "minimum": 0, "maximum": 1}
NANOSECONDS: Schema = COUNT | {"description": "Nanoseconds"}
INSTANT: Schema = {"type": "string", "format": "date-time"}
DIGEST = _text("The sha256 of the manifest", pattern="^[0-9a-f]{64}$")
TEMPERATURE: Schema = {"type": "number", "minimum": 1 / LIMIT, "maximum": LIMIT}
CONTENT, NAME, QUESTIONS = ref("Content"), ref("ModelName"), ref("Questions")

_DECIDE_OPTIONS = {
    "questions": QUESTIONS,
    "preset": ref("PresetName"),
    "keep_alive": {
        "type": ["string", "number"],
        "description": 'Idle time before unloading: seconds, or such as "5m". 0 is at once; negative is never.',
    },
    "extras": _list({"enum": list(EXTRAS)}),
    "escalate": FLAG | {"description": "false keeps the first model's answers, accepted or not"},
    "drift": FLAG | {"description": "false keeps the answers out of `drift` and the metrics of answers"},
    "overflow": {"enum": list(OVERFLOWS), "description": "What an encoder does with a state that does not fit"},
    "snapshot": _text("From /api/snapshot: the versions that are to answer"),
    "stream": {"const": False},
}
_ANSWER_EXTRAS = {
    "accepted": FLAG | {"description": "Whether the model's promise about errors covers this answer"},
    "reason": {"enum": list(REASONS), "description": "Why it is not accepted"},
    "window": _returned({"start": COUNT, "end": COUNT}) | {"description": "The characters of the state that decided"},
    "laya": _returned({"confidence": SHARE, "act_probability": _nullable(SHARE)}),
    "logits": _list(NUMBER),
    "unrounded": _list(SHARE),
    "explanation": _list(
        _returned(
            {"text": TEXT, "start": COUNT, "end": COUNT, "weight": NUMBER}, path=_list({"type": ["string", "integer"]})
        )
    ),
    "answered_by": NAME,
    "digest": DIGEST,
}
_ANSWERED = {
    "model": NAME,
    "answers": _map(ref("Answer")),
    "usage": _returned({"input_tokens": COUNT, "output_tokens": COUNT}),
}
_OFFERED = {
    "name": TEXT,
    "size": {"type": "integer", "description": "Bytes to download, a router's targets included"},
    "description": TEXT,
    "family": TEXT,
    "languages": _list(TEXT),
    "license": TEXT,
}
_LISTED = {"name": NAME, "model": NAME, "size": COUNT, "digest": DIGEST, "details": ref("Details")}
_ROWS: dict[str, Schema] = {"rows": _list({"type": "object"}, minItems=1, maxItems=MAX_UPLOAD_ROWS)}
_FILE = {"file": _text("A table. The end of its file name gives its format", format="binary")}
_NAMES = {"anyOf": [TEXT, _list(TEXT, maxItems=MAX_COLUMNS)]}
_TABLE_OPTIONS: dict[str, Schema] = {
    "state_column": _NAMES,
    "label_column": _NAMES,
    "label_separator": _text('What stands between several labels in a cell, or "none"'),
    "sheet": TEXT,
    "encoding": TEXT,
}
_TRAIN_OPTIONS: dict[str, Schema] = _TABLE_OPTIONS | {
    "base": _NAMES,
    "questions": QUESTIONS,
    "preset": ref("PresetName"),
    "max_error": {"anyOf": [SHARE, {"const": "none"}], "default": 0.05},
    "confidence": SHARE,
    "min_accuracy": SHARE,
    "min_accepted": SHARE,
    "min_recall": _map(SHARE),
    "group_column": TEXT,
    "sampled_column": TEXT,
    "known_column": _NAMES,
    "escalate": NAME,
    "overflow": {"enum": list(OVERFLOWS)},
    "keep_text": FLAG,
    "finetune": FLAG,
    "teacher": NAME,
    "stream": FLAG,
}
_PARTS: Schema = {"anyOf": [TEXT, _list({"type": "object"})]}
_OPTION_VALUE = {"type": ["string", "boolean"]}


def _openai_question(kind: str, **fields: Schema) -> Schema:
    return _sent({"type": {"const": kind}, "instructions": _PARTS} | fields, name=TEXT)


def _openai_answer(kind: str, **fields: Schema) -> Schema:
    ours = {key: _ANSWER_EXTRAS[key] for key in ("accepted", "reason", "answered_by")}
    return _returned({"type": {"const": kind}, "name": _nullable(TEXT)} | fields, **ours)


def _preset(questions: Schema) -> Schema:
    entry = {"name": ref("PresetName"), "builtin": FLAG, "questions": questions}
    return _returned(entry, description=TEXT, modified_at=INSTANT)


SHARED = {
    "Content": {"type": ["string", "object", "array"]},
    "ModelName": _text("[host/][namespace/]model[:tag], in any case", minLength=1),
    "PresetName": {"type": "string", "pattern": "^[a-z0-9_-]{1,64}$"},
    "Questions": _map(ref("Question"), minProperties=1, maxProperties=MAX_QUESTIONS),
    "Question": {"oneOf": [ref("ChoiceQuestion"), ref("ScoreQuestion"), ref("NoulQuestion")]},
    "ChoiceQuestion": _sent(
        {
            "type": {"const": "choice"},
            "criteria": {
                "oneOf": [
                    _map(_nullable(CONTENT), minProperties=2, maxProperties=MAX_LABELS),
                    _list(TEXT, minItems=2, description=f"2 to {MAX_LABELS} distinct labels"),
                ]
            },
        },
        instructions=CONTENT,
    ),
    "ScoreQuestion": _sent(
        {"type": {"const": "score"}, "criteria": _list(CONTENT, minItems=2, maxItems=MAX_LEVELS)}, instructions=CONTENT
    ),
    "NoulQuestion": _sent(
        {"type": {"const": "noul"}}, instructions=CONTENT, criteria=_sent({}, true=CONTENT, false=CONTENT)
    ),
}

REQUESTS = {
    "DecideRequest": _sent(
        {"model": NAME},
        state=CONTENT,
        images=_list(_text("A PNG, JPEG or WebP in base64, bare or as a data: URL", minLength=1)),
        **_DECIDE_OPTIONS,
    ),
    "BatchRequest": _sent(
        {"model": NAME, "states": _list(CONTENT, minItems=1, maxItems=MAX_STATES)}, **_DECIDE_OPTIONS
    ),
    "TypeSafeRequest": _sent({"model": NAME, "state": CONTENT}, questions=QUESTIONS),
    "OpenAIRequest": _sent(
        {
            "model": NAME,
            "input": _PARTS | {"description": "A text, or messages, tool calls and their outputs"},
            "questions": _list(ref("OpenAIQuestion"), minItems=1, maxItems=openai.MAX_QUESTIONS),
        },
        prompt_cache_key=TEXT,
        safety_identifier=TEXT | {"maxLength": openai.MAX_IDENTIFIER},
        prompt_cache_options={"type": "object"},
    ),
    "OpenAIQuestion": {
        "oneOf": [
            _openai_question("predicate"),
            _openai_question(
                "choice",
                choices=_list(_sent({"value": _OPTION_VALUE}, description=TEXT), minItems=2, maxItems=MAX_LABELS),
            ),
            _openai_question(
                "score", levels=_list(_sent({"label": TEXT}, description=TEXT), minItems=2, maxItems=MAX_LEVELS)
            ),
        ]
    },
    "ModelRequest": _sent({"model": NAME}),
    "SnapshotRequest": _sent({"model": NAME, "snapshot": TEXT}),
    "PullRequest": _sent({"model": NAME}, stream=FLAG),
    "CopyRequest": _sent({"source": NAME, "destination": NAME}),
    "CreateRequest": _sent(
        {"model": NAME, "from": NAME},
        questions=QUESTIONS,
        calibration=ref("Calibration"),
        fits=_list(ref("Fit"), maxItems=MAX_QUESTIONS),
        heads={"type": "object", "description": "What `ollaya train` has learned; {} drops the base's"},
        columns=_list(TEXT, maxItems=MAX_COLUMNS, uniqueItems=True, description="The fields that it reads of a state"),
        parameters=_sent({}, **{key: {"enum": list(values)} for key, values in PARAMETERS.items()})
        | {"additionalProperties": False},
        escalate=_text("A second model, for the answers that are not accepted. Empty drops the base's"),
        license={"anyOf": [TEXT, _list(TEXT)]},
        description=TEXT,
        stream=FLAG,
    ),
    "TrainRequest": _sent({"name": NAME} | _ROWS, **_TRAIN_OPTIONS),
    "TrainForm": _sent({"name": NAME} | _FILE, **_TRAIN_OPTIONS),
    "TableRequest": _sent(_ROWS, **_TABLE_OPTIONS),
    "TableForm": _sent(_FILE, **_TABLE_OPTIONS),
    "Calibration": _sent(
        {},
        temperature=_list(NUMBER, maxItems=3, description="For choice, score and noul"),
        temperature_by_options=_map(NUMBER, propertyNames={"enum": BUCKET_KEYS}),
        temperature_range=_list(TEMPERATURE, minItems=2, maxItems=2),
    ),
    "Fit": _sent(
        {"id": TEXT, "question": ref("Question")},
        temperature=TEMPERATURE,
        bias=_list(NUMBER),
        threshold=SHARE,
        ceilings=_list(_nullable(SHARE)),
        cut=FLAG,
        overflow={"enum": list(OVERFLOWS)},
        precision=TEXT,
        preset=TEXT,
    ),
    "PresetRequest": _sent({"name": ref("PresetName")}),
    "PresetCreateRequest": _sent({"name": ref("PresetName"), "questions": QUESTIONS}, description=TEXT),
}

RESPONSES = {
    "Error": _returned(
        {"error": TEXT, "code": _text("An open set; fall back on the status", examples=list(STATUS))},
        detail=_list(
            _returned(
                {"loc": _list({"type": ["string", "integer"]}), "msg": TEXT, "type": TEXT}, ctx={"type": "object"}
            )
        ),
    ),
    "Answer": {"oneOf": [ref("ChoiceAnswer"), ref("ScoreAnswer"), ref("NoulAnswer")]},
    "ChoiceAnswer": _returned(
        {"type": {"const": "choice"}, "choice": TEXT, "confidence": SHARE, "probabilities": _map(SHARE)},
        **_ANSWER_EXTRAS,
    ),
    "ScoreAnswer": _returned(
        {
            "type": {"const": "score"},
            "score": NUMBER,
            "confidence": SHARE,
            "legend": _map(CONTENT),
            "probabilities": _map(SHARE),
        },
        **_ANSWER_EXTRAS,
    ),
    "NoulAnswer": _returned({"type": {"const": "noul"}, "noul": SHARE}, **_ANSWER_EXTRAS),
    "TypeSafeDecision": _returned(_ANSWERED) | {"additionalProperties": False},
    "OpenAIDecision": _returned(_ANSWERED | {"answers": _list(ref("OpenAIAnswer"))}),
    "OpenAIAnswer": {
        "oneOf": [
            _openai_answer("predicate", probability=SHARE),
            _openai_answer(
                "choice",
                choice=_OPTION_VALUE,
                confidence=SHARE,
                probabilities=_list(_returned({"value": _OPTION_VALUE, "probability": SHARE})),
            ),
            _openai_answer(
                "score",
                score=NUMBER,
                confidence=SHARE,
                probabilities=_list(_returned({"label": TEXT, "value": COUNT, "probability": SHARE})),
            ),
        ]
    },
    "OpenAIError": _returned(
        {"error": _returned({"message": TEXT, "type": TEXT, "param": _nullable(TEXT), "code": TEXT})}
    ),
    "Decision": _returned(
        _ANSWERED
        | {
            "routing": _nullable(_returned({"router": NAME, "model": NAME, "route": TEXT, "reason": TEXT})),
            "state_truncated": FLAG,
            "done_reason": {"enum": ["decide", "load", "unload"]},
            "created_at": INSTANT,
            "total_duration": NANOSECONDS,
            "load_duration": NANOSECONDS,
            "eval_duration": NANOSECONDS,
        },
        warnings=_list(_returned({"code": TEXT, "question": TEXT}, cause=TEXT), minItems=1),
        digest=DIGEST,
        compute=_returned({"device": TEXT, "precision": TEXT}),
        features=_returned({"weights": TEXT, "vector": _text("Little-endian float32, in base64")}, pooled=FLAG),
    ),
    "Batch": _returned({"results": _list({"oneOf": [ref("Decision"), ref("Error")]})}),
    "Details": _returned(
        {
            "parent_model": TEXT,
            "format": TEXT,
            "family": TEXT,
            "families": _list(TEXT),
            "parameter_size": TEXT,
            "quantization_level": TEXT,
        }
    ),
    "Tags": _returned({"models": _list(_returned(_LISTED | {"modified_at": INSTANT}))}),
    "Catalog": _returned({"models": _list(_returned(_OFFERED))}),
    "Loaded": _returned(
        {
            "models": _list(
                _returned(
                    _LISTED
                    | {"expires_at": _nullable(INSTANT), "size_vram": COUNT, "context_length": COUNT, "device": TEXT}
                )
            )
        }
    ),
    "ModelInfo": _returned(
        {
            "license": TEXT,
            "modelfile": TEXT,
            "parameters": TEXT,
            "questions": _nullable(QUESTIONS),
            "router": _nullable(_returned({"strategy": TEXT, "default": TEXT, "routes": _map(NAME)})),
            "details": ref("Details"),
            "model_info": {"type": "object"},
            "capabilities": _list(TEXT),
            "modified_at": INSTANT,
        },
        fits=_list({"type": "object"}, minItems=1),
        escalate=NAME,
        columns=_list(TEXT, minItems=1),
    ),
    "TypeSafeModels": _returned(
        {"models": _list(_returned({"name": NAME, "description": TEXT, "release_date": _text("YYYY-MM-DD")}))},
        object={"const": "list"},
        data=_list(_returned({"id": NAME, "object": {"const": "model"}, "created": COUNT, "owned_by": TEXT})),
    ),
    "Progress": _returned({"status": TEXT}, digest=TEXT, total=COUNT, completed=COUNT, file=TEXT, warning=TEXT),
    "Training": _returned(
        {"status": TEXT},
        total_rows=COUNT,
        completed_rows=COUNT,
        message=TEXT,
        pull=ref("Progress"),
        report=ref("Report"),
    ),
    "Report": _returned(
        {
            "model": NAME,
            "base": NAME,
            "rows": COUNT,
            "groups": COUNT,
            "max_error": _nullable(SHARE),
            "confidence": _nullable(SHARE),
            "questions": _map(_returned({"summary": TEXT, "n": COUNT, "accuracy": SHARE}, coverage=SHARE)),
            "bases": _list({"type": "object"}),
            "notes": _list(TEXT),
            "warnings": _list(TEXT),
        }
    ),
    "Table": _returned(
        {
            "columns": _list(TEXT),
            "rows": _list(_list(TEXT)),
            "state_columns": _list(TEXT),
            "label_columns": _list(TEXT),
            "questions": _map(ref("Question")),
            "labels": _map(
                _returned(
                    {
                        "kind": {"enum": ["choice", "noul", "tags"]},
                        "names": _list(TEXT),
                        "rows": _list(_nullable(_list(TEXT))),
                    }
                )
            ),
            "problem": _nullable(_text("Why training would stop at these columns or labels")),
            "notes": _list(TEXT),
            "warnings": _list(TEXT),
        }
    ),
    "Presets": _returned({"presets": _list(_preset(_list(TEXT)))}),
    "Preset": _preset(QUESTIONS),
    "Counts": _returned(
        {"rows": COUNT, "labels": _list(COUNT), "confidence": _list(COUNT), "accepted": _nullable(COUNT)}
    ),
    "Drift": _returned({"model": NAME, "digest": DIGEST, "shifted": FLAG, "questions": _map(ref("QuestionDrift"))}),
    "QuestionDrift": _returned(
        {
            "status": {"enum": ["steady", "shifted", "too_few", "no_baseline"]},
            "shifts": _list(_returned({"kind": TEXT, "seen": SHARE, "recent": SHARE}, label=TEXT, below=SHARE)),
            "options": _list(TEXT),
            "seen": _nullable(ref("Counts")),
            "recent": ref("Counts"),
        }
    ),
    "Snapshot": _returned({"snapshot": TEXT, "digests": _map(DIGEST)}),
    "Version": _returned({"version": TEXT}),
}
