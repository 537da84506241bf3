"""The HTTP client that programs, the CLI and the MCP server share. It needs only the standard library."""

from __future__ import annotations

import os
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, Self, cast

from ollaya.client.transport import CONNECT_TIMEOUT, Transport, server_address

if TYPE_CHECKING:
    from ollaya.client.types import (
        Answers,
        Content,
        Decision,
        Failure,
        KeepAlive,
        LoadedModel,
        LocalModel,
        ModelInfo,
        Preset,
        PresetSummary,
        Progress,
        Questions,
    )


class Client:
    """A client of one Ollaya server. It keeps its connections open, and threads may share it.

    `host` and `api_key` default to OLLAYA_HOST and OLLAYA_API_KEY. `timeout` is the longest silence to wait
    through, in seconds; by default there is no limit, since a first request may wait for a load. Every failure
    is an `OllayaError`.
    """

    def __init__(self, host: str | None = None, *, api_key: str | None = None, timeout: float | None = None) -> None:
        key = os.environ.get("OLLAYA_API_KEY", "") if api_key is None else api_key
        self._http = Transport(server_address(host), key.strip(), timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the idle connections. A later call opens a new one."""
        self._http.close()

    def ping(self) -> None:
        """Raise unless a server answers. It needs no API key."""
        self._http.send("HEAD", "/", timeout=self._http.timeout or CONNECT_TIMEOUT)

    def version(self) -> str:
        """The server's version."""
        return str(self._http.get("/api/version", "version"))

    def decide(
        self,
        model: str,
        state: Content,
        questions: Questions | None = None,
        *,
        preset: str | None = None,
        images: Sequence[bytes] = (),
        extras: Sequence[str] | None = None,
        keep_alive: KeepAlive | None = None,
    ) -> Decision:
        """Answer `questions`, or a preset's, or else the model's own, about `state`. `images` are PNG files."""
        body = _given(model=model, state=state, questions=questions, preset=preset, extras=extras)
        body |= _given(images=[b64encode(png).decode() for png in images] or None, keep_alive=keep_alive)
        return cast("Decision", self._http.post("/api/decide", body))

    def decide_batch(
        self,
        model: str,
        states: Sequence[Content],
        questions: Questions | None = None,
        *,
        preset: str | None = None,
        extras: Sequence[str] | None = None,
        keep_alive: KeepAlive | None = None,
    ) -> list[Decision | Failure]:
        """`decide` for up to 1,024 states. A state that fails alone gets an error body in its place."""
        body = _given(model=model, states=states, questions=questions, preset=preset, extras=extras)
        return list(self._http.post("/api/decide/batch", body | _given(keep_alive=keep_alive))["results"])

    def systemone(self, model: str, state: Content, questions: Questions | None = None) -> Answers:
        """Decide on TypeSafe's route, which refuses a state that `decide` would cut to fit."""
        body = _given(model=model, state=state, questions=questions)
        return cast("Answers", self._http.post("/v1/systemone", body))

    def load(self, model: str, *, keep_alive: KeepAlive | None = None) -> None:
        """Load a model ahead of its first request."""
        self._http.send("POST", "/api/decide", _given(model=model, keep_alive=keep_alive))

    def unload(self, model: str) -> None:
        """Unload a model once its running requests end."""
        self.load(model, keep_alive=0)

    def models(self) -> list[LocalModel]:
        """The models in the server's store, newest first."""
        return list(self._http.get("/api/tags", "models"))

    def loaded(self) -> list[LoadedModel]:
        """The models in memory."""
        return list(self._http.get("/api/ps", "models"))

    def show(self, model: str) -> ModelInfo:
        """A model's details, licence and built-in questions."""
        return cast("ModelInfo", self._http.post("/api/show", {"model": model}))

    def pull(self, model: str, *, progress: Callable[[Progress], object] | None = None) -> None:
        """Download a model. `progress` gets each status; if it raises, the pull stops and can be resumed."""
        self._follow("/api/pull", {"model": model}, progress)

    def create(
        self,
        model: str,
        base: str,
        *,
        questions: Questions | None = None,
        calibration: Mapping[str, Any] | None = None,
        fits: Sequence[Mapping[str, Any]] | None = None,
        parameters: Mapping[str, Any] | None = None,
        license: str | None = None,
        description: str | None = None,
        progress: Callable[[Progress], object] | None = None,
    ) -> None:
        """Make `model` from the local model `base`. What is not given is inherited."""
        body = {"model": model, "from": base} | _given(questions=questions, calibration=calibration, fits=fits)
        body |= _given(parameters=parameters, license=license, description=description)
        self._follow("/api/create", body, progress)

    def copy(self, source: str, destination: str) -> None:
        """Give a model a second name, replacing any model of that name."""
        self._http.send("POST", "/api/copy", {"source": source, "destination": destination})

    def delete(self, model: str) -> None:
        """Remove a name, and the files that no other model uses."""
        self._http.send("DELETE", "/api/delete", {"model": model})

    def presets(self) -> list[PresetSummary]:
        """The built-in presets, then the custom ones, each with its questions' ids."""
        return list(self._http.get("/api/presets", "presets"))

    def show_preset(self, name: str) -> Preset:
        """A preset with its questions in full."""
        return cast("Preset", self._http.post("/api/presets/show", {"name": name}))

    def create_preset(self, name: str, questions: Questions, *, description: str | None = None) -> None:
        """Save a set of questions, replacing a custom preset of that name."""
        self._http.send("POST", "/api/presets/create", _given(name=name, questions=questions, description=description))

    def delete_preset(self, name: str) -> None:
        """Remove a custom preset."""
        self._http.send("DELETE", "/api/presets/delete", {"name": name})

    def _follow(self, path: str, body: dict[str, Any], progress: Callable[[Progress], object] | None) -> None:
        with closing(self._http.lines(path, body)) as lines:
            for line in lines:
                if progress:
                    progress(line)


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
