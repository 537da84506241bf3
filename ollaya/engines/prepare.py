"""A network's graph and packed weights, derived once into the store's cache."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from ollaya.decisions.errors import OllayaError
from ollaya.engines.floating import FloatGraph
from ollaya.engines.graph import DATA_FILE, Graph
from ollaya.engines.integer import IntegerGraph
from ollaya.engines.weights import Weights
from ollaya.store.checkpoint import Checkpoint

Describe = Callable[[Graph], None]
CACHE_VERSION = 3  # raise it with any change to a network, a lowering or the packed layout
GRAPH_FILE = "graph.onnx"


def build(describe: Describe, checkpoint: Checkpoint, precision: str, data: BinaryIO | None = None) -> Graph:
    lowering = IntegerGraph if precision.startswith("int") else FloatGraph
    graph = lowering(Weights(checkpoint.weights), precision, data)
    describe(graph)
    return graph


def prepare(describe: Describe, checkpoint: Checkpoint, precision: str, name: str) -> Path:
    """The folder that holds the prepared graph and its data. It appears whole or not at all."""
    if checkpoint.cache is None:
        raise ValueError("a checkpoint needs a cache folder to be loaded")
    folder = checkpoint.cache / f"{name}-{precision}-v{CACHE_VERSION}"
    if _is_whole(folder):
        return folder
    draft = folder.with_suffix(".draft")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / "lock"):
            if not _is_whole(folder):
                for stale in folder.parent.glob(f"{name}-{precision}-v*"):
                    shutil.rmtree(stale)
                _write(describe, checkpoint, precision, draft)
                draft.rename(folder)
    except OSError as error:
        raise OllayaError(
            "STORAGE_ERROR", f"cannot prepare the model in the store's cache: {error.strerror}"
        ) from error
    return folder


def _is_whole(folder: Path) -> bool:
    return (folder / GRAPH_FILE).exists() and (folder / DATA_FILE).exists()


def _write(describe: Describe, checkpoint: Checkpoint, precision: str, draft: Path) -> None:
    draft.mkdir()
    try:
        with (draft / DATA_FILE).open("wb") as data, (draft / GRAPH_FILE).open("wb") as graph:
            graph.write(build(describe, checkpoint, precision, data).model().SerializeToString())
            for file in (data, graph):
                file.flush()
                os.fsync(file.fileno())
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
