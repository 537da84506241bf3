"""Tensors of a safetensors checkpoint, read only when and as far as they are needed."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from ollaya.schema.errors import OllayaError

Floats = NDArray[np.float32]
DTYPES: dict[str, DTypeLike] = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
MAX_HEADER = 100_000_000  # the format's own limit


def broken(cause: str) -> OllayaError:
    return OllayaError("MODEL_LOAD_FAILED", cause)


@dataclass(frozen=True)
class Tensor:
    """An array that is not in memory. `rows(start, stop)` fetches a range of its first axis."""

    shape: tuple[int, ...]
    rows: Callable[[int, int], NDArray[Any]]
    dtype: DTypeLike = np.float32
    place: tuple[Path, int] | None = None  # the file and the offset of its bytes, unless it is computed

    def read(self) -> Floats:
        return np.asarray(self.rows(0, self.shape[0]), np.float32)

    def split(self, parts: int) -> list[Tensor]:
        """Equal parts of the first axis."""
        size = self.shape[0] // parts

        def part(first: int) -> Tensor:
            skipped = first * math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize
            place = self.place and (self.place[0], self.place[1] + skipped)
            return Tensor((size, *self.shape[1:]), lambda a, b: self.rows(first + a, first + b), self.dtype, place)

        return [part(i * size) for i in range(parts)]

    def map(self, change: Callable[[Floats], NDArray[Any]], *shape: int) -> Tensor:
        """`change(self.read())`, which has `shape` or else this one."""
        return computed(lambda: change(self.read()), *(shape or self.shape))


def computed(make: Callable[[], NDArray[Any]], *shape: int) -> Tensor:
    return Tensor(shape, lambda start, stop: np.asarray(make(), np.float32)[start:stop])


@dataclass(frozen=True)
class _Entry:
    path: Path
    dtype: str
    shape: tuple[int, ...]
    offset: int
    size: int


class Weights:
    def __init__(self, files: Sequence[Path]) -> None:
        self.files = files
        self._entries = {name: entry for path in files for name, entry in _read_header(path).items()}
        self.names = self._entries.keys()

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    @property
    def parameters(self) -> int:
        return sum(math.prod(entry.shape) for entry in self._entries.values())

    def shape(self, name: str) -> tuple[int, ...]:
        if name not in self._entries:
            raise broken(f"the checkpoint has no tensor {name}; check that its weights and config belong together")
        return self._entries[name].shape

    def tensor(self, name: str, *shape: int, dtypes: Mapping[str, DTypeLike] = DTYPES) -> Tensor:
        """The tensor `name`, which must have `shape`."""
        if (found := self.shape(name)) != shape:
            raise broken(f"tensor {name} has shape {list(found)}, but the config calls for {list(shape)}")
        entry = self._entries[name]
        if entry.dtype not in dtypes:
            raise broken(f"tensor {name} is {entry.dtype}; save the checkpoint as F32, F16 or BF16")
        dtype, width = np.dtype(dtypes[entry.dtype]), math.prod(shape[1:])
        if entry.size != math.prod(shape) * dtype.itemsize:
            raise broken(f"tensor {name} does not fill its place in the file; download the weights again")

        # Read, not mapped: the data need not be aligned, and mapped pages would count towards the process's memory.
        def rows(start: int, stop: int) -> NDArray[Any]:
            offset = entry.offset + start * width * dtype.itemsize
            return np.fromfile(entry.path, dtype, (stop - start) * width, offset=offset).reshape(-1, *shape[1:])

        return Tensor(shape, rows, dtype, (entry.path, entry.offset))


def _read_header(path: Path) -> dict[str, _Entry]:
    size = path.stat().st_size
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = file.read(length) if length <= min(size, MAX_HEADER) else b""
    entries = {}
    try:
        for name, info in json.loads(header).items():
            if name != "__metadata__":
                start, stop = map(int, info["data_offsets"])
                shape = tuple(map(int, info["shape"]))
                entries[name] = _Entry(path, str(info["dtype"]), shape, 8 + length + start, stop - start)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise broken("the weights are not a safetensors file; download or save them again") from None
    if any(not 8 + length <= entry.offset <= size - entry.size for entry in entries.values()):
        raise broken("the weights file is cut short; download or save it again")
    return entries
