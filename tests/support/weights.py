"""Real checkpoints, downloaded once into the tests' cache."""

import json
import os
import shutil
import tempfile
import urllib.request
from pathlib import Path

import numpy as np
from filelock import FileLock

from tests.support import checkpoints
from tests.support.paths import CACHE
from tests.support.tensors import read_safetensors, seeded, write_weights

CLASSIFIER_FILES = ("config.json", "tokenizer.json", "model.safetensors")


def download(repo, *files):
    """The cached folder of a Hugging Face repository, holding at least `files` of its main branch."""
    folder = CACHE / repo.replace("/", "--")
    endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    for name in files:
        once(folder / name, lambda path, name=name: _fetch(f"{endpoint}/{repo}/resolve/main/{name}", path))
    return folder


def real_bart():
    return download("facebook/bart-large-mnli", *CLASSIFIER_FILES)


def real_modernbert(files=CLASSIFIER_FILES):
    return download("answerdotai/ModernBERT-large", *files)


def full_size_laya():
    """The cached result of `write_full_size_laya`."""
    return once(CACHE / "laya-full-size-2", write_full_size_laya)


def write_full_size_laya(folder):
    """A checkpoint of laya:en's shapes and type: ModernBERT-large's real weights under a seeded head."""
    base = real_modernbert()
    config = json.loads((base / "config.json").read_bytes())
    checkpoints.write_laya_configs(folder, config, checkpoints.LAYA_AGENT)
    shutil.copyfile(base / "tokenizer.json", folder / "tokenizer/tokenizer.json")
    tensors = read_safetensors(base / "model.safetensors")
    encoder = {name.replace("model.", "encoder.", 1): t for name, t in tensors.items() if name.startswith("model.")}
    head = seeded(checkpoints.laya_head_shapes(config["hidden_size"], checkpoints.LAYA_AGENT))
    head["type_emb.weight"] *= np.float32(0.1)  # or it would drown what the encoder says
    head["scorer.3.weight"] *= np.float32(5)  # or every answer would be close to a tie
    write_weights(folder, encoder | head, "F16")
    return folder


def once(target, write):
    """Make a file or folder unless it is there. Parallel tests wait for each other and never see half of it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if not target.exists():
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                write(Path(scratch, target.name))
                Path(scratch, target.name).rename(target)
    return target


def _fetch(url, path):
    urllib.request.urlretrieve(url, path)  # raises when the body is cut short
