import numpy as np
from numpy.typing import NDArray

def keys(text: str) -> NDArray[np.uint32]:
    """Rising and distinct: the hashes of its tokens, pairs of tokens, and runs of two to four characters. Any case."""

def shingles(text: str) -> NDArray[np.uint32]:
    """Rising and distinct: the hashes of its first 400 runs of three words."""

class Vocabulary:
    def __init__(self, keys: NDArray[np.uint32], idf: NDArray[np.float32]) -> None:
        """The keys are rising."""

    def tfidf(self, text: str) -> tuple[bytes, bytes, int, int]:
        """The text's sparse vector as int32 positions and float32 values, their number, and the number of its keys.

        Words and characters weigh the same.
        """
