"""Which of a repository's GGUF files a tag means."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ollaya.store.sources.hub.repository import File

DEFAULT = "Q4_K_M"
_QUANTISATION = re.compile(r"(?<![a-z0-9])(?:[it]?q[0-9]\w*|b?fp?(?:16|32)|mxfp4\w*)(?=[-.])", re.IGNORECASE)
_PART = re.compile(r"-([0-9]{5})-of-[0-9]{5}\.gguf", re.IGNORECASE)
_NO_MODEL = re.compile(r"mmproj|(^|[/.])imatrix[^/.]*\.gguf", re.IGNORECASE)  # a vision projector; statistics


def models(files: Sequence[File]) -> list[File]:
    """The GGUF files that are models, with a split one as its first part."""
    found = (file for file in files if file.path.lower().endswith(".gguf") and not _NO_MODEL.search(file.path))
    return [file for file in found if not (part := _PART.search(file.path)) or int(part[1]) == 1]


def choose(files: Sequence[File], tag: str | None) -> File | None:
    """`tag` is a quantisation, or else a part of the file's name, up to all of it."""
    if tag is None and len(files) == 1:
        return files[0]
    pattern = re.compile(rf"(^|[-._]){re.escape(tag or DEFAULT)}([-.]|$)", re.IGNORECASE)
    named = [file for file in files if _name(file).lower() == (tag or "").lower()]
    found = named or [file for file in files if pattern.search(_name(file))]
    found = [file for file in found if not is_split(file)] or found
    return found[0] if len(found) == 1 else None


def tags(files: Sequence[File]) -> list[str]:
    """A tag for each file."""
    return [next((t for t in _QUANTISATION.findall(_name(f)) if choose(files, t) is f), _name(f)) for f in files]


def is_split(file: File) -> bool:
    return _PART.search(file.path) is not None


def _name(file: File) -> str:
    return file.path.rpartition("/")[2]
