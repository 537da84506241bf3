"""What earlier releases and the Rust Ollaya stored, in today's terms. Nothing is rewritten, so it may be read-only."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import Any

from ollaya.schema.errors import OllayaError
from ollaya.schema.temperatures import OF_LEVELS
from ollaya.store import catalog
from ollaya.store.manifest import Manifest
from ollaya.store.names import HUB_ALIAS, Name


def manifest_paths(name: Name) -> list[PurePosixPath]:
    """Where the name's manifest may be. New ones go to the first. 5e2b145 kept `huggingface.co` apart from `hf.co`."""
    return [name.path, PurePosixPath(HUB_ALIAS, *name.path.parts[1:])] if name.on_hub else [name.path]


def upgrade_recipe(recipe: dict[str, Any]) -> dict[str, Any]:
    """Up to cc617c3, an NLI recipe that names no hypotheses has those of its architecture."""
    if recipe["family"] == "nli" and (kind := recipe.get("config", {}).get("model_type")):
        return {"hypotheses": kind} | recipe
    return recipe


def recipe_of_graphs(manifest: Manifest) -> dict[str, Any]:
    """The Rust Ollaya ships graphs in place of recipes. Its models run if we know their weights."""
    if not (recipe := catalog.recipe_of(manifest)):
        raise OllayaError(
            "UNSUPPORTED_MODEL",
            "this model was packaged for another runtime, and its weights are not in the built-in catalog; "
            "import its author's checkpoint with a Modelfile that says FROM ./path",
        )
    # Its calibration was fitted to this reading of a state and these hypotheses, whichever the catalog has now.
    recipe = {key: value for key, value in recipe.items() if key not in ("normalise", "windows", "statements")}
    if "hypotheses" not in recipe:
        return recipe
    kind = recipe["config"]["model_type"]
    return recipe | {"hypotheses": "modernbert" if kind == "deberta-v2" and "neutral" in recipe["labels"] else kind}


def upgrade_layers(documents: dict[str, Any]) -> dict[str, Any]:
    """The Rust Ollaya keeps one of a model's temperatures in the `decision` layer, for which we have our own recipe."""
    if OF_LEVELS not in (decision := documents.get("decision", {})):
        return documents
    return documents | {"calibration": documents.get("calibration", {}) | {OF_LEVELS: decision[OF_LEVELS]}}
