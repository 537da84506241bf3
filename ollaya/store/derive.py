"""Making a model from another: the base's layers, with some of them replaced."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ollaya.decisions.errors import refused
from ollaya.store.documents import InvalidDocumentError
from ollaya.store.files import storage_errors
from ollaya.store.layout import is_staged
from ollaya.store.local import Store
from ollaya.store.manifest import Contents, Manifest
from ollaya.store.model import StoredModel, describe
from ollaya.store.names import Name


@dataclass(frozen=True, slots=True)
class Changes:
    """Validated parts of a create request. None inherits the base's layer, and an empty value drops it."""

    questions: dict[str, Any] | None = None
    calibration: dict[str, Any] | None = None
    parameters: dict[str, Any] | None = None
    license: str | None = None
    description: str | None = None
    fits: list[dict[str, Any]] | None = None


def create(store: Store, name: Name, base_name: Name, changes: Changes) -> list[tuple[str, bool]]:
    """Write the model. Return each blob's digest, and whether the store had it before."""
    with storage_errors(f'create model "{name}"'), store.locked():
        base = store.resolve(base_name)
        _check(base, changes)
        try:
            manifest, contents = _derive(base, changes)
            describe(
                manifest, Contents(store.blobs.read_all(manifest.documents) | contents), base.origin, store.registry
            )
        except InvalidDocumentError as problem:
            raise refused(str(problem)) from None
        written = [layer for layer in manifest.needed if layer.digest != manifest.config.digest] + [manifest.config]
        report = [(layer.digest, store.blobs.has(layer.digest, layer.size)) for layer in written]
        store.publish(name, manifest, contents, base.origin if base.router else None)
    return report


def _check(base: StoredModel, changes: Changes) -> None:
    precision = (changes.parameters or {}).get("precision")
    if base.router and (changes.calibration is not None or changes.fits or precision):
        what = "a precision" if precision else "fits" if changes.fits else "a calibration"
        targets = ", ".join(map(str, base.router.targets))
        raise refused(f'"{base.name}" is a router and cannot take {what}; create from one of its targets: {targets}')
    if base.fits and changes.fits is None and changes.calibration not in (None, base.calibration or {}):
        raise refused(
            f'"{base.name}" has fits that hold only for its present calibration; create from the model that it was '
            'calibrated from and run `ollaya calibrate` again, or send "fits" too ([] drops them)',
            "calibration",
        )
    if precision and base.config["model_format"] == "gguf":
        raise refused("a GGUF model runs at the precision of its file; leave out the precision parameter")


def _derive(base: StoredModel, changes: Changes) -> tuple[Manifest, Contents]:
    layers = {
        "calibration": changes.calibration,
        "questions": changes.questions,
        "fits": changes.fits,
        "params": changes.parameters,
        "license": changes.license,
    }
    given = {kind: value for kind, value in layers.items() if value is not None}
    config = dict(base.config)
    if not is_staged(base.name):
        config["parent_model"] = str(base.name)
    if changes.description is not None:
        config["description"] = changes.description
    contents = Contents()
    kept = [layer for layer in base.manifest.layers if layer.kind not in given]
    return contents.manifest(config, kept, **given), contents
