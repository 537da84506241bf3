"""The networks that read a row of text whole, by the `model_type` of their config, and the graphs made of them."""

from __future__ import annotations

from typing import Protocol

from ollaya.backends.onnx.graph import Graph, Value
from ollaya.models.architectures import bart, bert, deberta, modernbert, module_head
from ollaya.models.architectures.config import Config, one_of
from ollaya.models.architectures.module_head import HEAD


class Architecture(Protocol):
    """A module of this package."""

    def longest(self, config: Config) -> int:
        """How many tokens a row may have."""

    def states(self, g: Graph, config: Config, reads: bool) -> list[Value]:
        """The embeddings, then each layer's result. With `reads`, the last holds only the positions that are read."""

    def head(self, g: Graph, config: Config, x: Value, labels: int) -> Value:
        """A sequence classifier's logits, from one vector for each row."""


ENCODERS: dict[str, Architecture] = {
    **dict.fromkeys(bert.KINDS, bert),
    "modernbert": modernbert,
    "deberta-v2": deberta,
    "bart": bart,
}
TRAINABLE = [name for name, each in ENCODERS.items() if each is not bart]  # those that the torch lowering takes


def longest(config: Config) -> int:
    return _encoder(config).longest(config)


def reads_last(config: Config) -> bool:
    """Whether a classifier reads its row's last position. The others read the first."""
    return _encoder(config) is bart and HEAD not in config


def classifier(g: Graph, config: Config, labels: int, separator: int | None = None) -> None:
    """`logits` [rows, labels]. `separator` ends the first text of a pair, where the second has its own token type."""
    encoder, mean = _encoder(config), _pools_by_mean(config)
    found = encoder.states(g, config, not mean) if separator is None else bert.states(g, config, not mean, separator)
    g.output("logits", _head(g, config, g.mean(found[-1]) if mean else found[-1], labels))


def classifier_with_features(g: Graph, config: Config, labels: int) -> None:
    """`logits` [rows, labels] and `features`."""
    x = features(g, config)
    g.output("logits", _head(g, config, g.mean(x) if _pools_by_mean(config) else g.read(x), labels))


def features(g: Graph, config: Config) -> Value:
    """`features` [rows, 3 * width]: the means of the embeddings, the middle layer and the last, which is returned."""
    found = _encoder(config).states(g, config, False)
    means = [g.mean(found[n]) for n in (0, (len(found) - 1) // 2, -1)]
    g.output("features", g.op("Concat", *means, width=3 * found[0].width, axis=1))
    return found[-1]


def _encoder(config: Config) -> Architecture:
    return ENCODERS[one_of(config, "model_type", *ENCODERS)]


def _head(g: Graph, config: Config, x: Value, labels: int) -> Value:
    return module_head.head(g, config, x) if HEAD in config else _encoder(config).head(g, config, x, labels)


def _pools_by_mean(config: Config) -> bool:
    if HEAD in config:
        return bool(config[HEAD]["pooling"] == "mean")
    return _encoder(config) is modernbert and one_of(config, "classifier_pooling", "cls", "mean") == "mean"
