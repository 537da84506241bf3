import hashlib

import numpy as np
import pytest
from PIL import Image

from ollaya._native import pictures
from tests.support import png

SEEDED_SIZES = np.random.default_rng(0).integers(1, 260, (60, 4)).tolist()
EDGE_SIZES = [(1, 1, 1, 1), (1, 1, 9, 5), (2, 3, 64, 64), (300, 700, 1, 1), (32, 171, 32, 170), (900, 3, 928, 3)]


def pillow_resize(rgb, height, width):
    wide = Image.fromarray(rgb).resize((width, len(rgb)), Image.BICUBIC)
    return np.asarray(wide.resize((width, height), Image.BICUBIC))


def plain_patches(rgb):
    values = ((rgb * (1 / 255)).astype(np.float32) - 0.5) / 0.5
    blocks = values.reshape(len(rgb) // 32, 2, 16, -1, 2, 16, 3).transpose(0, 3, 1, 4, 6, 2, 5)
    return np.repeat(blocks.reshape(-1, 3, 1, 256), 2, axis=2).reshape(-1, 1536)


@pytest.mark.parametrize("depth", [8, 1], ids=["noise", "extremes"])
def test_resize_equals_pillow_bit_for_bit(depth):
    for height, width, *target in SEEDED_SIZES + EDGE_SIZES:
        rgb = (png.noise(height, width, depth=depth) * (255 // (2**depth - 1))).astype(np.uint8)
        np.testing.assert_array_equal(pictures.resize(rgb, *target), pillow_resize(rgb, *target))


@pytest.mark.parametrize("size", [(32, 32), (32, 96), (96, 32), (64, 160)])
def test_patches_match_the_plain_version(size):
    rgb = png.noise(*size).astype(np.uint8)
    np.testing.assert_array_equal(pictures.patches(rgb), plain_patches(rgb))


def test_known_digests():
    rgb = pictures.resize(png.pattern(272, 304), 256, 320)
    assert hashlib.sha256(rgb).hexdigest().startswith("cc8d8fb0cc43aa08")
    assert hashlib.sha256(pictures.patches(rgb)).hexdigest().startswith("00db9e20345203fc")


@pytest.mark.parametrize("shape", [(0, 32, 3), (32, 0, 3), (32, 32, 4), (32, 32)])
def test_only_rgb_pictures_are_taken(shape):
    with pytest.raises(ValueError):
        pictures.resize(np.zeros(shape, np.uint8), 32, 32)
    with pytest.raises(ValueError):
        pictures.patches(np.zeros(shape, np.uint8))


def test_impossible_sizes_are_refused():
    with pytest.raises(ValueError, match="nothing"):
        pictures.resize(png.pattern(4, 4), 0, 4)
    with pytest.raises(ValueError, match="multiples of 32"):
        pictures.patches(png.pattern(32, 48))
