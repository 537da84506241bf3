import hashlib
import random

import pytest

from ollaya._native.sha256 import KERNELS, Sha256

DATA = random.Random(0).randbytes(70_000)
every_kernel = pytest.mark.parametrize("kernel", KERNELS)


def hashed(kernel, *pieces):
    hasher = Sha256(kernel)
    for piece in pieces:
        hasher.update(piece)
    return hasher.hexdigest()


@every_kernel
def test_every_length_around_the_block_and_vector_edges(kernel):
    for size in [*range(1200), 4095, 4096, 4097, len(DATA)]:
        assert hashed(kernel, DATA[:size]) == hashlib.sha256(DATA[:size]).hexdigest(), size


@every_kernel
def test_any_split_and_alignment_gives_the_same_digest(kernel):
    rng = random.Random(1)
    for _ in range(50):
        cuts = sorted(rng.choices(range(rng.choice([200, len(DATA)])), k=12))
        pieces = [memoryview(DATA)[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert hashed(kernel, *pieces) == hashlib.sha256(DATA).hexdigest()


def test_a_length_of_more_than_32_bits():
    piece, reference = bytes(1 << 20), hashlib.sha256()
    for _ in range(513):
        reference.update(piece)
    assert hashed(None, *[piece] * 513) == reference.hexdigest()


def test_reading_the_digest_does_not_end_the_hash():
    hasher = Sha256()
    hasher.update(b"ab")
    assert hasher.hexdigest() == hashlib.sha256(b"ab").hexdigest()
    hasher.update(bytearray(b"c"))
    assert hasher.hexdigest() == hashlib.sha256(b"abc").hexdigest()


@pytest.mark.parametrize("data", ["text", None, memoryview(DATA)[::2]], ids=["text", "none", "strided"])
def test_only_contiguous_bytes_are_taken(data):
    with pytest.raises((TypeError, ValueError, BufferError)):
        Sha256().update(data)


def test_a_kernel_that_this_cpu_lacks_is_refused():
    with pytest.raises(ValueError):
        Sha256("quantum")
