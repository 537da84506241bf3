"""A model in the store, with its small layers read and checked."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from ollaya.decisions.compute import PRECISIONS
from ollaya.decisions.errors import OllayaError
from ollaya.store.blobs import Blobs
from ollaya.store.checkpoint import Checkpoint
from ollaya.store.documents import InvalidDocumentError
from ollaya.store.manifest import QUANTIZATION, Contents, Manifest
from ollaya.store.names import Name
from ollaya.store.recipes import recipe_for


@dataclass(frozen=True, slots=True)
class Router:
    strategy: str
    default: str
    routes: dict[str, Name]

    @property
    def targets(self) -> list[Name]:
        return list(dict.fromkeys(self.routes.values()))


@dataclass(frozen=True, slots=True)
class Description:
    """What a manifest's documents say. A pull reads it before it fetches any weights."""

    manifest: Manifest
    config: dict[str, Any]
    recipe: dict[str, Any]  # empty for a router, and for a model that cannot run here
    unsupported: str | None  # why it cannot
    calibration: dict[str, Any]
    questions: dict[str, Any] | None
    fits: list[dict[str, Any]]
    precision: str | None  # the pinned one
    router: Router | None
    license: str

    def check_supported(self) -> None:
        if self.unsupported:
            raise OllayaError("UNSUPPORTED_MODEL", self.unsupported)


def describe(manifest: Manifest, contents: Contents, origin: Name, registry: str | None) -> dict[str, Any]:
    """The fields of a Description. A router's targets are relative to `origin`."""
    if absent := [layer.digest for layer in manifest.documents if layer.digest not in contents]:
        raise InvalidDocumentError(f"the blob {absent[0]} is missing or altered")
    config = contents.document(manifest, "config")
    try:
        recipe, unsupported = recipe_for(manifest, contents), None
    except OllayaError as error:
        recipe, unsupported = {}, error.message
    is_router = config["model_format"] == "router" and not unsupported
    return {
        "manifest": manifest,
        "config": config,
        "recipe": recipe,
        "unsupported": unsupported,
        "calibration": contents.document(manifest, "calibration") or {},
        "questions": contents.document(manifest, "questions"),
        "fits": contents.document(manifest, "fits") or [],
        "precision": (contents.document(manifest, "params") or {}).get("precision"),
        "router": _router(contents.document(manifest, "router"), origin, registry) if is_router else None,
        "license": "\n\n".join(contents[layer.digest].decode(errors="replace") for layer in manifest.all("license")),
    }


def _router(raw: dict[str, Any], origin: Name, registry: str | None) -> Router:
    if raw["default"] not in raw["routes"]:
        raise InvalidDocumentError("the router's default is not one of its routes")
    try:
        routes = {route: Name.parse(target, registry, beside=origin) for route, target in raw["routes"].items()}
    except ValueError as error:
        raise InvalidDocumentError(f"the router has an {error}") from None
    return Router(raw["strategy"], raw["default"], routes)


@dataclass(frozen=True, slots=True)
class StoredModel(Description):
    name: Name
    origin: Name  # where a copied router came from; else `name`
    modified_at: datetime
    blobs: Blobs
    cache: Path

    @property
    def digest(self) -> str:
        return self.manifest.digest

    @property
    def size(self) -> int:
        return sum(layer.size for layer in self.manifest.blobs)

    @property
    def checkpoint(self) -> Checkpoint:
        self.check_supported()
        tokenizer, projector = (next(iter(self._paths(kind)), None) for kind in ("tokenizer", "projector.gguf"))
        return Checkpoint(self.recipe, self._paths("weights", "weights.gguf"), tokenizer, projector, self.cache)

    @property
    def details(self) -> dict[str, Any]:
        return {
            "parent_model": self.config.get("parent_model") or "",
            "format": self.config["model_format"],
            "family": self.config["family"],
            "families": [self.config["family"]],
            "parameter_size": "" if self.router else self.config.get("parameter_size") or "",
            "quantization_level": self._quantization(),
        }

    def _paths(self, *kinds: str) -> tuple[Path, ...]:
        return tuple(self.blobs.path(layer.digest) for layer in self.manifest.all(*kinds))

    def _quantization(self) -> str:
        if gguf := self.manifest.first("weights.gguf"):
            return gguf.annotations.get(QUANTIZATION, "")
        if self.config["model_format"] != "onnx":
            return ""
        return PRECISIONS[self.precision] if self.precision else "F16/F32"
