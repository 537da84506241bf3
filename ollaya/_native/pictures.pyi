import numpy as np
from numpy.typing import NDArray

def resize(rgb: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8]:
    """Pillow's bicubic resize, bit for bit: the width first, rounding to bytes after each axis."""

def patches(rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
    """[height * width / 256, 1536] normalised patches, as Qwen's processor makes them. Sides are multiples of 32."""
