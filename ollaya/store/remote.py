"""HTTP to registries and to Hugging Face: which URLs we follow, who sees the token, and what is worth a retry."""

from __future__ import annotations

import asyncio
import logging
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import httpx2 as httpx

from ollaya import __version__
from ollaya.decisions.errors import OllayaError
from ollaya.store.catalog import HUB
from ollaya.store.documents import MAX_DOCUMENT
from ollaya.store.rules import Rules

log = logging.getLogger(__name__)

T = TypeVar("T")
MAX_REDIRECTS = 10
_TRANSIENT = (408, 425, 429, 500, 502, 503, 504)
_FIRST_RETRIES = 2  # until a request has succeeded: a wrong host or a dead network should show in seconds
_certificates = cache(httpx.create_ssl_context)  # reading them takes longer than many a pull


class RemoteError(OllayaError):
    def __init__(self, message: str, transient: bool = False, http_status: int | None = None) -> None:
        super().__init__("REGISTRY_ERROR", message)
        self.transient = transient
        self.http_status = http_status


@dataclass(frozen=True, slots=True)
class Fetched:
    data: bytes
    url: str  # after redirects


class Remote:
    """One pull's connections. Making one reads the system's certificates, so do that off the event loop."""

    def __init__(self, rules: Rules, allow_http: bool) -> None:
        self.rules = rules
        self._allow_http = allow_http
        self._has_succeeded = False
        self._hub = os.environ.get("HF_ENDPOINT", "").strip().rstrip("/") or HUB
        self._token = os.environ.get("HF_TOKEN", "").strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise RemoteError("HF_TOKEN holds characters that no token has; set it again")
        headers = {"User-Agent": f"ollaya/{__version__}", "Accept-Encoding": "identity"}
        try:
            self._hub_origin = _origin(httpx.URL(self._hub))
            self._client = httpx.AsyncClient(headers=headers, verify=_certificates())
        except (httpx.InvalidURL, ValueError, ImportError, OSError) as error:
            message = "HF_ENDPOINT, a proxy variable or a certificate variable of the server cannot be used"
            raise RemoteError(f"{message} ({type(error).__name__})") from error

    async def aclose(self) -> None:
        await self._client.aclose()

    @asynccontextmanager
    async def get(self, url: str, span: range | None = None) -> AsyncIterator[httpx.Response]:
        """A successful response with its body unread. Network failures in the block become RemoteError too."""
        host = "the registry"
        headers = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        timeout = httpx.Timeout(self.rules.stall if span else self.rules.read, connect=self.rules.connect)
        try:
            target = httpx.URL(self._hub + url.removeprefix(HUB) if url.startswith(f"{HUB}/") else url)
            for _ in range(MAX_REDIRECTS):
                host = host_of(target)
                async with self._client.stream(
                    "GET", target, headers=headers | self._admit(target), timeout=timeout
                ) as response:
                    if response.next_request is None:
                        self._check_status(response)
                        self._has_succeeded = True
                        yield response
                        return
                    target = response.next_request.url
            raise RemoteError(f"{host} redirects too often")
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError) as error:
            raise RemoteError("the manifest, a redirect or HF_ENDPOINT gives an address that is not valid") from error
        except httpx.TimeoutException as error:
            raise RemoteError(f"{host} stopped answering; pull again to resume", transient=True) from error
        except httpx.ConnectError as error:
            raise RemoteError(f"could not reach {host}: {error}", transient=True) from error
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise RemoteError(f"the connection to {host} broke; pull again to resume", transient=True) from error

    async def fetch(self, url: str, limit: int = MAX_DOCUMENT) -> Fetched:
        data = bytearray()
        async with self.get(url) as response:
            async for chunk in response.aiter_raw():
                data += chunk
                if len(data) > limit:
                    raise RemoteError(f"{host_of(response.url)} sent a document of more than {limit} bytes")
        return Fetched(bytes(data), str(response.url))

    async def retrying(self, attempt: Callable[[], Awaitable[T]], reached: Callable[[], int] = int) -> T:
        """Repeat `attempt` after transient failures. One that moved `reached` forward starts the count anew."""
        failures, best = 0, reached()
        while True:
            try:
                return await attempt()
            except RemoteError as error:
                if reached() > best:
                    failures, best = 0, reached()
                delays = self.rules.delays if self._has_succeeded else self.rules.delays[:_FIRST_RETRIES]
                if not error.transient or failures == len(delays):
                    raise
                log.info("%s (trying again in %g s)", error.message.partition(";")[0], delays[failures])
            await asyncio.sleep(delays[failures])
            failures += 1

    def _admit(self, url: httpx.URL) -> dict[str, str]:
        """Its credentials. Each hop is judged alone, so neither the token nor plain http follows a redirect."""
        is_hub = _origin(url) == self._hub_origin
        if url.scheme != "https" and not (url.scheme == "http" and (self._allow_http or is_hub)):
            raise RemoteError(f'refusing to download over "{url.scheme}": a blob\'s address must be https')
        if url.port is not None and not 0 < url.port < 65_536:
            raise httpx.InvalidURL("no such port")
        return {"Authorization": f"Bearer {self._token}"} if is_hub and self._token else {}

    def _check_status(self, response: httpx.Response) -> None:
        status, url = response.status_code, response.url
        if status not in (200, 206):
            needs_token = status in (401, 403) and _origin(url) == self._hub_origin
            advice = "; if the repository is gated, set HF_TOKEN for the server" if needs_token else ""
            raise RemoteError(f"{host_of(url)} answered {status} for {url.path}{advice}", status in _TRANSIENT, status)


def host_of(url: httpx.URL) -> str:
    return url.netloc.decode("ascii")


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port
