"""Small seeded encoder checkpoints, in their authors' file formats.

Each writer takes a folder and returns it. `seed` makes another model, `dtype` is F32, F16 or BF16, `shards` splits
the weights, and other keywords replace keys of the network's config.json.
"""

from tests.support import vocabularies
from tests.support.tensors import seeded, write_json, write_weights

VOCABULARY = 640
WIDTH = 128
LAYA_AGENT = {
    "encoder": "seeded",
    "head_layers": 2,
    "act_costs": {"escalate": 0.5},
    "max_len": 512,
    "head_max_len": 192,
    "temperature": [1.6, 1.25, 2.0],
    "temperature_by_options": {"choice:2": 1.9, "choice:3-5": 1.75, "choice:11+": 0.1, "score:3-5": 1.2},
}


def write_laya(folder, *, seed=0, dtype="F16", shards=1, agent=None, **overrides):
    """`agent` replaces keys of rl_agent_config.json, such as max_len."""
    tokenizer, config = _modernbert(overrides)
    agent = LAYA_AGENT | (agent or {})
    write_laya_configs(folder, config, agent)
    write_json(folder / "tokenizer/tokenizer.json", tokenizer)
    shapes = _modernbert_shapes("encoder", config) | laya_head_shapes(config["hidden_size"], agent)
    write_weights(folder, seeded(shapes, seed), dtype, shards)
    return folder


def write_laya_configs(folder, config, agent):
    names = {f"{name}_token": f"[{name.upper()}]" for name in ("cls", "sep", "pad", "mask")}
    write_json(folder / "rl_agent_config.json", agent)
    write_json(folder / "encoder/config.json", config)
    write_json(folder / "tokenizer/tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast", **names})


def laya_head_shapes(d, agent):
    shapes = {"type_emb.weight": (3, d), "temperature": (3,)}
    for n in range(agent["head_layers"]):
        layer = f"head.layers.{n}"
        shapes |= {f"{layer}.self_attn.in_proj_weight": (3 * d, d), f"{layer}.self_attn.in_proj_bias": (3 * d,)}
        parts = {"self_attn.out_proj": (d, d), "linear1": (4 * d, d), "linear2": (d, 4 * d)}
        shapes |= biased(parts | {"norm1": (d,), "norm2": (d,)}, f"{layer}.")
    shapes |= biased({"scorer.0": (d,), "scorer.1": (d, d), "scorer.3": (1, d)})
    return shapes | biased({"act_head.0": (256, d + 4), "act_head.2": (len(agent["act_costs"]) + 1, 256)})


def write_modernbert(folder, *, seed=0, dtype="BF16", shards=1, **overrides):
    """An NLI classifier on ModernBERT."""
    head = {"classifier_pooling": "mean", "classifier_activation": "gelu", "classifier_bias": False}
    tokenizer, config = _modernbert(head | id2label("entailment", "not_entailment") | overrides)
    d = config["hidden_size"]
    shapes = _modernbert_shapes("model", config) | {"head.dense.weight": (d, d), "head.norm.weight": (d,)}
    shapes |= biased({"classifier": (len(config["id2label"]), d)})
    return _write(folder, config, tokenizer, seeded(shapes, seed), dtype, shards)


