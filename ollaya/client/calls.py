"""The methods of `Client`, `AsyncClient` and `Engine`: each turns its arguments into a plan, and names its result.

Each takes `self`, since `help` and mocks read a method's signature from here.
"""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ollaya.client.plans import WHOLE, Call, Job, Steps
from ollaya.client.splitting import in_parts

if TYPE_CHECKING:
    from ollaya.client.schemas import Parsed
    from ollaya.client.types import (
        Answers,
        CatalogModel,
        Content,
        Decision,
        Drift,
        Failure,
        KeepAlive,
        LoadedModel,
        LocalModel,
        ModelInfo,
        OnHeaders,
        OnProgress,
        Preset,
        PresetSummary,
        Questions,
    )


def ping(self: object) -> Call[None]:
    """Raise unless a server answers. It needs no API key."""
    return Call("HEAD", "/")


def ready(self: object) -> Call[None]:
    """Raise NOT_READY unless every preloaded model can answer. It needs no API key."""
    return Call("GET", "/ready")


def version(self: object) -> Call[str]:
    """The server's version."""
    return Call("GET", "/api/version", returns="version")


def decide(
    self: object,
    model: str,
    state: Content,
    questions: Questions | None = None,
    *,
    preset: str | None = None,
    images: Sequence[bytes] = (),
    extras: Sequence[str] | None = None,
    overflow: str | None = None,
    keep_alive: KeepAlive | None = None,
    escalate: bool | None = None,
    drift: bool | None = None,
    request_id: str | None = None,
    on_headers: OnHeaders | None = None,
) -> Call[Decision]:
    """Answer `questions`, or a preset's, or else the model's own, about `state`. `images` are picture files' bytes.

    With `overflow="windows"`, an encoder reads all of a state that it would otherwise cut.
    With `drift=False`, the answers are not counted as traffic.
    `request_id` names the request in the server's log. `on_headers` gets the response's headers, by lower-case name.
    """
    body = _given(model=model, state=state, questions=questions, preset=preset, extras=extras, escalate=escalate)
    body |= _given(images=[b64encode(image).decode() for image in images] or None, keep_alive=keep_alive)
    return Call("POST", "/api/decide", body | _given(overflow=overflow, drift=drift), WHOLE, request_id, on_headers)


def decide_batch(
    self: object,
    model: str,
    states: Iterable[Content],
    questions: Questions | None = None,
    *,
    preset: str | None = None,
    extras: Sequence[str] | None = None,
    overflow: str | None = None,
    keep_alive: KeepAlive | None = None,
    escalate: bool | None = None,
    drift: bool | None = None,
    request_id: str | None = None,
    on_headers: OnHeaders | None = None,
) -> Steps[list[Decision | Failure]]:
    """`decide` for any number of states, from an iterable, an array or a data frame.

    A state that fails alone gets an error body in its place. `on_headers` is called for each request that it takes.
    """
    body = _given(model=model, questions=questions, preset=preset, extras=extras, escalate=escalate)
    body |= _given(overflow=overflow, keep_alive=keep_alive, drift=drift)
    return in_parts(
        lambda part: Call("POST", "/api/decide/batch", body | {"states": part}, "results", request_id, on_headers),
        states,
    )


def decide_as(self: object, /, model: str, state: Content, schema: Any, **options: Any) -> Steps[Parsed[Any]]:
    """Fill in a Pydantic model or a JSON Schema, whose enums, booleans and bounded integers become the questions.

    The result has the instance as `value`, beside `answers`, `accepted` and the `decision`. `options` are `decide`'s.
    """
    from ollaya.client.schemas import Form

    form = Form(schema)
    return form.parse((yield decide(self, model, state, form.questions, **options)))


def systemone(
    self: object,
    model: str,
    state: Content,
    questions: Questions | None = None,
    *,
    request_id: str | None = None,
    on_headers: OnHeaders | None = None,
) -> Call[Answers]:
    """Decide on TypeSafe's route, which refuses a state that `decide` would cut to fit."""
    body = _given(model=model, state=state, questions=questions)
    return Call("POST", "/v1/systemone", body, WHOLE, request_id, on_headers)


def evaluate(
    self: object,
    /,
    models: str | Sequence[str],
    data: Any,
    *,
    progress: Callable[[Any], object] | None = None,
    **options: Any,
) -> Job[dict[str, Any]]:
    """Measure one model or several on labelled rows: a path, several paths, records or a data frame.

    `options` are the flags of `ollaya eval`, such as `label_column="team"`. If `progress` raises, the job stops.
    """
    return Job("evaluate", {"models": models, "data": data, **options}, progress)


