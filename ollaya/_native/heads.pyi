import numpy as np
from numpy.typing import NDArray

WIDEST: int

def to_directions(features: NDArray[np.float32], centre: NDArray[np.float32], lengths: NDArray[np.float64]) -> None:
    """In place: centre each row, and scale each of its equal parts to the length that `lengths` has for it."""

def scores(
    direction: NDArray[np.float32],
    codes: NDArray[np.int8],
    scales: NDArray[np.float32],
    coefficients: NDArray[np.float32],
    sharpness: float,
) -> NDArray[np.float64]:
    """coefficients @ exp(sharpness * (scales * (codes @ direction) - 1)), for a direction no longer than 1."""
