"""Small seeded GGUF files.

Shapes are NumPy's: [outputs, inputs].
"""

import string

import gguf
import numpy as np
from gguf import TokenType

from tests.support.tensors import seeded

GEMMA_CONTROL = ["<pad>", "<eos>", "<bos>", "<unk>", "<|turn>", "<turn|>", "<|image>", "<image|>"]
GEMMA_USER_DEFINED = ["<|channel>", "<channel|>"]
GEMMA_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|turn>{{ m.role }}\n{{ m.content }}<turn|>\n{% endfor %}<|turn>model\n"
)
THINKING_TEMPLATE = GEMMA_TEMPLATE + "{{ '<|channel>thought\\n<channel|>' }}"
PAIRS = [first + second for first in "ABC" for second in string.ascii_uppercase if first + second != "AC"]
WORDS = ["▁the", "▁state", "▁option", "▁label", "▁word", "Question", "Options", "State", "Answer", "\n\n"]
_MERGED = list(dict.fromkeys(word[:end] for word in PAIRS + WORDS for end in range(2, len(word) + 1)))
_TOKEN_TYPES = (
    dict.fromkeys(GEMMA_CONTROL, TokenType.CONTROL)
    | dict.fromkeys(GEMMA_USER_DEFINED, TokenType.USER_DEFINED)
    | {f"<0x{byte:02X}>": TokenType.BYTE for byte in range(256)}
    | dict.fromkeys(["\n", "▁", *map(chr, range(33, 127)), *_MERGED], TokenType.NORMAL)
)
HEADS, HEAD_SIZE, FEED_FORWARD = 2, 16, 32
E4B_WIDTH = 1536  # at this width libmtmd takes a projector for a small Gemma's, whose pictures are causal


def write_instruct(folder, architecture="llama", template=THINKING_TEMPLATE, **options):
    """A chat model to import as it is. `architecture` may be llama, gemma4, qwen35 (hybrid) or mamba (recurrent)."""
    return write_model(folder / f"{architecture}.gguf", architecture, template=template, **options)


def write_winnow(folder, template=GEMMA_TEMPLATE, **options):
    """A Gemma 4 to import with FAMILY winnow. Like E4B it has sliding windows, a shared cache and per-layer inputs."""
    return write_model(folder / "winnow.gguf", "gemma4", template=template, **options)


def write_winnow_vision(folder, width=E4B_WIDTH):
    """A Winnow and its projector."""
    return write_winnow(folder, width=width), write_projector(folder / "projector.gguf", width)


def write_model(path, architecture, template, seed=0, width=64, context=32_768, edit=None):
    """`edit(metadata, tensors)` may change both before they are written."""
    metadata, shapes = ARCHITECTURES[architecture](width)
    metadata |= {"context_length": context, "embedding_length": width, "attention.layer_norm_rms_epsilon": 1e-6}
    shapes |= {"token_embd.weight": (len(_TOKEN_TYPES), width), "output_norm.weight": (width,)}
    tensors = seeded(shapes, seed)
    tensors["token_embd.weight"] *= np.float32(2 / np.sqrt(width))  # it is the output layer too
    for name in tensors:
        if name.endswith("ssm_a"):
            tensors[name] = -0.02 * np.abs(tensors[name])  # a slow decay, so that the state's start still counts
    metadata = {f"{architecture}.{key}": value for key, value in metadata.items()} | _tokenizer()
    metadata |= {"tokenizer.chat_template": template} if template else {}
    if edit:
        edit(metadata, tensors)
    return write_gguf(path, architecture, metadata, tensors)


def write_projector(path, width, seed=0, edit=None):
    inner, patch = HEADS * HEAD_SIZE, 16
    sizes = {"embedding_length": inner, "feed_forward_length": FEED_FORWARD, "block_count": 1, "projection_dim": width}
    sizes |= {"attention.head_count": HEADS, "attention.layer_norm_epsilon": 1e-6, "image_size": 224}
    sizes |= {"patch_size": patch, "image_mean": [0.0] * 3, "image_std": [1.0] * 3}
    metadata = {"clip.has_vision_encoder": True, "clip.vision.projector_type": "gemma4v"}
    norms = ("ln1", "ln2", "attn_post_norm", "ffn_post_norm")
    layer = _attention(inner, "attn_out") | _head_norms() | _feed_forward(inner) | _norms(inner, *norms)
    shapes = {f"v.blk.0.{name}": shape for name, shape in layer.items()}
    shapes |= {"v.patch_embd.weight": (inner, 3, patch, patch), "v.position_embd.weight": (2, 3360, inner)}
    tensors = seeded(shapes | {"mm.input_projection.weight": (width, inner)}, seed)
    metadata |= {f"clip.vision.{key}": value for key, value in sizes.items()}
    if edit:
        edit(metadata, tensors)
    return write_gguf(path, "clip", metadata, tensors)


