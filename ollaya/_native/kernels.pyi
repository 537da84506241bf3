from typing import Any

import numpy as np
from numpy.typing import NDArray

RELATIVE_PADDING: int

def supported() -> list[str]:
    """The instruction sets that this CPU can run, best first."""

def selected() -> str: ...
def select(name: str) -> None:
    """Only while no graph is running. `OLLAYA_ISA` does this at import."""

def packed_size(bits: int, block: int, columns: int, depth: int, gated: bool) -> int: ...
def pack(
    bits: int, block: int, weight: NDArray[np.float32], times: NDArray[np.float32] | None = None
) -> NDArray[np.uint8]:
    """A `[columns, depth]` matrix, or a gated pair of them, as the panels of `csrc/kernels.h`."""

def spin(bits: int, rounds: int) -> float:
    """Run the product's instructions with no memory traffic, and count the operations. It measures the CPU's peak."""

class Executor:
    """Runs the steps of `csrc/executor.h`. Several threads may call it at once."""

    def __init__(
        self,
        steps: list[tuple[str, dict[str, Any], list[int], list[int]]],
        constants: dict[int, NDArray[Any]],
        inputs: dict[str, int],
        outputs: dict[str, int],
    ) -> None:
        """A step is an operator, its attributes, and the slots that it reads and writes. All numbers name slots."""

    def run(self, feeds: dict[str, NDArray[Any]], threads: int) -> dict[str, NDArray[np.float32]]: ...
