"""A trained model's two layers, `heads` and `heads.arrays`: their shape, and that they belong to its weights."""

from __future__ import annotations

from ollaya.schema.heads import MAX_ARRAY_BYTES, PARTS, Heads
from ollaya.schema.scorer import Scorer
from ollaya.store.documents import InvalidDocumentError
from ollaya.store.families import gives_features
from ollaya.store.manifest import Manifest


def check_heads(heads: Heads | None, manifest: Manifest, family: str) -> None:
    """All that can be told without reading the arrays."""
    arrays, weights = manifest.first("heads.arrays"), manifest.first("weights")
    if not heads and not arrays:
        return
    if not heads or not arrays:
        raise InvalidDocumentError("the heads and their arrays must come together")
    if not gives_features(family):
        raise InvalidDocumentError("this kind of model gives no features, so it cannot have heads")
    if not weights or weights.digest != heads.weights:
        raise InvalidDocumentError("the heads were trained on other weights")
    if len(heads.shares) != (PARTS if heads.format == 1 else 2) or heads.width % len(heads.shares):
        raise InvalidDocumentError("the heads' shares do not fit their features")
    for head in heads.questions.values():
        biases = {len(link.bias) for link in (head.link, head.early) if link}
        if not biases <= {0, len(head.labels)} or len(head.outlier) == 1:
            raise InvalidDocumentError("a head has too few numbers for its bias or its outlier rule")
    if not arrays.size == heads.array_bytes <= MAX_ARRAY_BYTES:
        raise InvalidDocumentError("the heads' arrays have the wrong size")


def scorer_of(heads: Heads, arrays: bytes | None) -> Scorer:
    if arrays is None:
        raise InvalidDocumentError("the heads' arrays are missing or altered")
    try:
        return Scorer.decode(heads, arrays)
    except ValueError as error:
        raise InvalidDocumentError(str(error)) from None