def write_bart(folder, *, seed=0, dtype="F32", shards=1, **overrides):
    tokenizer = vocabularies.byte_level(["<s>", "<pad>", "</s>", "<unk>", "<mask>"], special_first=True)
    tokenizer["post_processor"] = {"type": "RobertaProcessing", "sep": ["</s>", 2], "cls": ["<s>", 0]}
    tokenizer["post_processor"] |= {"trim_offsets": True, "add_prefix_space": False}
    config = {"model_type": "bart", "vocab_size": VOCABULARY, "d_model": WIDTH, "max_position_embeddings": 1024}
    for stack in ("encoder", "decoder"):
        config |= {f"{stack}_layers": 2, f"{stack}_attention_heads": 2, f"{stack}_ffn_dim": 256}
    config |= {"activation_function": "gelu", "scale_embedding": False, "decoder_start_token_id": 2}
    config |= {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    config |= id2label("contradiction", "neutral", "entailment") | overrides
    return _write(folder, config, tokenizer, seeded(_bart_shapes(config), seed), dtype, shards)


def write_deberta(folder, *, seed=0, dtype="F16", shards=1, **overrides):
    tokenizer = vocabularies.unigram(["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"], unknown="[UNK]")
    config = {
        "model_type": "deberta-v2",
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": 256,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "hidden_act": "gelu",
        "layer_norm_eps": 1e-7,
        "max_position_embeddings": 512,
        "max_relative_positions": -1,
        "position_buckets": 256,
        "relative_attention": True,
        "pos_att_type": ["p2c", "c2p"],
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
        "position_biased_input": False,
        "type_vocab_size": 0,
        "pooler_hidden_size": WIDTH,
        "pooler_hidden_act": "gelu",
        "pad_token_id": 0,
    }
    config |= id2label("entailment", "not_entailment") | overrides
    tokenizer = vocabularies.with_template(tokenizer, "[CLS]", "[SEP]")
    return _write(folder, config, tokenizer, seeded(_deberta_shapes(config), seed), dtype, shards)


def _write(folder, config, tokenizer, tensors, dtype, shards):
    write_json(folder / "config.json", config)
    write_json(folder / "tokenizer.json", tokenizer)
    write_weights(folder, tensors, dtype, shards)
    return folder


def id2label(*names):
    return {"id2label": {str(i): name for i, name in enumerate(names)}}


def biased(weights, prefix=""):
    shapes = {}
    for name, shape in weights.items():
        shapes |= {f"{prefix}{name}.weight": shape, f"{prefix}{name}.bias": shape[:1]}
    return shapes


def _modernbert(overrides):
    tokenizer = vocabularies.byte_level(["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"])
    ids = vocabularies.special_ids(tokenizer)
    config = {
        "model_type": "modernbert",
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": 168,
        "num_hidden_layers": 4,
        "num_attention_heads": 2,
        "max_position_embeddings": 8192,
        "global_attn_every_n_layers": 3,
        "local_attention": 128,
        "global_rope_theta": 160000.0,
        "local_rope_theta": 10000.0,
        "hidden_activation": "gelu",
        "norm_eps": 1e-5,
        "norm_bias": False,
        "attention_bias": False,
        "mlp_bias": False,
    }
    roles = {"cls": "[CLS]", "bos": "[CLS]", "sep": "[SEP]", "eos": "[SEP]", "pad": "[PAD]"}
    config |= {f"{role}_token_id": ids[token] for role, token in roles.items()}
    return vocabularies.with_template(tokenizer, "[CLS]", "[SEP]"), config | overrides


def _modernbert_shapes(root, config):
    d, inner = config["hidden_size"], config["intermediate_size"]
    shapes = {"embeddings.tok_embeddings": (config["vocab_size"], d), "embeddings.norm": (d,), "final_norm": (d,)}
    layer = {"attn_norm": (d,), "attn.Wqkv": (3 * d, d), "attn.Wo": (d, d)}
    layer |= {"mlp_norm": (d,), "mlp.Wi": (2 * inner, d), "mlp.Wo": (d, inner)}
    for n in range(config["num_hidden_layers"]):
        shapes |= {f"layers.{n}.{name}": shape for name, shape in layer.items()}
    del shapes["layers.0.attn_norm"]
    return {f"{root}.{name}.weight": shape for name, shape in shapes.items()}


def _bart_shapes(config):
    d = config["d_model"]
    shapes = {"model.shared.weight": (config["vocab_size"], d)}
    for stack, attentions in (("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])):
        inner = config[f"{stack}_ffn_dim"]
        layer = {"fc1": (inner, d), "fc2": (d, inner), "final_layer_norm": (d,)}
        for name in attentions:
            layer |= {f"{name}.{part}_proj": (d, d) for part in ("q", "k", "v", "out")} | {f"{name}_layer_norm": (d,)}
        shapes[f"model.{stack}.embed_positions.weight"] = (config["max_position_embeddings"] + 2, d)
        shapes |= biased({f"model.{stack}.layernorm_embedding": (d,)})
        for n in range(config[f"{stack}_layers"]):
            shapes |= biased(layer, f"model.{stack}.layers.{n}.")
    return shapes | biased({"dense": (d, d), "out_proj": (len(config["id2label"]), d)}, "classification_head.")


def _deberta_shapes(config):
    d, inner = config["hidden_size"], config["intermediate_size"]
    shapes = {"deberta.embeddings.word_embeddings.weight": (config["vocab_size"], d)}
    shapes["deberta.encoder.rel_embeddings.weight"] = (2 * config["position_buckets"], d)
    shapes |= biased({"embeddings.LayerNorm": (d,), "encoder.LayerNorm": (d,)}, "deberta.")
    layer = {f"attention.self.{part}_proj": (d, d) for part in ("query", "key", "value")}
    layer |= {"attention.output.dense": (d, d), "attention.output.LayerNorm": (d,)}
    layer |= {"intermediate.dense": (inner, d), "output.dense": (d, inner), "output.LayerNorm": (d,)}
    for n in range(config["num_hidden_layers"]):
        shapes |= biased(layer, f"deberta.encoder.layer.{n}.")
    return shapes | biased({"pooler.dense": (d, d), "classifier": (len(config["id2label"]), d)})
