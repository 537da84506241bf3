"""Small seeded decider checkpoints in the authors' format, written with NumPy alone."""

import string

import numpy as np

from tests.support import vocabularies
from tests.support.tensors import seeded, write_json, write_weights

SPECIAL = [
    "<|endoftext|>",
    "<|im_start|>",
    "<|im_end|>",
    "<|vision_start|>",
    "<|vision_end|>",
    "<|image_pad|>",
    "<|video_pad|>",
]
QWEN_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEXT = {
    "model_type": "qwen3_5_text",
    "vocab_size": 1024,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 5,
    "full_attention_interval": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_conv_kernel_dim": 4,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": True,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.25,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
}
TOWER = {
    "depth": 2,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_heads": 2,
    "hidden_act": "gelu_pytorch_tanh",
    "in_channels": 3,
    "patch_size": 16,
    "spatial_merge_size": 2,
    "temporal_patch_size": 2,
    "num_position_embeddings": 144,
}
SETTINGS = {"temperature": 1.03, "isolated_levels": True, "neutralize_none": False}


def write_decider(folder, seed=0, dtype="F32", shards=1, vision=False, settings=None, **overrides):
    """`vision` is true, or overrides of TOWER; `settings` replaces decider_config.json; the rest override TEXT."""
    tokenizer, text = _tokenizer(), TEXT | overrides
    config = _with_tower(text, {} if vision is True else vision, tokenizer) if vision else text
    write_json(folder / "config.json", config)
    write_json(folder / "tokenizer.json", tokenizer)
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "TokenizersBackend", "pad_token": SPECIAL[0]})
    if settings is not None or not vision:
        write_json(folder / "decider_config.json", SETTINGS if settings is None else settings)
    root = "model.language_model." if vision else "model."
    tensors = {name: _in_range(name, tensor) for name, tensor in seeded(tensor_shapes(config, root), seed).items()}
    write_weights(folder, tensors, dtype, shards)
    return folder


def tensor_shapes(config, root):
    tower = _tower_shapes(config["vision_config"]) if "vision_config" in config else {}
    return _text_shapes(config.get("text_config", config), root) | tower


def _tokenizer():
    """Qwen's kind. Some pairs of capitals are no token, and a full stop joins the line breaks after it."""
    file = vocabularies.byte_level([])
    capitals = string.ascii_uppercase
    merges = [["Ċ", "Ċ"], [".", "ĊĊ"], ["Ġ", "("]]
    merges += [[word[:i], word[i]] for word in ("Answer", "Question", "Options") for i in range(1, len(word))]
    merges += [[a, b] for a in capitals[:10] for b in capitals if b not in "QX"]
    model = file["model"]
    for merge in merges:
        model["vocab"]["".join(merge)] = len(model["vocab"])
    model["merges"] += merges
    split = {"type": "Split", "pattern": {"Regex": QWEN_SPLIT}, "behavior": "Isolated", "invert": False}
    steps = [split, file["pre_tokenizer"] | {"use_regex": False}]
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    return file | {
        "added_tokens": [{"id": len(model["vocab"]) + i, "content": t, **flags} for i, t in enumerate(SPECIAL)],
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
    }


def _with_tower(text, overrides, tokenizer):
    ids = vocabularies.special_ids(tokenizer)
    return {
        "model_type": "qwen3_5",
        "tie_word_embeddings": text["tie_word_embeddings"],
        "text_config": text,
        "vision_config": TOWER | {"out_hidden_size": text["hidden_size"]} | overrides,
        "image_token_id": ids["<|image_pad|>"],
        "video_token_id": ids["<|video_pad|>"],
        "vision_start_token_id": ids["<|vision_start|>"],
        "vision_end_token_id": ids["<|vision_end|>"],
    }


def _text_shapes(config, root):
    width, inner, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    heads = config["linear_num_value_heads"]
    values = heads * config["linear_value_head_dim"]
    channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + values
    common = {
        "input_layernorm.weight": (width,),
        "post_attention_layernorm.weight": (width,),
        "mlp.gate_proj.weight": (inner, width),
        "mlp.up_proj.weight": (inner, width),
        "mlp.down_proj.weight": (width, inner),
    }
    attention = {
        "self_attn.q_proj.weight": (2 * queries, width),
        "self_attn.k_proj.weight": (keys, width),
        "self_attn.v_proj.weight": (keys, width),
        "self_attn.o_proj.weight": (width, queries),
        "self_attn.q_norm.weight": (head,),
        "self_attn.k_norm.weight": (head,),
    }
    delta = {
        "linear_attn.in_proj_qkv.weight": (channels, width),
        "linear_attn.in_proj_z.weight": (values, width),
        "linear_attn.in_proj_a.weight": (heads, width),
        "linear_attn.in_proj_b.weight": (heads, width),
        "linear_attn.conv1d.weight": (channels, 1, config["linear_conv_kernel_dim"]),
        "linear_attn.A_log": (heads,),
        "linear_attn.dt_bias": (heads,),
        "linear_attn.norm.weight": (config["linear_value_head_dim"],),
        "linear_attn.out_proj.weight": (width, values),
    }
    shapes = {f"{root}embed_tokens.weight": (config["vocab_size"], width), f"{root}norm.weight": (width,)}
    for i in range(config["num_hidden_layers"]):
        mixer = delta if (i + 1) % config["full_attention_interval"] else attention
        shapes |= {f"{root}layers.{i}.{name}": shape for name, shape in (common | mixer).items()}
    return shapes if config["tie_word_embeddings"] else shapes | {"lm_head.weight": (config["vocab_size"], width)}


def _tower_shapes(config):
    width, inner = config["hidden_size"], config["intermediate_size"]
    layers = {
        "patch_embed.proj": (width, 3, 2, 16, 16),
        "merger.norm": (width,),
        "merger.linear_fc1": (4 * width, 4 * width),
        "merger.linear_fc2": (config["out_hidden_size"], 4 * width),
    }
    block = {
        "norm1": (width,),
        "norm2": (width,),
        "attn.qkv": (3 * width, width),
        "attn.proj": (width, width),
        "mlp.linear_fc1": (inner, width),
        "mlp.linear_fc2": (width, inner),
    }
    layers |= {f"blocks.{i}.{name}": shape for i in range(config["depth"]) for name, shape in block.items()}
    shapes = {"model.visual.pos_embed.weight": (config["num_position_embeddings"], width)}
    for name, shape in layers.items():
        shapes |= {f"model.visual.{name}.weight": shape, f"model.visual.{name}.bias": shape[:1]}
    return shapes


def _in_range(name, tensor):
    """Keep probabilities away from 0 and 1, and let some heads remember across many slices."""
    if name.endswith("A_log"):
        return tensor + np.linspace(-8, -2, len(tensor), dtype=np.float32)
    if "embed_tokens" in name or "patch_embed.proj.weight" in name:
        return tensor * np.float32(1.5 / np.sqrt(tensor[0].size))
    if name.endswith("norm.weight") and "visual" not in name and "linear_attn" not in name:
        return tensor - 1  # these scale by 1 + weight
    return tensor