def _tokenizer():
    """Gemma 4's kind of tokenizer: a few words, 77 two-letter labels without "AC", else one token for each byte."""
    tokenizer = {
        "model": "gemma4",
        "tokens": list(_TOKEN_TYPES),
        "token_type": [int(kind) for kind in _TOKEN_TYPES.values()],
        "merges": [f"{word[:-1]} {word[-1]}" for word in _MERGED],
        "eos_token_id": 1,
        "bos_token_id": 2,
        "add_bos_token": True,
    }
    return {f"tokenizer.ggml.{key}": value for key, value in tokenizer.items()}


def write_gguf(path, architecture, metadata, tensors):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in metadata.items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, kind)
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _norms(width, *names):
    return {f"{name}.weight": (width,) for name in names}


def _head_norms():
    return _norms(HEAD_SIZE, "attn_q_norm", "attn_k_norm")


def _attention(width, output="attn_output"):
    inner = HEADS * HEAD_SIZE
    return {f"attn_{part}.weight": (inner, width) for part in "qkv"} | {f"{output}.weight": (width, inner)}


def _feed_forward(width):
    inward = (FEED_FORWARD, width)
    return {"ffn_gate.weight": inward, "ffn_up.weight": inward, "ffn_down.weight": inward[::-1]}


def _transformer(layers):
    metadata = {"block_count": len(layers), "feed_forward_length": FEED_FORWARD, "rope.dimension_count": HEAD_SIZE}
    metadata |= {"attention.head_count": HEADS, "attention.head_count_kv": HEADS}
    metadata |= {"attention.key_length": HEAD_SIZE, "attention.value_length": HEAD_SIZE}
    return metadata, {f"blk.{i}.{name}": shape for i, layer in enumerate(layers) for name, shape in layer.items()}


def _llama(width):
    return _transformer([_attention(width) | _feed_forward(width) | _norms(width, "attn_norm", "ffn_norm")] * 2)


def _gemma4(width):
    norms = _norms(width, "attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
    own = 8  # the width of each layer's own embedding of a token
    layer = _attention(width) | _head_norms() | _feed_forward(width) | norms | _norms(width, "post_norm")
    metadata, shapes = _transformer([layer | {"inp_gate.weight": (own, width), "proj.weight": (width, own)}] * 3)
    shapes |= {"per_layer_token_embd.weight": (len(_TOKEN_TYPES), 3 * own), "per_layer_proj_norm.weight": (own,)}
    shapes |= {"per_layer_model_proj.weight": (3 * own, width)}
    metadata |= {"attention.sliding_window": 64, "attention.sliding_window_pattern": [True, False, True]}
    metadata |= {"attention.shared_kv_layers": 1, "embedding_length_per_layer_input": own}
    metadata |= {"attention.key_length_swa": HEAD_SIZE, "attention.value_length_swa": HEAD_SIZE}
    metadata |= {"rope.dimension_count_swa": HEAD_SIZE, "final_logit_softcapping": 30.0}
    return metadata, shapes | {"rope_freqs.weight": (HEAD_SIZE // 2,)}


def _qwen35(width):
    inner = HEADS * HEAD_SIZE
    common = _feed_forward(width) | _norms(width, "attn_norm", "post_attention_norm")
    delta = {"attn_qkv.weight": (3 * inner, width), "attn_gate.weight": (inner, width), "ssm_a": (HEADS,)}
    delta |= {"ssm_conv1d.weight": (3 * inner, 4), "ssm_dt.bias": (HEADS,), "ssm_norm.weight": (HEAD_SIZE,)}
    delta |= {"ssm_beta.weight": (HEADS, width), "ssm_alpha.weight": (HEADS, width), "ssm_out.weight": (width, inner)}
    gated = _attention(width) | _head_norms() | {"attn_q.weight": (2 * inner, width)}
    metadata, shapes = _transformer([common | delta, common | gated])
    metadata |= {"ssm.conv_kernel": 4, "ssm.inner_size": inner, "ssm.state_size": HEAD_SIZE, "ssm.group_count": HEADS}
    metadata |= {"ssm.time_step_rank": HEADS, "full_attention_interval": 2, "rope.dimension_sections": [3, 3, 2, 0]}
    return metadata, shapes


def _mamba(width):
    inner, state, rank = 2 * width, 16, 4
    metadata = {"block_count": 1, "feed_forward_length": 0, "attention.head_count": 0, "ssm.conv_kernel": 4}
    metadata |= {"ssm.inner_size": inner, "ssm.state_size": state, "ssm.time_step_rank": rank}
    layer = {"attn_norm.weight": (width,), "ssm_in.weight": (2 * inner, width), "ssm_out.weight": (width, inner)}
    layer |= {"ssm_conv1d.weight": (inner, 4), "ssm_conv1d.bias": (inner,), "ssm_x.weight": (rank + 2 * state, inner)}
    layer |= {"ssm_dt.weight": (inner, rank), "ssm_dt.bias": (inner,), "ssm_a": (inner, state), "ssm_d": (inner,)}
    return metadata, {f"blk.0.{name}": shape for name, shape in layer.items()}


ARCHITECTURES = {"llama": _llama, "gemma4": _gemma4, "qwen35": _qwen35, "mamba": _mamba}
