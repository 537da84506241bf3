"""Where the header of a weights file ends and its numbers begin."""

from __future__ import annotations

import struct

_GGUF_SIZES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}  # bytes, by the number of a type
_GGUF_STRING, _GGUF_ARRAY = 8, 9
_FIRST_READ = 16 << 10  # bytes


def header_size(start: bytes, is_gguf: bool) -> int:
    """The header's size if `start` holds all of it; else how many of the file's bytes to come back with.

    What is no such file gets a short header, for the importer to refuse.
    """
    if not is_gguf:
        return 8 + int.from_bytes(start[:8], "little")
    try:
        return _GgufWalk(start).to_end()
    except (struct.error, OverflowError):
        return max(4 * len(start), _FIRST_READ)
    except KeyError:
        return len(start)


class _GgufWalk:
    """GGUF does not state its header's size. Raises struct.error past the end, and KeyError at an unknown type."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def to_end(self) -> int:
        magic, _, tensors, values = self._take("<IIQQ")
        if magic != int.from_bytes(b"GGUF", "little"):
            return self._at
        for _ in range(values):
            self._skip(_GGUF_STRING)
            [kind] = self._take("<I")
            self._skip(*(self._take("<IQ") if kind == _GGUF_ARRAY else (kind,)))
        for _ in range(tensors):
            self._skip(_GGUF_STRING)
            [dimensions] = self._take("<I")
            self._at += 8 * dimensions + 12  # its shape, type and offset
        return self._at

    def _take(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from(layout, self._data, self._at)
        self._at += struct.calcsize(layout)
        return values

    def _skip(self, kind: int, count: int = 1) -> None:
        if kind != _GGUF_STRING:
            self._at += _GGUF_SIZES[kind] * count
            return
        for _ in range(count):
            [length] = self._take("<Q")
            self._at += length
