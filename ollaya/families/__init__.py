"""State and questions in, option logits out. Each family's module has a `load` like the one here."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from ollaya.decisions.errors import OllayaError

if TYPE_CHECKING:
    from ollaya.decisions.compute import Compute
    from ollaya.families.protocol import Model
    from ollaya.store.checkpoint import Checkpoint

FAMILIES = ("laya", "nli", "decider", "winnow", "instruct")


def load(checkpoint: Checkpoint, compute: Compute) -> Model:
    family = checkpoint.recipe.get("family")
    if family not in FAMILIES:
        raise OllayaError("UNSUPPORTED_MODEL", f"this version cannot run the family {family!r}; upgrade Ollaya")
    model: Model = import_module(f"{__name__}.{family}").load(checkpoint, compute)
    return model
