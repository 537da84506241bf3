"""PNG files of every colour type and bit depth, most of which Pillow cannot write."""

import base64
import struct
import zlib

import numpy as np

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
DEPTHS = {GREY: (1, 2, 4, 8, 16), RGB: (8, 16), PALETTE: (1, 2, 4, 8), GREY_ALPHA: (8, 16), RGBA: (8, 16)}
KINDS = [(colour_type, depth) for colour_type, depths in DEPTHS.items() for depth in depths]
ADAM7 = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]


def chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def header(height, width, colour_type=RGB, depth=8, interlaced=False):
    fields = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", fields)


def _scanline(row, depth):
    bits = np.unpackbits(row.astype(">u2").reshape(-1, 1).view(np.uint8), axis=1)
    return b"\0" + np.packbits(bits[:, 16 - depth :]).tobytes()


def encode(samples, colour_type=RGB, depth=8, chunks=b"", interlaced=False):
    """`samples` are [height, width, channels]; `chunks` go between the header and the pixels."""
    passes = [samples[y::dy, x::dx] for y, dy, x, dx in ADAM7] if interlaced else [samples]
    lines = b"".join(_scanline(row, depth) for part in passes if part.size for row in part)
    start = header(*samples.shape[:2], colour_type, depth, interlaced)
    return start + chunks + chunk(b"IDAT", zlib.compress(lines, 1)) + chunk(b"IEND")


def noise(height, width, channels=3, depth=8):
    # RandomState's stream is frozen, so the goldens outlive NumPy's releases.
    return np.random.RandomState([height, width]).randint(0, 2**depth, (height, width, channels))


def seeded(height, width, colour_type=RGB, depth=8):
    """A file of noise. A palette is one entry short, and 16-bit grey stays near the 255 at which Pillow clips it."""
    samples = noise(height, width, CHANNELS[colour_type], 9 if (colour_type, depth) == (GREY, 16) else depth)
    if colour_type != PALETTE:
        return encode(samples, colour_type, depth)
    return encode(samples, colour_type, depth, chunk(b"PLTE", noise(1, 2**depth - 1).astype(np.uint8).tobytes()))


def pattern(height, width):
    y, x, channel = np.ogrid[:height, :width, :3]
    return ((x * x + 7 * y * y + 3 * x * y + 85 * channel) % 256).astype(np.uint8)


def as_base64(file):
    return base64.b64encode(file).decode()
