"""Seeded tensors and the safetensors format, with NumPy alone: the oracles import this beside torch."""

import json
import struct
import zlib

import numpy as np


def seeded(shapes, seed=0):
    """Tensors of these shapes, large enough that a wrong formula shows in the logits."""
    return {name: _draw(name, shape, seed) for name, shape in shapes.items()}


def _draw(name, shape, seed):
    # RandomState's stream is frozen, so the goldens outlive NumPy's releases.
    noise = np.random.RandomState([seed, zlib.crc32(name.encode())]).standard_normal(shape).astype(np.float32)
    if name.endswith("bias"):
        return noise * np.float32(0.1)
    if len(shape) == 1:
        return 1 + noise * np.float32(0.1)
    if "emb" in name or "shared" in name:
        return noise
    return noise * np.float32(1.5 / np.sqrt(np.prod(shape[1:])))


def _encode(tensor, dtype):
    if dtype != "BF16":
        return tensor.astype({"F32": "<f4", "F16": "<f2", "F64": "<f8", "I8": "i1"}[dtype]).tobytes()
    bits = np.ascontiguousarray(tensor, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("<u2").tobytes()  # to nearest, ties to even


def write_safetensors(path, tensors, dtype="F32"):
    width = len(_encode(np.zeros(1), dtype))
    header, offset = {"__metadata__": {"format": "pt"}}, 0
    for name, tensor in tensors.items():
        end = offset + tensor.size * width
        header[name], offset = {"dtype": dtype, "shape": list(tensor.shape), "data_offsets": [offset, end]}, end
    text = json.dumps(header).encode()
    text += b" " * ((7 - len(text)) % 8)  # leaves the data unaligned, as it is in the real BART file
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for tensor in tensors.values():
            file.write(_encode(tensor, dtype))


def write_weights(folder, tensors, dtype="F32", shards=1):
    """`model.safetensors`, or numbered shards and their index, as transformers saves them."""
    if shards == 1:
        write_safetensors(folder / "model.safetensors", tensors, dtype)
        return
    files = {name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        write_safetensors(folder / file, {name: t for name, t in tensors.items() if files[name] == file}, dtype)
    write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": files})


def read_safetensors(path):
    """The tensors of a file: F32 and F16 mapped, BF16 widened."""
    data = np.memmap(path, np.uint8, "r")
    start = 8 + struct.unpack("<Q", data[:8].tobytes())[0]
    entries = json.loads(data[8:start].tobytes())
    entries.pop("__metadata__", None)
    tensors = {}
    for name, entry in entries.items():
        dtype = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}[entry["dtype"]]
        tensor = np.ndarray(entry["shape"], dtype, data, start + entry["data_offsets"][0])
        tensors[name] = (tensor.astype(np.uint32) << 16).view(np.float32) if entry["dtype"] == "BF16" else tensor
    return tensors


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False, indent=1), encoding="utf-8")
