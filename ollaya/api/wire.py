"""Bodies in and out: bounded JSON objects, NDJSON streams, and errors."""

from __future__ import annotations

import logging
import sys
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

import falcon
from falcon.asgi import Request, Response

from ollaya.api.connection import Caller, CallerLeft
from ollaya.decisions import jsontext
from ollaya.decisions.errors import MAX_BODY_BYTES, OllayaError
from ollaya.service.requests import Parser

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

log = logging.getLogger(__name__)

MAX_ZSTD_FRAMES = 64
ERROR_HEADERS = {"UNAUTHORIZED": {"WWW-Authenticate": "Bearer"}, "QUEUE_FULL": {"Retry-After": "1"}}
CALLER_LEFT = 499  # only the log sees it

Lines = AsyncGenerator[dict[str, Any], None]


def while_connected(req: Request) -> Caller:
    caller: Caller = req.scope["state"]["caller"]
    return caller


async def read_body(req: Request, registry: str | None) -> Parser:
    data = await _read_bytes(req)
    encoding = req.headers.get("content-encoding", "identity").lower()
    if encoding == "zstd":
        data = _decompress(data)
    elif encoding not in ("identity", ""):
        raise OllayaError("INVALID_JSON", "this Content-Encoding is not supported; send plain JSON or zstd")
    if not data or data.isspace():
        raise OllayaError("INVALID_JSON", "missing request body")
    if data.startswith(b"--") and (req.content_type or "").lower().startswith("multipart/"):
        message = 'multipart bodies are not supported; send pictures to /api/decide, as base64 in "images"'
        raise OllayaError("INVALID_JSON", message)
    body = jsontext.loads(data)
    if not isinstance(body, dict):
        raise OllayaError("INVALID_JSON", "request body must be a JSON object")
    return Parser(body, registry, len(data))


async def _read_bytes(req: Request) -> bytes:
    _check_size(req.content_length or 0)
    with while_connected(req):  # an upload that is cut short otherwise looks like a short body
        data = await req.stream.read(MAX_BODY_BYTES + 1)
    _check_size(len(data))
    return data


def _decompress(data: bytes) -> bytes:
    plain = b""
    for _ in range(MAX_ZSTD_FRAMES):
        frame = zstd.ZstdDecompressor()
        try:
            plain += frame.decompress(data, MAX_BODY_BYTES + 1 - len(plain))
        except zstd.ZstdError:
            break
        _check_size(len(plain))
        if not frame.eof:
            break
        if not (data := frame.unused_data):
            return plain
    raise OllayaError("INVALID_JSON", "request body could not be decoded as zstd")


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise OllayaError("REQUEST_TOO_LARGE", f"request body is over {MAX_BODY_BYTES} bytes; send less at a time")


async def send_progress(req: Request, resp: Response, lines: Lines, stream: bool) -> None:
    """An error before the first line is an ordinary HTTP error; a later one is the stream's last line."""
    try:
        with while_connected(req):
            line = await anext(lines)
            if not stream:
                async for line in lines:  # noqa: B007
                    pass
    except BaseException:
        await lines.aclose()
        raise
    if stream:
        resp.content_type = "application/x-ndjson"
        resp.stream = _ndjson(req, line, lines)
    else:
        resp.data = jsontext.dumps(line)


async def _ndjson(req: Request, first: dict[str, Any], rest: Lines) -> AsyncIterator[bytes]:
    async with aclosing(rest):
        line: dict[str, Any] | None = first
        with suppress(CallerLeft):
            while line is not None:
                yield jsontext.dumps(line) + b"\n"
                try:
                    with while_connected(req):
                        line = await anext(rest, None)
                except CallerLeft:
                    raise
                except Exception as error:
                    line = _as_api_error(req, error).body()


async def render_error(req: Request, resp: Response, error: Exception, params: dict[str, Any]) -> None:
    if isinstance(error, CallerLeft):
        resp.status = CALLER_LEFT
        return
    if isinstance(error, falcon.HTTPMethodNotAllowed):
        resp.set_headers(error.headers or {})
    failure = _as_api_error(req, error)
    resp.set_headers(ERROR_HEADERS.get(failure.code, {}))
    resp.status, resp.content_type, resp.data = failure.status, falcon.MEDIA_JSON, jsontext.dumps(failure.body())


def _as_api_error(req: Request, error: Exception) -> OllayaError:
    if isinstance(error, OllayaError):
        if error.status >= 500 and error.code not in ("QUEUE_FULL", "NOT_IMPLEMENTED"):
            log.warning("%s: %s: %s", req.context.id, error.code, error)
        return error
    if isinstance(error, falcon.HTTPNotFound):
        return OllayaError("NOT_FOUND", "no such route; GET /openapi.json lists them")
    if isinstance(error, falcon.HTTPMethodNotAllowed):
        return OllayaError("METHOD_NOT_ALLOWED", f"this route does not take {req.method}; see the Allow header")
    log.error("%s: unexpected error", req.context.id, exc_info=error)
    return OllayaError("INTERNAL", f"internal error; the server's log has it under {req.context.id}")
