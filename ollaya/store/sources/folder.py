"""A checkpoint on this machine, which the importer has checked."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ollaya.schema.errors import OllayaError
from ollaya.store.blobs import Copier, Progress
from ollaya.store.checkpoint import Source
from ollaya.store.checksums import check_blobs, commit_blob
from ollaya.store.documents import encode
from ollaya.store.files import storage_errors, temporary
from ollaya.store.layout import STAGING
from ollaya.store.local import Store
from ollaya.store.manifest import Contents, Layer
from ollaya.store.model import StoredModel
from ollaya.store.names import Name


def add_model(
    store: Store, name: str | Name, source: Source, progress: Progress | None = None, kept: Sequence[Layer] = ()
) -> StoredModel:
    """Copy the checkpoint into the store. `kept` are more layers, which the store has."""
    with storage_errors("copy the checkpoint into the store"), ExitStack() as stack:
        total = sum(path.stat().st_size for _, path in source.files)
        store.check_room(total)
        copier, layers, drafts = Copier(total, progress), [], {}
        for kind, path in source.files:
            draft = stack.enter_context(temporary(store.blobs.folder))
            digest = copier.copy(path, draft)
            layers.append(Layer.of(kind, digest, draft.stat().st_size, quantization=source.quantization))
            drafts[digest] = draft
        contents = Contents()
        manifest = contents.manifest(source.config, [*layers, *kept], **source.documents)
        with store.holding(manifest):
            for digest, draft in drafts.items():
                commit_blob(draft, store.blobs.path(digest))
            store.publish(store.name(name), manifest, contents)
    store.collect()
    return store.resolve(name)


@contextmanager
def staging(
    store: Store, source: Source, progress: Progress | None = None, kept: Sequence[Layer] = ()
) -> Iterator[str]:
    """Hold a checkpoint under an unlisted name, for a server on this store to create a model from."""
    with staged_name(store) as name:
        add_model(store, name, source, progress, kept)
        yield name.full


@contextmanager
def staged_name(store: Store) -> Iterator[Name]:
    """An unlisted name, which is removed afterwards."""
    name = store.name(f"{STAGING}/{secrets.token_hex(8)}")
    try:
        yield name
    finally:
        with suppress(OllayaError):  # it was never added, or else garbage collection removes it
            store.remove(name)
        store.collect()


@contextmanager
def as_folder(model: StoredModel) -> Iterator[Path]:
    """A stored model's files under the names that transformers gives them, to serve as an adapter's base."""
    checkpoint = model.checkpoint
    shards = {f"{number}.safetensors": path for number, path in enumerate(checkpoint.weights)}
    settings = {"model_max_length": model.recipe.get("max_len"), "truncation_side": model.recipe.get("truncation_side")}
    documents = {
        "config.json": model.recipe.get("config", {}),
        "tokenizer_config.json": settings,
        "model.safetensors.index.json": {"weight_map": {name: name for name in shards}},
    }
    check_blobs([*checkpoint.weights, checkpoint.tokenizer])
    with TemporaryDirectory() as folder:
        for name, path in (shards | {"tokenizer.json": checkpoint.tokenizer}).items():
            if path:
                Path(folder, name).symlink_to(path.absolute())
        for name, value in documents.items():
            Path(folder, name).write_bytes(encode(value))
        yield Path(folder)
