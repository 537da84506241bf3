from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

WIDEST: int
BEND: float
FLOOR: float

def to_directions(features: NDArray[np.float32], centre: NDArray[np.float32], lengths: NDArray[np.float64]) -> None:
    """In place: centre each row, and scale each of its equal parts to the length that `lengths` has for it."""

def products(x: NDArray[np.float32], codes: NDArray[np.int8], scales: NDArray[np.float32]) -> NDArray[np.float32]:
    """scales * (codes @ x), for an x no longer than 1."""

def to_rbf(cosines: NDArray[np.float32], gamma: float) -> None:
    """In place: exp(gamma * (cosines - 1))."""

def scores(weights: NDArray[np.float32], x: NDArray[np.float32]) -> NDArray[np.float64]:
    """weights @ x."""

class Linear:
    """A linear model of the n-grams. The last row of its weights is a constant, and with no rows it gives zeros."""

    def __init__(self, weights: NDArray[np.float32]) -> None: ...
    def scores(self, vectors: Sequence[tuple[bytes, bytes, int, int]]) -> NDArray[np.float64]:
        """For the `ngrams.Vocabulary.tfidf` of a state's fields, each of which weighs the same."""

def link(
    scores: NDArray[np.float64], temperature: float, bias: Sequence[float], slope: float, ordered: bool
) -> tuple[NDArray[np.float32], float]:
    """One state's logits, as `learning.link.logits_of` gives them, and their top probability."""