def calibrate(
    self: object,
    /,
    model: str,
    data: Any,
    *,
    name: str,
    progress: Callable[[Any], object] | None = None,
    **options: Any,
) -> Job[dict[str, Any]]:
    """Make the model `name` from `model`, with its probabilities fitted to labelled rows. Otherwise as `evaluate`."""
    return Job("calibrate", {"model": model, "data": data, "name": name, **options}, progress)


def train(
    self: object, /, data: Any = None, *, name: str, progress: Callable[[Any], object] | None = None, **options: Any
) -> Job[dict[str, Any]]:
    """Make the model `name`, which has learned its questions from labelled rows. Otherwise as `evaluate`.

    With `unlabelled=`, a teacher answers those rows, and `data` may be left out.
    """
    return Job("train", {"data": data, "name": name, **options}, progress)


def load(self: object, model: str, *, keep_alive: KeepAlive | None = None) -> Call[None]:
    """Load a model ahead of its first request."""
    return Call("POST", "/api/decide", _given(model=model, keep_alive=keep_alive))


def unload(self: object, model: str) -> Call[None]:
    """Unload a model once its running requests end."""
    return load(self, model, keep_alive=0)


def models(self: object) -> Call[list[LocalModel]]:
    """The models in the server's store, newest first."""
    return Call("GET", "/api/tags", returns="models")


def loaded(self: object) -> Call[list[LoadedModel]]:
    """The models in memory."""
    return Call("GET", "/api/ps", returns="models")


def catalog(self: object) -> Call[list[CatalogModel]]:
    """The models of the built-in catalog, which `pull` fetches by these names."""
    return Call("GET", "/api/catalog", returns="models")


def show(self: object, model: str) -> Call[ModelInfo]:
    """A model's details, licence and built-in questions."""
    return Call("POST", "/api/show", {"model": model}, WHOLE)


def drift(self: object, model: str) -> Call[Drift]:
    """How a trained or calibrated model's recent answers compare with those on its labelled rows."""
    return Call("POST", "/api/drift", {"model": model}, WHOLE)


def pull(self: object, model: str, *, progress: OnProgress | None = None) -> Call[None]:
    """Download a model. `progress` gets each status; if it raises, the pull stops and can be resumed."""
    return Call("POST", "/api/pull", {"model": model}, streams=True, progress=progress)


def create(
    self: object,
    model: str,
    base: str,
    *,
    questions: Questions | None = None,
    calibration: Mapping[str, Any] | None = None,
    fits: Sequence[Mapping[str, Any]] | None = None,
    heads: tuple[Mapping[str, Any], bytes] | None = None,
    parameters: Mapping[str, Any] | None = None,
    license: str | None = None,
    description: str | None = None,
    escalate: str | None = None,
    columns: Sequence[str] | None = None,
    progress: OnProgress | None = None,
) -> Call[None]:
    """Make `model` from the local model `base`. What is not given is inherited. `heads` is for `ollaya train`."""
    body = {"model": model, "from": base} | _given(questions=questions, calibration=calibration, fits=fits)
    body |= _given(parameters=parameters, license=license, description=description, escalate=escalate, columns=columns)
    layer, arrays = heads or (None, b"")
    return Call("POST", "/api/create", body | _given(heads=layer), streams=True, progress=progress, attachment=arrays)


def copy(self: object, source: str, destination: str) -> Call[None]:
    """Give a model a second name, replacing any model of that name."""
    return Call("POST", "/api/copy", {"source": source, "destination": destination})


def delete(self: object, model: str) -> Call[None]:
    """Remove a name, and the files that no other model uses."""
    return Call("DELETE", "/api/delete", {"model": model})


def presets(self: object) -> Call[list[PresetSummary]]:
    """The built-in presets, then the custom ones, each with its questions' ids."""
    return Call("GET", "/api/presets", returns="presets")


def show_preset(self: object, name: str) -> Call[Preset]:
    """A preset with its questions in full."""
    return Call("POST", "/api/presets/show", {"name": name}, WHOLE)


def create_preset(self: object, name: str, questions: Questions, *, description: str | None = None) -> Call[None]:
    """Save a set of questions, replacing a custom preset of that name."""
    return Call("POST", "/api/presets/create", _given(name=name, questions=questions, description=description))


def delete_preset(self: object, name: str) -> Call[None]:
    """Remove a custom preset."""
    return Call("DELETE", "/api/presets/delete", {"name": name})


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
