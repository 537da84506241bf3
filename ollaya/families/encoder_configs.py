"""An encoder's config.json, cut down to the keys that its network reads.

Whatever would change the arithmetic in a way that the network does not follow is refused here.
"""

from __future__ import annotations

from typing import Any

from ollaya.families.folder import Config

_SIZES = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")


def modernbert(config: Config) -> dict[str, Any]:
    every = config.size("global_attn_every_n_layers", 3)
    values = _sizes(config, "modernbert", *_SIZES) | {
        "global_attn_every_n_layers": every,
        "local_attention": config.size("local_attention", 128),
        "global_rope_theta": _rope_theta(config, "full_attention", "global_rope_theta", 160_000),
        "local_rope_theta": _rope_theta(config, "sliding_attention", "local_rope_theta", 10_000),
        "hidden_activation": config.require("hidden_activation", "gelu"),
        "norm_eps": config.number("norm_eps", 1e-5),
        **{key: config.require(key, False) for key in ("norm_bias", "attention_bias", "mlp_bias")},
    }
    _check_heads(config, "hidden_size", "num_attention_heads")
    config.require("rope_scaling", None)
    layer_types = config.values.get("layer_types") or []
    if not isinstance(layer_types, list) or any(
        kind != ("sliding_attention" if n % every else "full_attention") for n, kind in enumerate(layer_types)
    ):
        raise config.unsupported("layer_types", f"full attention in one layer of every {every}, from the first")
    return values


def _rope_theta(config: Config, layer_type: str, older_key: str, default: float) -> float:
    """transformers 5 nests what earlier versions kept at the top."""
    nested = config.section("rope_parameters")
    if nested.values and layer_type not in nested.values:
        raise config.unsupported("rope_parameters", f"an entry for {layer_type}")
    rope = nested.section(layer_type)
    rope.require("rope_type", "default")
    return rope.number("rope_theta") if "rope_theta" in rope.values else config.number(older_key, default)


def modernbert_classifier(config: Config) -> dict[str, Any]:
    return modernbert(config) | {
        "classifier_pooling": config.require("classifier_pooling", "cls", "mean"),
        "classifier_activation": config.require("classifier_activation", "gelu"),
        "classifier_bias": config.require("classifier_bias", False),
    }


def bart(config: Config) -> dict[str, Any]:
    values = _sizes(config, "bart", "vocab_size", "d_model")
    for stack in ("encoder", "decoder"):
        values |= _sizes(config, "bart", f"{stack}_layers", f"{stack}_attention_heads", f"{stack}_ffn_dim")
        _check_heads(config, "d_model", f"{stack}_attention_heads")
    config.require("tie_word_embeddings", True)  # else each stack has an embedding table of its own
    return values | {
        "activation_function": config.require("activation_function", "gelu"),
        "max_position_embeddings": config.size("max_position_embeddings", 1024),
        "scale_embedding": config.require("scale_embedding", False),
        "decoder_start_token_id": token_id(config, "decoder_start_token_id", 2),
    }


def deberta(config: Config) -> dict[str, Any]:
    values = _sizes(config, "deberta-v2", *_SIZES)
    width = values["hidden_size"]
    _check_heads(config, "hidden_size", "num_attention_heads")
    config.require("conv_kernel_size", 0)
    config.require("embedding_size", width)
    config.require("attention_head_size", width // values["num_attention_heads"])
    positions = config.size("max_position_embeddings", 512)
    config.require("max_relative_positions", -1, positions)
    config.require("pos_att_type", ["p2c", "c2p"], ["c2p", "p2c"], "p2c|c2p", "c2p|p2c", default=None)
    return values | {
        "hidden_act": config.require("hidden_act", "gelu"),
        "layer_norm_eps": config.number("layer_norm_eps", 1e-7),
        "max_position_embeddings": positions,
        "max_relative_positions": -1,
        "position_buckets": config.size("position_buckets", least=4),
        "relative_attention": config.require("relative_attention", True, default=False),
        "pos_att_type": ["p2c", "c2p"],
        "share_att_key": config.require("share_att_key", True, default=False),
        "norm_rel_ebd": config.require("norm_rel_ebd", "layer_norm", default="none"),
        "position_biased_input": config.require("position_biased_input", False, default=True),
        "type_vocab_size": config.require("type_vocab_size", 0),
        "pooler_hidden_size": config.require("pooler_hidden_size", width),
        "pooler_hidden_act": config.require("pooler_hidden_act", "gelu"),
    }


def token_id(config: Config, key: str, default: int) -> int:
    value = config.size(key, default, least=0)
    if value >= config.size("vocab_size"):
        raise config.unsupported(key, "an id below vocab_size")
    return value


def _sizes(config: Config, model_type: str, *keys: str) -> dict[str, Any]:
    return {"model_type": config.require("model_type", model_type, default=None)} | {k: config.size(k) for k in keys}


def _check_heads(config: Config, width_key: str, heads_key: str) -> None:
    if config.size(width_key) % config.size(heads_key):
        raise config.unsupported(heads_key, f"a divisor of {width_key}")
