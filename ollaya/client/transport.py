"""JSON over kept-alive HTTP connections. It is built on `http.client`, which imports faster than any alternative."""

import json
import os
from base64 import b64encode
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from ollaya import __version__
from ollaya.decisions.address import Address
from ollaya.decisions.errors import OllayaError

CONNECT_TIMEOUT = 10.0  # seconds


class ResponseError(OllayaError):
    """An error that came over HTTP. Codes are an open set, so it keeps the status that came with it."""

    http_status = 200

    @property
    def status(self) -> int:
        return self.http_status


def server_address(host: str | None = None) -> Address:
    """`host`, or else OLLAYA_HOST. No other setting is read, so a bad one cannot stop a client."""
    try:
        return Address.parse((os.environ.get("OLLAYA_HOST", "") if host is None else host).strip())
    except ValueError as error:
        raise OllayaError("INVALID_REQUEST", f"invalid {'OLLAYA_HOST' if host is None else 'host'}: {error}") from None


def dial(address: Address) -> str:
    """The host to connect to: a server that listens on every address is reached over loopback."""
    if address.scheme == "https":
        return address.host  # the name that the certificate must bear
    return {"0.0.0.0": "127.0.0.1", "localhost": "127.0.0.1", "::": "::1"}.get(address.host, address.host)


