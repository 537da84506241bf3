"""Small seeded checkpoints of BERT and its kin, and the files that make one a sentence-transformers model."""

import json
import string

from tests.support import vocabularies
from tests.support.checkpoints import VOCABULARY, WIDTH, biased, id2label
from tests.support.tensors import seeded, write_json, write_safetensors, write_weights

_ANGLED = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
_ATTENTION = {
    "bert": ("self.query", "self.key", "self.value", "output.dense"),
    "distilbert": ("q_lin", "k_lin", "v_lin", "out_lin"),
    "mpnet": ("attn.q", "attn.k", "attn.v", "attn.o"),
}


def write_bert(folder, kind="bert", labels=(), *, width=WIDTH, prefix=None, old_names=False, dtype="F32", **overrides):
    """A classifier if it has `labels`, else a bare encoder. Other keywords replace keys of config.json."""
    config = {"model_type": kind, "vocab_size": VOCABULARY, "max_position_embeddings": 160}
    if kind == "distilbert":
        config |= {"dim": width, "hidden_dim": 200, "n_layers": 3, "n_heads": 4}
    else:
        config |= {"hidden_size": width, "intermediate_size": 200, "num_hidden_layers": 3, "num_attention_heads": 4}
    config |= {"pad_token_id": 1, "type_vocab_size": 1, "layer_norm_eps": 1e-5} if "roberta" in kind else {}
    config |= (id2label(*labels) if labels else {}) | overrides
    write_json(folder / "config.json", config)
    _write_tokenizer(folder, kind)

    prefix = (f"{kind.removeprefix('xlm-')}." if labels else "") if prefix is None else prefix
    shapes = {prefix + name: shape for name, shape in _encoder_shapes(config, width).items()}
    tensors = seeded(shapes | (_head_shapes(kind, prefix, width, len(labels)) if labels else {}))
    if old_names:
        renamed = (name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta") for name in tensors)
        tensors = dict(zip(renamed, tensors.values(), strict=True)) | seeded({"cls.predictions.bias": (VOCABULARY,)})
    write_weights(folder, tensors, dtype)
    return folder


def with_modules(folder, pooling, *later, settings=None, **text):
    """`later` are the modules after the pooling: "Normalize", or a Dense module's config. `text` is the encoder's."""
    kinds = ["Transformer", "Pooling", *("Dense" if isinstance(module, dict) else module for module in later)]
    paths = ["", *(f"{i}_{kind}" for i, kind in enumerate(kinds) if i)]
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(zip(kinds, paths, strict=True))
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "sentence_bert_config.json", text)
    write_json(folder / "config_sentence_transformers.json", settings or {})
    write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": WIDTH} | pooling)
    for seed, (path, module) in enumerate(zip(paths[2:], later, strict=True)):
        if isinstance(module, dict):
            write_json(folder / path / "config.json", module)
            tensors = seeded(biased({"linear": (module["out_features"], module["in_features"])}), seed)
            write_safetensors(folder / path / "model.safetensors", dict(list(tensors.items())[: 1 + module["bias"]]))
    return folder


def dense(inputs, outputs, activation="activation.Tanh", bias=True):
    function = f"torch.nn.modules.{activation}"
    return {"in_features": inputs, "out_features": outputs, "bias": bias, "activation_function": function}


def with_file(folder, name, **values):
    """Add to a JSON file of the checkpoint, which need not exist."""
    path = folder / name
    write_json(path, (json.loads(path.read_bytes()) if path.exists() else {}) | values)
    return folder


def _write_tokenizer(folder, kind):
    """In the oldest form that each kind is published in."""
    if kind == "xlm-roberta":
        tokenizer = vocabularies.unigram(_ANGLED, unknown="<unk>") | {"normalizer": None}
        steps = [{"type": "WhitespaceSplit"}, tokenizer["pre_tokenizer"]]
        frame = {"type": "RobertaProcessing", "sep": ["</s>", 2], "cls": ["<s>", 0]}
        tokenizer["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}
        tokenizer["post_processor"] = frame | {"trim_offsets": True, "add_prefix_space": False}
        write_json(folder / "tokenizer.json", tokenizer)
    elif kind == "roberta":
        model = vocabularies.byte_level(_ANGLED, special_first=True)["model"]
        write_json(folder / "vocab.json", model["vocab"])
        (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *map(" ".join, model["merges"]), ""]), "utf-8")
    else:
        special = [*_ANGLED, "[UNK]"] if kind == "mpnet" else ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        letters = string.ascii_letters + string.digits + "éö我\u2028"
        pieces = [*special, *letters, *string.punctuation, *(f"##{c}" for c in letters), *vocabularies.WORDS.split()]
        (folder / "vocab.txt").write_text("".join(f"{piece}\n" for piece in dict.fromkeys(pieces)), "utf-8")


def _encoder_shapes(config, d):
    kind = config["model_type"]
    tables = {"word": VOCABULARY, "position": config["max_position_embeddings"]}
    tables |= {} if kind in ("distilbert", "mpnet") else {"token_type": config.get("type_vocab_size", 2)}
    shapes = {f"embeddings.{name}_embeddings.weight": (rows, d) for name, rows in tables.items()}
    shapes |= {"encoder.relative_attention_bias.weight": (32, 4)} if kind == "mpnet" else {}
    layer = {f"attention.{part}": (d, d) for part in _ATTENTION.get(kind, _ATTENTION["bert"])}
    if kind == "distilbert":
        layer |= {"sa_layer_norm": (d,), "ffn.lin1": (200, d), "ffn.lin2": (d, 200), "output_layer_norm": (d,)}
    else:
        layer |= {"attention.LayerNorm" if kind == "mpnet" else "attention.output.LayerNorm": (d,)}
        layer |= {"intermediate.dense": (200, d), "output.dense": (d, 200), "output.LayerNorm": (d,)}
    for n in range(3):
        shapes |= biased(layer, f"{'transformer' if kind == 'distilbert' else 'encoder'}.layer.{n}.")
    return shapes | biased({"embeddings.LayerNorm": (d,)})


def _head_shapes(kind, prefix, d, labels):
    names = {"bert": (f"{prefix}pooler.dense", "classifier"), "distilbert": ("pre_classifier", "classifier")}
    first, second = names.get(kind, ("classifier.dense", "classifier.out_proj"))
    return biased({first: (d, d), second: (labels, d)})
