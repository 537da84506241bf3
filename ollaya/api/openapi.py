"""The OpenAPI 3.1 document."""

from __future__ import annotations

from typing import Any

from ollaya import __version__
from ollaya.api.schemas import REQUESTS, RESPONSES, SHARED, TEXT, ref
from ollaya.decisions.errors import STATUS

ANY_ROUTE = (401, 403, 500)
ANY_BODY = (400, 413, 422)
DECIDING = (404, 501, 503)

Content = dict[str, Any]


def _json(name: str) -> Content:
    return {"application/json": {"schema": ref(name)}}


def _operation(name: str, summary: str, request: str | None, success: Content | None, *failures: int) -> dict[str, Any]:
    """`success` is None for a route that never succeeds, and empty for an empty body."""
    responses = {} if success is None else {"200": {"description": "Done"} | ({"content": success} if success else {})}
    for status in sorted({*ANY_ROUTE, *(ANY_BODY if request else ()), *failures}):
        codes = ", ".join(code for code, its_status in STATUS.items() if its_status == status)
        responses[str(status)] = {"description": codes, "content": _json("Error")}
    body = {"requestBody": {"required": True, "content": _json(request)}} if request else {}
    return {"operationId": name, "summary": summary, **body, "responses": responses}


def _paths() -> dict[str, dict[str, Any]]:
    op, text = _operation, {"text/plain": {"schema": TEXT}}
    no_key: dict[str, Any] = {"security": [{}]}
    lines = _json("Progress") | {"application/x-ndjson": {"schema": {"anyOf": [ref("Progress"), ref("Error")]}}}
    typesafe = ("Decide, as the TypeSafe SDKs ask", "TypeSafeRequest", _json("TypeSafeDecision"), *DECIDING)
    return {
        "/": {
            "get": op("running", "Say that the server is up", None, text) | no_key,
            "head": op("probe", "Say that the server is up", None, {}) | no_key,
        },
        "/api/version": {"get": op("version", "The server's version", None, _json("Version"))},
        "/api/decide": {
            "post": op("decide", "Decide; with no state, load or unload", "DecideRequest", _json("Decision"), *DECIDING)
        },
        "/api/decide/batch": {
            "post": op("decideBatch", "Decide on many states", "BatchRequest", _json("Batch"), *DECIDING)
        },
        "/v1/systemone": {"post": op("systemOne", *typesafe)},
        "/v1/decisions": {"post": op("decisions", *typesafe)},
        "/v1/models": {"get": op("models", "Local models, as the TypeSafe SDKs ask", None, _json("TypeSafeModels"))},
        "/api/tags": {"get": op("tags", "Local models", None, _json("Tags"))},
        "/api/ps": {"get": op("ps", "Loaded models", None, _json("Loaded"))},
        "/api/show": {"post": op("show", "Describe a model", "ModelRequest", _json("ModelInfo"), 404, 501)},
        "/api/pull": {"post": op("pull", "Download a model", "PullRequest", lines, 404, 409, 501, 502)},
        "/api/create": {"post": op("create", "Derive a model", "CreateRequest", lines, 404, 409, 501)},
        "/api/copy": {"post": op("copy", "Give a model another name", "CopyRequest", {}, 404, 409)},
        "/api/delete": {"delete": op("delete", "Delete a model", "ModelRequest", {}, 404, 409)},
        "/api/presets": {"get": op("presets", "List the presets", None, _json("Presets"))},
        "/api/presets/show": {"post": op("showPreset", "A preset's questions", "PresetRequest", _json("Preset"), 404)},
        "/api/presets/create": {"post": op("createPreset", "Save a preset", "PresetCreateRequest", {})},
        "/api/presets/delete": {"delete": op("deletePreset", "Delete a preset", "PresetRequest", {}, 404)},
        "/metrics": {"get": op("metrics", "Metrics for Prometheus", None, text)},
        "/openapi.json": {
            "get": op("openapi", "This document", None, {"application/json": {"schema": {"type": "object"}}})
        },
        "/api/push": {"post": op("push", "Reserved", None, None, 501)},
        "/api/blobs/{digest}": {
            "parameters": [{"name": "digest", "in": "path", "required": True, "schema": TEXT}],
            "head": op("hasBlob", "Reserved", None, None, 404, 501),
            "post": op("addBlob", "Reserved", None, None, 404, 501),
        },
    }


def document() -> dict[str, Any]:
    return {
        "openapi": "3.1.0",
        "info": {"title": "Ollaya", "version": __version__, "summary": "Typed questions in, probabilities out"},
        "security": [{}, {"key": []}],
        "paths": _paths(),
        "components": {
            "schemas": SHARED | REQUESTS | RESPONSES,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer", "description": "OLLAYA_API_KEY, if set"}},
        },
    }
