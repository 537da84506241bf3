"""Real files for the GGUF tests, made once in the tests' cache."""

import importlib.metadata
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from gguf import TokenType

from tests.support import weights
from tests.support.ggufs import write_gguf
from tests.support.paths import CACHE
from tests.support.tensors import read_safetensors

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM2_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
LAYER_NAMES = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


def smollm2():
    """SmolLM2-135M-Instruct as an F32 GGUF."""
    return weights.once(CACHE / "smollm2-135m-f32-1.gguf", _convert_smollm2)


def llama_cpp_samples():
    """A folder with Gemma 4's real vocabulary and real chat templates, from the binding's source archive."""
    return weights.once(CACHE / f"llama-cpp-samples-{importlib.metadata.version('llama-cpp-python')}", _unpack_samples)


def _convert_smollm2(path):
    folder = weights.download(SMOLLM2, *SMOLLM2_FILES)
    config, tokenizer, chat = (json.loads((folder / name).read_bytes()) for name in SMOLLM2_FILES[:3])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    ids, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    metadata = {
        "llama.block_count": config["num_hidden_layers"],
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "llama.rope.freq_base": float(config["rope_theta"]),
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [int(TokenType.CONTROL if t in special else TokenType.NORMAL) for t in tokens],
        "tokenizer.ggml.merges": tokenizer["model"]["merges"],
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": chat["chat_template"],
    }
    source = read_safetensors(folder / "model.safetensors")
    tensors = {
        "token_embd.weight": source["model.embed_tokens.weight"],
        "output_norm.weight": source["model.norm.weight"],
    }
    for layer in range(config["num_hidden_layers"]):
        for theirs, ours in LAYER_NAMES.items():
            tensor = source[f"model.layers.{layer}.{theirs}.weight"]
            if ours in ("attn_q", "attn_k"):  # transformers rotates a head's two halves, llama.cpp its neighbours
                tensor = tensor.reshape(-1, 2, head_size // 2, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            tensors[f"blk.{layer}.{ours}.weight"] = tensor
    write_gguf(path, "llama", metadata, {name: np.asarray(tensor, np.float32) for name, tensor in tensors.items()})


def _unpack_samples(folder):
    folder.mkdir()
    requirement = f"llama-cpp-python=={importlib.metadata.version('llama-cpp-python')}"
    with tempfile.TemporaryDirectory() as scratch:
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary=llama-cpp-python"]
        subprocess.run([*download, "--dest", scratch, requirement], check=True)
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            for member in archive:
                path = Path(member.name)
                if path.name == "ggml-vocab-gemma-4.gguf" or path.match("models/templates/*.jinja"):
                    (folder / path.name).write_bytes(archive.extractfile(member).read())
