"""Recognise a checkpoint on disk, and have its family check it."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from ollaya.engines.weights import broken
from ollaya.families.folder import PICKLES, pickle_refused, read_json
from ollaya.networks.config import one_of
from ollaya.store.checkpoint import Source
from ollaya.store.documents import encode

_BY_MODEL_TYPE = {
    "bart": "nli",
    "modernbert": "nli",
    "deberta-v2": "nli",
    "qwen3_5": "decider",
    "qwen3_5_text": "decider",
}
_ON_GGUF = ("instruct", "winnow")


def inspect(path: Path, family: str | None = None, projector: Path | None = None) -> Source:
    """Check the folder or GGUF file at `path`. `family` and `projector` are a Modelfile's FAMILY and PROJECTOR."""
    try:
        if path.is_dir():
            return _inspect_folder(path, family, projector)
        return _inspect_file(path, family, projector)
    except OSError as error:
        raise broken(f"cannot read {error.filename or path}: {error.strerror}") from error


def _inspect_folder(folder: Path, family: str | None, projector: Path | None) -> Source:
    found = _family_of(folder)
    if family not in (None, found):
        raise broken(f"this checkpoint is of the family {found}, not {family}; remove FAMILY")
    if projector is not None:
        raise broken("PROJECTOR goes with a .gguf file; remove it")
    source: Source = import_module(f"ollaya.families.{found}").inspect(folder)
    for key, value in source.checkpoint.recipe["config"].items():  # all of it is stored, whether we read it or not
        try:
            encode({key: value})
        except ValueError:
            raise broken(f"config.json: {key!r} holds NaN, Infinity or a lone surrogate; change or remove it") from None
    return source


def _family_of(folder: Path) -> str:
    if (folder / "rl_agent_config.json").exists():
        return "laya"
    if (folder / "config.json").exists():
        config = {"model_type": None} | read_json(folder, "config.json")
        return _BY_MODEL_TYPE[one_of(config, "model_type", *_BY_MODEL_TYPE)]
    if any(folder.glob("*.gguf")):
        raise broken(f"{folder} is a folder; name the .gguf file in it")
    raise broken(f"{folder} is not a checkpoint: it has neither config.json nor rl_agent_config.json")


def _inspect_file(file: Path, family: str | None, projector: Path | None) -> Source:
    for path in (file, projector):
        if path is not None and not path.exists():
            raise broken(f"{path} does not exist")
    if file.suffix.lower() in PICKLES:
        raise pickle_refused(file.name)
    if file.suffix.lower() != ".gguf":
        raise broken(f"{file} is not a .gguf file; for safetensors, name the checkpoint's folder")
    if family not in (None, *_ON_GGUF):
        raise broken(f"a .gguf file runs as {' or '.join(_ON_GGUF)}, not {family}; change FAMILY")
    source: Source = import_module(f"ollaya.families.{family or 'instruct'}").inspect(file, projector)
    return source
