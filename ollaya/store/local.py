"""The store on disk. Every call blocks. Readers take no lock: a model appears and goes in one rename."""

from __future__ import annotations

import logging
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

from ollaya.decisions.errors import OllayaError
from ollaya.store import upkeep
from ollaya.store.blobs import Copier, Progress
from ollaya.store.checkpoint import Source
from ollaya.store.documents import InvalidDocumentError
from ollaya.store.files import move_durably, storage_errors, temporary, write_atomically
from ollaya.store.layout import STAGING, Layout, is_staged, read_manifest
from ollaya.store.manifest import Contents, Layer, Manifest
from ollaya.store.model import StoredModel, describe
from ollaya.store.names import Name

log = logging.getLogger(__name__)

T = TypeVar("T")
Stamp = tuple[int, int, int, int]


class Replaced(NamedTuple):
    digest: str | None = None  # None if the name was damaged, or has the same model as before
    hold: Path | None = None


def not_found(name: Name) -> OllayaError:
    return OllayaError("MODEL_NOT_FOUND", f'model "{name}" not found, try pulling it first')


class Store(Layout):
    def __init__(self, root: Path, registry: str | None = None) -> None:
        super().__init__(root, registry)
        self._known: dict[Name, tuple[str, Stamp, StoredModel]] = {}

    def name(self, name: str | Name) -> Name:
        return name if isinstance(name, Name) else Name.parse(name, self.registry)

    def cached(self, name: Name) -> StoredModel | None:
        """The model as it was last resolved, if its manifest has not changed. Costs one stat."""
        if known := self._known.get(name):
            path, stamp, model = known
            with suppress(OSError):
                if _stamp(os.stat(path)) == stamp:  # noqa: PTH116 (on every decision, and pathlib triples the cost)
                    return model
            self._known.pop(name, None)
        return None

    def resolve(self, name: str | Name) -> StoredModel:
        name = self.name(name)
        with storage_errors(f'read model "{name}"'):
            while True:
                path = self.manifest_path(name)
                stamp = _stamp_at(path)
                if stamp is None:
                    raise not_found(name)
                try:
                    model = self.cached(name) or self._read(name, path)
                    self.blobs.check(model.manifest.needed)
                except (InvalidDocumentError, FileNotFoundError) as problem:
                    if _stamp_at(path) != stamp:
                        continue  # replaced or deleted while we read it
                    self._known.pop(name, None)
                    cause = problem if isinstance(problem, InvalidDocumentError) else "a file is missing"
                    message = f'model "{name}" is damaged: {cause}; pull or create it again, or delete it'
                    raise OllayaError("STORAGE_ERROR", message) from None
                self._known[name] = (str(path), stamp, model)
                return model

    def models(self) -> list[StoredModel]:
        """Every whole model. A damaged one is logged and left out."""
        with storage_errors("list the models"):
            names = [name for name in self.names() if not is_staged(name)]
        for gone in set(self._known.copy()) - set(names):  # removed by another process
            self._known.pop(gone, None)
        models = []
        for name in names:
            try:
                models.append(self.resolve(name))
            except OllayaError as error:
                if error.code != "MODEL_NOT_FOUND":
                    log.warning("%s", error)
        return models

    def add(self, name: str | Name, source: Source, progress: Progress | None = None) -> StoredModel:
        """Copy a checked checkpoint into the store."""
        name, checkpoint = self.name(name), source.checkpoint
        kind = "weights.gguf" if source.config["model_format"] == "gguf" else "weights"
        named = [*((kind, path) for path in checkpoint.weights)]
        named += [("tokenizer", checkpoint.tokenizer)] if checkpoint.tokenizer else []
        named += [("projector.gguf", checkpoint.projector)] if checkpoint.projector else []
        with storage_errors("copy the checkpoint into the store"), ExitStack() as stack:
            total = sum(path.stat().st_size for _, path in named)
            self.check_room(total)
            copier, layers, drafts = Copier(total, progress), [], {}
            for kind, path in named:
                draft = stack.enter_context(temporary(self.blobs.folder))
                digest = copier.copy(path, draft)
                layers.append(Layer.of(kind, digest, draft.stat().st_size, quantization=source.quantization))
                drafts[digest] = draft
            contents = Contents()
            documents = {"decision": checkpoint.recipe, "calibration": source.calibration}
            manifest = contents.manifest(source.config, layers, **documents)
            with self.holding(manifest):
                for digest, draft in drafts.items():
                    move_durably(draft, self.blobs.path(digest))
                self.publish(name, manifest, contents)
        self.collect()
        return self.resolve(name)

    @contextmanager
    def staged(self, source: Source, progress: Progress | None = None) -> Iterator[str]:
        """Hold a checkpoint under an unlisted name, for a server on this store to create a model from."""
        name = self.name(f"{STAGING}/{secrets.token_hex(8)}")
        try:
            self.add(name, source, progress)
            yield name.full
        finally:
            with suppress(OllayaError):  # it was never added, or else the sweep gets it
                self.remove(name)
            self.collect()

    def publish(self, name: Name, manifest: Manifest, contents: Contents, origin: Name | None = None) -> None:
        """Write `contents`, then the manifest. The model's other blobs must be in the store."""
        with storage_errors(f'write model "{name}"'), self.locked():
            self.mark_format()
            for data in contents.values():
                self.blobs.write(data)
            try:
                self.blobs.check(manifest.needed)
            except InvalidDocumentError as problem:
                raise OllayaError("STORAGE_ERROR", f'could not write model "{name}": {problem}; try again') from None
            if origin and (origin.host, origin.namespace) != (name.host, name.namespace):
                write_atomically(self.origin_path(name, manifest), origin.full.encode())
            else:
                self.origin_path(name, manifest).unlink(missing_ok=True)
            write_atomically(self.manifest_path(name), manifest.data)

    def copy(self, source: Name, destination: Name) -> None:
        with storage_errors(f'copy model "{source}"'), self.locked():
            model = self.resolve(source)
            if source != destination:
                self.publish(destination, model.manifest, Contents(), model.origin if model.router else None)

    def remove(self, name: Name) -> None:
        """Drop a name, whole or damaged. `collect` frees its blobs."""
        with storage_errors(f'delete model "{name}"'), self.locked():
            if _stamp_at(self.manifest_path(name)) is None:
                raise not_found(name)
            self.unlink_manifest(name)
            self.pull_hold_path(name).unlink(missing_ok=True)
        self._known.pop(name, None)

    def replacing(self, name: Name, change: Callable[[], T]) -> tuple[T, Replaced | None]:
        """Run `change`, which writes or removes `name`, and keep the files of the model that it displaces."""
        path = self.manifest_path(name)
        with storage_errors(f'change model "{name}"'), self.locked():
            if _stamp_at(path) is None:
                return change(), None
            old = _readable(path)
            result = change()
            if old is None or old == _readable(path):
                return result, Replaced()
            with suppress(OSError):  # a full disk must not stand in the way of a delete
                return result, Replaced(old.digest, self.hold(old))
            return result, Replaced(old.digest)

    def release(self, replaced: Replaced) -> None:
        if replaced.hold:
            with suppress(OSError):
                replaced.hold.unlink()
        self.collect()

    def collect(self) -> None:
        """Free what no model uses, and what writers left behind long ago. A failure here loses nothing."""
        try:
            upkeep.collect(self)
        except (OSError, OllayaError) as error:
            log.warning("could not tidy the store: %s", error)

    def _read(self, name: Name, path: Path) -> StoredModel:
        modified_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        manifest = read_manifest(path)
        contents = Contents(self.blobs.read_all(manifest.documents))
        origin = name
        with suppress(FileNotFoundError, ValueError):
            origin = self.name(self.origin_path(name, manifest).read_text("ascii"))
        fields = describe(manifest, contents, origin, self.registry)
        cache = self.cache / manifest.cache_key
        return StoredModel(**fields, name=name, origin=origin, modified_at=modified_at, blobs=self.blobs, cache=cache)


def _readable(path: Path) -> Manifest | None:
    try:
        return read_manifest(path)
    except (OSError, InvalidDocumentError):
        return None


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _stamp_at(path: Path) -> Stamp | None:
    try:
        return _stamp(path.stat())
    except (FileNotFoundError, NotADirectoryError):
        return None