class Transport:
    def __init__(self, address: Address, api_key: str | None, timeout: float | None) -> None:
        self.address = address
        self.timeout = timeout
        self.headers = {"Content-Type": "application/json", "User-Agent": f"ollaya/{__version__}"}
        if api_key:
            if not (api_key.isascii() and api_key.isprintable()):
                raise OllayaError("UNAUTHORIZED", "an API key must be printable ASCII; check OLLAYA_API_KEY")
            self.headers["Authorization"] = f"Bearer {api_key}"
        self.proxy = None if address.is_local else _proxy_for(address)
        self.base = address.prefix
        if self.proxy and address.scheme == "http":
            self.base = address.url
            self.headers |= _proxy_headers(self.proxy)
        self.idle: list[HTTPConnection] = []  # `pop` and `append` are atomic, so threads may share it
        self.pid = os.getpid()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self.idle.pop().close()

    def send(self, method: str, path: str, body: dict[str, Any] | None = None, timeout: float | None = None) -> bytes:
        with self._exchange(method, path, body, timeout or self.timeout) as response:
            return response.read()

    def get(self, path: str, key: str) -> Any:
        """One field of the response."""
        reply = self._decode(self.send("GET", path))
        if key not in reply:
            raise self._stranger(f'JSON without "{key}"')
        return reply[key]

    def post(self, path: str, body: dict[str, Any]) -> Any:
        return self._decode(self.send("POST", path, body))

    def lines(self, path: str, body: dict[str, Any]) -> Generator[Any, None, None]:
        """Each line of a stream that must end in success. Closing the iterator hangs up, which stops the work."""
        status = None
        with self._exchange("POST", path, body, self.timeout) as response:
            for data in response:
                line = self._decode(data)
                if "error" in line:
                    raise OllayaError(line.get("code", "INTERNAL"), line["error"], line.get("detail", ()))
                status = line.get("status")
                yield line
        if status != "success":
            raise OllayaError("CONNECTION_FAILED", f"{self.address.url} hung up before it had finished; try again")

    @contextmanager
    def _exchange(
        self, method: str, path: str, body: dict[str, Any] | None, timeout: float | None
    ) -> Iterator[HTTPResponse]:
        payload = None if body is None else _encode(body)
        if self.pid != os.getpid():  # after a fork, a shared socket would hand one process the other's answers
            self.idle, self.pid = [], os.getpid()
        try:
            connection = self.idle.pop()
        except IndexError:
            connection = self._connection()
        try:
            response = self._send(connection, method, path, payload, timeout)
            if response.status != 200:
                raise self._refusal(response)
            yield response
        except BaseException as error:
            connection.close()
            if isinstance(error, OSError | HTTPException | UnicodeError):  # the last: a malformed host name
                raise self._unreachable(error) from error
            raise
        finally:
            self.idle.append(connection)  # a closed one dials again

    def _send(
        self, connection: HTTPConnection, method: str, path: str, payload: bytes | None, timeout: float | None
    ) -> HTTPResponse:
        reused = connection.sock is not None
        if not reused:
            connection.connect()
        connection.sock.settimeout(timeout)
        try:
            with suppress(ConnectionError):  # a server that refuses a body answers without reading it all
                connection.request(method, self.base + path, payload, self.headers)
            return connection.getresponse()
        except (OSError, HTTPException) as error:
            if not reused or isinstance(error, TimeoutError):
                raise
        # The server had closed this idle connection. Every route is safe to repeat.
        connection.close()
        return self._send(connection, method, path, payload, timeout)

    def _connection(self) -> HTTPConnection:
        secure = self.address.scheme == "https"
        kind = HTTPSConnection if secure else HTTPConnection
        timeout = min(self.timeout or CONNECT_TIMEOUT, CONNECT_TIMEOUT)
        if self.proxy is None:
            return kind(dial(self.address), self.address.port, timeout=timeout)
        connection = kind(self.proxy.hostname or "", self.proxy.port or 80, timeout=timeout)
        if secure:
            connection.set_tunnel(self.address.host, self.address.port, _proxy_headers(self.proxy))
        return connection

    def _decode(self, data: bytes) -> dict[str, Any]:
        with suppress(ValueError):
            if isinstance(value := json.loads(data), dict):
                return value
        raise self._stranger("something other than a JSON object")

    def _refusal(self, response: HTTPResponse) -> ResponseError:
        try:
            body = json.loads(response.read())
            error = ResponseError(body["code"], body["error"], body.get("detail", ()))
        except (ValueError, LookupError, TypeError):
            error = self._stranger(f"{response.status} {response.reason}")
        error.http_status = response.status
        return error

    def _stranger(self, answer: str) -> ResponseError:
        advice = "check that OLLAYA_HOST names an Ollaya server, and any proxy on the way"
        return ResponseError("UNEXPECTED_RESPONSE", f"{self.address.url} answered {answer}; {advice}")

    def _unreachable(self, error: Exception) -> OllayaError:
        if flaw := getattr(error, "verify_message", None):
            advice = "check OLLAYA_HOST, or name a private authority's certificate in SSL_CERT_FILE"
            return OllayaError("CONNECTION_FAILED", f"cannot trust {self.address.url} ({flaw}); {advice}")
        cause = getattr(error, "strerror", None) or str(error).strip()[:200]
        message = f"no answer from {self.address.url} ({cause}); check OLLAYA_HOST and that `ollaya serve` is running"
        return OllayaError("CONNECTION_FAILED", message)


def _encode(body: dict[str, Any]) -> bytes:
    try:
        text = json.dumps(body, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (ValueError, TypeError, RecursionError) as error:
        raise OllayaError("INVALID_JSON", f"the request cannot be written as JSON: {error}") from None
    return text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape, which the server names


def _proxy_for(address: Address) -> SplitResult | None:
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get(address.scheme)
    if not proxy or proxy_bypass(f"{address.host}:{address.port}"):
        return None
    with suppress(ValueError):
        url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if url.scheme == "http" and url.hostname and url.port != 0:
            return url
    advice = f"set {address.scheme.upper()}_PROXY to http://host:port, or add {address.host} to NO_PROXY"
    raise OllayaError("CONNECTION_FAILED", f"cannot use this proxy; {advice}")


def _proxy_headers(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    credentials = unquote(f"{proxy.username}:{proxy.password or ''}")
    return {"Proxy-Authorization": f"Basic {b64encode(credentials.encode()).decode()}"}
