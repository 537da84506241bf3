"""Files named by the sha256 of their content. Only a checked digest becomes a path."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ollaya._native.sha256 import Sha256
from ollaya.store.documents import InvalidDocumentError
from ollaya.store.files import write_atomically

DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_CHUNK = 256 << 10  # stays in the L2 cache between the read and the hash

Progress = Callable[[int, int], object]  # bytes done, bytes in all


class Descriptor(Protocol):
    """What a manifest says of a blob."""

    @property
    def digest(self) -> str: ...

    @property
    def size(self) -> int: ...


def digest_of(data: bytes) -> str:
    hasher = Sha256()
    hasher.update(data)
    return f"sha256:{hasher.hexdigest()}"


def hex_of(data: bytes) -> str:
    return digest_of(data).removeprefix("sha256:")


def file_name(digest: str) -> str:
    if not DIGEST.fullmatch(digest):
        raise ValueError("a digest is sha256: and 64 lower-case hex digits")
    return digest.replace(":", "-")


def short(digest: str) -> str:
    return digest.removeprefix("sha256:")[:12]


def hash_file(path: Path, on_chunk: Callable[[memoryview], object] = lambda _: None) -> str:
    """The digest of a file, in constant memory. `on_chunk` sees each piece, and may raise to stop."""
    hasher = Sha256()
    for chunk in _chunks(path):
        hasher.update(chunk)
        on_chunk(chunk)
    return f"sha256:{hasher.hexdigest()}"


def _chunks(path: Path) -> Iterator[memoryview]:
    buffer = memoryview(bytearray(_CHUNK))
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(buffer):
            yield buffer[:count]


class Copier:
    """Copies files of `total` bytes in all, and reports on them as one job."""

    def __init__(self, total: int, progress: Progress | None) -> None:
        self._done, self._total, self._progress = 0, total, progress

    def copy(self, source: Path, destination: Path) -> str:
        """Return the digest of the bytes that were written."""
        with destination.open("wb") as file:
            return hash_file(source, lambda chunk: self.advance(file.write(chunk)))

    def advance(self, count: int) -> None:
        self._done += count
        if self._progress:
            self._progress(self._done, self._total)


@dataclass(frozen=True, slots=True)
class Blobs:
    folder: Path

    def path(self, digest: str) -> Path:
        return self.folder / file_name(digest)

    def has(self, digest: str, size: int) -> bool:
        try:
            return self.path(digest).stat().st_size == size
        except FileNotFoundError:
            return False

    def read(self, digest: str, size: int) -> bytes | None:
        """A small blob's content, or None if it is missing or damaged."""
        if not self.has(digest, size):
            return None
        data = self.path(digest).read_bytes()
        return data if digest_of(data) == digest else None

    def check(self, layers: Iterable[Descriptor]) -> None:
        for layer in layers:
            if not self.has(layer.digest, layer.size):
                raise InvalidDocumentError(f"the blob {layer.digest} is missing or cut short")

    def read_all(self, layers: Iterable[Descriptor]) -> dict[str, bytes]:
        """Those of the small blobs that are here and intact, by digest."""
        return {layer.digest: data for layer in layers if (data := self.read(layer.digest, layer.size)) is not None}

    def write(self, data: bytes) -> None:
        digest = digest_of(data)
        if self.read(digest, len(data)) is None:
            write_atomically(self.path(digest), data)
