"""A request's PNG files: their sizes, read before anything is decoded, and their pixels."""

from __future__ import annotations

import io
import math
import struct
import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ollaya.decisions.errors import OllayaError, refused

SIGNATURE = b"\x89PNG\r\n\x1a\n"
HEADER = SIGNATURE + b"\0\0\0\x0dIHDR"
HEADER_BYTES = 33  # the signature and the whole IHDR chunk

MAX_PIXELS = 16 * 1024 * 1024  # for a model that shrinks pictures itself

PATCH = 16  # pixels along a side of one of Qwen's patches
BLOCK = 2 * PATCH  # four patches make one token
MIN_PIXELS = 65_536
MAX_PATCHES = 4_096
MAX_SIDE_RATIO = 200


def size(png: bytes) -> tuple[int, int]:
    """Height and width, from the header. `decode` returns exactly this size, so bound it first."""
    if not png.startswith(SIGNATURE):
        raise refused("an image is not a PNG; convert it to PNG, the only format that is read")
    if len(png) < HEADER_BYTES or not png.startswith(HEADER):
        raise _damaged()
    width, height = struct.unpack_from(">II", png, len(HEADER))
    if not width or not height:
        raise _damaged()
    return height, width


def check_size(png: bytes, family: str) -> None:
    """Refuse, from the header alone, a picture that a model of this family cannot take."""
    height, width = size(png)
    if family == "decider":
        qwen_size(height, width)
    elif height * width > MAX_PIXELS:
        raise refused(f"an image is too large: {width}x{height}; scale it down to 16 megapixels")


def decode(png: bytes, *, clip_deep_grey: bool = False) -> NDArray[np.uint8]:
    """[height, width, 3] RGB. Alpha is dropped, not blended, and gamma and colour profiles are ignored.

    16-bit samples keep their high byte, as in stb_image, which Winnow's author uses. decider's authors use Pillow,
    which instead clips 16-bit grey without alpha at 255: `clip_deep_grey` does the same.
    """
    size(png)
    try:
        with Image.open(io.BytesIO(b"".join(_pixel_chunks(png))), formats=["PNG"]) as image:
            if image.mode != "I;16":
                return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
            deep = np.asarray(image)
    except (OSError, SyntaxError, ValueError, struct.error):
        raise _damaged() from None
    grey = np.minimum(deep, 255) if clip_deep_grey else deep >> 8
    return np.repeat(grey.astype(np.uint8)[..., None], 3, axis=2)


def qwen_size(height: int, width: int) -> tuple[int, int]:
    """The size at which Qwen's vision tower reads a picture. Small ones grow; large ones are refused, not shrunk."""
    if max(height, width) > MAX_SIDE_RATIO * min(height, width):
        raise refused(
            f"the image is {width}x{height}; crop it so that no side is over {MAX_SIDE_RATIO} times the other"
        )
    rows, columns = round(height / BLOCK), round(width / BLOCK)
    if rows * columns * BLOCK**2 < MIN_PIXELS:
        growth = math.sqrt(MIN_PIXELS / (height * width))
        rows, columns = math.ceil(height * growth / BLOCK), math.ceil(width * growth / BLOCK)
    if (patches := 4 * rows * columns) > MAX_PATCHES:
        raise refused(
            f"the image is too large: {width}x{height} makes {patches} patches of {PATCH}x{PATCH} and the limit is "
            f"{MAX_PATCHES}; scale it down to the area of 1024x1024 or less"
        )
    return rows * BLOCK, columns * BLOCK


def _pixel_chunks(png: bytes) -> Iterator[bytes]:
    """The file with only the chunks that its pixels come from.

    Pillow would obey a second header with another size, inflate text and profiles that nobody reads, and accept
    pixel data with a wrong checksum or a missing end.
    """
    yield png[:HEADER_BYTES]
    start, kind = HEADER_BYTES, b"IHDR"
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", png, start)
        end = start + length + 12
        if kind in (b"PLTE", b"IDAT", b"IEND"):
            chunk = png[start:end]
            if end > len(png) or zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
                raise _damaged()
            yield chunk
        start = end


def _damaged() -> OllayaError:
    return refused("an image is a damaged or incomplete PNG; save it again and send the whole file")
